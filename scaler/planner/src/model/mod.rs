//! The planner's picture of a cluster and its clouds.

mod constraints;
mod disruption;
mod machine;
mod money;
mod node;
mod pod;
mod pod_budget;
mod pool;
mod resources;
mod selector;
mod server;
mod snapshot;
mod storage;
mod time;
mod wave;

pub use constraints::*;
pub use disruption::*;
pub use machine::*;
pub use money::*;
pub use node::*;
pub use pod::*;
pub use pod_budget::*;
pub use pool::*;
pub use resources::*;
pub use selector::*;
pub use server::*;
pub use snapshot::*;
pub use storage::*;
pub use time::*;
pub use wave::*;

/// A string that is cheap to copy and can be shared.
pub type Name = std::sync::Arc<str>;

pub type Labels = std::collections::BTreeMap<Name, Name>;
