#!/bin/sh
# Installs slipway from the working tree and from its last commit, and runs each away from the checkout.
# Arguments go to `cargo install`, such as --debug.
set -eu

repository=$(cd "$(dirname "$0")/.." && pwd)
case " $* " in *" --debug "*) profile=dev ;; *) profile=release ;; esac
scratch=$(mktemp -d)
cd "$scratch"

# In one target directory, cargo takes the working tree's crates and the commit's for each other.
forget_own_crates() {
	${CARGO:-cargo} clean --manifest-path "$repository/Cargo.toml" --target-dir "$repository/target" \
		--profile "$profile" -p slipway -p slipway-api -p slipway-controller -p slipway-providers -p slipway-join -p slipway-planner
}
trap 'forget_own_crates; rm -rf "$scratch"' EXIT

check() {
	root=$scratch/$1
	shift
	(cd "$repository" && ${CARGO:-cargo} install --root "$root" --target-dir target "$@")
	"$root/bin/slipway" --version
	"$root/bin/slipway" manifest >manifest.yaml
	grep -q '^kind: CustomResourceDefinition' manifest.yaml
	grep -q '^kind: ClusterRoleBinding' manifest.yaml
}

# shellcheck disable=SC2046 # the page's arguments are words
check path $(sed -n 's/^cargo install //p' "$repository/docs/getting-started.md") "$@"
forget_own_crates
check git --locked --git "file://$repository" --rev "$(git -C "$repository" rev-parse HEAD)" slipway "$@"
