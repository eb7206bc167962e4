#!/bin/sh
# Stands in for every program that the agent runs, under that program's name.
# The commands in the file `failures` each fail once, in that order.
PATH=/usr/bin:/bin
command="${0##*/} $*"
echo "$command" >>"$ROOT/commands"
if [ "$command" = "$(head -n 1 "$ROOT/failures" 2>/dev/null)" ]; then
  sed -i 1d "$ROOT/failures"
  exit 1
fi
case $command in
"k3s --version") echo "k3s version v1.34.3+k3s1 (0f1e2d3c)" ;;
"ip -j -6 route show default") cat "$ROOT/routes" ;;
"ip -j addr show dev eth0") cat "$ROOT/addresses" ;;
"ip -j addr show "*) echo '[{"addr_info": [{}, {"local": "10.0.1.7"}]}]' ;;
"ip link set dev "*" name "*) mv "$ROOT/sys/class/net/$4" "$ROOT/sys/class/net/$6" ;;
"ip link set dev "*) echo "$5" >"$ROOT/sys/class/net/$4/operstate" ;;
"systemctl show "*) cat "$ROOT/unit" ;;
"journalctl "*) cat "$ROOT/journal" ;;
esac
