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
pub use self::groups::{NodeGroups, spelled};
pub use self::mirror::FlagMirror;
pub use self::priorities::weigh;
pub use self::status::keep_status;
pub use self::variables::{Environment, VARIABLES};
