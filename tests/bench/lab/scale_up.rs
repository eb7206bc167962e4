//! How quickly and how cheaply pending pods get servers. The servers never join: only the buying is measured.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::runtime::wait::await_condition;
use serde_json::{Value, json};
use slipway_lab::faults::{Fault, Rule};
use slipway_lab::http::Call;
use tokio::time::sleep;

use crate::objects::{self, Detail};
use crate::table::Figure;
use crate::testbed::{Offerings, Running, Scaler, Testbed};

const PODS: usize = 1000;
/// Ten of these fill a cx43.
const POD_CPU: &str = "740m";
const ONE_TYPE: Offerings = Offerings { types: &["cx43"], locations: &["fsn1"] };
const CREATE: &str = "POST /servers";

pub async fn reaction(scaler: &Scaler) -> Result<Vec<Figure>> {
    let testbed = Testbed::with_control_plane_node(scaler, ONE_TYPE).await?;
    let running = testbed.start_and_warm_up().await?;
    let mut delays = Vec::new();
    for trial in 1..=9 {
        // Spreads the trials evenly over the peer's scan interval.
        sleep(
            testbed.calm()
                + if scaler.is_peer() { Duration::from_millis(1111) * trial } else { Duration::ZERO },
        )
        .await;
        let before = testbed.creates().len();
        let marked = testbed.add_lone_pod(trial).await?;
        delays.push(testbed.create_call(&running, before).await?.at.saturating_duration_since(marked));
    }
    let measure = "A lone pod marked unschedulable to create call, median of 9";
    Ok(vec![Figure::new(measure, median(delays), "s").target(0.25)])
}

pub async fn sold_out(scaler: &Scaler) -> Result<Vec<Figure>> {
    let offerings = Offerings { types: &["cx23", "cx33"], locations: &["fsn1", "nbg1", "hel1"] };
    let testbed = Testbed::with_control_plane_node(scaler, offerings).await?;
    let running = testbed.start_and_warm_up().await?;
    let mut delays = Vec::new();
    for trial in 1..=3 {
        sleep(testbed.calm()).await;
        let before = testbed.creates().len();
        testbed
            .cloud
            .traffic()
            .inject(Rule::on(CREATE).times(1).fault(Fault::Refuse(412, "resource_unavailable")));
        testbed.add_lone_pod(trial).await?;
        let (refused, next) =
            (testbed.create_call(&running, before).await?, testbed.create_call(&running, before + 1).await?);
        let offering = |call: &Call| ["server_type", "location"].map(|field| call.json()[field].clone());
        ensure!(offering(&refused) != offering(&next), "the refused offering was tried again");
        delays.push(next.at - refused.at);
    }
    Ok(vec![
        Figure::new("Create refused as sold out to a server elsewhere, median of 3", median(delays), "s")
            .target(0.5),
    ])
}

pub async fn burst(scaler: &Scaler) -> Result<Vec<Figure>> {
    let testbed = Testbed::with_control_plane_node(scaler, ONE_TYPE).await?;
    testbed.deploy_at_once().await?;
    let (started, running) = (Instant::now(), testbed.start(&[])?);
    let creates = testbed.all_creates(&running).await?;
    let last = creates.iter().map(|call| call.at).max().context("nothing was bought")?;
    let calls = testbed.cloud.traffic().log().len() as f64 / creates.len() as f64;
    Ok(vec![
        Figure::new("1,000 pending pods: start to last create", (last - started).as_secs_f64(), "s")
            .target(3.0),
        Figure::new("Servers bought for them", creates.len() as f64, ""),
        Figure::new("Cloud API calls per server in that burst", calls, "").target(1.5),
    ])
}

pub async fn trickle(scaler: &Scaler) -> Result<Vec<Figure>> {
    let offerings = Offerings { types: &["cx23", "cx33", "cx43", "cx53"], locations: &["fsn1"] };
    let at_once = {
        let testbed = Testbed::with_control_plane_node(scaler, offerings).await?;
        testbed.deploy_at_once().await?;
        testbed.monthly_cost(&testbed.start(&[])?).await?
    };
    let testbed = Testbed::with_control_plane_node(scaler, offerings).await?;
    let running = testbed.start(&[])?;
    testbed.await_first_listing(&running).await?;
    // The controller manager's default limit of 20 requests a second, which the lab lifts.
    let mut pace = tokio::time::interval(Duration::from_millis(100));
    for replicas in (2..=PODS).step_by(2) {
        pace.tick().await;
        testbed.api.apply(deployment(replicas)).await?;
    }
    let trickled = testbed.monthly_cost(&running).await?;
    Ok(vec![
        Figure::new("Monthly cost of 1,000 pods seen at once", at_once, "EUR"),
        Figure::new("Extra cost when they arrive at 20 a second", (trickled / at_once - 1.0) * 100.0, "%")
            .target(10.0),
    ])
}

