#!/usr/bin/env bash
# Step 2 on MicroOS and Leap Micro: installs packages and the distribution's SELinux policy, active after a reboot.
# Settings: OS, DISTRIBUTION_VERSION, RELEASE_MIRROR, FIRST_BOOT, EXTRA_PACKAGES.
# shellcheck source=images/node/lib.sh
source "$(dirname "$0")/lib.sh"

K3S_POLICY=1.6
RKE2_POLICY=0.22

read -ra packages <<<"$EXTRA_PACKAGES"
# Nothing here needs Python, whose rolling packages may not fit an appliance that is some days old.
packages+=(
  container-selinux policycoreutils audit
  open-iscsi nfs-client cryptsetup lvm2 xfsprogs e2fsprogs
  growpart iproute2 openssl tar zstd qemu-guest-agent
)
[[ $FIRST_BOOT != ignition ]] || packages+=(ignition)

# A transaction sees /root, but not /tmp or /usr/local. Without --continue it discards the one before it.
transaction() { transactional-update --non-interactive --no-selfupdate --continue "$@"; }

# In a database of its own, so that no key but Rancher's counts. Unsigned files pass with "digests OK".
require_rancher_signature() {
  local rpmkeys=(rpmkeys --dbpath "$downloads/rpmdb")
  mkdir -p "$downloads/rpmdb"
  "${rpmkeys[@]}" --import "$here/keys/rancher.asc"
  [[ $(LC_ALL=C "${rpmkeys[@]}" --checksig "$1") == *"signatures OK" ]] || die "${1##*/} is not signed by Rancher"
}

# add_policy REPOSITORY VERSION
add_policy() {
  local flavour=sle
  [[ $OS != leap-micro ]] || flavour=slemicro
  local file=${1#*/}-$2-1.$flavour.noarch.rpm
  download "$(release_url "$1" "v$2.stable.1")" "$file"
  require_rancher_signature "$downloads/$file"
  transaction run rpmkeys --import "$here/keys/rancher.asc"
  packages+=("$downloads/$file")
}

# Leap Micro locks root, which some of its sshd settings take to forbid key logins too. "*" is no password either.
usermod --password '*' root

# So that the old policy cannot block the scripts of the new one. The next boot enforces again.
setenforce 0

distribution=$(distribution)
case $distribution in
  k3s) add_policy k3s-io/k3s-selinux $K3S_POLICY ;;
  rke2) add_policy rancher/rke2-selinux $RKE2_POLICY ;;
esac
transaction pkg install "${packages[@]}"
