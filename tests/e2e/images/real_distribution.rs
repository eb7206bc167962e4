//! The boot tier with a real k0s or k3s as both control plane and worker, and no stand-in for either.
//!
//! `SLIPWAY_TEST_K0S` or `SLIPWAY_TEST_K3S` names the program. A build that embeds no Kubernetes, etcd or
//! containerd finds the lab's on its `PATH`.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use slipway_lab::guest::{Guest, isolated, shell, skip};
use slipway_lab::hardware::Power;
use slipway_lab::hetzner::Hetzner;
use slipway_lab::process::{Process, last_lines};
use slipway_lab::{Kubernetes, scratch, tools, wait};

use super::boot::{await_greeting, check_node, greeter, web_node};

/// What differs between the two programs.
struct Real {
    variable: &'static str,
    name: &'static str,
    /// Prints the release tag.
    version: &'static str,
    control_plane: &'static str,
    kubeconfig: &'static str,
    /// What the worker needs in the lab, beside the image.
    worker: &'static str,
}

const SERVER: &str = "https://10.0.0.2:7443";

const K0S: Real = Real {
    variable: "SLIPWAY_TEST_K0S",
    name: "k0s",
    version: "k0s version",
    control_plane: "k0s controller --config /repository/tests/boot/guest/k0s.yaml --ignore-pre-flight-checks \
        --disable-components konnectivity-server,coredns,metrics-server,kube-proxy,autopilot,helm",
    kubeconfig: "/var/lib/k0s/pki/admin.conf",
    worker: "install -D -t /etc/k0s/containerd.d /repository/tests/boot/guest/containerd.toml",
};

const K3S: Real = Real {
    variable: "SLIPWAY_TEST_K3S",
    name: "k3s",
    version: "k3s --version | awk 'NR == 1 { print $3 }'",
    control_plane: "k3s server --disable-agent --https-listen-port 7443 --node-ip 10.0.0.2 --flannel-backend none \
        --egress-selector-mode disabled --disable-kube-proxy --disable-network-policy \
        --disable coredns,servicelb,traefik,local-storage,metrics-server",
    kubeconfig: "/etc/rancher/k3s/k3s.yaml",
    worker: "install -D /dev/stdin /etc/rancher/k3s/config.yaml.d/lab.yaml <<<'pause-image: lab.test/busybox:1'",
};

struct Cluster {
    release: String,
    api: Kubernetes,
    kubeconfig: std::path::PathBuf,
    process: Process,
}

async fn start_cluster(real: &Real, program: &Path) -> Result<Cluster> {
    // Both programs want an address and a default route. This one leads nowhere.
    shell(
        "ip link add control type veth peer name control-far; ip link set control-far up; ip link set control up
        ip address add 10.0.0.2/24 dev control; ip route add default via 10.0.0.1",
    )
    .await?;
    let guest = Guest::new().await?;
    guest.copy_in(program, &format!("/usr/local/bin/{}", real.name))?;
    for tool in ["kube-apiserver", "kube-controller-manager", "kube-scheduler"] {
        guest.copy_in(&tools::fetched(tool)?, &format!("/usr/local/bin/{tool}"))?;
    }
    guest.copy_in(&tools::fetched("etcd")?, "/opt/etcd")?;
    guest.copy_in(&guest.path("/repository/tests/boot/guest/etcd.sh"), "/usr/local/bin/etcd")?;
    let release = guest.run(real.version).await?.trim().to_owned();
    let process = guest.spawn(&format!("echo 127.0.0.1 localhost >/etc/hosts; {}", real.control_plane))?;
    let ready = wait::until("the control plane runs", async || {
        let api = Kubernetes::from_kubeconfig(&guest.read(real.kubeconfig)?).await?;
        api.get("ServiceAccount", "default").await?;
        api.get("ConfigMap", "kube-system/kube-root-ca.crt").await.map(|_| api)
    });
    let api = ready.await.with_context(|| last_lines(&process.log(), 40))?;
    Ok(Cluster { release, api, kubeconfig: guest.path(real.kubeconfig), process })
}

