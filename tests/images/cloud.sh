#!/usr/bin/env bash
# The whole path in a real Hetzner project: builds k3s snapshots, starts a control plane from one, installs
# Slipway, gets a node of each architecture for a pending pod, and sees them go again.
# Settings: HCLOUD_TOKEN, VERSION, ARCHES, LOCATION, AMD64_TYPE, ARM64_TYPE; CONFIRM=yes skips the question.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")/../.."

: "${HCLOUD_TOKEN:?set it to a read-write token, best for an empty project}"
: "${VERSION:=v1.34.3+k3s1}" "${ARCHES:=amd64 arm64}" "${LOCATION:=fsn1}"
declare -A types=([amd64]=${AMD64_TYPE:-cpx22} [arm64]=${ARM64_TYPE:-cax11})
read -ra arches <<<"$ARCHES"

# All that this run makes carries its name as a label, and nothing else is ever deleted.
run=slipway-test-$(od -An -N4 -tx1 /dev/urandom | tr -d ' ')
labels="{\"slipway.dev/test\": \"$run\"}"
selector=label_selector=slipway.dev/test%3D$run

say() { echo "test-cloud: $*" >&2; }

die() { say "$*" && exit 1; }

# api METHOD PATH [BODY]
api() {
  curl --fail-with-body --silent --show-error --request "$1" --header @<(echo "Authorization: Bearer $HCLOUD_TOKEN") \
    --header 'Content-Type: application/json' ${3:+--data "$3"} "${HCLOUD_ENDPOINT:-https://api.hetzner.cloud/v1}/$2"
}

# ours KIND [QUERY]: the IDs of this run's resources.
ours() { api GET "$1?$selector${2:-}" | jq -r ".$1[].id"; }

# await WHAT COMMAND...
await() {
  local deadline=$((SECONDS + 600))
  say "waiting until $1"
  until "${@:2}" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || die "gave up waiting until $1"
    sleep 5
  done
}

has_servers() {
  local ids
  ids=$(ours servers) && [[ $(wc -w <<<"$ids") == "$1" ]]
}

