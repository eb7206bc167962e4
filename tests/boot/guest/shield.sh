#!/usr/bin/env bash
# Runs early in a guest's boot. A kubelet insists on some kernel settings that no namespace covers, and
# the guest cannot write them, so it is shown plain files that already hold what it wants.
set -euo pipefail

mkdir /run/shield
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  name=${setting%=*}
  echo "${setting#*=}" >"/run/shield/${name##*/}"
  mount --bind "/run/shield/${name##*/}" "/proc/sys/$name"
done
ln -sf null /dev/kmsg

# The root of each hierarchy here is the cgroup that boot.sh made.
for hierarchy in $(findmnt --noheadings --list --types cgroup --output TARGET); do
  mount -o remount,bind,rw "$hierarchy"
done
mount --make-rshared /
