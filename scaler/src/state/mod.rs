//! What the scaler knows of the cluster, its pools and their clouds.

pub mod cluster;
pub mod compact;
pub(crate) mod context;
pub(crate) mod machines;
pub(crate) mod overview;
pub(crate) mod pools;
pub(crate) mod snapshot;
