#!/usr/bin/env bash
# usage: selinux.sh [label]
# Runs in a virtual machine's root that has Debian's SELinux policy. Without an argument it makes the policy
# enforce and runs the image's step for it, which Debian otherwise skips. `label` labels the finished root.
set -euo pipefail

if [[ ${1:-} == label ]]; then
  exec setfiles -F -m -e /proc -e /repository /etc/selinux/default/contexts/files/file_contexts /
fi
sed -i 's/^SELINUX=.*/SELINUX=enforcing/' /etc/selinux/config
cat >/tmp/lab.cil <<'POLICY'
; Debian's policy has no rules for cloud-init, which could neither find nor mount its data source.
(typepermissive systemd_generator_t)
(typepermissive mount_t)
; Nor for a runtime that the worker unpacks. On openSUSE, the distribution's own policy has those.
(allow initrc_t container_t (process (transition)))
(allow initrc_t container_t (process2 (nnp_transition nosuid_transition)))
(allow container_t initrc_t (fd (use)))
(allow container_t initrc_t (fifo_file (ioctl read write getattr lock append open)))
POLICY
semodule --install /tmp/lab.cil
/node/selinux.sh
