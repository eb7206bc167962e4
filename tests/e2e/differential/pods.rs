//! Seeded pods, each made to put one scheduling rule to the test.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};
use slipway_lab::lab::merge;

pub const NODES: [&str; 4] = ["node-0", "node-1", "node-2", "node-3"];
pub const NAMESPACES: [&str; 2] = ["default", "other"];
pub const TAINTS: [(&str, &str, &str); 4] = [
    ("team", "red", "NoSchedule"),
    ("spot", "yes", "NoExecute"),
    ("team", "blue", "NoExecute"),
    ("slow", "yes", "PreferNoSchedule"),
];
pub const BOUND_CLAIMS: usize = 7;
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const DISK_ZONE: &str = "disks.lab/zone";
const HOSTNAME: &str = "kubernetes.io/hostname";
const APPS: [&str; 2] = ["web", "db"];
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub struct Rule {
    pub name: &'static str,
    pub make: fn(&mut StdRng) -> Value,
    /// What the scheduler says when this rule refuses a pod.
    pub refusal: &'static str,
}

const fn rule(name: &'static str, make: fn(&mut StdRng) -> Value, refusal: &'static str) -> Rule {
    Rule { name, make, refusal }
}

pub const RULES: [Rule; 20] = [
    rule("pod count", |_| plain(json!({"nodeSelector": {HOSTNAME: NODES[0]}})), "Too many pods"),
    rule("requests", |rng| somewhere(rng, containers), "Insufficient"),
    rule("pod-level requests", |rng| somewhere(rng, pod_level), "Insufficient"),
    rule(
        "ephemeral storage",
        |rng| asking(rng, "ephemeral-storage", &["10G", "10001M", "5G"]),
        "ephemeral-storage",
    ),
    rule("huge pages", |rng| asking(rng, "hugepages-2Mi", &["4Mi", "6Mi", "8Mi"]), "hugepages"),
    rule("extended resources", |rng| asking(rng, "lab.example/gpu", &["1", "2"]), "gpu"),
    rule("node selector", |rng| plain(node_selector(rng)), "node affinity/selector"),
    rule("node affinity", |rng| somewhere(rng, node_affinity), "node affinity/selector"),
    rule("taints", |rng| somewhere(rng, tolerations), "untolerated taint"),
    rule("host ports", |rng| somewhere(rng, host_port), "free ports"),
    rule("pod affinity", |rng| labelled(rng, pod_affinity), "pod affinity rules"),
    rule("pod anti-affinity", |rng| labelled(rng, anti_affinity), "match pod anti-affinity"),
    rule("others' anti-affinity", shunned, "existing pods anti-affinity"),
    rule("spread", |rng| labelled(rng, spread), "topology spread"),
    rule("spread with policies", |rng| labelled(rng, spread_with_policies), "topology spread"),
    rule(
        "volume affinity",
        |rng| somewhere(rng, |rng| mounting(&[rng.random_range(5..BOUND_CLAIMS)])),
        "node affinity",
    ),
    rule("attach limit", |rng| somewhere(rng, several_volumes), "max volume count"),
    rule("ReadWriteOncePod", |_| plain(mounting(&[0])), "ReadWriteOncePod"),
    rule("class topology", |rng| somewhere(rng, new_claim), "persistent volumes to bind"),
    rule("several at once", |rng| labelled(rng, several_rules), ""),
];

pub fn pick<T: Copy>(rng: &mut StdRng, choices: &[T]) -> T {
    *choices.choose(rng).expect("nothing to choose from")
}

fn container(name: &str, more: Value) -> Value {
    merge(json!({"name": name, "image": "app.invalid/app"}), more)
}

/// A pod that asks for nothing and tolerates everything, but for what `spec` says.
pub fn plain(spec: Value) -> Value {
    let usual = json!({
        "containers": [container("app", json!({}))],
        "tolerations": [{"operator": "Exists"}],
        "automountServiceAccountToken": false,
    });
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "default"}, "spec": merge(usual, spec)})
}

