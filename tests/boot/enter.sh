#!/usr/bin/env bash
# usage: enter.sh ROOT [NAME=VALUE...] COMMAND...
# Runs the command in a guest's root without booting it, and without the power to touch disks or the kernel.
set -euo pipefail

# shellcheck disable=SC2016 # for the inner shell
exec unshare --mount --pid --fork --kill-child bash -ec '
  mount -t proc -o ro proc "$0/proc"
  exec setpriv --bounding-set -sys_admin,-sys_boot,-sys_module,-sys_rawio,-sys_time,-mknod \
    chroot "$0" env -i HOME=/root PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin "$@"' "$@"
