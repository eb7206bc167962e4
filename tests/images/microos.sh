#!/usr/bin/env bash
# Stands in for the commands that a Debian root lacks or must not run, and records each call in /calls.
# `microos.sh install` links it under all their names.
set -euo pipefail

name=${0##*/}
[[ $name == microos.sh ]] || echo "$name $*" >>/calls

case $name in
  microos.sh)
    for name in btrfs findmnt fstrim getenforce growpart lsblk reboot restorecon semanage semodule setenforce \
      snapper systemctl transactional-update; do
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
  # Nothing runs, so there is nothing to stop.
  systemctl) [[ $1 == stop ]] || exec /usr/bin/systemctl "${@/#--now/--quiet}" ;;
  # What a transaction installs is there after the next boot.
  transactional-update)
    grep -oE '[a-z0-9]+-selinux' <<<"$*" | sed 's/-selinux//' >>/modules.next || true
    [[ $* != *open-iscsi* ]] || printf '[Install]\nWantedBy=sockets.target\n' >/lib/systemd/system/iscsid.socket
    ;;
  reboot)
    rm -f /permissive
    [[ ! -e /modules.next ]] || cat /modules.next >>/modules
    # The test sees this file, and cuts the connection.
    [[ -z ${SSH_CONNECTION:-} ]] || { touch /rebooting && sleep infinity; }
    ;;
  semodule)
    if [[ $1 == --install ]]; then test -s "$2" && basename "$2" .cil >>/modules; else cat /modules; fi
    ;;
esac
