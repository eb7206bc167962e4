#!/usr/bin/env bash
# Step 2 on Debian and Ubuntu: brings the cloud's image up to date, installs packages and chooses the network
# manager. All of it takes effect after a reboot.
# Settings: FIRST_BOOT, EXTRA_PACKAGES.
# shellcheck source=images/node/lib.sh
source "$(dirname "$0")/lib.sh"

apt() {
  DEBIAN_FRONTEND=noninteractive apt-get --quiet --yes --no-install-recommends \
    --option DPkg::Lock::Timeout=600 --option Dpkg::Options::=--force-confold "$@"
}

install_packages() {
  local packages
  read -ra packages <<<"$EXTRA_PACKAGES"
  # Where the kernel has AppArmor on, containerd needs its parser.
  packages+=(
    apparmor open-iscsi nfs-common cryptsetup-bin lvm2 xfsprogs e2fsprogs systemd-resolved
    cloud-guest-utils iproute2 iptables ca-certificates curl openssl tar zstd qemu-guest-agent
  )
  apt update
  apt dist-upgrade
  apt install "${packages[@]}"
  apt clean
}

# use_network_manager UNIT RENDERERS. The agent can make a route last with either of two managers, and with
# neither ifupdown nor Hetzner's scripts, which also lose an interface that is renamed.
use_network_manager() {
  systemctl mask networking.service ifupdown-pre.service ifup@.service hc-net-ifup@.service hc-net-scan.service
  systemctl enable "$1.service" "$1-wait-online.service"
  echo "system_info: {network: {renderers: [$2], activators: [$2]}}" >/etc/cloud/cloud.cfg.d/99-slipway-network.cfg
}

[[ $FIRST_BOOT == cloud-init ]] || die "Debian and Ubuntu boot with cloud-init: leave first_boot unset, or use MicroOS"
install_packages
if hash nmcli 2>/dev/null; then
  systemctl mask systemd-networkd.{service,socket} systemd-networkd-wait-online.service
  use_network_manager NetworkManager network-manager
else
  cp --recursive --no-preserve=all "$here/files-networkd/etc" /
  use_network_manager systemd-networkd 'netplan, networkd'
fi
