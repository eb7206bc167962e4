//! The scaler: watches, controllers, clouds, the join server and the command line.

pub mod api;
pub mod check;
pub mod cli;
pub mod cloud;
pub mod cluster;
pub mod compact;
pub mod controller;
pub mod events;
pub mod identity;
pub mod import;
pub mod input;
pub mod join;
pub mod lease;
pub mod machines;
pub mod metrics;
pub mod pools;
pub mod preview;
pub mod resource_list;
pub mod status;
pub mod time;
pub mod upstream;
pub mod world;

/// Call before any TLS client or server is made.
pub fn install_tls_provider() {
    // ring builds for static musl on both architectures without CMake.
    #[allow(deprecated)]
    let provider = rustls::crypto::ring::default_provider();
    // It fails only if one is installed already.
    let _ = provider.install_default();
}
