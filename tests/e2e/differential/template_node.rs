//! A pool without nodes: what the planner is told of it, and the node that it turns out to have.

use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::{Value, json};
use slipway_lab::lab::merge;

use super::pods::{self, DISK_ZONE, DRIVER, HOSTNAME, POOL, POOL_LABEL, TAINTS, ZONE, pick};

/// No other node has this resource. Unlike a selector, asking for it leaves a pod's spread as it is.
const NEWNESS: &str = "lab.example/newness";

pub struct TemplateNode {
    /// New for each seed, so that a DaemonSet pod that is made late finds no node.
    pub name: String,
    zone: &'static str,
    labels: Value,
    taints: Vec<Value>,
    pub volume_limit: u32,
    pub daemon_sets: Vec<Value>,
}

impl TemplateNode {
    pub fn new(rng: &mut StdRng, seed: u64) -> Self {
        let (key, value, effect) = pick(rng, &TAINTS);
        let taint = rng.random_bool(0.5).then(|| json!({"key": key, "value": value, "effect": effect}));
        Self {
            name: format!("node-new-{seed}"),
            zone: pick(rng, &["a", "a", "b", "unused", "unused"]),
            labels: json!({"tier": pick(rng, &["gold", "tin"]), "cores": pick(rng, &["2", "8", "16"])}),
            taints: taint.into_iter().collect(),
            volume_limit: rng.random_range(1..=3),
            daemon_sets: (0..2).map(|index| daemon_set(rng, &format!("daemon-{seed}-{index}"))).collect(),
        }
    }

    pub fn pool(&self) -> Value {
        let spec = json!({
            "boot": {"agent": {"server": "https://control.invalid:6443"}},
            "hetzner": {"serverTypes": ["cpx21"], "locations": ["fsn1"], "image": {"selector": "role=node"}},
            "node": {
                "labels": self.labels, "taints": self.taints,
                "resources": {NEWNESS: 8}, "kubeReserved": {"cpu": "250m"},
            },
        });
        json!({"apiVersion": "slipway.dev/v1", "kind": "NodePool", "metadata": {"name": POOL}, "spec": spec})
    }

    pub fn catalogue(&self) -> Value {
        let offer = json!({
            "id": {"cloud": "hetzner", "serverType": "cpx21", "location": "fsn1"},
            "architecture": "amd64",
            "size": {"cpuMillis": 3000, "memoryBytes": 4_i64 << 30},
            "inStock": true,
            "images": [{"id": "7"}],
            "topologyLabels": {ZONE: self.zone},
            "expectedLabels": {DISK_ZONE: "a"},
            "volumeLimits": {DRIVER: self.volume_limit},
        });
        json!({"name": POOL, "catalogue": {"offers": [offer]}})
    }

    /// Memory is predicted low on purpose, so no case on this node asks for any.
    pub fn node(&self) -> Value {
        let own = json!({HOSTNAME: self.name, POOL_LABEL: POOL, ZONE: self.zone, DISK_ZONE: "a"});
        let amounts = json!({"cpu": "2750m", "memory": "3700Mi", "pods": "110", NEWNESS: "8"});
        json!({
            "apiVersion": "v1", "kind": "Node",
            "metadata": {"name": self.name, "labels": merge(self.labels.clone(), own)},
            "spec": {"taints": self.taints},
            "status": {"capacity": amounts, "allocatable": amounts},
        })
    }
}

pub fn fitting_no_other_node(pod: Value) -> Value {
    let container = pods::container("new", json!({"resources": {"limits": {NEWNESS: "1"}}}));
    merge(pod, json!({"spec": {"initContainers": [container]}}))
}

/// It may or may not belong on the new node. Two of them always fit it.
fn daemon_set(rng: &mut StdRng, name: &str) -> Value {
    let resources = json!({pick(rng, &["requests", "limits"]): {"cpu": pick(rng, &["500m", "1"])}});
    let containers = [pods::container("app", json!({"resources": resources}))];
    let more = match rng.random_range(0..6) {
        0 => json!({"nodeSelector": {"tier": "gold"}}),
        1 => pods::node_affinity(rng),
        2 => pods::tolerations(rng),
        3 => json!({"tolerations": []}),
        _ => json!({}),
    };
    let spec = merge(json!({"containers": containers, "nodeSelector": {POOL_LABEL: POOL}}), more);
    let mut template = merge(pods::plain(json!({})), json!({"apiVersion": null, "kind": null, "spec": spec}));
    template["metadata"] = json!({"labels": {"daemon": name, "app": "web"}});
    json!({
        "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": {"daemon": name}}, "template": template},
    })
}
