//! A control plane, a scaler and a Hetzner project that a guest can reach from a network of its own.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::{Guest, greeter, shell};
use crate::hardware::{Hardware, Power};
use crate::hetzner::Hetzner;
use crate::http::Task;
use crate::lab::merge;
use crate::process::{Process, last_lines};
use crate::{ControlPlane, Distribution, Kubernetes, scratch, tools, wait};

/// The address of all that a guest calls.
pub const HOST: &str = "10.0.0.2";
pub const SERVER: &str = "https://10.0.0.2:7443";

/// How to run a distribution's own program as a control plane. A build that embeds no Kubernetes or etcd
/// finds the lab's on its `PATH`.
pub struct Real {
    pub distribution: Distribution,
    /// Names the program.
    variable: &'static str,
    /// Prints the release tag.
    version: &'static str,
    control_plane: &'static str,
    kubeconfig: &'static str,
}

impl Real {
    pub const K0S: Self = Self {
        distribution: Distribution::K0s,
        variable: "SLIPWAY_TEST_K0S",
        version: "k0s version",
        control_plane: "k0s controller --config /repository/tests/boot/guest/k0s.yaml --ignore-pre-flight-checks \
            --disable-components konnectivity-server,coredns,metrics-server,kube-proxy,autopilot,helm",
        kubeconfig: "/var/lib/k0s/pki/admin.conf",
    };

    pub const K3S: Self = Self {
        distribution: Distribution::K3s,
        variable: "SLIPWAY_TEST_K3S",
        version: "k3s --version | awk 'NR == 1 { print $3 }'",
        control_plane: "k3s server --disable-agent --https-listen-port 7443 --node-ip 10.0.0.2 --flannel-backend none \
            --egress-selector-mode disabled --disable-kube-proxy --disable-network-policy \
            --disable coredns,servicelb,traefik,local-storage,metrics-server",
        kubeconfig: "/etc/rancher/k3s/k3s.yaml",
    };

    pub fn program(&self) -> Result<PathBuf> {
        let path = std::env::var_os(self.variable).filter(|path| !path.is_empty());
        path.map(PathBuf::from).with_context(|| format!("set {} to the path of the program", self.variable))
    }
}

enum Plane {
    Real(Process),
    Lab { _plane: Box<ControlPlane>, _forwarding: Task },
}

pub struct Cluster {
    pub distribution: Distribution,
    pub release: String,
    pub api: Kubernetes,
    pub hetzner: Hetzner,
    power: UnboundedReceiver<Power>,
    /// The parts of a pool that name this project's snapshot and network.
    placement: Value,
    kubeconfig: PathBuf,
    scaler_log: PathBuf,
    plane: Plane,
}

impl Cluster {
    /// Starts that program, or else the lab's control plane posing as k3s.
    pub async fn start(real: Option<&Real>) -> Result<Self> {
        // k0s and k3s want an address and a default route. This one leads nowhere.
        shell(&format!(
            "ip link add control type veth peer name control-far; ip link set control-far up; ip link set control up
            ip address add {HOST}/24 dev control; ip route add default via 10.0.0.1"
        ))
        .await?;
        let (plane, release, kubeconfig) = match real {
            Some(real) => start_real(real).await?,
            None => start_stand_in().await?,
        };
        let api = Kubernetes::from_kubeconfig(&std::fs::read_to_string(&kubeconfig)?).await?;
        api.apply(shell(&format!("{:?} crds", tools::built("slipway")?)).await?).await?;

        let (line, power) = unbounded_channel();
        let hetzner = Hetzner::start_with(0, line)?;
        let placement = json!({
            "serverTypes": ["cx23"],
            "locations": ["fsn1"],
            "image": {"id": hetzner.add_snapshot("x86", json!({}), Duration::ZERO)},
            "network": hetzner.add_network("cluster", &["10.0.1.0/24"]),
        });
        let distribution = real.map_or(Distribution::K3s, |real| real.distribution);
        let scaler_log = scratch::directory("scaler")?.join("log");
        Ok(Self { distribution, release, api, hetzner, power, placement, kubeconfig, scaler_log, plane })
    }

    pub fn start_scaler(&self) -> Result<Process> {
        let mut command = Command::new(tools::built("slipway")?);
        command.env_clear().env("AWS_EC2_METADATA_DISABLED", "true");
        command.env("HCLOUD_ENDPOINT", self.hetzner.endpoint()).env("HCLOUD_TOKEN", self.hetzner.token());
        command.args(["run", "--namespace=kube-system", "--kubeconfig"]).arg(&self.kubeconfig);
        command.args([format!("--join-listen={HOST}:19443"), format!("--join-url=https://{HOST}:19443")]);
        Process::spawn(command, &self.scaler_log)
    }

