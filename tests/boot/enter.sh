#!/usr/bin/env bash
# usage: enter.sh ROOT [NAME=VALUE...] COMMAND...
# Runs the command in a guest's root without booting it, and without the power to touch disks or the kernel.
# With LAB_MAY_MOUNT it can mount, in a namespace of its own.
set -euo pipefail

export dropped=-sys_boot,-sys_module,-sys_rawio,-sys_time,-mknod
[[ ${LAB_MAY_MOUNT:-} ]] || dropped+=,-sys_admin

# shellcheck disable=SC2016 # for the inner shell
exec unshare --mount --pid --fork --kill-child bash -ec '
  mount -t proc -o ro proc "$0/proc"
  exec setpriv --bounding-set $dropped \
    chroot "$0" env -i HOME=/root SYSTEMD_OFFLINE=1 PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin "$@"' "$@"
