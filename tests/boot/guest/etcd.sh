#!/usr/bin/env bash
# The lab's etcd may be as old as 3.4, which does not understand the TLS settings that k0s passes.
flags=()
for flag; do [[ $flag == --tls-min-version=* || $flag == --cipher-suites=* ]] || flags+=("$flag"); done
exec /opt/etcd "${flags[@]}"
