#!/usr/bin/env bash
# usage: fetch-tools.sh [--without-python]
# Links the programs that the lab runs into one directory, and prints its path.
# Each comes from PATH, else from conda-forge if micromamba is present, else from its official release.
set -euo pipefail

KUBERNETES=1.34.3
ETCD=3.5.21
HELM=3.19.0
HCLOUD_PYTHON=2.27.0
MOTO=5.2.7

cache=${SLIPWAY_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/slipway}
bin=$cache/bin
programs=(etcd kubelet kube-apiserver kube-controller-manager kube-scheduler kubectl helm)

say() { echo "fetch-tools: $*" >&2; }

link() { ln -sf "$1" "$bin/$2"; }

missing() {
  for program in "${programs[@]}"; do
    [[ -x $bin/$program ]] || echo "$program"
  done
}

from_path() {
  local found
  for program in $(missing); do
    if found=$(command -v "$program") && [[ $found != "$bin"/* ]]; then link "$found" "$program"; fi
  done
}

from_conda_forge() {
  local packages=()
  for program in $(missing); do
    case $program in
      etcd) packages+=(etcd) ;;
      helm) packages+=(kubernetes-helm) ;;
      kubectl) packages+=("kubernetes-client=$KUBERNETES") ;;
      *) packages+=("kubernetes-server=$KUBERNETES") ;;
    esac
  done
  ((${#packages[@]})) && command -v micromamba >/dev/null || return 0
  local verb=create
  [[ -d $cache/conda/conda-meta ]] && verb=install
  say "installing ${packages[*]} from conda-forge"
  micromamba "$verb" --yes --quiet --prefix "$cache/conda" --channel conda-forge "${packages[@]}" >&2 || return 0
  for program in $(missing); do link "$cache/conda/bin/$program" "$program"; done
}

# download URL SUMS_URL: saves the file under releases/ if its checksum matches, and prints its path.
download() {
  local name=${1##*/} sum
  local file=$cache/releases/$name
  say "downloading $1"
  mkdir -p "$cache/releases"
  curl --fail --silent --show-error --location --output "$file" "$1" || return
  sum=$(curl --fail --silent --show-error --location "$2" | awk -v name="$name" 'NF == 1 || $2 == name { print $1 }')
  sha256sum --check --quiet <<<"$sum  $file" >&2 || return
  echo "$file"
}

from_releases() {
  local arch url file
  case $(uname -m) in
    aarch64) arch=arm64 ;;
    *) arch=amd64 ;;
  esac
  for program in $(missing); do
    case $program in
      etcd)
        url=https://github.com/etcd-io/etcd/releases/download/v$ETCD
        file=$(download "$url/etcd-v$ETCD-linux-$arch.tar.gz" "$url/SHA256SUMS")
        tar -xzf "$file" -C "$cache/releases" --strip-components=1 "etcd-v$ETCD-linux-$arch/etcd"
        ;;
      helm)
        url=https://get.helm.sh/helm-v$HELM-linux-$arch.tar.gz
        file=$(download "$url" "$url.sha256sum")
        tar -xzf "$file" -C "$cache/releases" --strip-components=1 "linux-$arch/helm"
        ;;
      *)
        url=https://dl.k8s.io/release/v$KUBERNETES/bin/linux/$arch/$program
        file=$(download "$url" "$url.sha256")
        chmod +x "$file"
        ;;
    esac
    link "$cache/releases/$program" "$program"
  done
}

# Hetzner's own client checks the simulated API.
python_client() {
  [[ -e $cache/venv/hcloud-$HCLOUD_PYTHON ]] && return
  say "installing hcloud $HCLOUD_PYTHON for Python"
  python3 -m venv "$cache/venv"
  "$cache/venv/bin/pip" install --quiet --disable-pip-version-check "hcloud==$HCLOUD_PYTHON" >&2
  touch "$cache/venv/hcloud-$HCLOUD_PYTHON"
}

# moto stands in for AWS. Its "server" extra would bring every service's dependencies.
moto() {
  [[ -e $cache/venv/moto-$MOTO ]] && return
  say "installing moto $MOTO"
  "$cache/venv/bin/pip" install --quiet --disable-pip-version-check "moto==$MOTO" flask flask-cors >&2
  touch "$cache/venv/moto-$MOTO"
}

mkdir -p "$bin"
exec 9>"$cache/fetch.lock"
flock 9
from_path
from_conda_forge
from_releases
if [[ ${1:-} != --without-python ]]; then
  python_client
  moto
fi
echo "$bin"