async fn start_scaler(cluster: &Cluster, hetzner: &Hetzner) -> Result<Process> {
    let slipway = tools::built("slipway")?;
    cluster.api.apply(shell(&format!("{slipway:?} crds")).await?).await?;
    let mut command = Command::new(slipway);
    command.env_clear().env("HCLOUD_ENDPOINT", hetzner.endpoint()).env("HCLOUD_TOKEN", hetzner.token());
    command.args([
        "run",
        "--namespace=kube-system",
        "--join-listen=127.0.0.1:19443",
        "--join-url=https://127.0.0.1:19443",
    ]);
    command.arg("--kubeconfig").arg(&cluster.kubeconfig);
    Process::spawn(command, &scratch::directory("scaler")?.join("log"))
}

async fn joins_and_survives_a_reboot(real: &Real, program: &Path) -> Result<()> {
    let cluster = start_cluster(real, program).await?;
    let guest = Guest::new().await?;
    guest.provision(&cluster.release, program).await?;
    guest.run(real.worker).await?;

    let (line, mut power) = tokio::sync::mpsc::unbounded_channel();
    let hetzner = Hetzner::start_with(0, line)?;
    let network = hetzner.add_network("cluster", &["10.0.1.0/24"]);
    let image = hetzner.add_snapshot("x86", json!({}), Duration::ZERO);
    let scaler = start_scaler(&cluster, &hetzner).await?;
    let logs =
        || format!("scaler:\n{}\ncontrol plane:\n{}", scaler.log(), last_lines(&cluster.process.log(), 20));
    let pool = json!({
        "apiVersion": "slipway.dev/v1", "kind": "NodePool", "metadata": {"name": "web"},
        "spec": {
            "node": web_node(),
            "boot": {"agent": {"server": SERVER, "distribution": real.name, "version": cluster.release}},
            "hetzner": {"serverTypes": ["cx23"], "locations": ["fsn1"], "image": {"id": image}, "network": network},
        },
    });
    cluster.api.apply(pool).await?;
    cluster.api.apply(greeter()).await?;
    let event = wait::until("a server is bought", async || Ok(power.try_recv()?)).await.with_context(logs)?;
    let Power::On(server) = event else { bail!("the first server was not powered on") };

    let metadata = guest.plug_in(&server).await?;
    let booted = guest.boot()?;
    let node =
        booted.explain(&guest, await_greeting(&cluster.api, &guest, 0).await).await.with_context(logs)?;
    check_node(&node, &server);
    wait::until("the token is revoked", async || {
        let secrets = cluster.api.list("Secret").await?;
        ensure!(
            !secrets.iter().any(|secret| secret["type"] == "bootstrap.kubernetes.io/token"),
            "it is there"
        );
        Ok(())
    })
    .await
    .with_context(logs)?;

    drop((scaler, metadata));
    booted.shut_down().await;
    let booted = guest.boot()?;
    booted.explain(&guest, await_greeting(&cluster.api, &guest, 1).await).await.map(drop)
}

async fn if_given(real: &Real, test: impl Future<Output = Result<()>>) -> Result<()> {
    match std::env::var_os(real.variable) {
        Some(_) => test.await,
        None => skip(&format!("the real {}", real.name), &format!("{} names no program", real.variable)),
    }
}

async fn with_given(real: &Real) -> Result<()> {
    joins_and_survives_a_reboot(real, std::env::var(real.variable)?.as_ref()).await
}

#[tokio::test]
async fn a_real_k0s_worker_joins_a_real_k0s_controller() -> Result<()> {
    if_given(&K0S, isolated(async || with_given(&K0S).await)).await
}

#[tokio::test]
async fn a_real_k3s_agent_joins_a_real_k3s_server() -> Result<()> {
    if_given(&K3S, isolated(async || with_given(&K3S).await)).await
}
