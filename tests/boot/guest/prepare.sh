#!/usr/bin/env bash
# Runs in a guest's root, and makes it fit to boot in a container on the lab's network.
set -euo pipefail
cd "$(dirname "$0")"

systemctl --quiet mask containerd.service ssh.service systemd-networkd.{service,socket} systemd-binfmt.service \
  systemd-networkd-wait-online.service systemd-sysctl.service console-getty.service fstrim.timer
# Joining must not depend on these.
systemctl --quiet mask cloud-config.service cloud-final.service

: >/etc/machine-id
echo 'nameserver 127.0.0.1' >/etc/resolv.conf
echo '127.0.0.1 localhost' >/etc/hosts
mkdir -p /var/log/journal /lib/modules
cat >/etc/cloud/cloud.cfg.d/lab.cfg <<'CONFIG'
datasource_list: [NoCloud]
network: {config: disabled}
cloud_init_modules: [write-files, set_hostname]
CONFIG

install -m 644 -t /etc/systemd/system lab-shield.service
systemctl --quiet enable lab-shield.service
install -D -m 644 -t /etc/lab containerd.toml
install -D -m 644 bridge.conflist /etc/cni/net.d/10-bridge.conflist
mkdir -p /opt/cni
ln -s /usr/lib/cni /opt/cni/bin
