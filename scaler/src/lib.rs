//! The scaler: it watches the cluster, runs the control loop against real clouds, and answers agents.

pub mod cli;
pub mod compat;
mod join_server;
mod leader;
mod released_paths;
mod report;
pub mod state;
mod support;

#[doc(hidden)]
pub use self::released_paths::*;
