//! The cluster as its watches show it, in compact records.

mod cache;
mod demand_kinds;
mod generated_claims;
mod ingest;
mod kinds;
mod table;
mod watch;
mod watches;

pub use self::cache::{ClusterCache, WatchFailure};
pub(crate) use self::demand_kinds::DemandKinds;
pub use self::kinds::{Tables, WatchedKind};
pub(crate) use self::watch::read;
pub use self::watches::Watches;
