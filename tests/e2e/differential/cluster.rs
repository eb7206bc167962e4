//! Four nodes without kubelets, their storage and their pods, made anew for each seed.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{DeleteParams, ListParams, PostParams};
use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::{Value, json};
use slipway_lab::lab::merge;
use slipway_lab::{Kubernetes, Object, wait};

use super::pods::{
    self, BOUND_CLAIMS, DISK_ZONE, DISKS_WITH_AFFINITY, DISKS_WITH_LABELS, DRIVER, GPU, HOSTNAME, NAMESPACES,
    NODES, TAINTS, ZONE, pick,
};
use super::template_node::TemplateNode;

const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

/// Well within the time after which the node controller would taint a silent node.
const HEARTBEAT: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub enum Verdict {
    Fits(String),
    Refused(String),
}

pub struct Cluster {
    api: Kubernetes,
    /// Namespaces, volumes, classes and CSI nodes. They never change, so the scheduler's caches cannot lag.
    fixed: Vec<Value>,
    claims: Vec<Value>,
    nodes: Vec<Value>,
    pods: Vec<Value>,
    /// The kinds and names of what must go before the next round, pods aside.
    passing: Vec<(&'static str, String)>,
    made: u64,
    last_heartbeat: Instant,
}

impl Cluster {
    pub async fn new(api: Kubernetes) -> Result<Self> {
        let (fixed, claims) = (fixed_objects(), (0..BOUND_CLAIMS).map(bound_claim).collect::<Vec<_>>());
        for object in fixed.iter().chain(&claims) {
            api.apply(object).await?;
        }
        wait::until("the claims are bound", async || {
            api.get("ServiceAccount", "other/default").await?;
            let claims = api.list("PersistentVolumeClaim").await?;
            ensure!(claims.iter().all(|claim| claim.text("/status/phase") == "Bound"), "{claims:?}");
            Ok(())
        })
        .await?;
        Ok(Self {
            api,
            fixed,
            claims,
            nodes: Vec::new(),
            pods: Vec::new(),
            passing: Vec::new(),
            made: 0,
            last_heartbeat: Instant::now(),
        })
    }

    pub fn objects(&self) -> Vec<Value> {
        [&self.fixed, &self.nodes, &self.pods].into_iter().flatten().cloned().collect()
    }

    /// The claims that the cluster's pods or this one mount, as they were before it was scheduled.
    pub fn claims_of(&self, pod: &Object) -> Vec<Value> {
        let volumes =
            self.pods.iter().chain([&pod.0]).filter_map(|pod| pod["spec"]["volumes"].as_array()).flatten();
        let names: Vec<_> = volumes.map(|volume| &volume["persistentVolumeClaim"]["claimName"]).collect();
        self.claims.iter().filter(|claim| names.contains(&&claim["metadata"]["name"])).cloned().collect()
    }

    pub async fn renew(&mut self, rng: &mut StdRng) -> Result<()> {
        self.clear().await?;
        self.nodes = (0..NODES.len()).map(|index| random_node(rng, index)).collect();
        for node in &self.nodes {
            self.api.apply(merge(node.clone(), json!({"status": null}))).await?;
        }
        self.await_scheduler().await?;
        for _ in 0..rng.random_range(6..=10) {
            self.run_pod(rng).await?;
        }
        Ok(())
    }

    async fn clear(&mut self) -> Result<()> {
        for (kind, name) in self.passing.drain(..) {
            self.api.delete(kind, &name).await?;
        }
        for namespace in NAMESPACES {
            let at_once = DeleteParams::default().grace_period(0);
            self.pod_api(namespace).delete_collection(&at_once, &ListParams::default()).await?;
        }
        self.pods.clear();
        // The scheduler holds the place of a pod that waited for volumes a little longer, but not their slots.
        self.claims.truncate(BOUND_CLAIMS);
        wait::until("the new claims are gone", async || {
            ensure!(self.api.list("PersistentVolumeClaim").await?.len() == BOUND_CLAIMS);
            Ok(())
        })
        .await
    }

