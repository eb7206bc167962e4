//! The shared formats and the distributions' files, through the crate's public face.

mod drop_ins;
mod formats;
mod ip_families;
mod rules;
mod tokens;
mod workers;

use proptest::test_runner::{Config, RngSeed};
use slipway_join::{JoinReply, Worker};

const JOIN_REPLY: &str = include_str!("../fixtures/0.1.0/join-reply.json");

/// A k3s worker with every field set.
fn full_worker() -> Worker {
    serde_json::from_str::<JoinReply>(JOIN_REPLY).unwrap().worker
}

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