/// Mostly tied to one node or zone, since among four nodes nearly any pod would fit somewhere.
fn somewhere(rng: &mut StdRng, spec: impl FnOnce(&mut StdRng) -> Value) -> Value {
    let selector = match rng.random_range(0..10) {
        0..7 => json!({HOSTNAME: pick(rng, &NODES[1..])}),
        7..9 => json!({ZONE: pick(rng, &["a", "b"])}),
        _ => json!({}),
    };
    plain(merge(json!({"nodeSelector": selector}), spec(rng)))
}

fn labelled(rng: &mut StdRng, spec: impl FnOnce(&mut StdRng) -> Value) -> Value {
    let labels = json!({"app": pick(rng, &APPS), "revision": pick(rng, &["1", "1", "2"])});
    let namespace = pick(rng, &["default", "default", "default", "other"]);
    merge(somewhere(rng, spec), json!({"metadata": {"namespace": namespace, "labels": labels}}))
}

fn shunned(rng: &mut StdRng) -> Value {
    merge(labelled(rng, |_| json!({})), json!({"metadata": {"labels": {"noisy": "yes"}}}))
}

/// A pod that is on a node from the start, whether it fits or not.
pub fn running(rng: &mut StdRng) -> Value {
    let mut app = host_port(rng)["containers"][0].take();
    app["resources"] =
        json!({"requests": {"cpu": pick(rng, &["250m", "500m"]), "memory": pick(rng, &["256Mi", "512Mi"])}});
    let mut spec = json!({"nodeName": pick(rng, &NODES), "containers": [app]});
    if rng.random_bool(0.3) {
        spec = merge(spec, anti_affinity(rng));
    } else if rng.random_bool(0.4) {
        let term = json!({"topologyKey": pick(rng, &[HOSTNAME, ZONE]), "labelSelector": {"matchLabels": {"noisy": "yes"}}});
        spec["affinity"] = json!({"podAntiAffinity": {REQUIRED: [term]}});
    }
    if rng.random_bool(0.4) {
        spec = merge(spec, mounting(&[pick(rng, &[0, 0, 1, 2, 3, 4])]));
    }
    let mut pod = labelled(rng, |_| spec);
    if pod["spec"]["volumes"].is_array() {
        pod["metadata"]["namespace"] = "default".into();
    }
    pod
}

/// The status of a pod that has other resources than its spec now asks for.
pub fn resizing(rng: &mut StdRng) -> Value {
    let amounts = json!({"cpu": pick(rng, &["0", "1"]), "memory": pick(rng, &["0", "1Gi"])});
    let status = json!({
        "name": "app", "image": "app.invalid/app", "imageID": "", "ready": true, "restartCount": 0,
        "resources": {"requests": amounts}, "allocatedResources": amounts,
    });
    let pending = json!({"type": "PodResizePending", "status": "True", "reason": pick(rng, &["Infeasible", "Deferred"])});
    json!({"containerStatuses": [status], "conditions": [pending]})
}

fn amounts(rng: &mut StdRng) -> Value {
    json!({"cpu": pick(rng, &["0", "250m", "0.5", "1"]), "memory": pick(rng, &["0", "256Mi", "0.5Gi", "1Gi"])})
}

fn containers(rng: &mut StdRng) -> Value {
    let mut some = |prefix: &str, count: usize| -> Vec<Value> {
        let one = |index| {
            let is_sidecar = prefix == "init" && rng.random();
            let resources = json!({pick(rng, &["requests", "requests", "limits"]): amounts(rng)});
            let more = json!({"resources": resources, "restartPolicy": is_sidecar.then_some("Always")});
            container(&format!("{prefix}-{index}"), more)
        };
        (0..count).map(one).collect()
    };
    let spec = json!({"containers": some("app", 2), "initContainers": some("init", 3)});
    merge(spec, json!({"runtimeClassName": rng.random_bool(0.3).then_some("sandbox")}))
}

