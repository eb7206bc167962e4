//! Seeded pods, each made to put one scheduling rule to the test.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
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
pub const BOUND_CLAIMS: usize = 9;
pub const DISKS_WITH_AFFINITY: [usize; 2] = [5, 6];
pub const DISKS_WITH_LABELS: [usize; 2] = [7, 8];
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const DISK_ZONE: &str = "disks.lab/zone";
pub const DRIVER: &str = "disks.lab";
pub const GPU: &str = "lab.example/gpu";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const POOL: &str = "newcomers";
pub const POOL_LABEL: &str = "slipway.dev/pool";
const APPS: [&str; 2] = ["web", "db"];
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub fn pick<T: Copy>(rng: &mut StdRng, choices: &[T]) -> T {
    *choices.choose(rng).expect("nothing to choose from")
}

pub fn container(name: &str, more: Value) -> Value {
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
pub fn somewhere(rng: &mut StdRng, spec: impl FnOnce(&mut StdRng) -> Value) -> Value {
    let selector = match rng.random_range(0..10) {
        0..7 => json!({HOSTNAME: pick(rng, &NODES[1..])}),
        7..9 => json!({ZONE: pick(rng, &["a", "b"])}),
        _ => json!({}),
    };
    plain(merge(json!({"nodeSelector": selector}), spec(rng)))
}

pub fn pinned(rng: &mut StdRng, spec: impl FnOnce(&mut StdRng) -> Value) -> Value {
    plain(merge(json!({"nodeSelector": {HOSTNAME: pick(rng, &NODES[1..])}}), spec(rng)))
}

pub fn labelled(rng: &mut StdRng, spec: impl FnOnce(&mut StdRng) -> Value) -> Value {
    let labels = json!({"app": pick(rng, &APPS), "revision": pick(rng, &["1", "1", "2"])});
    let namespace = pick(rng, &["default", "default", "default", "other"]);
    merge(somewhere(rng, spec), json!({"metadata": {"namespace": namespace, "labels": labels}}))
}

pub fn shunned(rng: &mut StdRng) -> Value {
    merge(labelled(rng, |_| json!({})), json!({"metadata": {"labels": {"noisy": "yes"}}}))
}

/// A pod that is on a node from the start, whether it fits or not.
pub fn running(rng: &mut StdRng) -> Value {
    let mut app = host_port(rng)["containers"][0].take();
    app["resources"] =
        json!({"requests": {"cpu": pick(rng, &["250m", "500m"]), "memory": pick(rng, &["256Mi", "512Mi"])}});
    if rng.random_bool(0.2) {
        app["resources"]["limits"] = json!({GPU: "1", "ephemeral-storage": "5G", "hugepages-2Mi": "2Mi"});
    }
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
    resize_status(&amounts, &amounts, pick(rng, &["Infeasible", "Deferred"]))
}

/// A pod for the node that `beside` is pinned to, which grows or shrinks a lot, and its status.
pub fn in_mid_resize(rng: &mut StdRng, beside: &Value) -> (Value, Value) {
    let (small, large) = ("250m", pick(rng, &["1500m", "3"]));
    let [wanted, allocated, in_effect] = pick(
        rng,
        &[[large, small, small], [large, small, small], [small, small, large], [small, large, small]],
    );
    let node = json!({"nodeName": beside["spec"]["nodeSelector"][HOSTNAME]});
    let reason = pick(rng, &["Infeasible", "Infeasible", "Deferred"]);
    let status = resize_status(&json!({"cpu": allocated}), &json!({"cpu": in_effect}), reason);
    (plain(merge(cpu(rng, &[wanted]), node)), status)
}

fn resize_status(allocated: &Value, in_effect: &Value, reason: &str) -> Value {
    let status = json!({
        "name": "app", "image": "app.invalid/app", "imageID": "", "ready": true, "restartCount": 0,
        "resources": {"requests": in_effect}, "allocatedResources": allocated,
    });
    let pending = json!({"type": "PodResizePending", "status": "True", "reason": reason});
    json!({"containerStatuses": [status], "conditions": [pending]})
}

fn using_cpu(rng: &mut StdRng, name: &str, amounts: &[&str]) -> Value {
    container(name, json!({"resources": {"requests": {"cpu": pick(rng, amounts)}}}))
}

pub fn cpu(rng: &mut StdRng, amounts: &[&str]) -> Value {
    json!({"containers": [using_cpu(rng, "app", amounts)]})
}

pub fn init_containers(rng: &mut StdRng) -> Value {
    let first = ["one", "two"].map(|name| using_cpu(rng, name, &["1", "2", "2500m"]));
    merge(cpu(rng, &["250m", "500m"]), json!({"initContainers": first}))
}

pub fn sidecars(rng: &mut StdRng) -> Value {
    let sidecar = merge(using_cpu(rng, "sidecar", &["1", "1250m"]), json!({"restartPolicy": "Always"}));
    let mut first = [sidecar, using_cpu(rng, "init", &["500m", "1250m"])];
    first.shuffle(rng);
    merge(cpu(rng, &["750m", "1"]), json!({"initContainers": first}))
}

pub fn sandboxed(rng: &mut StdRng) -> Value {
    merge(cpu(rng, &["500m", "1"]), json!({"runtimeClassName": "sandbox"}))
}

fn amounts(rng: &mut StdRng) -> Value {
    json!({"cpu": pick(rng, &["0", "250m", "0.5", "1"]), "memory": pick(rng, &["0", "256Mi", "0.5Gi", "1Gi"])})
}

pub fn containers(rng: &mut StdRng) -> Value {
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

pub fn pod_level(rng: &mut StdRng) -> Value {
    let own =
        json!({"cpu": pick(rng, &[None, Some("1"), Some("2500m")]), "memory": pick(rng, &["512Mi", "2Gi"])});
    let app = container("app", json!({"resources": {"requests": {"cpu": "250m", "memory": "256Mi"}}}));
    let overhead = rng.random_bool(0.3).then_some("sandbox");
    json!({"resources": {"requests": own}, "containers": [app], "runtimeClassName": overhead})
}

pub fn asking(rng: &mut StdRng, resource: &str, amounts: &[&str]) -> Value {
    let amount = pick(rng, amounts);
    let resources = json!({"limits": {resource: amount}, "requests": {resource: amount, "memory": "0"}});
    somewhere(rng, |_| json!({"containers": [container("app", json!({"resources": resources}))]}))
}

pub fn node_selector(rng: &mut StdRng) -> Value {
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

pub fn node_affinity(rng: &mut StdRng) -> Value {
    let terms: Vec<_> = (0..rng.random_range(1..=2)).map(|_| node_term(rng)).collect();
    json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}})
}

