#!/usr/bin/env bash
# Part of the last step: hands the first boot to Ignition in place of cloud-init.
# Settings: PLATFORM (Ignition's name for the cloud).
# shellcheck source=images/node/lib.sh
source "$(dirname "$0")/lib.sh"

touch /etc/cloud/cloud-init.disabled
# MicroOS takes a missing machine ID as the sign of a first boot.
rm -f /etc/machine-id
sed -i -E -e 's/ ?ignition\.platform\.id=[a-z]+//' \
  -e "s/^(GRUB_CMDLINE_LINUX_DEFAULT=\"[^\"]*)/\\1 ignition.platform.id=$PLATFORM/" /etc/default/grub
grep -q "ignition.platform.id=$PLATFORM" /etc/default/grub || die "/etc/default/grub has no GRUB_CMDLINE_LINUX_DEFAULT"
transactional-update --non-interactive --no-selfupdate --continue grub.cfg initrd
