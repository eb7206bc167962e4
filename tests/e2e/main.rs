//! Slipway's programs against the lab. One binary, so that its tests can take turns on control planes.

mod control_plane;
mod generated;
mod images;
mod simulated_hetzner;