    pub async fn ca_pem(&self) -> Result<String> {
        Ok(self.api.get("ConfigMap", "kube-system/kube-root-ca.crt").await?.text("/data/ca.crt").to_owned())
    }

    /// Applies the pool `web`, with `changes` merged into its spec, and the [`greeter`]. Returns the server
    /// that the scaler buys for it.
    pub async fn buy_for_greeter(&mut self, changes: Value) -> Result<Hardware> {
        let agent =
            json!({"server": SERVER, "distribution": self.distribution.to_string(), "version": self.release});
        let spec = json!({"node": greeter::web_node(), "boot": {"agent": agent}, "hetzner": self.placement});
        let pool = json!({"apiVersion": "slipway.dev/v1", "kind": "NodePool", "metadata": {"name": "web"}});
        let pool = merge(pool, json!({"spec": merge(spec, changes)}));
        wait::until("the CRD is served", async || self.api.apply(&pool).await).await?;
        self.api.apply(greeter::pod()).await?;
        match wait::until("a server is bought", async || Ok(self.power.try_recv()?)).await? {
            Power::On(server) => Ok(*server),
            _ => bail!("a server was stopped before one was powered on"),
        }
    }

    pub async fn await_revocation(&self) -> Result<()> {
        wait::until("the token is revoked", async || {
            let secrets = self.api.list("Secret").await?;
            ensure!(
                !secrets.iter().any(|secret| secret["type"] == "bootstrap.kubernetes.io/token"),
                "it is there"
            );
            Ok(())
        })
        .await
    }

    /// Deletes the pool, and waits until the cloud has destroyed its server.
    pub async fn delete_pool(&mut self) -> Result<()> {
        self.api.delete("NodePool", "web").await?;
        wait::until("the server is deleted", async || {
            ensure!(matches!(self.power.try_recv()?, Power::Destroyed(_)), "it was only switched");
            Ok(())
        })
        .await
    }

    pub async fn await_nothing_left(&self) -> Result<()> {
        wait::until("no Pod, Node, Machine or pool is left", async || {
            for kind in ["Pod", "Node", "Machine", "NodePool"] {
                let left = self.api.list(kind).await?;
                ensure!(left.is_empty(), "there are {left:?}");
            }
            Ok(())
        })
        .await
    }

    pub fn logs(&self) -> String {
        let plane = if let Plane::Real(process) = &self.plane { process.log() } else { String::new() };
        let scaler = crate::process::read_log(&self.scaler_log);
        format!("control plane:\n{}\nscaler:\n{}", last_lines(&plane, 20), last_lines(&scaler, 60))
    }
}

async fn start_stand_in() -> Result<(Plane, String, PathBuf)> {
    let plane = Box::new(ControlPlane::start(Distribution::K3s).await?);
    let (release, kubeconfig) = (plane.release(), plane.kubeconfig());
    Ok((Plane::Lab { _forwarding: forward(SERVER, &plane.url()).await?, _plane: plane }, release, kubeconfig))
}

async fn start_real(real: &Real) -> Result<(Plane, String, PathBuf)> {
    let guest = Guest::new().await?;
    let install = |program: &Path, name: &str| guest.copy_in(program, &format!("/usr/local/bin/{name}"));
    install(&real.program()?, &real.distribution.to_string())?;
    for tool in ["kube-apiserver", "kube-controller-manager", "kube-scheduler"] {
        install(&tools::fetched(tool)?, tool)?;
    }
    guest.copy_in(&tools::fetched("etcd")?, "/opt/etcd")?;
    install(&guest.path("/repository/tests/boot/guest/etcd.sh"), "etcd")?;
    let release = guest.run(real.version).await?.trim().to_owned();
    let process = guest.spawn(&format!("echo 127.0.0.1 localhost >/etc/hosts; {}", real.control_plane))?;
    let ready = wait::until("the control plane runs", async || {
        let api = Kubernetes::from_kubeconfig(&guest.read(real.kubeconfig)?).await?;
        api.get("ServiceAccount", "default").await?;
        api.get("ConfigMap", "kube-system/kube-root-ca.crt").await
    });
    ready.await.with_context(|| last_lines(&process.log(), 40))?;
    Ok((Plane::Real(process), release, guest.path(real.kubeconfig)))
}

/// Passes connections to one URL's address and port on to another's, so that a guest reaches loopback.
pub async fn forward(from: &str, to: &str) -> Result<Task> {
    let socket = |url: &str| url.split_once("://").map(|(_, socket)| socket.to_owned()).context("not a URL");
    let (listener, target) = (TcpListener::bind(socket(from)?).await?, socket(to)?);
    Ok(Task::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let target = target.clone();
            tokio::spawn(async move {
                let mut far = TcpStream::connect(target).await?;
                near.set_nodelay(true)?;
                far.set_nodelay(true)?;
                tokio::io::copy_bidirectional(&mut near, &mut far).await
            });
        }
    }))
}
