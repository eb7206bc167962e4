//! Selectors, affinity, spread, tolerations and host ports.

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use slipway_planner::{
    HostPort, Labels, Name, NodeAffinity, NodeTerm, PodSet, PodTerm, Requirement, Selector, Spread,
    TaintEffect, Test, Toleration,
};

use super::interner::Interner;
use super::metadata::list;
use super::requests;

/// The pod whose rules are being read. They take their defaults from it.
#[derive(Clone, Copy)]
pub(super) struct OwnPod<'a> {
    pub namespace: &'a Name,
    pub labels: &'a Labels,
}

/// An absent selector matches nothing, and an empty one everything.
pub fn selector(selector: Option<&LabelSelector>, names: &mut Interner) -> Selector {
    let Some(selector) = selector else { return Selector::nothing() };
    let mut all = Selector::of(&names.labels(selector.match_labels.as_ref()));
    for expression in list(&selector.match_expressions) {
        all.0.push(requirement(&expression.key, &expression.operator, list(&expression.values), names));
    }
    all
}

/// One that makes no sense matches nothing.
fn requirement(key: &str, operator: &str, values: &[String], names: &mut Interner) -> Requirement {
    let number = if let [only] = values { only.parse().ok() } else { None };
    let test = match (operator, number) {
        ("In", _) => Test::In(names.names(values)),
        ("NotIn", _) => Test::NotIn(names.names(values)),
        ("Exists", _) => Test::Exists,
        ("DoesNotExist", _) => Test::DoesNotExist,
        ("Gt", Some(bound)) => Test::GreaterThan(bound),
        ("Lt", Some(bound)) => Test::LessThan(bound),
        _ => Test::In(Vec::new()),
    };
    Requirement { key: names.name(key), test }
}

pub(super) fn node_affinity(spec: &core::PodSpec, names: &mut Interner) -> NodeAffinity {
    let affinity = spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
    let required = affinity.and_then(|it| it.required_during_scheduling_ignored_during_execution.as_ref());
    let preferred =
        affinity.iter().flat_map(|it| list(&it.preferred_during_scheduling_ignored_during_execution));
    NodeAffinity {
        selector: Selector::of(&names.labels(spec.node_selector.as_ref())),
        required: node_terms(required, names),
        preferred: preferred.map(|term| (term.weight, node_term(&term.preference, names))).collect(),
    }
}

pub(super) fn node_terms(selector: Option<&core::NodeSelector>, names: &mut Interner) -> Vec<NodeTerm> {
    match selector.map(|selector| selector.node_selector_terms.as_slice()) {
        None => Vec::new(),
        Some([]) => vec![node_term(&core::NodeSelectorTerm::default(), names)],
        Some(terms) => terms.iter().map(|term| node_term(term, names)).collect(),
    }
}

/// An empty term matches no node.
fn node_term(term: &core::NodeSelectorTerm, names: &mut Interner) -> NodeTerm {
    let mut all = |expressions: &[core::NodeSelectorRequirement]| {
        Selector(
            expressions
                .iter()
                .map(|it| requirement(&it.key, &it.operator, list(&it.values), names))
                .collect(),
        )
    };
    match (list(&term.match_expressions), list(&term.match_fields)) {
        ([], []) => NodeTerm { labels: Selector::nothing(), ..NodeTerm::default() },
        (labels, fields) => NodeTerm { labels: all(labels), name: all(fields) },
    }
}

pub(super) fn pod_terms(
    terms: Option<&Vec<core::PodAffinityTerm>>,
    of: OwnPod,
    names: &mut Interner,
) -> Vec<PodTerm> {
    let terms = terms.into_iter().flatten().map(|term| {
        let mut pods = PodSet {
            namespaces: names.names(list(&term.namespaces)),
            namespace_selector: term.namespace_selector.as_ref().map(|it| selector(Some(it), names)),
            selector: selector(term.label_selector.as_ref(), names),
        };
        if pods.namespaces.is_empty() && pods.namespace_selector.is_none() {
            pods.namespaces.push(of.namespace.clone());
        }
        narrow(&mut pods.selector, list(&term.match_label_keys), of.labels, Test::In);
        narrow(&mut pods.selector, list(&term.mismatch_label_keys), of.labels, Test::NotIn);
        PodTerm { pods, topology_key: names.name(&term.topology_key) }
    });
    terms.collect()
}

