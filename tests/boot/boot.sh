#!/usr/bin/env bash
# usage: boot.sh ROOT
# Boots a guest with systemd-nspawn, inside isolate.sh, whose network it shares. SIGTERM shuts it down.
set -euo pipefail

root=$1
libraries=$root/usr/lib/x86_64-linux-gnu

if [[ ${2:-} != unshared ]]; then
  # A cgroup for each boot: the guest's kubelet takes it for the whole machine.
  for cgroup in $LAB_CGROUPS; do
    [[ ! -e $cgroup/cgroup.clone_children ]] || echo 1 >"$cgroup/cgroup.clone_children"
    if [[ -e $cgroup/cgroup.controllers ]]; then
      sed 's/[a-z_]\+/+&/g' "$cgroup/cgroup.controllers" >"$cgroup/cgroup.subtree_control"
    fi
    mkdir "$cgroup/boot-$$"
    echo $$ >"$cgroup/boot-$$/cgroup.procs"
  done
  exec unshare --mount "$0" "$root" unshared
fi

mount -t tmpfs tmpfs /run
# Of the host's kernel settings, only those of this network namespace are writable. runc needs more
# system calls than nspawn allows. The guest's own nspawn runs, so the host needs none.
export SYSTEMD_NSPAWN_API_VFS_WRITABLE=network SYSTEMD_SECCOMP=0
exec "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries:$libraries/systemd" "$root/usr/bin/systemd-nspawn" \
  --directory "$root" --machine guest --boot --register=no --keep-unit --console=read-only \
  --resolv-conf=off --timezone=off --link-journal=no \
  --capability=all --drop-capability=CAP_SYS_MODULE,CAP_SYS_TIME,CAP_SYS_RAWIO
