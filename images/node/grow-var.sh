#!/usr/bin/env bash
# Grows /var, the last partition, to the end of the disk.
set -euo pipefail

partition=$(findmnt --noheadings --nofsroot --output SOURCE --target /var)
disk=$(lsblk --noheadings --nodeps --paths --output PKNAME "$partition")

# growpart exits with 1 when there is nothing to gain.
growpart "$disk" "${partition##*[!0-9]}" || (($? == 1))
btrfs filesystem resize max /var
