#!/usr/bin/env bash
# Step 4, on MicroOS or Leap Micro: SELinux, storage, networking and updates.
# Settings: DISTRIBUTION_VERSION.
# shellcheck source=images/node/lib.sh
source "$(dirname "$0")/lib.sh"

install_files() {
  cp --recursive --no-preserve=all "$here/files/etc" /
  # cloud-init configures the network through NetworkManager only if this exists.
  touch /etc/NetworkManager/NetworkManager.conf
  install -D -m 755 "$here/grow-var.sh" /usr/local/sbin/slipway-grow-var
  install -m 644 -t /etc/systemd/system "$here/units/slipway-grow-var.service"
  systemctl enable slipway-grow-var.service iscsid.socket
}

# Nodes are replaced, not patched. health-checker can also form an ordering cycle with cloud-init.
stop_updates() {
  systemctl mask --now transactional-update.timer rebootmgr.service health-checker.service
}

label() { semanage fcontext --add --type "$1" "$2" 2>/dev/null || semanage fcontext --modify --type "$1" "$2"; }

selinux_for_k0s() {
  # k0s extracts containerd and runc when it starts, and the new files inherit their directory's type.
  label container_runtime_exec_t '/var/lib/k0s/bin(/.*)?'
  label container_var_lib_t '/var/lib/k0s/containerd(/.*)?'
  label container_ro_file_t '/var/lib/k0s/containerd/io.containerd.snapshotter.*/snapshots(/.*)?'
  label container_file_t '/etc/cni(/.*)?'
  label container_file_t '/opt/cni(/.*)?'
  mkdir -p /var/lib/k0s/{bin,containerd} /etc/cni /opt/cni /etc/k0s/containerd.d

  # k0s 1.36 brings containerd 2, which names the section differently.
  local minor version=3 section=io.containerd.cri.v1.runtime
  minor=$(cut -d. -f2 <<<"$DISTRIBUTION_VERSION")
  ((minor >= 36)) || version=2 section=io.containerd.grpc.v1.cri
  printf 'version = %s\n[plugins."%s"]\nenable_selinux = true\n' $version $section >/etc/k0s/containerd.d/selinux.toml
}

selinux_for_rancher() {
  install -D -m 600 /dev/stdin "/etc/rancher/$1/config.yaml.d/10-image.yaml" <<<'selinux: true'
}

distribution=$(distribution)
install_files
stop_updates
semodule --install "$here/slipway.cil"
case $distribution in
  k0s) selinux_for_k0s ;;
  *) selinux_for_rancher "$distribution" ;;
esac
restorecon -R /etc /opt /usr/local /var/lib
