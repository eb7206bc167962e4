//! The cluster as its watches show it, in compact records.

mod cache;
mod ingest;
mod kinds;
mod table;
mod watch;
mod watches;

pub use self::cache::{ClusterCache, WatchFailure};
pub use self::kinds::{Tables, WatchedKind};
pub(crate) use self::watch::read;
pub use self::watches::Watches;