pub fn tolerations(rng: &mut StdRng) -> Value {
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

pub fn host_port(rng: &mut StdRng) -> Value {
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

pub fn pod_affinity(rng: &mut StdRng) -> Value {
    json!({"affinity": {"podAffinity": pod_terms(rng)}})
}

pub fn anti_affinity(rng: &mut StdRng) -> Value {
    json!({"affinity": {"podAntiAffinity": pod_terms(rng)}})
}

fn any_app() -> Value {
    json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]})
}

/// Seeks or shuns, on its host or in its zone, the pods of any app that `more` leaves.
fn minding_apps(rng: &mut StdRng, more: Value) -> Value {
    let term = json!({"topologyKey": pick(rng, &[HOSTNAME, ZONE]), "labelSelector": any_app()});
    pinned(
        rng,
        |rng| json!({"affinity": {pick(rng, &["podAffinity", "podAntiAffinity"]): {REQUIRED: [merge(term, more)]}}}),
    )
}

/// No selector is negative: the scheduler of Kubernetes 1.34.3 takes those to match every namespace.
pub fn across_namespaces(rng: &mut StdRng) -> Value {
    let [own, other] = pick(rng, &[["other", "default"], ["other", "default"], ["default", "other"]]);
    let selector = match rng.random_range(0..4) {
        0 => json!({}),
        1 => json!({"matchExpressions": [{"key": "team", "operator": "In", "values": [other]}]}),
        _ => json!({"matchLabels": {"team": other}}),
    };
    merge(minding_apps(rng, json!({"namespaceSelector": selector})), json!({"metadata": {"namespace": own}}))
}

pub fn affinity_by_revision(rng: &mut StdRng) -> Value {
    let (keys, revision) =
        pick(rng, &[("matchLabelKeys", "2"), ("matchLabelKeys", "3"), ("mismatchLabelKeys", "1")]);
    let pod = minding_apps(rng, json!({keys: ["revision"]}));
    merge(pod, json!({"metadata": {"labels": {"revision": revision}}}))
}