fn pod_level(rng: &mut StdRng) -> Value {
    let own = json!({"cpu": pick(rng, &[None, Some("1"), Some("1500m")]), "memory": pick(rng, &["512Mi", "1536Mi"])});
    let app = container("app", json!({"resources": {"requests": {"cpu": "250m", "memory": "256Mi"}}}));
    let overhead = rng.random_bool(0.3).then_some("sandbox");
    json!({"resources": {"requests": own}, "containers": [app], "runtimeClassName": overhead})
}

fn asking(rng: &mut StdRng, resource: &str, amounts: &[&str]) -> Value {
    let amount = pick(rng, amounts);
    let resources = json!({"limits": {resource: amount}, "requests": {resource: amount, "memory": "0"}});
    somewhere(rng, |_| json!({"containers": [container("app", json!({"resources": resources}))]}))
}

fn node_selector(rng: &mut StdRng) -> Value {
    json!({"nodeSelector": {"tier": pick(rng, &["gold", "tin"]), ZONE: pick(rng, &[Some("a"), Some("b"), None])}})
}

fn node_term(rng: &mut StdRng) -> Value {
    let expression =
        |rng: &mut StdRng| match pick(rng, &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]) {
            operator @ ("In" | "NotIn") => {
                json!({"key": "tier", "operator": operator, "values": ["gold", pick(rng, &["tin", "lead"])]})
            }
            operator @ ("Gt" | "Lt") => {
                json!({"key": "cores", "operator": operator, "values": [pick(rng, &["2", "8", "16"])]})
            }
            operator => json!({"key": pick(rng, &["tier", "cores"]), "operator": operator}),
        };
    match rng.random_range(0..10) {
        0 => json!({}),
        1 => {
            json!({"matchFields": [{"key": "metadata.name", "operator": pick(rng, &["In", "NotIn"]), "values": [pick(rng, &NODES)]}]})
        }
        2..5 => json!({"matchExpressions": [expression(rng), expression(rng)]}),
        _ => json!({"matchExpressions": [expression(rng)]}),
    }
}

fn node_affinity(rng: &mut StdRng) -> Value {
    let terms: Vec<_> = (0..rng.random_range(1..=2)).map(|_| node_term(rng)).collect();
    json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}})
}

fn tolerations(rng: &mut StdRng) -> Value {
    let toleration = |rng: &mut StdRng| {
        let (key, value, effect) = pick(rng, &TAINTS);
        let effect = pick(rng, &[Some(effect), Some("NoSchedule"), None]);
        match rng.random_range(0..8) {
            0 => json!({"operator": "Exists", "effect": effect}),
            1..3 => json!({"key": key, "operator": "Exists", "effect": effect}),
            _ => json!({"key": key, "value": pick(rng, &[value, value, ""]), "effect": effect}),
        }
    };
    json!({"tolerations": (0..rng.random_range(0..=3)).map(|_| toleration(rng)).collect::<Vec<_>>()})
}

fn host_port(rng: &mut StdRng) -> Value {
    let port = json!({
        "containerPort": 8080,
        "hostPort": pick(rng, &[80, 80, 80, 80, 443]),
        "protocol": pick(rng, &["TCP", "TCP", "TCP", "TCP", "UDP"]),
        "hostIP": pick(rng, &["", "0.0.0.0", "127.0.0.1", "127.0.0.2"]),
    });
    json!({"containers": [container("app", json!({"ports": [port]}))]})
}

fn pod_selector(rng: &mut StdRng) -> Value {
    let expression = |operator, values: &[&str]| json!({"matchExpressions": [{"key": "app", "operator": operator, "values": values}]});
    match rng.random_range(0..16) {
        0 => Value::Null,
        1 => json!({}),
        2 => expression("Exists", &[]),
        3 => expression("NotIn", &[pick(rng, &APPS)]),
        4..7 => expression("In", &APPS),
        _ => json!({"matchLabels": {"app": pick(rng, &APPS)}}),
    }
}

