#!/usr/bin/env bash
# Part of step 4: loads the policy modules, and has containers confined unless their pool says otherwise.
# Settings: DISTRIBUTION_VERSION, SELINUX_MODULES (names of files beside this script).
# shellcheck source=images/node/lib.sh
source "$(dirname "$0")/lib.sh"

prepare_k0s() {
  modules+=(slipway-k0s.cil)
  mkdir -p /var/lib/k0s/{bin,containerd} /etc/cni /opt/cni /etc/k0s/containerd.d /etc/tmpfiles.d

  # The pod of node-local load balancing reads its settings here, and only releases from 2026 on label them.
  printf 'd /run/k0s%s\n' ' 0755' '/nllb 0700' '/nllb/envoy 0755' >/etc/tmpfiles.d/slipway-k0s.conf

  # The agent replaces this file with a pool's choice. k0s 1.36 brings containerd 2, which renames the section.
  local minor version=3 section=io.containerd.cri.v1.runtime
  minor=$(cut -d. -f2 <<<"$DISTRIBUTION_VERSION")
  ((minor >= 36)) || version=2 section=io.containerd.grpc.v1.cri
  printf 'version = %s\n[plugins."%s"]\nenable_selinux = true\n' $version $section >/etc/k0s/containerd.d/selinux.toml
}

# The agent writes a pool's choice to a file that sorts after this one.
prepare_rancher() {
  install -D -m 600 /dev/stdin "/etc/rancher/$1/config.yaml.d/10-image.yaml" <<<'selinux: true'
}

read -ra modules <<<"slipway.cil ${SELINUX_MODULES:-}"
distribution=$(distribution)
case $distribution in
  k0s) prepare_k0s ;;
  *) prepare_rancher "$distribution" ;;
esac
semodule "${modules[@]/#/--install=$here/}" || die "cannot load the SELinux modules ${modules[*]}: each must be a .cil or .pp file"
restorecon -R /etc /opt /usr/local /var/lib