    /// Adds the node, and lets the real controller give it its DaemonSets' pods. Returns what there was before,
    /// with the pool and the DaemonSets.
    pub async fn add_node_from(&mut self, template: &TemplateNode) -> Result<Vec<Value>> {
        // The planner reserves a daemon's room even where another pod's anti-affinity keeps it out for now.
        for pod in self.pods.extract_if(.., |pod| pod["spec"]["affinity"]["podAntiAffinity"].is_object()) {
            remove(&self.api, &Object(pod)).await?;
        }
        let before = [self.objects(), vec![template.pool()], template.daemon_sets.clone()].concat();
        self.api.apply(csi_node(&template.name, Some(template.volume_limit))).await?;
        self.api.apply(merge(template.node(), json!({"status": null}))).await?;
        self.passing.extend(["CSINode", "Node"].map(|kind| (kind, template.name.clone())));
        self.nodes.push(template.node());
        self.await_scheduler().await?;
        for set in template.daemon_sets.iter().cloned().map(Object) {
            self.api.apply(&set.0).await?;
            self.passing.push(("DaemonSet", set.name().to_owned()));
        }
        for name in template.daemon_sets.iter().filter_map(|set| set["metadata"]["name"].as_str()) {
            wait::until("a DaemonSet has the pods that it wants", async || {
                let set = self.api.get("DaemonSet", name).await?;
                let pods = self.api.select("Pod", &format!("daemon={name}")).await?;
                let bound = pods.iter().filter(|pod| !pod.text("/spec/nodeName").is_empty()).count();
                let status = &set["status"];
                ensure!(
                    status["observedGeneration"] == 1 && status["desiredNumberScheduled"] == bound,
                    "{set:?}"
                );
                Ok(())
            })
            .await?;
        }
        Ok(before)
    }

    async fn heartbeat(&mut self) -> Result<()> {
        for node in self.nodes.iter().cloned().map(Object) {
            let ready =
                json!({"type": "Ready", "status": "True", "lastHeartbeatTime": jiff::Timestamp::now()});
            let status = merge(node["status"].clone(), json!({"conditions": [ready]}));
            self.api.patch_status("Node", node.name(), status).await?;
        }
        self.last_heartbeat = Instant::now();
        Ok(())
    }

    /// The scheduler hears of nodes in order, so once it can place a pod by the last change, it knows them all.
    async fn await_scheduler(&mut self) -> Result<()> {
        self.heartbeat().await?;
        wait::until("no node has a taint of the node controller's", async || {
            for (real, planned) in self.api.list("Node").await?.iter().zip(&self.nodes) {
                ensure!(json!(real.items("/spec/taints")) == planned["spec"]["taints"], "{real:?}");
            }
            Ok(())
        })
        .await?;
        let last = Object(self.nodes[self.nodes.len() - 1].clone());
        let marker = json!({"mark": self.made.to_string()});
        self.api.patch("Node", last.name(), json!({"metadata": {"labels": marker}})).await?;
        let pod = self.create(pods::plain(json!({"nodeSelector": marker}))).await?;
        let is_bound = async || {
            ensure!(!self.api.get("Pod", &pod.path()).await?.text("/spec/nodeName").is_empty());
            Ok(())
        };
        wait::until("the scheduler knows the nodes", is_bound).await?;
        remove(&self.api, &pod).await
    }

    async fn run_pod(&mut self, rng: &mut StdRng) -> Result<()> {
        let pod = pods::running(rng);
        if rng.random_bool(0.3) {
            return self.run_with_status(pod, pods::resizing(rng)).await;
        }
        let pod = self.create(pod).await?;
        if rng.random_bool(0.2) {
            let slowly = DeleteParams::default().grace_period(3600);
            self.pod_api(pod.text("/metadata/namespace")).delete(pod.name(), &slowly).await?;
            return self.record(&pod).await;
        }
        self.pods.push(pod.0);
        Ok(())
    }

    pub async fn run_replicas_on_open_nodes(&mut self) -> Result<()> {
        for node in self.nodes.clone().into_iter().map(Object) {
            if node.items("/spec/taints").iter().all(|taint| taint["effect"] == "PreferNoSchedule") {
                let replica = self.create(pods::replica_on(&node["metadata"]["name"])).await?;
                self.pods.push(replica.0);
            }
        }
        Ok(())
    }

    pub async fn run_with_status(&mut self, pod: Value, status: Value) -> Result<()> {
        let pod = self.create(pod).await?;
        self.api.patch_status("Pod", &pod.path(), status).await?;
        self.record(&pod).await
    }

