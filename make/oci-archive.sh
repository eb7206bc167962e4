#!/usr/bin/env bash
# usage: oci-archive.sh VERSION OUTPUT ARCH...
# Packs each dist/root-ARCH into one OCI archive, with the settings of images/scaler/Containerfile.
# The same files always give the same archive.
set -euo pipefail
cd "$(dirname "$0")/.."

version=$1 output=$2
oci=application/vnd.oci.image
layout=$(mktemp -d)
trap 'rm -rf "$layout"' EXIT
mkdir -p "$layout/blobs/sha256"

pack() { tar --create --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --directory "$@"; }

digest() { sha256sum | cut -d' ' -f1; }

instruction() { sed -n "s/^$1 //p" images/scaler/Containerfile; }

# store MEDIA_TYPE: saves its input as a blob, and prints the fields of its descriptor.
store() {
  local blob name
  blob=$(mktemp -p "$layout")
  name=$(tee "$blob" | digest)
  echo "\"mediaType\": \"$oci.$1\", \"digest\": \"sha256:$name\", \"size\": $(wc -c <"$blob")"
  install -m 644 "$blob" "$layout/blobs/sha256/$name"
}

# image ARCH: stores the image, and prints its descriptor.
image() {
  local platform="\"architecture\": \"$1\", \"os\": \"linux\"" layer config manifest
  layer=$(pack "dist/root-$1" . | gzip --no-name | store layer.v1.tar+gzip)
  config=$(store config.v1+json <<JSON
{$platform, "rootfs": {"type": "layers", "diff_ids": ["sha256:$(pack "dist/root-$1" . | digest)"]},
 "config": {"User": "$(instruction USER)", "WorkingDir": "$(instruction WORKDIR)", "Entrypoint": $(instruction ENTRYPOINT),
  "Labels": {"org.opencontainers.image.title": "slipway", "org.opencontainers.image.version": "$version"}}}
JSON
  )
  manifest=$(store manifest.v1+json \
    <<<"{\"schemaVersion\": 2, \"mediaType\": \"$oci.manifest.v1+json\", \"config\": {$config}, \"layers\": [{$layer}]}")
  echo "{$manifest, \"platform\": {$platform}}"
}

index() { echo "{\"schemaVersion\": 2, \"mediaType\": \"$oci.index.v1+json\", \"manifests\": [$1]}"; }

shopt -s inherit_errexit
images=$(for arch in "${@:3}"; do image "$arch"; done | paste -sd,)
# The name under which containerd imports it is the one that the chart's default, "slipway", stands for.
names="\"org.opencontainers.image.ref.name\": \"$version\", \"io.containerd.image.name\": \"docker.io/library/slipway:$version\""
index "{$(index "$images" | store index.v1+json), \"annotations\": {$names}}" >"$layout/index.json"
echo '{"imageLayoutVersion": "1.0.0"}' >"$layout/oci-layout"
pack "$layout" --file "$PWD/$output" --mode=go=u-w blobs index.json oci-layout
echo "$output: slipway:$version for ${*:3}"
