#!/usr/bin/env bash
# Part of the last step: hands the first boot to Ignition in place of cloud-init.
# Settings: PLATFORM (Ignition's name for the cloud).
# shellcheck source=images/node/lib.sh
source "$(dirname "$0")/lib.sh"

touch /etc/cloud/cloud-init.disabled
# MicroOS takes a missing machine ID as the sign of a first boot.
rm -f /etc/machine-id

# name_platform FILE PATTERN: puts the kernel argument after what the pattern matches.
name_platform() {
  sed -i -E -e 's/ ?ignition\.platform\.id=[a-z]+//' -e "s/$2/& ignition.platform.id=$PLATFORM/" "$1"
  grep -q "ignition.platform.id=$PLATFORM" "$1" || die "$1 has no kernel command line to add Ignition's platform to"
}

# Appliances with boot loader entries take their command line from the first file, and may lack the second.
[[ ! -e /etc/kernel/cmdline ]] || name_platform /etc/kernel/cmdline '^.+'
[[ -e /etc/kernel/cmdline && ! -e /etc/default/grub ]] || name_platform /etc/default/grub '^GRUB_CMDLINE_LINUX_DEFAULT="[^"]*'
transactional-update --non-interactive --no-selfupdate --continue grub.cfg initrd
