#!/usr/bin/env bash
# usage: cross-build.sh PACKAGE BINARY PROFILE ARCH OUTPUT
# Builds a static Linux binary for amd64 or arm64 on any host, with Zig as C compiler and linker.
set -euo pipefail
shopt -s inherit_errexit

ZIG=0.17.1
CARGO_ZIGBUILD=0.24.1

package=$1 binary=$2 profile=$3 arch=$4 output=$5
case $arch in
  amd64) target=x86_64-unknown-linux-musl ;;
  arm64) target=aarch64-unknown-linux-musl ;;
  *) echo "cross-build: the architecture is amd64 or arm64, not '$arch'" >&2 && exit 2 ;;
esac

cd "$(dirname "$0")/.."
cache=${SLIPWAY_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/slipway}/cross
export CARGO_TARGET_DIR=$cache/target-$package
built=$CARGO_TARGET_DIR/$target/${profile/#dev/debug}/$binary
cargo_flags=() rustc_flags=()
[[ $profile != agent ]] || rustc_flags=(-C "link-arg=-Wl,-T,$PWD/make/no-unwinding.ld")

install_zig() {
  local tools=$cache/zig-$ZIG-$CARGO_ZIGBUILD
  if [[ ! -x $tools/bin/cargo-zigbuild ]]; then
    python3 -m venv "$tools"
    "$tools/bin/pip" install --quiet --disable-pip-version-check "ziglang==$ZIG" "cargo-zigbuild==$CARGO_ZIGBUILD"
  fi
  PATH=$tools/bin:$PATH
}

has_standard_library() {
  [[ -d $(rustc --print target-libdir --target "$target") ]] || rustup target add "$target" 2>/dev/null
}

# For hosts that rustup cannot serve. These interfaces are unstable, so they are the last resort.
build_standard_library() {
  local version sources
  version=$(rustc --version | cut -d' ' -f2)
  sources=$cache/rust-src-$version
  if [[ ! -d $sources/lib/rustlib/src ]]; then
    if ! command -v micromamba >/dev/null; then
      echo "cross-build: Rust has no $target target; run 'rustup target add $target'" >&2
      exit 1
    fi
    micromamba create --yes --quiet --no-deps --prefix "$sources" --channel conda-forge "rust-src=$version"
  fi
  export RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$sources/lib/rustlib/src/rust/library
  cargo_flags=('-Zbuild-std=std,panic_abort')
  rustc_flags+=(-C link-self-contained=no)
}

# Changes with all that goes into the binary, and not with the rest of the workspace.
source_digest() {
  local crates directories
  crates=$(cargo tree --package "$package" --edges no-dev --target "$target" --prefix none --format '{p} {f}')
  mapfile -t directories < <(sed -n "s|.*($PWD/\([^)]*\)).*|\1|p" <<<"$crates" | sort -u)
  {
    rustc --version
    echo "${crates//"$PWD"/}"
    sed -n '/^\[profile/,$p' Cargo.toml
    find make/{cross-build.sh,*.ld} "${directories[@]}" -type f -print0 | sort -z | xargs -0 sha256sum
  } | sha256sum
}

mkdir -p "$cache" "$(dirname "$output")"
exec 9>"$cache/$package.lock"
flock 9

# Checkouts share the cache, and Cargo would tell their sources apart only by modification time.
digest=$(source_digest)
if [[ ! -x $built || $(cat "$built.sources" 2>/dev/null) != "$digest" ]]; then
  exec 8>"$cache/tools.lock"
  flock 8
  install_zig
  has_standard_library || build_standard_library
  exec 8>&-
  rm -rf "$built.sources" "$(dirname "$built")"/.fingerprint/slipway-*
  cargo-zigbuild rustc "${cargo_flags[@]}" --package "$package" --bin "$binary" \
    --profile "$profile" --target "$target" -- "${rustc_flags[@]}"
  echo "$digest" >"$built.sources"
fi
install -m 755 "$built" "$output"
