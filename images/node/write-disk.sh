#!/usr/bin/env bash
# Step 1, on a Debian rescue system: downloads the operating system, verifies it and writes it to DISK.
# Settings: OS, OS_MIRROR, ARCH, DISK (a path, or "blank" for the only disk that holds nothing).
# shellcheck source=images/node/lib.sh
source "$(dirname "$0")/lib.sh"

LEAP_MICRO=6.2

case $ARCH in
  amd64) machine=x86_64 ports= ;;
  arm64) machine=aarch64 ports=ports/aarch64/ ;;
  *) die "ARCH is amd64 or arm64, not '$ARCH'" ;;
esac

# `signed_name` matches the name in the checksum file, so that no other signed image passes for this one.
case $OS in
  microos)
    directory=$OS_MIRROR/${ports}tumbleweed/appliances
    image=openSUSE-MicroOS.$machine-ContainerHost-OpenStack-Cloud.qcow2
    signed_name="openSUSE-MicroOS.$machine-*ContainerHost-OpenStack-Cloud*.qcow2"
    ;;
  leap-micro)
    directory=$OS_MIRROR/distribution/leap-micro/$LEAP_MICRO/appliances
    image=openSUSE-Leap-Micro.$machine-Default-qcow.qcow2
    signed_name="openSUSE-Leap-Micro.$machine-*Default-qcow*.qcow2"
    ;;
  *) die "only microos and leap-micro are written to a disk: '$OS' starts from the cloud's own image, so skip this stage" ;;
esac

install_tools() {
  hash curl gpg gpgv qemu-img 2>/dev/null && return
  apt-get -qq update
  DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends curl gpg gpgv qemu-utils
}

# EC2 names NVMe disks in no fixed order.
blank_disk() {
  local disk blank=()
  for disk in $(lsblk --nodeps --noheadings --paths --output NAME,TYPE | awk '$2 == "disk" { print $1 }'); do
    [[ $(wipefs --no-act --noheadings "$disk") ]] || blank+=("$disk")
  done
  ((${#blank[@]} == 1)) || die "expected one blank disk, found ${#blank[@]}"
  echo "${blank[0]}"
}

download_image() {
  local digest name
  download "$directory" "$image.sha256"
  download "$directory" "$image.sha256.asc"
  gpg --dearmor <"$here/keys/opensuse.asc" >"$downloads/opensuse.gpg"
  gpgv --keyring "$downloads/opensuse.gpg" "$downloads/$image.sha256.asc" "$downloads/$image.sha256" ||
    die "$image.sha256 is not signed by openSUSE"
  read -r digest name _ < <(tr -d '\r*' <"$downloads/$image.sha256" && echo)
  # shellcheck disable=SC2053 # a pattern on purpose
  [[ $name == $signed_name ]] || die "the signed checksum is for $name, not for $image"
  download "$directory" "$image"
  require_digest "$downloads/$image" "$digest"
}

[[ $(uname -m) == "$machine" ]] || die "this $(uname -m) server cannot build an $ARCH image: choose another type for it"
install_tools
[[ $DISK != blank ]] || DISK=$(blank_disk)
download_image
say "writing $image to $DISK"
qemu-img convert -n -f qcow2 -O raw "$downloads/$image" "$DISK"
sync "$DISK"
