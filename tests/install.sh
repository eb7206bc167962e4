#!/bin/sh
# Installs slipway from the working tree and from its last commit, and runs each away from the checkout.
# Arguments go to `cargo install`, such as --debug.
set -eu

repository=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

check() {
	root=$scratch/$1
	shift
	# shellcheck disable=SC2086 # CARGO may hold a wrapper and its arguments.
	${CARGO:-cargo} install --locked --root "$root" --target-dir "$repository/target" "$@"
	"$root/bin/slipway" --version
	"$root/bin/slipway" manifest >manifest.yaml
	grep -q '^kind: CustomResourceDefinition' manifest.yaml
	grep -q '^kind: ClusterRoleBinding' manifest.yaml
}

check path --path "$repository/scaler" "$@"
check git --git "file://$repository" --rev "$(git -C "$repository" rev-parse HEAD)" slipway "$@"
