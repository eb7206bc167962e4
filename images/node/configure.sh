#!/usr/bin/env bash
# Step 4: storage, networking, updates and, where the system has it, SELinux.
# Settings: OS, DISTRIBUTION_VERSION, SELINUX_MODULES.
# shellcheck source=images/node/lib.sh
source "$(dirname "$0")/lib.sh"

turn_off() { systemctl mask "$@" && systemctl stop "$@"; }

configure_suse() {
  # cloud-init configures the network through NetworkManager only if this exists.
  touch /etc/NetworkManager/NetworkManager.conf
  install -D -m 755 "$here/grow-var.sh" /usr/local/sbin/slipway-grow-var
  install -m 644 -t /etc/systemd/system "$here/units/slipway-grow-var.service"
  systemctl enable slipway-grow-var.service
  # Nodes are replaced, not patched. health-checker can also form an ordering cycle with cloud-init.
  echo REBOOT_METHOD=none >/etc/transactional-update.conf
  turn_off transactional-update.timer rebootmgr.service health-checker.service
  bash "$here/selinux.sh"
}

configure_debian() {
  [[ -z ${SELINUX_MODULES:-} ]] || die "$OS has no SELinux: leave selinux_modules unset, or use MicroOS"
  turn_off apt-daily.timer apt-daily-upgrade.timer unattended-upgrades.service
  # It would listen on the public address. Mounting NFS version 3 still starts it.
  systemctl disable rpcbind.service rpcbind.socket
}

family=$(family)
cp --recursive --no-preserve=all "$here/files/etc" /
"configure_$family"
systemctl enable iscsid.socket
