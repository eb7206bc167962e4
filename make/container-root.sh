#!/usr/bin/env bash
# usage: container-root.sh PROFILE ARCH
# Puts all the files of the scaler's image into dist/root-ARCH.
set -euo pipefail
cd "$(dirname "$0")/.."

profile=$1 arch=$2
root=dist/root-$arch

# Mozilla's authorities as certifi packages them, so that none of this host's own end up in the image.
mozilla_bundle() {
  local tools=${SLIPWAY_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/slipway}/certifi
  python3 -m venv "$tools" &&
    "$tools/bin/pip" install --quiet --disable-pip-version-check --upgrade certifi >&2 &&
    "$tools/bin/python" -m certifi
}

bundle=${CA_BUNDLE:-$(mozilla_bundle)}
rm -rf "$root"
make/cross-build.sh slipway slipway "$profile" "$arch" "$root/slipway"
# Manifests written for cluster-autoscaler name this command.
ln -s slipway "$root/cluster-autoscaler"
install -D -m 644 "$bundle" "$root/etc/ssl/certs/ca-certificates.crt"
chmod -R go=u-w "$root"
