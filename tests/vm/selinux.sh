#!/usr/bin/env bash
# usage: selinux.sh [label]
# Runs in a virtual machine's root that has Debian's SELinux policy. Without an argument it makes the policy
# enforce and runs the image's step for it, which Debian otherwise skips. `label` labels the finished root.
set -euo pipefail

if [[ ${1:-} == label ]]; then
  exec setfiles -F -m -e /proc -e /repository /etc/selinux/default/contexts/files/file_contexts /
fi
sed -i 's/^SELINUX=.*/SELINUX=enforcing/' /etc/selinux/config
/node/selinux.sh
