#!/usr/bin/env bash
# usage: release.sh IMAGE_REPOSITORY DIRECTORY
# Collects the files of a release from what `make static container` built. The chart and the plain
# manifests among them name the image in IMAGE_REPOSITORY.
set -euo pipefail

repository=$1
mkdir -p "$2"
release=$(realpath "$2")
cd "$(dirname "$0")/.."

for arch in amd64 arm64; do
  cp "dist/slipway-agent-$arch"{,.sha256} "$release"
  cp "dist/root-$arch/slipway" "$release/slipway-linux-$arch"
done
cp dist/slipway-image.tar "$release"

chart=$(mktemp -d)
trap 'rm -rf "$chart"' EXIT
cp -r scaler/chart/. "$chart"
sed -i "s|^  repository: slipway$|  repository: $repository|" "$chart/values.yaml"
sed -i -E "s|(image: \"?)slipway:|\1$repository:|" "$chart"/manifests/*.yaml
grep -q "$repository" "$chart/values.yaml"
grep -q "$repository:" "$chart/manifests/slipway.yaml"
cp "$chart"/manifests/*.yaml "$release"
PATH=$PATH:$(command -v helm >/dev/null || tests/fetch-tools.sh) helm package "$chart" --destination "$release"

cd "$release"
sums=$(sha256sum -- *)
echo "$sums" >SHA256SUMS
