#!/usr/bin/env bash
# usage: isolate.sh COMMAND...
# Runs the command in namespaces and cgroups of its own, with no route out. Nothing it starts outlives it.
set -euo pipefail

name=slipway-lab-$$
cgroups=()

create_cgroups() {
  if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
    # Under version 2, only a cgroup without processes can hand controllers down.
    cgroups=("/sys/fs/cgroup/$name")
  else
    while IFS=: read -r _ controllers path; do
      local hierarchy=/sys/fs/cgroup/${controllers#name=}
      [[ $controllers ]] || hierarchy=/sys/fs/cgroup/unified
      [[ ! -d $hierarchy$path ]] || cgroups+=("$hierarchy${path%/}/$name")
    done </proc/self/cgroup
  fi
  for cgroup in "${cgroups[@]}"; do
    mkdir "$cgroup"
    for file in cpuset.cpus cpuset.mems; do
      [[ ! -e $cgroup/tasks || ! -e $cgroup/$file ]] || cat "$cgroup/../$file" >"$cgroup/$file"
    done
  done
}

remove_cgroups() { find "${cgroups[@]}" -depth -type d -delete || true; }

trap remove_cgroups EXIT
create_cgroups
# Only a guest enters the cgroups, through boot.sh. The shell stays as process 1 to reap orphans.
LAB_CGROUPS="${cgroups[*]}" setpriv --pdeathsig KILL \
  unshare --net --mount --uts --ipc --pid --fork --kill-child --mount-proc \
  bash -c 'ip link set lo up && "$@"; exit' isolate "$@"
