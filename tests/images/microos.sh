#!/usr/bin/env bash
# Stands in for the commands that a Debian root lacks or must not run, and records each call in /calls.
# `microos.sh install` links it under all their names.
set -euo pipefail

name=${0##*/}
[[ $name == microos.sh ]] || echo "$name $*" >>/calls

case $name in
  microos.sh)
    for name in apt-get btrfs cloud-init findmnt fstrim getenforce growpart lsblk reboot restorecon semodule \
      setenforce snapper sync transactional-update; do
      ln -s "$0" "/usr/local/sbin/$name"
    done
    echo 'GRUB_CMDLINE_LINUX_DEFAULT="quiet"' >/etc/default/grub
    truncate --size 1M /dev/sda
    ;;
  findmnt) echo /dev/sda4 ;;
  lsblk) echo /dev/sda ;;
  growpart) exit 1 ;; # its answer when the partition cannot grow
  setenforce) touch /permissive ;;
  getenforce) if [[ -e /permissive ]]; then echo Permissive; else echo Enforcing; fi ;;
  # It has not run, so there is nothing to wait for.
  cloud-init) [[ $1 == status ]] || exec /usr/bin/cloud-init "$@" ;;
  # What a transaction installs is there after the next boot.
  transactional-update | apt-get)
    grep -oE '[a-z0-9]+-selinux' <<<"$*" | sed 's/-selinux//' >>/modules.next || true
    [[ $* != *open-iscsi* ]] || printf '[Install]\nWantedBy=sockets.target\n' >/lib/systemd/system/iscsid.socket
    [[ $* != *nfs-common* ]] || touch /lib/systemd/system/rpcbind.{service,socket}
    ;;
  reboot)
    rm -f /permissive
    [[ ! -e /modules.next ]] || cat /modules.next >>/modules
    # The test sees this file, and cuts the connection.
    [[ -z ${SSH_CONNECTION:-} ]] || { touch /rebooting && sleep infinity; }
    ;;
  semodule)
    [[ $1 != --list-modules ]] || exec cat /modules
    for module in "${@#--install=}"; do
      test -s "$module"
      basename "$module" .cil >>/modules
    done
    ;;
esac
