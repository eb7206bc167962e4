//! libFuzzer around the parser that `FUZZ_TARGET` names.

#![no_main]

use std::sync::LazyLock;

use slipway_fuzz::{TARGETS, Target};

static CHOSEN: LazyLock<Target> = LazyLock::new(|| {
    let wanted = std::env::var("FUZZ_TARGET").unwrap_or_default();
    let found = TARGETS.iter().find(|(name, _)| *name == wanted);
    found.expect("set FUZZ_TARGET to the name of a folder in fuzz/seeds").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    CHOSEN(input);
});
