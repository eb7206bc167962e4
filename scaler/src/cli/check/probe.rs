//! Has the running scaler boot one node like a pool's, and tries it out.
//!
//! The node is bought for Jobs that expire, by a pool with no minimum, so it goes even if this process dies.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use slipway_api::{
    DisruptionSpec, Identity, Limits, Machine, MachineStatus, NodePool, NodePoolSpec, POOL_LABEL, Taint,
};
use slipway_planner::ReasonCode;
use tokio::time::{Instant, sleep};

use super::report::CheckReport;
use crate::state::pools::ResolvedPool;
use crate::state::snapshot::ClusterView;

const SUBJECT: &str = "probe";
/// On the pods, and as a taint that keeps others off the node.
const KEY: &str = "slipway.dev/probe";
const POLL: Duration = Duration::from_millis(500);
const REMOVAL_TIMEOUT: Duration = Duration::from_mins(5);

pub struct Probe {
    client: Client,
    namespace: String,
    /// Of its NodePool, and the start of each Job's.
    name: String,
    spec: NodePoolSpec,
    /// The node that its pod talks to.
    peer: Option<String>,
    image: String,
    join_timeout: Duration,
    test_timeout: Duration,
}

impl Probe {
    pub fn new(
        client: &Client,
        identity: &Identity,
        view: &ClusterView,
        pool: &str,
        image: &str,
        test_timeout: Duration,
    ) -> Result<Self> {
        let pool: &ResolvedPool =
            view.pools.get(pool).with_context(|| format!("this scaler has no pool named {pool}"))?;
        ensure!(
            pool.object.spec.auto_scaling_group.is_none(),
            "an Auto Scaling group cannot be probed: it picks its own instances"
        );
        let mut spec = NodePoolSpec {
            scaler: Some(identity.scaler.clone()),
            // No other pod is to prefer it.
            weight: Some(i32::MIN),
            limits: Limits { max_nodes: Some(1), ..Limits::default() },
            headroom: Vec::new(),
            disruption: DisruptionSpec {
                replace: Some(false),
                roll: Some(false),
                ..DisruptionSpec::default()
            },
            ..pool.object.spec.clone()
        };
        spec.node.taints.push(Taint { key: KEY.to_owned(), value: None, effect: "NoSchedule".to_owned() });
        // Or it would adopt the group's servers, and delete them with itself.
        spec.hetzner.iter_mut().for_each(|hetzner| hetzner.node_group = None);
        let peers = view.snapshot.nodes.iter().filter(|node| node.ready);
        Ok(Self {
            client: client.clone(),
            namespace: identity.namespace.clone(),
            name: format!("probe-{:08x}", rand::random::<u32>()),
            spec,
            peer: peers
                .max_by_key(|node| !node.labels.contains_key(POOL_LABEL))
                .map(|node| node.name.to_string()),
            image: image.to_owned(),
            join_timeout: pool.planned.join_timeout,
            test_timeout,
        })
    }

    pub async fn run(&self, report: &mut CheckReport) {
        let outcome = tokio::select! {
            outcome = self.try_out(report) => outcome,
            _ = tokio::signal::ctrl_c() => Err(anyhow!("interrupted")),
        };
        if let Err(error) = outcome {
            report.error(SUBJECT, ReasonCode::NotJoined, format!("{error:#}"));
        }
        match self.remove().await {
            Ok(()) => report.ok(SUBJECT, ReasonCode::Removed, "nothing of the probe is left"),
            Err(error) => report.error(
                SUBJECT,
                ReasonCode::NotRemoved,
                format!("{error:#}; run `kubectl delete nodepool {}`", self.name),
            ),
        }
    }