confirm_cost() {
  local servers=("${types[${arches[0]}]}") answer=${CONFIRM:-}
  for arch in "${arches[@]}"; do servers+=("${types[$arch]}" "${types[$arch]}"); done
  api GET pricing | jq -r --arg location "$LOCATION" '
    .pricing as $pricing
    | [$ARGS.positional[] as $type
      | [$pricing.server_types[] | select(.name == $type).prices[] | select(.location == $location)][0]
      | .price_hourly.gross // error("\($type) is not sold in \($location)") | tonumber]
    | "This rents \(length) servers for under an hour each: about \(add * 100 | ceil / 100) \($pricing.currency), " +
      "and a little for their addresses and the snapshots."' --args "${servers[@]}"
  [[ $answer ]] || read -rp 'Type yes to go on: ' answer || true
  [[ $answer == yes ]] || die "nothing was bought"
}

clean_up() {
  local status=$?
  set +e
  say "deleting all that has the label slipway.dev/test=$run"
  # The scaler goes first, so that it buys nothing more.
  [[ -z ${control_id:-} ]] || { api DELETE "servers/$control_id" >/dev/null && sleep 10; }
  for kind in servers images ssh_keys networks; do
    for _ in {1..12}; do
      ids=$(ours $kind) && [[ -z $ids ]] && continue 2
      for id in $ids; do api DELETE "$kind/$id" >/dev/null; done
      sleep 5
    done
    say "some $kind may be left, and cost money: delete them in the console"
    status=1
  done
  rm -rf "$work"
  exit $status
}

build_snapshots() {
  cat >"$work/test.pkrvars.json" <<JSON
{"extra_labels": $labels, "amd64_location": "$LOCATION", "arm64_location": "$LOCATION",
 "amd64_server_type": "${types[amd64]}", "arm64_server_type": "${types[arm64]}"}
JSON
  make images VERSION="$VERSION" ARCHES="$ARCHES" PACKER_FLAGS="-var-file $work/test.pkrvars.json"
}

control() {
  ssh -i "$work/key" -o BatchMode=yes -o ConnectTimeout=10 -o StrictHostKeyChecking=accept-new \
    -o UserKnownHostsFile="$work/known_hosts" "root@$public_ip" "$@"
}

kubectl() { control /usr/local/bin/k3s kubectl "${@@Q}"; }

start_control_plane() {
  local arch=${arches[0]} network image server interface
  ssh-keygen -q -t ed25519 -N '' -f "$work/key"
  api POST ssh_keys "{\"name\": \"$run\", \"labels\": $labels, \"public_key\": \"$(<"$work/key.pub")\"}" >/dev/null
  network=$(api POST networks "{\"name\": \"$run\", \"labels\": $labels, \"ip_range\": \"10.0.0.0/16\", \"subnets\":
    [{\"type\": \"cloud\", \"ip_range\": \"10.0.1.0/24\", \"network_zone\":
      $(api GET "locations?name=$LOCATION" | jq '.locations[0].network_zone')}]}" | jq .network.id)
  image=$(ours images ",slipway.dev/arch%3D$arch")
  control_id=$(api POST servers "{\"name\": \"$run\", \"labels\": $labels, \"server_type\": \"${types[$arch]}\",
    \"location\": \"$LOCATION\", \"image\": \"$image\", \"ssh_keys\": [\"$run\"], \"networks\": [$network]}" | jq .server.id)
  public_ip=$(api GET "servers/$control_id" | jq -r .server.public_net.ipv4.ip)
  await "the control plane's private interface is up" control 'ip -brief address | grep " 10\.0\.1\."'

  server=$(control ip -brief address show to 10.0.1.0/24)
  read -r interface _ private_ip _ <<<"${server//\// }"
  control 'cat >/var/lib/rancher/k3s/agent/images/slipway.tar' <dist/slipway-image.tar
  control systemd-run --unit k3s --property Delegate=yes /usr/local/bin/k3s server --node-ip "$private_ip" \
    --flannel-iface "$interface" --disable traefik,servicelb,local-storage,metrics-server
  await "the control plane is Ready" kubectl wait --for=condition=Ready node/"$run"
}

install_slipway() {
  printf %s "$HCLOUD_TOKEN" | kubectl create secret generic hcloud --namespace kube-system --from-file=token=/dev/stdin
  kubectl apply --server-side --filename - <scaler/chart/manifests/slipway.yaml
  kubectl rollout status --namespace kube-system deployment/slipway --timeout=5m
  kubectl apply --filename - <<YAML
apiVersion: slipway.dev/v1
kind: NodePool
metadata: {name: test}
spec:
  limits: {maxNodes: ${#arches[@]}}
  disruption: {idleAfter: 30s, delayAfterAdd: 0s, holdPaidHour: false, budget: 100%}
  node: {labels: {test: worker}}
  boot: {agent: {server: "https://$private_ip:6443"}}
  hetzner:
    serverTypes: [$(for arch in "${arches[@]}"; do printf '%s,' "${types[$arch]}"; done)]
    locations: [$LOCATION]
    image: {selector: slipway.dev/test=$run}
    network: $run
    sshKeys: [$run]
    serverLabels: $labels
YAML
}

# The pod ends well only if it reaches the cluster's DNS, which runs on the control plane.
run_pod() {
  kubectl run "$1" --image=busybox:1.37 --restart=OnFailure \
    --overrides="{\"spec\": {\"nodeSelector\": {\"test\": \"worker\", \"kubernetes.io/arch\": \"$1\"}}}" \
    -- nslookup kubernetes.default.svc.cluster.local
  local started=$SECONDS
  if ! kubectl wait "pod/$1" --for=jsonpath='{.status.phase}'=Succeeded --timeout=10m; then
    kubectl describe nodepools,machines,pods
    die "no working $1 node came"
  fi
  say "$1: $((SECONDS - started)) s from a pending pod to its result"
}

hash curl jq ssh "${PACKER:-packer}"
[[ $VERSION == *+k3s* ]] || die "this test starts a k3s control plane, so VERSION must be a k3s release"
confirm_cost
make container ARCHES="${arches[0]}"
work=$(mktemp -d)
trap clean_up EXIT
build_snapshots
start_control_plane
install_slipway
for arch in "${arches[@]}"; do run_pod "$arch"; done
await "only the control plane is left" has_servers 1
say "passed"
