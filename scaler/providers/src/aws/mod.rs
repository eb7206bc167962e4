//! AWS: EC2 instances that Slipway launches itself, and Auto Scaling groups that it resizes.

mod auto_scaling;
mod client;
mod credentials;
mod ec2;
mod environment;
mod error;
mod instance_types;
mod instances;
mod lifetime;
mod params;
mod prices;
mod region;
mod wire;

pub use self::auto_scaling::{AutoScalingGroups, discover_groups};
pub use self::ec2::Ec2;
pub use self::environment::region_of;
pub use self::region::{EC2, GROUPS, key};
