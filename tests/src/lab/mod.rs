//! A whole world for one test: a cluster with Slipway installed, a Hetzner project, and servers that boot.

mod audit;
mod install;
mod join_client;
mod objects;
mod own_user_data;
mod scaler;

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use serde_json::{Value, json};

use crate::hetzner::Hetzner;
use crate::host::Hosts;
use crate::{ApiProxy, ControlPlane, Distribution, Kubernetes, LeasedPlane};
pub use join_client::JoinClient;
pub use objects::merge;
pub use own_user_data::ScriptedJoin;
pub use scaler::{LEASE, Launch, NAMESPACE, Scaler};

pub struct Lab {
    scalers: Arc<Mutex<Vec<Scaler>>>,
    scaler_kubeconfig: PathBuf,
    /// An administrator's view of the cluster.
    pub api: Kubernetes,
    /// It has the network `cluster`, with subnets 10.0.1.0/24 and 10.0.2.0/24, and the two snapshots.
    pub hetzner: Hetzner,
    pub snapshots: Snapshots,
    pub hosts: Hosts,
    /// The scaler, and nothing else, reaches the API server through this.
    pub proxy: ApiProxy,
    // Dropped last, so that the next test gets the cluster only when this one has left it.
    pub plane: LeasedPlane,
}

/// The IDs of the node images, made an hour ago.
#[derive(Default)]
pub struct Snapshots {
    pub amd64: u64,
    pub arm64: u64,
}

impl Lab {
    /// Runs a test in a lab of its own. If it passes, checks what must hold after every test: nothing
    /// secret was shown, no permission was missing, nothing panicked. If it fails, prints the lab's state.
    pub async fn run(distribution: Distribution, test: impl AsyncFnOnce(&Lab) -> Result<()>) -> Result<()> {
        let lab = Self::start(distribution).await?;
        let audited = async {
            tokio::select! {
                outcome = test(&lab) => outcome?,
                crash = lab.await_crash() => return Err(crash),
            }
            lab.audit().await
        };
        let outcome = AssertUnwindSafe(audited).catch_unwind().await;
        if !matches!(outcome, Ok(Ok(()))) {
            println!("{}", lab.report().await);
            lab.plane.discard_afterwards();
        }
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    pub async fn start(distribution: Distribution) -> Result<Self> {
        let plane = ControlPlane::lease(distribution).await?;
        let hosts = Hosts::start(Arc::clone(&plane)).await?;
        let mut lab = Self {
            scalers: Arc::default(),
            scaler_kubeconfig: PathBuf::new(),
            api: plane.api().await?,
            hetzner: Hetzner::start_with(0, hosts.power_line())?,
            snapshots: Snapshots::default(),
            proxy: ApiProxy::start(&plane)?,
            hosts,
            plane,
        };
        let [amd64, arm64] = ["amd64", "arm64"].map(|arch| lab.add_snapshot(arch, Duration::from_secs(3600)));
        lab.snapshots = Snapshots { amd64, arm64 };
        lab.hetzner.add_network("cluster", &["10.0.1.0/24", "10.0.2.0/24"]);
        if lab.api.list("NodePool").await.and(lab.api.list("Machine").await).is_err() {
            lab.install_crds().await?;
        }
        lab.scaler_kubeconfig = lab.install_manifest().await?;
        Ok(lab)
    }

    pub fn distribution(&self) -> Distribution {
        self.plane.distribution()
    }

    /// Adds a node image for `amd64` or `arm64`, labelled as the Packer template labels it.
    pub fn add_snapshot(&self, architecture: &str, age: Duration) -> u64 {
        let labels = self.snapshot_labels(architecture);
        self.hetzner.add_snapshot(if architecture == "arm64" { "arm" } else { "x86" }, labels, age)
    }

    pub fn snapshot_labels(&self, architecture: &str) -> Value {
        json!({
            "slipway.dev/image": "node",
            "slipway.dev/arch": architecture,
            "slipway.dev/os": "microos",
            "slipway.dev/first-boot": "cloud-init",
            "slipway.dev/distribution": self.distribution().to_string(),
            "slipway.dev/distribution-version": self.plane.release().replace('+', "_"),
        })
    }
}
