#!/usr/bin/env bash
# Step 2, on the new system: installs packages, active after a reboot.
# Settings: OS, and those of the script that it chooses.
# shellcheck source=images/node/lib.sh
source "$(dirname "$0")/lib.sh"

family=$(family)
exec bash "$here/packages-$family.sh"
