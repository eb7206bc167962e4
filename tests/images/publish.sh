#!/usr/bin/env bash
# usage: publish.sh os | policies | registry | release TAG [PROGRAM IMAGES] | runnable TAG ARCH...
# Runs in a guest's root, and fills /mirror with small files under the names that their publishers use.
# Signatures are real, by keys made here, which replace the publishers' keys in the scripts' copy, /node.
set -euo pipefail

export GNUPGHOME=/root/.gnupg
bundle=$(dirname "$0")/bundle.sh

# new_key NAME
new_key() {
  gpg --batch --quiet --passphrase '' --quick-generate-key "$1" ed25519 2>/dev/null
  gpg --armor --export "$1" >"/node/keys/$1.asc"
}

enter() { mkdir -p "/mirror/$1" && cd "/mirror/$1"; }

# appliance DIRECTORY NAME [SIGNED_NAME]: a disk that holds its own name.
appliance() {
  enter "$1"
  printf '%-512s' "$2" >/tmp/raw
  qemu-img convert -f raw -O qcow2 /tmp/raw "$2"
  echo "$(sha256sum <"$2" | cut -d' ' -f1)  ${3:-$2}" >"$2.sha256"
  gpg --local-user opensuse --armor --detach-sign "$2.sha256"
}

publish_os() {
  new_key opensuse
  appliance tumbleweed/appliances openSUSE-MicroOS.x86_64-ContainerHost-OpenStack-Cloud.qcow2
  appliance ports/aarch64/tumbleweed/appliances openSUSE-MicroOS.aarch64-ContainerHost-OpenStack-Cloud.qcow2
  appliance distribution/leap-micro/6.2/appliances openSUSE-Leap-Micro.x86_64-Default-qcow.qcow2 \
    openSUSE-Leap-Micro.x86_64-6.2-Default-qcow-Build12.3.qcow2
}

# policy REPOSITORY VERSION FLAVOUR
policy() {
  enter "$1/releases/download/v$2.stable.1"
  printf '%s\n' "Name: ${1#*/}" "Version: $2" "Release: 1.$3" 'Summary: none' 'License: none' 'BuildArch: noarch' \
    %description %files >/tmp/policy.spec
  rpmbuild --quiet -bb --define "_rpmdir $PWD" --define '_rpmfilename %%{NAME}-%%{VERSION}-%%{RELEASE}.noarch.rpm' \
    /tmp/policy.spec
  rpmsign --define '_gpg_name rancher' --define '__gpg /usr/bin/gpg' --addsign ./*."$3".noarch.rpm >/dev/null
}

publish_policies() {
  new_key rancher
  policy k3s-io/k3s-selinux 1.6 sle
  policy rancher/rke2-selinux 0.22 slemicro
}

# Each file is the one given, or else holds its own name.
program() { if [[ $given_program ]]; then cp "$given_program" "$1"; else echo "$1" >"$1"; fi; }
images() {
  local name=$1 pack=(cat)
  [[ $name != *.zst ]] || pack=(zstd --quiet -1)
  if [[ $given_images ]]; then "${pack[@]}" <"$given_images" >"$1"; else "${pack[@]}" <<<"$name" >"$1"; fi
}

k3s_release() {
  enter "k3s-io/k3s/releases/download/$1"
  local program=k3s-$2 images=k3s-airgap-images-$2.tar.zst
  program "${program%-amd64}"
  images "$images"
  sha256sum "$images" "${program%-amd64}" >"sha256sum-$2.txt"
}

rke2_release() {
  enter "rancher/rke2/releases/download/$1"
  local tree archive=rke2.linux-$2.tar.gz images=rke2-images.linux-$2.tar.zst
  tree=$(mktemp -d)
  install -D -m 755 /dev/stdin "$tree/bin/rke2" <<<"$archive"
  install -D /dev/stdin "$tree/lib/systemd/system/rke2-agent.service" \
    <<<$'[Service]\nExecStart=/usr/local/bin/rke2 agent\n[Install]\nWantedBy=multi-user.target'
  tar --create --gzip --file "$archive" --directory "$tree" bin lib
  images "$images"
  sha256sum "$images" "$archive" >"sha256sum-$2.txt"
}

k0s_release() {
  enter "k0sproject/k0s/releases/download/$1"
  local program=k0s-$1-$2 images=k0s-airgap-bundle-$1-$2
  [[ $1 != v1.3[6-9].* ]] || images=k0s-airgap-bundle-$1-linux-$2.tar
  program "$program"
  images "$images"
  [[ -e /tmp/cosign.key ]] || openssl ecparam -name prime256v1 -genkey -out /tmp/cosign.key
  openssl pkey -in /tmp/cosign.key -pubout -out cosign.pub
  openssl dgst -sha256 -sign /tmp/cosign.key "$program" | base64 --wrap=0 >"$program.sig"
  sha256sum --binary k0s-* cosign.pub >sha256sums.txt
}

# release TAG ARCH
release() { "$(grep -oE 'k3s|k0s|rke2' <<<"$1")_release" "$@"; }

publish_release() {
  given_program=${2:-} given_images=${3:-}
  release "$1" amd64
  [[ $given_program ]] || release "$1" arm64
}

# A release with real container images, which holds this root's containerd where the real one holds its own.
publish_runnable() {
  local tree names=(docker.io/rancher/mirrored-pause:1 docker.io/rancher/hardened-etcd:1)
  tree=$(mktemp -d)
  given_program=$tree/program given_images=$tree/images.tar
  mkdir -p "$tree/runtime/bin" && cd "$tree/runtime/bin"
  for name in containerd ctr; do printf '#!/bin/sh\nexec /usr/bin/%s "$@"\n' $name | install /dev/stdin $name; done
  local k3s_programs=/var/lib/rancher/k3s/data/current/bin
  case $1 in
    *k3s*) printf '#!/bin/sh\n%s\nexec "$@"\n' "mkdir -p $k3s_programs; ln -sf /usr/bin/containerd $k3s_programs" >"$given_program" ;;
    *k0s*)
      python3 -m zipfile --create "$tree/programs.zip" containerd
      cat - "$tree/programs.zip" <<<$'#!/bin/sh\nexec "$@"' >"$given_program"
      ;;
    *rke2*) names+=("docker.io/rancher/rke2-runtime:1=$tree/runtime") ;;
  esac
  for arch in "${@:2}"; do
    "$bundle" "$arch" "${names[@]}" >"$given_images"
    release "$1" "$arch"
  done
}

# The image team/app:latest, as a registry serves it.
publish_registry() {
  enter v2/team/app
  "$bundle" amd64 app | tar --extract
  mv blobs/sha256 manifests
  for blob in manifests/*; do mv "$blob" "manifests/sha256:${blob##*/}"; done
  cp manifests/* blobs/
  cp "manifests/$(grep -oE 'sha256:[0-9a-f]+' index.json)" manifests/latest
}

mkdir -p $GNUPGHOME && chmod 700 $GNUPGHOME
"publish_$1" "${@:2}"
gpgconf --kill gpg-agent
