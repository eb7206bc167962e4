#!/bin/sh
# rustc with libFuzzer's coverage counters. As RUSTC_WORKSPACE_WRAPPER, it leaves dependencies as they are.
exec "$@" -Cpasses=sancov-module \
  -Cllvm-args=-sanitizer-coverage-level=3 \
  -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
  -Cllvm-args=-sanitizer-coverage-pc-table \
  -Cllvm-args=-sanitizer-coverage-trace-compares