fn pod_terms(rng: &mut StdRng) -> Value {
    let term = |rng: &mut StdRng| {
        let mut term =
            json!({"topologyKey": pick(rng, &[HOSTNAME, ZONE]), "labelSelector": pod_selector(rng)});
        match rng.random_range(0..10) {
            0 => term["namespaces"] = json!(["other"]),
            1 => term["namespaceSelector"] = json!({}),
            2 => term["namespaceSelector"] = json!({"matchLabels": {"team": pick(rng, &NAMESPACES)}}),
            3 if term["labelSelector"].is_object() => {
                term[pick(rng, &["matchLabelKeys", "mismatchLabelKeys"])] = json!(["revision"])
            }
            _ => {}
        }
        term
    };
    json!({REQUIRED: (0..pick(rng, &[1, 1, 2])).map(|_| term(rng)).collect::<Vec<_>>()})
}

fn pod_affinity(rng: &mut StdRng) -> Value {
    json!({"affinity": {"podAffinity": pod_terms(rng)}})
}

fn anti_affinity(rng: &mut StdRng) -> Value {
    json!({"affinity": {"podAntiAffinity": pod_terms(rng)}})
}

fn spread(rng: &mut StdRng) -> Value {
    let keys = pick(rng, &[&[HOSTNAME][..], &[ZONE], &[ZONE, HOSTNAME]]);
    let constraints = keys.iter().map(|key| {
        let selector = pod_selector(rng);
        json!({
            "topologyKey": key,
            "maxSkew": pick(rng, &[1, 1, 1, 2]),
            "minDomains": pick(rng, &[None, Some(2), Some(3), Some(5)]),
            "whenUnsatisfiable": "DoNotSchedule",
            "matchLabelKeys": (selector.is_object() && rng.random_bool(0.3)).then_some(["revision"]),
            "labelSelector": selector,
        })
    });
    json!({"topologySpreadConstraints": constraints.collect::<Vec<_>>()})
}

fn spread_with_policies(rng: &mut StdRng) -> Value {
    let mut spec = spread(rng);
    for constraint in spec["topologySpreadConstraints"].as_array_mut().into_iter().flatten() {
        constraint["nodeAffinityPolicy"] = pick(rng, &["Ignore", "Ignore", "Honor"]).into();
        constraint["nodeTaintsPolicy"] = pick(rng, &["Ignore", "Honor", "Honor"]).into();
        constraint["minDomains"] = pick(rng, &[None, Some(3), Some(4)]).into();
        constraint["labelSelector"] = json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]});
    }
    let tolerated = ["team", pick(rng, &["spot", "node.kubernetes.io/unschedulable"])];
    merge(spec, json!({"tolerations": tolerated.map(|key| json!({"key": key, "operator": "Exists"}))}))
}

fn claims(names: impl Iterator<Item = String>) -> Value {
    let volume = |(index, name)| json!({"name": format!("volume-{index}"), "persistentVolumeClaim": {"claimName": name}});
    json!({"volumes": names.enumerate().map(volume).collect::<Vec<_>>()})
}

fn mounting(disks: &[usize]) -> Value {
    claims(disks.iter().map(|disk| format!("disk-{disk}")))
}

fn several_volumes(rng: &mut StdRng) -> Value {
    let count = rng.random_range(2..=4);
    mounting(&[1, 2, 3, 4].sample(rng, count).copied().collect::<Vec<_>>())
}

fn new_claim(rng: &mut StdRng) -> Value {
    claims([format!("new {}", pick(rng, &["a", "b"]))].into_iter())
}

fn several_rules(rng: &mut StdRng) -> Value {
    let rules = [node_affinity, tolerations, host_port, pod_affinity, anti_affinity, spread];
    let chosen: Vec<_> = rules.sample(rng, 3).copied().collect();
    let mut spec = chosen.into_iter().fold(json!({}), |spec, rule| merge(spec, rule(rng)));
    spec["nodeSelector"] = Value::Null;
    spec
}