impl<'a> Testbed<'a> {
    /// The peer does nothing in a cluster without a Ready node.
    async fn with_control_plane_node(scaler: &'a Scaler, offerings: Offerings) -> Result<Self> {
        let testbed = Self::new(scaler, offerings).await?;
        let order =
            json!({"name": "control", "server_type": "cx43", "location": "fsn1", "image": "debian-13"});
        let server = testbed.cloud.create_server(order)?;
        let mut node = objects::node("control", server, Detail::Plain);
        node["metadata"] =
            json!({"name": "control", "labels": {"node-role.kubernetes.io/control-plane": "true"}});
        node["spec"]["taints"] =
            json!([{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}]);
        testbed.api.apply(&node).await?;
        let api = testbed.api.clone();
        tokio::spawn(async move {
            let status = || objects::node("control", server, Detail::Plain)["status"].take();
            while api.patch_status("Node", "control", status()).await.is_ok() {
                sleep(Duration::from_secs(10)).await;
            }
        });
        Ok(testbed)
    }

    async fn start_and_warm_up(&self) -> Result<Running> {
        let running = self.start(&[])?;
        self.add_lone_pod(0).await?;
        self.create_call(&running, 0).await?;
        Ok(running)
    }

    async fn await_first_listing(&self, running: &Running) -> Result<()> {
        let listed = async || self.cloud.traffic().calls("GET /servers").pop().map(drop).context("not yet");
        self.until(running, "the scaler lists the servers", listed).await?;
        sleep(self.calm()).await;
        Ok(())
    }

    /// How long after a create call the scaler is ready for something new. The peer waits for the server.
    fn calm(&self) -> Duration {
        Duration::from_secs(if self.scaler.is_peer() { 12 } else { 3 })
    }

    fn creates(&self) -> Vec<Call> {
        self.cloud.traffic().calls(CREATE)
    }

    async fn create_call(&self, running: &Running, index: usize) -> Result<Call> {
        self.until(running, "a server is ordered", async || {
            self.creates().into_iter().nth(index).context("none yet")
        })
        .await
    }

    /// Waits until the scaler has stopped buying, and every server has been made.
    async fn all_creates(&self, running: &Running) -> Result<Vec<Call>> {
        let quiet = Duration::from_secs(if self.scaler.is_peer() { 35 } else { 15 });
        self.until(running, "the buying ends", async || {
            let creates = self.creates();
            ensure!(
                creates.last().is_some_and(|last| last.at.elapsed() > quiet),
                "{} creates",
                creates.len()
            );
            Ok(creates)
        })
        .await
    }

    async fn monthly_cost(&self, running: &Running) -> Result<f64> {
        self.all_creates(running).await?;
        let bought = self.cloud.servers().into_iter().filter(|server| server.name != "control");
        bought
            .map(|server| Ok(server.json.text("/server_type/prices/0/price_monthly/net").parse::<f64>()?))
            .sum()
    }

    /// Adds a pod that needs a server to itself, and returns when the scheduler's verdict was seen.
    async fn add_lone_pod(&self, number: u32) -> Result<Instant> {
        let name = format!("lone-{number}");
        let mut spec = objects::pod_spec("100m");
        spec["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]);
        let pods = Api::<Pod>::default_namespaced(self.api.client.clone());
        let verdict = async {
            await_condition(pods, &name, |pod: Option<&Pod>| pod.is_some_and(is_unschedulable)).await?;
            Ok(Instant::now())
        };
        let create = async {
            sleep(Duration::from_millis(300)).await;
            self.api
                .apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}))
                .await
        };
        Ok(tokio::try_join!(verdict, create)?.0)
    }

    async fn deploy_at_once(&self) -> Result<()> {
        self.api.apply(deployment(PODS)).await?;
        let pods = Api::<Pod>::default_namespaced(self.api.client.clone());
        let events = kube::runtime::watcher(pods, Default::default());
        let mut pending = std::collections::HashSet::new();
        let mut changes = kube::runtime::WatchStreamExt::applied_objects(events).boxed();
        while pending.len() < PODS {
            let pod = changes.try_next().await?.context("the watch has ended")?;
            pending.extend(is_unschedulable(&pod).then_some(pod.metadata.name));
        }
        // The peer overlooks pods that are less than two seconds old.
        sleep(Duration::from_secs(2)).await;
        Ok(())
    }
}

fn is_unschedulable(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.reason.as_deref() == Some("Unschedulable"))
}

fn deployment(replicas: usize) -> Value {
    let labels = json!({"app": "web"});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
        "spec": {
            "replicas": replicas, "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": objects::pod_spec(POD_CPU)},
        },
    })
}

fn median(mut delays: Vec<Duration>) -> f64 {
    delays.sort();
    delays[delays.len() / 2].as_secs_f64()
}
