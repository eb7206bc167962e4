#!/usr/bin/env bash
# Builds the Debian root that the image tests boot and take their tools from, and prints its path.
# Needs root and apt. The result is cached, and nothing is installed on the host.
set -euo pipefail

installed=(
  systemd systemd-sysv systemd-container dbus cloud-init iproute2 mount kmod
  containerd runc containernetworking-plugins iptables busybox-static umoci
  openssh-server curl gpg gpg-agent gpgv openssl qemu-utils rpm zstd
)
# One program each is wanted from these, without their dependencies.
unpacked=(ignition packer qemu-user-static)

cache=${SLIPWAY_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/slipway}
root=$cache/guest-$(sha256sum <<<"${installed[*]} ${unpacked[*]}" | cut -c1-12)

unpack_mmdebstrap() {
  local packages=(mmdebstrap debian-archive-keyring)
  apt-get -qq download "${packages[@]}" 2>/dev/null || { apt-get -qq update && apt-get -qq download "${packages[@]}"; }
  for package in ./*.deb; do dpkg --extract "$package" host && rm "$package"; done
}

bootstrap() {
  # shellcheck disable=SC2016 # mmdebstrap expands the hooks
  PATH=$PWD/host/usr/bin:$PATH mmdebstrap --quiet --variant=essential --include="${installed[*]}" \
    --keyring="$PWD/host/usr/share/keyrings/debian-archive-keyring.gpg" \
    --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt='path-exclude=/usr/share/doc/*' \
    --customize-hook='APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get -qq download '"${unpacked[*]}" \
    bookworm "$PWD/root"
  for package in ./*.deb; do dpkg --extract "$package" extra; done
  mv extra/usr/bin/{ignition-validate,packer,qemu-aarch64-static} root/usr/bin/
}

mkdir -p "$cache"
exec 9>"$cache/guest.lock"
flock 9
if [[ ! -d $root ]]; then
  echo "guest-root: building $root" >&2
  work=$(mktemp -d "$cache/guest.XXXXXX")
  trap 'rm -rf --one-file-system "$work"' EXIT
  chmod 755 "$work"
  cd "$work"
  unpack_mmdebstrap >&2
  bootstrap >&2
  mv root "$root"
fi
echo "$root"
