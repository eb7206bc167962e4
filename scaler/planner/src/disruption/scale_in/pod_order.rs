//! The order in which one ReplicaSet should give up its pods.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::model::{HOSTNAME, Name, Node, Placement, Pod, Selector};

const ZONE: &str = "topology.kubernetes.io/zone";
/// Ordering pods that are spread takes a look at all of them for each, so only this many get a cost.
const MOST_SPREAD_PODS: usize = 200;

type Nodes<'a> = FxHashMap<&'a str, &'a Node>;

/// A cost for each of `pods`: its node's, unless they are to stay spread. `neighbours` are all in the namespace.
pub(super) fn costs(
    pods: &[&Pod],
    node_costs: &FxHashMap<&str, i32>,
    neighbours: &[&Pod],
    nodes: &Nodes,
) -> Vec<Option<i32>> {
    let of_node = |pod: &&Pod| node_costs.get(&*host(pod, nodes)?.name).copied();
    let by_node: Vec<_> = pods.iter().map(of_node).collect();
    let Some(shape) = pods.first().map(|pod| &pod.shape) else { return by_node };
    let hard = shape.spread.iter().map(|spread| {
        DomainCounts::new(&spread.topology_key, spread.max_skew, &spread.pods.selector, neighbours, nodes)
    });
    // Soft rules are not modelled, so they are taken to ask for what they mostly do.
    let soft = [HOSTNAME, ZONE].into_iter().filter(|_| shape.prefers_neighbours);
    let mut skews: Vec<_> =
        hard.chain(soft.map(|key| DomainCounts::new(key, 1, &Selector::default(), pods, nodes))).collect();
    if skews.is_empty() {
        return by_node;
    }

    // A ReplicaSet may stop after any number of pods, so each one that goes must leave the rest spread.
    let with_cost =
        (0..pods.len()).filter_map(|index| Some((by_node[index]?, index, host(pods[index], nodes)?)));
    let mut left: Vec<_> = with_cost.collect();
    left.sort_by_key(|&(cost, index, _)| (cost, index));
    let mut order = Vec::new();
    while order.len() < MOST_SPREAD_PODS {
        let fullest: Vec<_> = skews.iter().map(DomainCounts::fullest).collect();
        let may_go = |node| skews.iter().zip(&fullest).all(|(skew, most)| skew.allows_one_less(node, *most));
        let Some(next) = left.iter().position(|&(.., node)| may_go(node)) else { break };
        let (_, index, node) = left.remove(next);
        skews.iter_mut().for_each(|skew| skew.remove_one(node));
        order.push(index);
    }
    // Kubernetes chooses among the others, as it would without Slipway.
    let mut costs = vec![None; pods.len()];
    order.into_iter().rev().zip(1..).for_each(|(index, rank)| costs[index] = Some(-rank));
    costs
}

fn host<'a>(pod: &Pod, nodes: &Nodes<'a>) -> Option<&'a Node> {
    let Placement::Bound(node) = &pod.placement else { return None };
    nodes.get(&**node).copied()
}

/// The pods that one spread constraint counts, by domain.
struct DomainCounts<'a> {
    key: &'a str,
    max_skew: u32,
    counts: BTreeMap<&'a Name, u32>,
}

impl<'a> DomainCounts<'a> {
    fn new(key: &'a str, max_skew: u32, selector: &Selector, pods: &[&Pod], nodes: &Nodes<'a>) -> Self {
        let mut counts = BTreeMap::new();
        let counted = pods.iter().filter(|pod| selector.matches(&pod.shape.labels));
        for domain in counted.filter_map(|pod| host(pod, nodes)?.labels.get(key)) {
            *counts.entry(domain).or_default() += 1;
        }
        Self { key, max_skew, counts }
    }

    fn fullest(&self) -> u32 {
        self.counts.values().copied().max().unwrap_or(0)
    }

    fn allows_one_less(&self, node: &Node, fullest: u32) -> bool {
        let count = node.labels.get(self.key).and_then(|domain| self.counts.get(domain));
        count.is_none_or(|count| fullest - count < self.max_skew)
    }

    fn remove_one(&mut self, node: &Node) {
        if let Some(count) = node.labels.get(self.key).and_then(|domain| self.counts.get_mut(domain)) {
            *count = count.saturating_sub(1);
        }
    }
}