pub fn spread(rng: &mut StdRng) -> Value {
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

/// Spreads the pod, which has an app, among those of any app.
fn spreading(pod: Value, key: &str, more: Value) -> Value {
    let constraint = json!({"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": any_app()});
    let spec = json!({"topologySpreadConstraints": [merge(constraint, more)]});
    merge(pod, json!({"metadata": {"labels": {"app": APPS[0]}}, "spec": spec}))
}

fn pinned_and_spreading(rng: &mut StdRng, more: Value) -> Value {
    spreading(pinned(rng, |_| json!({})), pick(rng, &[HOSTNAME, ZONE]), more)
}

pub fn spread_with_min_domains(rng: &mut StdRng) -> Value {
    let more = json!({"minDomains": pick(rng, &[1, 2, 2, 3]), "maxSkew": pick(rng, &[1, 1, 3])});
    pinned_and_spreading(rng, more)
}

pub fn spread_by_revision(rng: &mut StdRng) -> Value {
    let pod = pinned_and_spreading(rng, json!({"matchLabelKeys": ["revision"], "minDomains": 2}));
    merge(pod, json!({"metadata": {"labels": {"revision": pick(rng, &["1", "2", "4"])}}}))
}

pub fn spread_with_affinity_policy(rng: &mut StdRng) -> Value {
    let more = json!({"nodeAffinityPolicy": pick(rng, &["Ignore", "Ignore", "Ignore", "Honor"])});
    pinned_and_spreading(rng, more)
}

pub fn spread_with_taints_policy(rng: &mut StdRng) -> Value {
    let tolerated = pick(rng, &["nothing", "nothing", "nothing", "spot"]);
    let pod = plain(json!({"tolerations": [{"key": tolerated, "operator": "Exists"}]}));
    let more = json!({
        "nodeTaintsPolicy": pick(rng, &["Honor", "Honor", "Honor", "Ignore"]),
        "minDomains": pick(rng, &[1, 1, 1, 1, 3]),
        "labelSelector": {"matchExpressions": [{"key": "replica", "operator": "Exists"}]},
    });
    merge(spreading(pod, HOSTNAME, more), json!({"metadata": {"labels": {"replica": "yes"}}}))
}

pub fn replica_on(node: &Value) -> Value {
    merge(plain(json!({"nodeName": node})), json!({"metadata": {"labels": {"replica": "yes"}}}))
}

/// A pod that selects the pool has no domain at all until the new node comes.
pub fn spread_from_no_nodes(rng: &mut StdRng) -> Value {
    let pod = plain(json!({"nodeSelector": rng.random_bool(0.4).then(|| json!({POOL_LABEL: POOL}))}));
    let more = json!({"minDomains": pick(rng, &[1, 1, 2, 4]), "maxSkew": pick(rng, &[1, 2, 3])});
    spreading(pod, pick(rng, &[ZONE, ZONE, HOSTNAME]), more)
}

pub fn labels_and_taints(rng: &mut StdRng) -> Value {
    merge(node_affinity(rng), tolerations(rng))
}

fn claims(names: impl Iterator<Item = String>) -> Value {
    let volume = |(index, name)| json!({"name": format!("volume-{index}"), "persistentVolumeClaim": {"claimName": name}});
    json!({"volumes": names.enumerate().map(volume).collect::<Vec<_>>()})
}

pub fn mounting(disks: &[usize]) -> Value {
    claims(disks.iter().map(|disk| format!("disk-{disk}")))
}

pub fn several_volumes(rng: &mut StdRng) -> Value {
    let count = rng.random_range(2..=4);
    mounting(&[1, 2, 3, 4].sample(rng, count).copied().collect::<Vec<_>>())
}

pub fn new_claim(rng: &mut StdRng) -> Value {
    claims([format!("new {}", pick(rng, &["a", "b"]))].into_iter())
}

pub fn several_new_claims(rng: &mut StdRng) -> Value {
    claims(std::iter::repeat_n("new limited".to_owned(), pick(rng, &[1, 2, 3, 3, 4])))
}

pub fn several_rules(rng: &mut StdRng) -> Value {
    let rules = [node_affinity, tolerations, host_port, pod_affinity, anti_affinity, spread];
    let chosen: Vec<_> = rules.sample(rng, 3).copied().collect();
    let mut spec = chosen.into_iter().fold(json!({}), |spec, rule| merge(spec, rule(rng)));
    spec["nodeSelector"] = Value::Null;
    spec
}
