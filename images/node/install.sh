#!/usr/bin/env bash
# Step 3, on any system with systemd: installs the agent, the distribution and its container images.
# Settings: ARCH, DISTRIBUTION_VERSION, RELEASE_MIRROR. The agent and its .sha256 lie beside this script.
# shellcheck source=images/node/lib.sh
source "$(dirname "$0")/lib.sh"

# Not under /usr/local, which MicroOS mounts only after systemd has read its units.
units=/etc/systemd/system

install_agent() {
  local agent=$here/slipway-agent-$ARCH
  require_digest "$agent" "$(cut -d' ' -f1 "$agent.sha256")"
  install -D -m 755 "$agent" /usr/local/bin/slipway-agent
  install -D -m 644 -t $units "$here/units/slipway-agent.service"
  systemctl enable slipway-agent.service
  /usr/local/bin/slipway-agent --version
}

install_k3s() {
  local release sums=sha256sum-$ARCH.txt program=k3s images=k3s-airgap-images-$ARCH.tar.zst
  [[ $ARCH == amd64 ]] || program=k3s-$ARCH
  release=$(release_url k3s-io/k3s "$DISTRIBUTION_VERSION")
  download "$release" "$sums"
  download_listed "$release" "$sums" "$program"
  if [[ -z $(listed_digest "$sums" "$images") ]]; then
    # Some releases since 2025 list the images apart.
    sums=k3s-airgap-images-$ARCH.sha256sum
    download "$release" "$sums"
  fi
  download_listed "$release" "$sums" "$images"
  install -m 755 "$downloads/$program" /usr/local/bin/k3s
  ln -sf k3s /usr/local/bin/crictl
  install -m 644 -t $units "$here/units/k3s-agent.service"
  install -D -m 644 -t /var/lib/rancher/k3s/agent/images "$downloads/$images"
}

install_rke2() {
  local release sums=sha256sum-$ARCH.txt archive=rke2.linux-$ARCH.tar.gz images=rke2-images.linux-$ARCH.tar.zst
  release=$(release_url rancher/rke2 "$DISTRIBUTION_VERSION")
  download "$release" "$sums"
  download_listed "$release" "$sums" "$archive"
  download_listed "$release" "$sums" "$images"
  tar --extract --gzip --no-same-owner --no-overwrite-dir --file "$downloads/$archive" --directory /usr/local
  install -m 644 -t $units /usr/local/lib/systemd/system/rke2-agent.service
  install -D -m 644 -t /var/lib/rancher/rke2/agent/images "$downloads/$images"
}

# A cosign signature of a file is plain ECDSA over its SHA-256, in base64.
require_k0s_signature() {
  local release=$1 program=$2
  download "$release" cosign.pub
  download "$release" "$program.sig"
  openssl dgst -sha256 -verify "$downloads/cosign.pub" -signature <(base64 --decode "$downloads/$program.sig") \
    "$downloads/$program" || die "$program does not match its signature"
}

install_k0s() {
  local release sums=sha256sums.txt program=k0s-$DISTRIBUTION_VERSION-$ARCH
  local images=k0s-airgap-bundle-$DISTRIBUTION_VERSION-linux-$ARCH.tar
  release=$(release_url k0sproject/k0s "$DISTRIBUTION_VERSION")
  download "$release" $sums
  # The bundle's name before 1.36.
  [[ $(listed_digest $sums "$images") ]] || images=k0s-airgap-bundle-$DISTRIBUTION_VERSION-$ARCH
  download_listed "$release" $sums "$program"
  require_k0s_signature "$release" "$program"
  download_listed "$release" $sums "$images"
  install -m 755 "$downloads/$program" /usr/local/bin/k0s
  install -D -m 644 "$downloads/$images" /var/lib/k0s/images/airgap.tar
}

distribution=$(distribution)
install_agent
"install_$distribution"
rm -rf "$downloads"
