#!/usr/bin/env bash
# usage: run.sh test VARIANT [FLAG...] | bench [FLAG...]
# Gathers what slipway-vm needs, and runs it in namespaces of its own with no route out.
set -euo pipefail
cd "$(dirname "$0")/../.."

die() { echo "vm: $*" >&2 && exit 1; }

[[ $(id -u) == 0 && $(uname -m) == x86_64 ]] || die "the virtual-machine tier needs root on amd64"
hash qemu-system-x86_64 dnsmasq mmdebstrap mke2fs ssh ip 2>/dev/null ||
  die "first run: apt-get install qemu-system-x86 dnsmasq-base mmdebstrap e2fsprogs openssh-client iproute2"

case ${2:-} in
  network-manager) packages=(network-manager) ;;
  selinux) packages=(network-manager selinux-policy-default policycoreutils) ;;
  *) packages=() ;;
esac
base=$(tests/vm/base-root.sh "${packages[@]}")
LAB_GUEST_ROOT=$(tests/boot/guest-root.sh)
tests/fetch-tools.sh >/dev/null

# The lab's own cleaner would end with the namespaces.
TMPDIR=$(mktemp --directory --tmpdir slipway-vm.XXXXXX)
[[ ${LAB_KEEP_FILES:-} ]] || trap 'rm -rf --one-file-system "$TMPDIR"' EXIT
export LAB_GUEST_ROOT TMPDIR LAB_PATIENCE_SECONDS=${LAB_PATIENCE_SECONDS:-900}
tests/boot/isolate.sh "${CARGO_TARGET_DIR:-target}/debug/slipway-vm" --base "$base" "$@"
