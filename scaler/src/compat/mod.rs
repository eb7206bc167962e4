//! Standing in for cluster-autoscaler: its flags, its variables and its status ConfigMap.

mod arguments;
mod flags;
mod groups;
mod ignored_flags;
mod mirror;
mod priorities;
mod status;
#[cfg(test)]
mod tests;
mod variables;

pub use self::arguments::normalise;
pub use self::flags::AutoscalerArgs;
pub use self::groups::{NodeGroups, with_canonical_effect};
pub use self::mirror::FlagMirror;
pub use self::priorities::apply_priorities;
pub use self::status::publish_status;
pub use self::variables::{Environment, VARIABLES};
