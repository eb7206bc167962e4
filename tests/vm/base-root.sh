#!/usr/bin/env bash
# usage: base-root.sh [EXTRA_PACKAGE...]
# Prints a cached directory with two things: `root`, a Debian as a cloud offers it, after the image's own
# packages.sh; and `programs`, the container runtime and network plugins that a distribution would bring.
# Needs root, mmdebstrap and a Debian mirror.
set -euo pipefail

suite=trixie
# Like Hetzner's Debian, it starts out with ifupdown.
installed=(
  linux-image-cloud-amd64 systemd systemd-sysv udev dbus kmod procps iproute2 ifupdown dhcpcd-base
  cloud-init openssh-server e2fsprogs zstd
)
unpacked=(containerd runc containernetworking-plugins)

repository=$(cd "$(dirname "$0")/../.." && pwd)
cache=${SLIPWAY_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/slipway}
digest() { sha256sum | cut -c1-12; }
cloud=$cache/vm-cloud-$(digest <<<"$suite ${installed[*]} ${unpacked[*]}")
recipe=("$repository"/images/node/{packages-debian.sh,files-networkd})
prepared=$cache/vm-root-$({ echo "$cloud $*" && find "${recipe[@]}" -type f -print0 | sort -z | xargs -0 cat; } | digest)

bootstrap() {
  # shellcheck disable=SC2016 # mmdebstrap expands the hooks
  mmdebstrap --quiet --variant=apt --include="${installed[*]}" \
    --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt='path-exclude=/usr/share/doc/*' \
    --customize-hook='APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get -qq download '"${unpacked[*]}" \
    $suite "$PWD/root"
  for package in ./*.deb; do dpkg --extract "$package" programs && rm "$package"; done
}

install_packages() {
  cp --archive --link "$cloud/programs" .
  cp --archive "$cloud/root" .
  cp --recursive "$repository/images/node" root/node
  "$repository/tests/boot/enter.sh" root OS=debian FIRST_BOOT=cloud-init EXTRA_PACKAGES="$*" /node/packages.sh
  rm -r root/node
}

# cached DIRECTORY COMMAND...: fills the directory with the command, unless that has been done.
cached() {
  [[ ! -d $1 ]] || return 0
  echo "base-root: building $1" >&2
  rm -rf --one-file-system "$1.new"
  mkdir "$1.new"
  (cd "$1.new" && "${@:2}" >&2)
  mv "$1.new" "$1"
}

mkdir -p "$cache"
exec 9>"$cache/vm.lock"
flock 9
cached "$cloud" bootstrap
cached "$prepared" install_packages "$@"
echo "$prepared"
