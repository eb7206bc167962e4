//! The cryptography behind every TLS client and server.

/// Call before any TLS client or server is made.
pub fn install_tls_provider() {
    // ring builds for static musl on both architectures without CMake.
    #[allow(deprecated)]
    let provider = rustls::crypto::ring::default_provider();
    // It fails only if one is installed already.
    let _ = provider.install_default();
}