    async fn record(&mut self, pod: &Object) -> Result<()> {
        let pod = self.api.get("Pod", &pod.path()).await?;
        self.pods.push(merge(pod.0, json!({"metadata": {"managedFields": null}})));
        Ok(())
    }

    /// Returns the pod as admission left it. One that others may count stays, unless the scheduler had a choice of
    /// nodes: it breaks ties by chance, and a seed must always give the same cases.
    pub async fn try_pod(&mut self, mut pod: Value) -> Result<(Object, Verdict)> {
        if self.last_heartbeat.elapsed() > HEARTBEAT {
            self.heartbeat().await?;
        }
        let new_claim = self.make_claims(&mut pod).await?;
        let pod = self.create(pod).await?;
        let verdict =
            wait::until("the scheduler decides", async || self.verdict(&pod, new_claim.as_deref()).await)
                .await?;
        match &verdict {
            Verdict::Fits(node)
                if pod.label("app").is_some() && pod["spec"]["nodeSelector"][HOSTNAME] == **node =>
            {
                self.pods.push(merge(pod.0.clone(), json!({"spec": {"nodeName": node}})));
            }
            _ => remove(&self.api, &pod).await?,
        }
        Ok((pod, verdict))
    }

    /// Where a pod's volume names a storage class, makes a claim of that class for it. Returns one of them.
    async fn make_claims(&mut self, pod: &mut Value) -> Result<Option<String>> {
        let mut made = None;
        for volume in pod.pointer_mut("/spec/volumes").and_then(Value::as_array_mut).into_iter().flatten() {
            let wanted = &mut volume["persistentVolumeClaim"]["claimName"];
            let Some(class) = wanted.as_str().and_then(|name| name.strip_prefix("new ")) else { continue };
            let name = format!("new-{}-{}", self.made, self.claims.len());
            let claim = claim(&name, json!({"storageClassName": class}));
            self.api.apply(&claim).await?;
            self.claims.push(claim);
            self.passing.push(("PersistentVolumeClaim", name.clone()));
            *wanted = name.clone().into();
            made = Some(name);
        }
        Ok(made)
    }

    /// With no provisioner here, a pod with a new claim is never bound; the claim shows the scheduler's choice.
    async fn verdict(&self, pod: &Object, new_claim: Option<&str>) -> Result<Verdict> {
        if let Some(claim) = new_claim
            && let Some(node) = self.api.get("PersistentVolumeClaim", claim).await?["metadata"]["annotations"]
                [SELECTED_NODE]
                .as_str()
        {
            return Ok(Verdict::Fits(node.into()));
        }
        let pod = self.api.get("Pod", &pod.path()).await?;
        let refusal =
            pod.condition("PodScheduled").filter(|condition| condition["reason"] == "Unschedulable");
        match (pod.text("/spec/nodeName"), refusal.and_then(|condition| condition["message"].as_str())) {
            ("", Some(why)) if !why.contains("not found") => Ok(Verdict::Refused(why.into())),
            ("", _) => bail!("{pod:?}"),
            (node, _) => Ok(Verdict::Fits(node.into())),
        }
    }

    async fn create(&mut self, mut pod: Value) -> Result<Object> {
        self.made += 1;
        pod["metadata"]["name"] = format!("pod-{}", self.made).into();
        let api = self.pod_api(pod["metadata"]["namespace"].as_str().unwrap_or("default"));
        let mut made = api.create(&PostParams::default(), &serde_json::from_value(pod)?).await?;
        made.metadata.managed_fields = None;
        Ok(Object(serde_json::to_value(made)?))
    }

