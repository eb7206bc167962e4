#!/usr/bin/env bash
# Prints an OCI archive of lab.test/busybox:1, which waits until it is stopped and so also serves as sandbox.
set -euo pipefail

cd "$(mktemp -d)"
image=layout:lab.test/busybox:1
install -D /bin/busybox root/bin/busybox
for applet in sh sleep cat; do ln -s busybox "root/bin/$applet"; done
umoci init --layout layout
umoci new --image $image
umoci insert --image $image root /
umoci config --image $image --config.env PATH=/bin \
  --config.cmd sh --config.cmd -c --config.cmd 'trap "exit 0" TERM INT; sleep 2147483647 & wait'
tar --create --directory layout .
