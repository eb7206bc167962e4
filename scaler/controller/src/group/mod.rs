//! Auto Scaling groups. A group launches its own instances, so Slipway only sets its size, binds each new instance
//! to a waiting Machine, and names the one to terminate.

mod api;
mod resizer;
mod round;

pub use api::*;
pub use resizer::Resizer;