    fn pod_api(&self, namespace: &str) -> Api<Pod> {
        Api::namespaced(self.api.client.clone(), namespace)
    }
}

/// There is no kubelet to end a grace period.
async fn remove(api: &Kubernetes, pod: &Object) -> Result<()> {
    let pods = Api::<Pod>::namespaced(api.client.clone(), pod.text("/metadata/namespace"));
    pods.delete(pod.name(), &DeleteParams::default().grace_period(0)).await?;
    Ok(())
}

/// The first node is the only one that can be short of pods, and no new volume can be made for it. So a pod that
/// the scheduler still holds a place for, while it waits for a volume, changes no verdict.
fn random_node(rng: &mut StdRng, index: usize) -> Value {
    let labels = json!({
        HOSTNAME: NODES[index],
        ZONE: rng.random_bool(0.9).then(|| pick(rng, &["a", "a", "b", "b", "c"])),
        DISK_ZONE: (index > 0).then(|| pick(rng, &["a", "b"])),
        "tier": pick(rng, &[Some("gold"), Some("tin"), None]),
        "cores": pick(rng, &[Some("2"), Some("8"), Some("16"), Some("many"), None]),
    });
    let mut taints = Vec::new();
    for (key, value, effect) in TAINTS {
        taints.extend(rng.random_bool(0.25).then(|| json!({"key": key, "value": value, "effect": effect})));
    }
    let cordoned = rng.random_bool(0.15);
    taints
        .extend(cordoned.then(|| json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"})));
    let amounts = json!({
        "cpu": pick(rng, &["2", "3", "4"]),
        "memory": pick(rng, &["2Gi", "3Gi", "4Gi"]),
        "ephemeral-storage": pick(rng, &["0", "10G", "20G"]),
        "hugepages-2Mi": pick(rng, &["0", "4Mi", "8Mi"]),
        GPU: pick(rng, &["0", "1", "2"]),
        "pods": if index == 0 { pick(rng, &["1", "2", "3", "4", "110"]) } else { "110" },
    });
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": NODES[index], "labels": merge(json!({}), labels)},
        "spec": {"taints": taints, "unschedulable": cordoned},
        "status": {"capacity": amounts, "allocatable": amounts, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

fn access_mode(claim: usize) -> &'static str {
    if claim == 0 { "ReadWriteOncePod" } else { "ReadWriteOnce" }
}

fn claim(name: &str, spec: Value) -> Value {
    let usual = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": merge(usual, spec)})
}

fn bound_claim(index: usize) -> Value {
    let spec = json!({"volumeName": format!("disk-{index}"), "storageClassName": "", "accessModes": [access_mode(index)]});
    claim(&format!("disk-{index}"), spec)
}

fn volume(index: usize) -> Value {
    let zone = DISKS_WITH_AFFINITY.iter().position(|&disk| disk == index).map(|zone| ["a", "b"][zone]);
    let labels = [json!({ZONE: "a"}), json!({"failure-domain.beta.kubernetes.io/zone": "b__c"})];
    let labels = DISKS_WITH_LABELS.iter().position(|&disk| disk == index).map(|which| &labels[which]);
    let term = zone
        .map(|zone| json!({"matchExpressions": [{"key": DISK_ZONE, "operator": "In", "values": [zone]}]}));
    json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": format!("disk-{index}"), "labels": labels},
        "spec": {
            "capacity": {"storage": "1Gi"},
            "accessModes": [access_mode(index)],
            "csi": {"driver": DRIVER, "volumeHandle": format!("disk-{index}")},
            "nodeAffinity": term.map(|term| json!({"required": {"nodeSelectorTerms": [term]}})),
        },
    })
}

fn csi_node(node: &str, limit: Option<u32>) -> Value {
    let driver =
        json!({"name": DRIVER, "nodeID": node, "allocatable": limit.map(|count| json!({"count": count}))});
    json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": node}, "spec": {"drivers": [driver]}})
}

fn fixed_objects() -> Vec<Value> {
    let namespaces = NAMESPACES.map(|name| {
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"team": name}}})
    });
    let classes = [
        ("a", "new-disks.lab", &["a"][..]),
        ("b", "new-disks.lab", &["b"]),
        ("limited", DRIVER, &["a", "b"]),
    ];
    let classes = classes.map(|(name, provisioner, zones)| {
        json!({
            "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name},
            "provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer",
            "allowedTopologies": [{"matchLabelExpressions": [{"key": DISK_ZONE, "values": zones}]}],
        })
    });
    let csi_nodes =
        NODES.iter().zip([Some(1), Some(2), Some(3), None]).map(|(node, limit)| csi_node(node, limit));
    let sandbox = json!({
        "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "sandbox"},
        "handler": "sandbox", "overhead": {"podFixed": {"cpu": "1250m", "memory": "512Mi"}},
    });
    namespaces
        .into_iter()
        .chain(classes)
        .chain(csi_nodes)
        .chain((0..BOUND_CLAIMS).map(volume))
        .chain([sandbox])
        .collect()
}
