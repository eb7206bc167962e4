#!/usr/bin/env bash
# usage: check-static.sh BINARY MAX_BYTES
# Fails unless the binary needs no loader, carries no symbols and is small enough.
set -euo pipefail

fail() { echo "check-static: $binary $*" >&2 && exit 1; }

binary=$1 limit=$2
headers=$(readelf --program-headers --section-headers "$binary")
size=$(wc -c <"$binary")

[[ $headers != *INTERP* ]] || fail "is linked dynamically"
[[ $headers != *.symtab* ]] || fail "is not stripped"
((size <= limit)) || fail "has $size bytes, over the limit of $limit"
echo "$binary: static, stripped, $size bytes"
