//! The lab: a real Kubernetes control plane, simulated clouds and stand-in nodes, all on loopback.
//!
//! Nothing here shares code with the product, so a misreading of a contract cannot pass on both sides.

pub mod aws;
mod control_plane;
mod distribution;
pub mod faults;
pub mod guest;
pub mod hardware;
pub mod hetzner;
pub mod host;
pub mod http;
mod kubernetes;
pub mod lab;
pub mod node;
pub mod process;
pub mod scratch;
pub mod tools;
pub mod wait;

pub use control_plane::{ApiProxy, ControlPlane, EtcdSnapshot, LeasedPlane};
pub use distribution::Distribution;
pub use kubernetes::{Kubernetes, Object, quantity};
pub use lab::Lab;
