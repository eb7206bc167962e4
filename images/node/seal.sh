#!/usr/bin/env bash
# Step 6, after a reboot: checks the system, then removes all that identifies this server or the build.
# Settings: OS, DISTRIBUTION_VERSION, FIRST_BOOT, PLATFORM.
# shellcheck source=images/node/lib.sh
source "$(dirname "$0")/lib.sh"

check_selinux() {
  local wanted=("$distribution" slipway) modules
  [[ $distribution != k0s ]] || wanted=(container slipway slipway-k0s)
  [[ $(getenforce) == Enforcing ]] || die "SELinux is not enforcing"
  modules=$(semodule --list-modules)
  for module in "${wanted[@]}"; do
    grep -qx "$module" <<<"$modules" || die "the SELinux module $module is not loaded"
  done
}

check_units() {
  systemctl --quiet is-enabled slipway-agent.service || die "slipway-agent.service is not enabled"
  ! systemctl --quiet is-enabled "$distribution-agent.service" 2>/dev/null ||
    die "$distribution-agent.service is enabled, and would start before the node has its settings"
}

forget_identity() {
  cloud-init clean --logs --seed
  rm -rf /etc/ssh/ssh_host_* /root/.ssh/authorized_keys /home/*/.ssh/authorized_keys /root/.bash_history \
    /etc/NetworkManager/system-connections/* /var/lib/NetworkManager/* /etc/udev/rules.d/*persistent-net*.rules \
    /etc/netplan/50-cloud-init.yaml /etc/systemd/network/10-cloud-init-* /etc/network/interfaces.d/50-cloud-init* \
    /var/lib/{dhcp,dhcpcd}/* /var/lib/{k0s,rancher/*/agent}/containerd/*.introspection/uuid \
    /etc/iscsi/initiatorname.iscsi /etc/nvme/host{id,nqn} /etc/hostname \
    /var/lib/systemd/{random-seed,credential.secret} /var/lib/zypp/AnonymousUniqueId /var/lib/dbus/machine-id \
    /var/log/journal/* /etc/slipway /var/lib/slipway /etc/rancher/node
  # An empty file gets a new ID at boot. A missing one would also start the first-boot wizard.
  : >/etc/machine-id
}

# Each earlier transaction left a btrfs snapshot, whose /etc still holds the identity.
forget_snapshots() {
  snapper --no-dbus --csvout list --columns number,active,default |
    awk -F, '$1 + 0 > 0 && $2 == "no" && $3 == "no" { print $1 }' |
    xargs --no-run-if-empty snapper --no-dbus delete --sync
  ! compgen -G '/.snapshots/*/snapshot/etc/ssh/ssh_host_*' || die "a btrfs snapshot still holds the builder's host keys"
}

family=$(family)
distribution=$(distribution)
[[ $family != suse ]] || check_selinux
check_units
# It would write a new seed at shutdown.
systemctl stop systemd-random-seed.service
forget_identity
# With these, a new node would catch up on every scrub and trim since the build.
rm -rf /var/lib/systemd/timers/*
[[ $FIRST_BOOT != ignition ]] || bash "$here/use-ignition.sh"
case $family in
  suse) forget_snapshots ;;
  # Debian makes a new iSCSI name only when asked.
  debian) install -D -m 600 /dev/stdin /etc/iscsi/initiatorname.iscsi <<<GenerateName=yes ;;
esac
rm -rf "$here"
# Snapshots are billed by their size.
fstrim --all || say "this disk cannot be trimmed"
# The snapshot may be taken before the server has shut down.
sync
