# shellcheck shell=bash
# Shared by the provisioning scripts, which take their settings from the environment.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
downloads=$here/downloads

say() { echo "slipway: $*"; }

die() {
  echo "slipway: $*" >&2
  exit 1
}

# Prints the distribution that the release tag in DISTRIBUTION_VERSION belongs to.
distribution() {
  case $DISTRIBUTION_VERSION in
    v*+k3s*) echo k3s ;;
    v*+k0s.*) echo k0s ;;
    v*+rke2r*) echo rke2 ;;
    *) die "'$DISTRIBUTION_VERSION' is not a release tag such as v1.34.3+k3s1, v1.34.3+k0s.0 or v1.34.3+rke2r1" ;;
  esac
}

# Prints the kind of system that OS is: suse has a read-only root and SELinux, debian has apt.
family() {
  case ${OS:-microos} in
    microos | leap-micro) echo suse ;;
    debian | ubuntu) echo debian ;;
    *) die "OS is microos, leap-micro, debian or ubuntu, not '$OS'" ;;
  esac
}

# release_url REPOSITORY TAG: where that release's files are.
release_url() { echo "$RELEASE_MIRROR/$1/releases/download/$2"; }

# download DIRECTORY_URL NAME: saves the file as $downloads/NAME.
download() {
  local url=$1/$2
  say "downloading $2"
  curl --fail --silent --show-error --location --retry 5 --connect-timeout 20 --speed-limit 1000 --speed-time 60 \
    --create-dirs --output "$downloads/$2" "${url//+/%2B}" || die "cannot download $url"
}

# listed_digest SUMS NAME: prints the digest that the downloaded checksum file gives for exactly that name,
# in whatever directory.
listed_digest() {
  awk -v name="$2" '{ sub(/\r$/, ""); sub(/^\*?(.*\/)?/, "", $2) } $2 == name { print $1 }' "$downloads/$1"
}

# require_digest FILE DIGEST
require_digest() {
  sha256sum --check --status <<<"$2  $1" || die "${1##*/} does not match its checksum: it is damaged, or was replaced just now"
}

# download_listed DIRECTORY_URL SUMS NAME: downloads a file and checks it against the checksum file.
download_listed() {
  local digest
  digest=$(listed_digest "$2" "$3")
  [[ $digest ]] || die "$2 lists no $3"
  download "$1" "$3"
  require_digest "$downloads/$3" "$digest"
}

# full_image_name IMAGE: prints the name under which the kubelet looks for it.
full_image_name() {
  local name=$1
  [[ $name == */* && ${name%%/*} =~ [.:]|^localhost$ ]] || name=docker.io/$name
  [[ $name != docker.io/* || $name == docker.io/*/* ]] || name=docker.io/library/${name#*/}
  [[ ${name##*/} == *[:@]* ]] || name+=:latest
  # Beside a digest, the tag is ignored.
  [[ ! $name =~ ^(.*/[^/:]+):[^/@]+(@.*)$ ]] || name=${BASH_REMATCH[1]}${BASH_REMATCH[2]}
  echo "$name"
}