    async fn try_out(&self, report: &mut CheckReport) -> Result<()> {
        let started = Instant::now();
        let pool = NodePool::new(&self.name, self.spec.clone());
        Api::all(self.client.clone())
            .create(&PostParams::default(), &pool)
            .await
            .context("cannot create its NodePool")?;
        let node = self.boot_node().await?;
        report.ok(
            SUBJECT,
            ReasonCode::Joined,
            format!("{node} was Ready {} s after it was asked for", started.elapsed().as_secs()),
        );

        self.start_test("dns", &["nc", "-z", "-w", "3", "kubernetes.default.svc", "443"]).await?;
        match self.await_ready("dns").await {
            Ok(_) => report.ok(
                SUBJECT,
                ReasonCode::Dns,
                "its pods resolve and reach the Service kubernetes.default",
            ),
            Err(why) => {
                let fix = "open the pod network's ports between nodes, and see that CoreDNS runs";
                report.error(
                    SUBJECT,
                    ReasonCode::Dns,
                    format!("a pod on it did not reach kubernetes.default by name ({why:#}); {fix}"),
                );
            }
        }
        let Some(peer) = &self.peer else {
            report.warn(
                SUBJECT,
                ReasonCode::PodTraffic,
                "not checked: there is no other node; probe again when there is one",
            );
            return Ok(());
        };
        match self.download_from(peer).await {
            Ok(()) => report.ok(SUBJECT, ReasonCode::PodTraffic, format!("its pods reach pods on {peer}")),
            Err(why) => {
                let fix = "check the firewall, the interface that the pod network uses, and the MTU";
                report.error(
                    SUBJECT,
                    ReasonCode::PodTraffic,
                    format!("a pod on it got no file from one on {peer} ({why:#}); {fix}"),
                );
            }
        }
        Ok(())
    }

    /// The file is large, so that a wrong MTU shows.
    async fn download_from(&self, peer: &str) -> Result<()> {
        let server = json!({"command": ["httpd", "-f", "-p", "8080", "-h", "/bin"]});
        self.start("server", server, ("nodeName", json!(peer))).await?;
        let address = self.await_ready("server").await?.status.and_then(|status| status.pod_ip);
        let address =
            std::net::SocketAddr::new(address.context("the pod there has no address")?.parse()?, 8080);
        self.start_test(
            "traffic",
            &["wget", "-q", "-T", "4", "-O", "/dev/null", &format!("http://{address}/sh")],
        )
        .await?;
        self.await_ready("traffic").await.map(drop)
    }

    /// A pod on the new node that is Ready while `test` succeeds.
    async fn start_test(&self, role: &str, test: &[&str]) -> Result<()> {
        let readiness = json!({"exec": {"command": test}, "periodSeconds": 2, "timeoutSeconds": 5});
        let container = json!({"command": ["sleep", "86400"], "readinessProbe": readiness});
        self.start(role, container, ("nodeSelector", json!({POOL_LABEL: self.name}))).await
    }

