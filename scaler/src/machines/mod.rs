//! Between the Machine in Kubernetes and the Machine in the planner.

mod read;
mod write;

pub use read::KnownMachine;
pub use write::{MAX_POOL_NAME_LENGTH, adopted, bought, status_patch};