/// Adds the pod's own values for `keys`, unless the API server has already.
fn narrow(selector: &mut Selector, keys: &[String], labels: &Labels, test: fn(Vec<Name>) -> Test) {
    for (key, value) in keys.iter().filter_map(|key| labels.get_key_value(key.as_str())) {
        let requirement = Requirement { key: key.clone(), test: test(vec![value.clone()]) };
        if !selector.0.contains(&requirement) {
            selector.0.push(requirement);
        }
    }
}

pub(super) fn prefers_neighbours(spec: &core::PodSpec) -> bool {
    let seeks = spec.affinity.iter().flat_map(|it| &it.pod_affinity);
    let shuns = spec.affinity.iter().flat_map(|it| &it.pod_anti_affinity);
    let mut terms = (seeks.map(|it| &it.preferred_during_scheduling_ignored_during_execution))
        .chain(shuns.map(|it| &it.preferred_during_scheduling_ignored_during_execution));
    terms.any(|terms| !list(terms).is_empty())
        || list(&spec.topology_spread_constraints).iter().any(|it| it.when_unsatisfiable == "ScheduleAnyway")
}

pub(super) fn spread(spec: &core::PodSpec, of: OwnPod, names: &mut Interner) -> Vec<Spread> {
    let hard =
        list(&spec.topology_spread_constraints).iter().filter(|it| it.when_unsatisfiable == "DoNotSchedule");
    let constraints = hard.map(|constraint| {
        let mut selector = selector(constraint.label_selector.as_ref(), names);
        narrow(&mut selector, list(&constraint.match_label_keys), of.labels, Test::In);
        // Here alone, the scheduler counts no pod for an empty selector.
        let selector = if selector.0.is_empty() { Selector::nothing() } else { selector };
        Spread {
            pods: PodSet { namespaces: vec![of.namespace.clone()], namespace_selector: None, selector },
            topology_key: names.name(&constraint.topology_key),
            max_skew: constraint.max_skew.try_into().unwrap_or(1),
            min_domains: constraint.min_domains.unwrap_or(1).try_into().unwrap_or(1),
            ignores_affinity: constraint.node_affinity_policy.as_deref() == Some("Ignore"),
            honors_taints: constraint.node_taints_policy.as_deref() == Some("Honor"),
        }
    });
    constraints.collect()
}

pub(super) fn taint_effect(effect: &str) -> Option<TaintEffect> {
    match effect {
        "NoSchedule" => Some(TaintEffect::NoSchedule),
        "PreferNoSchedule" => Some(TaintEffect::PreferNoSchedule),
        "NoExecute" => Some(TaintEffect::NoExecute),
        _ => None,
    }
}

/// `None` for an operator or effect that is not modelled.
pub(super) fn toleration(toleration: &core::Toleration, names: &mut Interner) -> Option<Toleration> {
    let value = match toleration.operator.as_deref() {
        None | Some("" | "Equal") => Some(names.name(toleration.value.as_deref().unwrap_or_default())),
        Some("Exists") => None,
        Some(_) => return None,
    };
    let effect = match toleration.effect.as_deref() {
        None | Some("") => None,
        Some(effect) => Some(taint_effect(effect)?),
    };
    Some(Toleration { key: names.optional(toleration.key.as_ref()), value, effect })
}

pub(super) fn host_ports(spec: &core::PodSpec, names: &mut Interner) -> Vec<HostPort> {
    let sidecars = list(&spec.init_containers).iter().filter(|container| requests::is_sidecar(container));
    let ports = spec.containers.iter().chain(sidecars).flat_map(|container| list(&container.ports));
    let ports = ports.filter_map(|port| {
        let on_host_network = (spec.host_network == Some(true)).then_some(port.container_port);
        Some(HostPort {
            port: port.host_port.filter(|&port| port > 0).or(on_host_network)?.try_into().ok()?,
            protocol: names.optional(port.protocol.as_ref()).unwrap_or_else(|| names.name("TCP")),
            address: names.optional(port.host_ip.as_ref().filter(|&address| address != "0.0.0.0")),
        })
    });
    ports.collect()
}
