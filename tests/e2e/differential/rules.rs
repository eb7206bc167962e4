//! The rules that are put to the test, in the order in which a round plays them.

use rand::rngs::StdRng;
use serde_json::{Value, json};

use super::planner::Question;
use super::pods::*;

pub struct Rule {
    pub name: &'static str,
    pub make: fn(&mut StdRng) -> Value,
    /// What the scheduler says when this rule refuses a pod.
    pub refusal: &'static str,
    pub setting: Setting,
    /// Where the scheduler's words do not show that the rule's detail mattered, hiding it from the planner does.
    pub hide_detail: Option<fn(&mut Question)>,
}

#[derive(Clone, Copy)]
pub enum Setting {
    Usual,
    /// The pod's node first gets another, which is being resized and may leave it no room for later cases.
    BesideResize,
    /// Each node that keeps no pod off first gets a replica.
    BesideReplicas,
    /// The planner judges a node that does not exist yet. These come last.
    NewNode,
}

const fn rule(name: &'static str, make: fn(&mut StdRng) -> Value, refusal: &'static str) -> Rule {
    Rule { name, make, refusal, setting: Setting::Usual, hide_detail: None }
}

impl Rule {
    const fn hiding(self, hide: fn(&mut Question)) -> Self {
        Self { hide_detail: Some(hide), ..self }
    }

    const fn within(self, setting: Setting) -> Self {
        Self { setting, ..self }
    }
}

const NO_ROOM: &str = "Insufficient";
const SKEWED: &str = "topology spread";
const SOUGHT_OR_SHUNNED: &str = "match pod a";
const TOO_MANY_VOLUMES: &str = "max volume count";

pub const RULES: &[Rule] = &[
    rule("pod count", |_| plain(json!({"nodeSelector": {HOSTNAME: NODES[0]}})), "Too many pods"),
    rule("requests", |rng| somewhere(rng, containers), NO_ROOM),
    rule("requests: init containers", |rng| pinned(rng, init_containers), NO_ROOM)
        .hiding(|it| forget(&mut it.pod, "initContainers")),
    rule("requests: sidecars", |rng| pinned(rng, sidecars), NO_ROOM)
        .hiding(|it| forget(&mut it.pod, "restartPolicy")),
    rule("requests: overhead", |rng| pinned(rng, sandboxed), NO_ROOM)
        .hiding(|it| forget(&mut it.pod, "overhead")),
    rule("requests: pod-level", |rng| pinned(rng, pod_level), NO_ROOM)
        .hiding(|it| it.pod["spec"]["resources"] = Value::Null),
    rule(
        "ephemeral storage",
        |rng| asking(rng, "ephemeral-storage", &["10G", "10001M", "5G"]),
        "ephemeral-storage",
    ),
    rule("huge pages", |rng| asking(rng, "hugepages-2Mi", &["2Mi", "4Mi", "6Mi"]), "hugepages"),
    rule("extended resources", |rng| asking(rng, GPU, &["1", "1", "2"]), "gpu"),
    rule("requests: resized", |rng| pinned(rng, |rng| cpu(rng, &["500m", "1"])), NO_ROOM)
        .within(Setting::BesideResize)
        .hiding(|it| it.objects.iter_mut().for_each(|object| forget(object, "containerStatuses"))),
    rule("node selector", |rng| plain(node_selector(rng)), "node affinity/selector"),
    rule("node affinity", |rng| somewhere(rng, node_affinity), "node affinity/selector"),
    rule("taints", |rng| somewhere(rng, tolerations), "untolerated taint"),
    rule("host ports", |rng| somewhere(rng, host_port), "free ports"),
    rule("pod affinity", |rng| labelled(rng, pod_affinity), "pod affinity rules"),
    rule("pod anti-affinity", |rng| labelled(rng, anti_affinity), "match pod anti-affinity"),
    rule("others' anti-affinity", shunned, "existing pods anti-affinity"),
    rule("pod affinity: namespaces", across_namespaces, SOUGHT_OR_SHUNNED)
        .hiding(|it| forget(&mut it.pod, "namespaceSelector")),
    rule("pod affinity: label keys", affinity_by_revision, SOUGHT_OR_SHUNNED)
        .hiding(|it| forget(&mut it.pod, "revision")),
    rule("spread", |rng| labelled(rng, spread), SKEWED),
    rule("spread: minDomains", spread_with_min_domains, SKEWED)
        .hiding(|it| forget(&mut it.pod, "minDomains")),
    rule("spread: matchLabelKeys", spread_by_revision, SKEWED).hiding(|it| forget(&mut it.pod, "revision")),
    rule("spread: affinity policy", spread_with_affinity_policy, SKEWED)
        .hiding(|it| forget(&mut it.pod, "nodeAffinityPolicy")),
    rule("spread: taints policy", spread_with_taints_policy, SKEWED)
        .within(Setting::BesideReplicas)
        .hiding(|it| forget(&mut it.pod, "nodeTaintsPolicy")),
    rule(
        "volume affinity",
        |rng| somewhere(rng, |rng| mounting(&[pick(rng, &DISKS_WITH_AFFINITY)])),
        "PersistentVolume's node affinity",
    ),
    rule(
        "volume zone labels",
        |rng| pinned(rng, |rng| mounting(&[pick(rng, &DISKS_WITH_LABELS)])),
        "volume zone",
    ),
    rule("attach limit", |rng| somewhere(rng, several_volumes), TOO_MANY_VOLUMES),
    rule("ReadWriteOncePod", |_| plain(mounting(&[0])), "ReadWriteOncePod"),
    rule("several at once", |rng| labelled(rng, several_rules), ""),
    // The scheduler holds a place for these for a second after they have gone, which no later rule here notices.
    rule("class topology", |rng| somewhere(rng, new_claim), "persistent volumes to bind"),
    rule("attach limit: unbound claims", |rng| pinned(rng, several_new_claims), TOO_MANY_VOLUMES),
    rule("new node: DaemonSets", |rng| plain(cpu(rng, &["1250m", "1750m", "2250m", "2750m"])), NO_ROOM)
        .within(Setting::NewNode)
        .hiding(|it| it.objects.retain(|object| object["kind"] != "DaemonSet")),
    rule("new node: spread", spread_from_no_nodes, SKEWED).within(Setting::NewNode),
    rule("new node: labels and taints", |rng| plain(labels_and_taints(rng)), "").within(Setting::NewNode),
    rule("new node: attach limit", |rng| plain(several_new_claims(rng)), TOO_MANY_VOLUMES)
        .within(Setting::NewNode),
];

/// Removes every field of this name, and every requirement on a label of this name.
fn forget(value: &mut Value, name: &str) {
    match value {
        Value::Object(fields) => {
            fields.remove(name);
            fields.values_mut().for_each(|field| forget(field, name));
        }
        Value::Array(items) => {
            items.retain(|item| item["key"] != name);
            items.iter_mut().for_each(|item| forget(item, name));
        }
        _ => {}
    }
}