    async fn start(&self, role: &str, mut container: Value, (placed_by, place): (&str, Value)) -> Result<()> {
        container["name"] = role.into();
        container["image"] = self.image.as_str().into();
        container["securityContext"] =
            json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
        let name = format!("{}-{role}", self.name);
        let pod = json!({
            "containers": [container],
            placed_by: place,
            "tolerations": [{"operator": "Exists"}],
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": false,
            "securityContext": {"runAsNonRoot": true, "runAsUser": 65534, "seccompProfile": {"type": "RuntimeDefault"}},
        });
        let annotations = json!({"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"});
        let job = serde_json::from_value(json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": name, "labels": {KEY: self.name}},
            "spec": {
                "activeDeadlineSeconds": (self.join_timeout + 4 * self.test_timeout).as_secs(),
                "ttlSecondsAfterFinished": 0,
                "template": {"metadata": {"labels": {KEY: name}, "annotations": annotations}, "spec": pod},
            },
        }))?;
        self.jobs().create(&PostParams::default(), &job).await.context("cannot create a Job").map(drop)
    }

    /// A pod waits for the server only until there is one, or one that fails would be followed by another.
    async fn boot_node(&self) -> Result<String> {
        let deadline = Instant::now() + self.join_timeout + self.test_timeout;
        loop {
            self.start_test("order", &["true"]).await?;
            let launched = self
                .await_machine(deadline, |_, status| status.provider_id.is_some() && !is_deleting(status));
            let (machine, _) = launched.await.context("no server was bought; `slipway status` says why")?;
            self.jobs().delete(&format!("{}-order", self.name), &DeleteParams::background()).await?;

            let is_decided = |status: &MachineStatus| status.ready_at.is_some() || is_deleting(status);
            let outcome =
                self.await_machine(deadline, |name, status| name == machine && is_decided(status)).await;
            let (_, status) = outcome.with_context(|| {
                format!("{machine} did not join; see `kubectl events --for machine/{machine}`")
            })?;
            if status.ready_at.is_some() {
                return Ok(status.node_name.unwrap_or(machine));
            }
            // Otherwise the cloud could not fill the order, and billed nothing.
            ensure!(
                status.reason.as_deref() == Some(slipway_planner::ReasonCode::SoldOut.as_str()),
                "{machine}: {}",
                progress(&status)
            );
        }
    }

    async fn await_machine(
        &self,
        deadline: Instant,
        is_it: impl Fn(&str, &MachineStatus) -> bool,
    ) -> Result<(String, MachineStatus)> {
        let machines = Api::<Machine>::all(self.client.clone());
        let of_pool = ListParams::default().labels(&format!("{POOL_LABEL}={}", self.name));
        let mut told = String::new();
        while Instant::now() < deadline {
            for machine in machines.list(&of_pool).await? {
                let (name, status) = (machine.name_any(), machine.status.unwrap_or_default());
                if is_it(&name, &status) {
                    return Ok((name, status));
                }
                if told != progress(&status) {
                    told = progress(&status);
                    eprintln!("{name}: {told}");
                }
            }
            sleep(POLL).await;
        }
        bail!("time ran out")
    }

    async fn await_ready(&self, role: &str) -> Result<Pod> {
        let pods = Api::<Pod>::namespaced(self.client.clone(), &self.namespace);
        let of_job = ListParams::default().labels(&format!("{KEY}={}-{role}", self.name));
        let deadline = Instant::now() + self.test_timeout;
        loop {
            let pod = pods.list(&of_job).await?.items.pop().unwrap_or_default();
            let status = pod.status.clone().unwrap_or_default();
            if status
                .conditions
                .iter()
                .flatten()
                .any(|condition| condition.type_ == "Ready" && condition.status == "True")
            {
                return Ok(pod);
            }
            let waiting = status
                .container_statuses
                .into_iter()
                .flatten()
                .find_map(|container| container.state?.waiting?.reason);
            let state = waiting.or(status.phase).unwrap_or_else(|| "not created".to_owned());
            ensure!(
                Instant::now() < deadline,
                "after {} s the {role} pod is {state}",
                self.test_timeout.as_secs()
            );
            sleep(POLL).await;
        }
    }

    async fn remove(&self) -> Result<()> {
        let own = ListParams::default().labels(&format!("{KEY}={}", self.name));
        let jobs = self.jobs().delete_collection(&DeleteParams::background(), &own).await;
        let pools = Api::<NodePool>::all(self.client.clone());
        let deadline = Instant::now() + REMOVAL_TIMEOUT;
        if pools.get_opt(&self.name).await?.is_some() {
            pools.delete(&self.name, &DeleteParams::default()).await?;
        }
        jobs?;
        while pools.get_opt(&self.name).await?.is_some() {
            ensure!(Instant::now() < deadline, "its server is still there");
            sleep(POLL).await;
        }
        Ok(())
    }

    /// Untyped, as writing a typed Job would bring in code for every field of a pod.
    fn jobs(&self) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &self.namespace, &ApiResource::erase::<Job>(&()))
    }
}

fn is_deleting(status: &MachineStatus) -> bool {
    status.phase.as_deref() == Some("Deleting")
}

fn progress(status: &MachineStatus) -> String {
    let boot = status.boot.clone().unwrap_or_default();
    let said = [&status.phase, &boot.stage, &boot.failure, &status.message].into_iter().flatten();
    slipway_join::text::printable(&said.cloned().collect::<Vec<_>>().join(", "), 2000)
}
