#!/usr/bin/env bash
# Runs in a virtual machine's root before the image's scripts. It adds what a cloud's base image has, points
# cloud-init and the agent at the lab, and gives the worker the lab's network plugin and sandbox image.
# Settings: LAB_DISTRIBUTION, LAB_METADATA.
set -euo pipefail

put() { install -D -m 644 /dev/stdin "$1"; }

put /etc/fstab <<<'/dev/vda / ext4 defaults 0 1'
put /etc/hosts <<<'127.0.0.1 localhost'
# cloud-init's source for Hetzner calls the default address whatever its settings say, so a disk carries the user data.
put /etc/cloud/cloud.cfg.d/90-lab.cfg <<'CONFIG'
datasource_list: [NoCloud, None]
disable_root: false
users: []
apt: {preserve_sources_list: true}
CONFIG
put /etc/systemd/system/slipway-agent.service.d/lab.conf <<<$'[Service]\n'"Environment=SLIPWAY_METADATA_URL=$LAB_METADATA"

# A real build reboots, which spares later boots this work. AppArmor's cache cannot be filled in a chroot, and
# containerd loads its own profile.
/usr/lib/systemd/systemd-update-done
systemctl --quiet mask apparmor.service

put /etc/cni/net.d/10-bridge.conflist </repository/tests/boot/guest/bridge.conflist
# Where Debian's build of containerd looks.
ln -s /opt/cni/bin /usr/lib/cni
# k0s takes the sandbox image from its controller.
if [[ $LAB_DISTRIBUTION == k3s ]]; then
  put /etc/rancher/k3s/config.yaml.d/lab.yaml <<<'pause-image: lab.test/busybox:1'
  put /etc/lab/containerd.toml <<<$'version = 2\n[plugins."io.containerd.grpc.v1.cri"]\nsandbox_image = "lab.test/busybox:1"'
fi
