#!/usr/bin/env bash
# Step 5: unpacks the distribution's programs and container images, so that no node does it while it boots.
# The distribution's own containerd writes the store, since another release's might not be readable.
# Settings: OS, ARCH, DISTRIBUTION_VERSION, BUNDLED_IMAGES (worker or all), EXTRA_IMAGES.
# shellcheck source=images/node/lib.sh
source "$(dirname "$0")/lib.sh"

# What runs on control planes or once in a cluster, and ingress controllers, which most clusters replace.
not_for_workers=(
  etcd cloud-provider klipper-helm security-responder pushgateway-ttl kube-controllers snapshot-controller
  coredns cluster-autoscaler metrics-server addon-resizer local-path-provisioner
  traefik ingress-controller webhook-certgen
)

# Each of these sets `data`, `containerd` and `ctr`.
unpack_k3s() {
  data=/var/lib/rancher/k3s/agent
  # Any command of its own makes k3s unpack itself.
  k3s ctr --version
  containerd=/var/lib/rancher/k3s/data/current/bin/containerd ctr=(k3s ctr)
}

unpack_k0s() {
  data=/var/lib/k0s
  python3 "$here/unpack-k0s.py" /usr/local/bin/k0s $data/bin
  containerd=$data/bin/containerd ctr=(k0s ctr)
}

# RKE2's programs are in one of its images.
unpack_rke2() {
  data=/var/lib/rancher/rke2/agent
  local layers layer
  layers=$(tar --extract --to-stdout --occurrence --file $data/images/*.tar.zst manifest.json | python3 -c '
import json, sys
for image in json.load(sys.stdin):
    if any("/rke2-runtime:" in tag for tag in image["RepoTags"]):
        print(*image["Layers"])')
  [[ $layers ]] || die "the images of $DISTRIBUTION_VERSION do not include rke2-runtime"
  # shellcheck disable=SC2086 # a list
  tar --extract --directory "$work" --file $data/images/*.tar.zst $layers
  for layer in $layers; do tar --extract --directory "$work" --file "$work/$layer"; done
  containerd=$work/bin/containerd ctr=("$work/bin/ctr")
}

images() { "${ctr[@]}" --address "$work/containerd.sock" --namespace k8s.io images "$@"; }

start_containerd() {
  # Layers inherit the label of this directory.
  mkdir -p "$data/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots"
  chmod -R go= "$data/containerd"
  [[ $family != suse ]] || restorecon -R "${data%/agent}"
  printf '%s\n' 'version = 2' 'disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]' \
    >"$work/config.toml"
  "$containerd" --config "$work/config.toml" --root "$data/containerd" --state "$work/state" \
    --address "$work/containerd.sock" &>"$work/log" &
  daemon=$!
  until [[ -S $work/containerd.sock ]]; do
    kill -0 $daemon 2>/dev/null || die "containerd has ended: $(tail -n 20 "$work/log")"
    sleep 0.1
  done
}

import_bundle() {
  local archive pattern
  for archive in "$data"/images/*; do
    say "importing ${archive##*/}"
    zstdcat --force "$archive" | images import --platform "linux/$ARCH" -
    rm "$archive"
  done
  [[ ${BUNDLED_IMAGES:-worker} == worker ]] || return 0
  pattern=$(IFS='|' && echo "[/-](${not_for_workers[*]})[:@]")
  for image in $(images list --quiet); do
    [[ ! $image =~ $pattern ]] || images remove --sync "$image"
  done
}

pull_extra_images() {
  local wanted image
  read -ra wanted <<<"${EXTRA_IMAGES:-}"
  for image in "${wanted[@]}"; do
    image=$(full_image_name "$image")
    say "pulling $image"
    images pull --platform "linux/$ARCH" "$image" >/dev/null ||
      die "cannot pull $image for $ARCH: extra_images takes only what the builder can pull without a login"
  done
}

family=$(family)
distribution=$(distribution)
work=$(mktemp --directory --tmpdir=/var/tmp)
"unpack_$distribution"
trap 'jobs -p | xargs --no-run-if-empty kill; wait; rm -rf "$work"' EXIT
start_containerd
import_bundle
# As the distributions do, so that the kubelet never frees disk space by deleting them.
for image in $(images list --quiet); do images label "$image" io.cri-containerd.pinned=pinned >/dev/null; done
pull_extra_images
if [[ $distribution == rke2 ]]; then
  # RKE2 looks for its programs in an archive, or else in a registry.
  images export --platform "linux/$ARCH" "$data/images/rke2-runtime.tar" "$(images list --quiet | grep /rke2-runtime:)"
fi
# With this file, k3s and RKE2 import an archive once and not at every start.
[[ $distribution == k0s ]] || touch "$data/images/.cache.json"
images list --quiet
