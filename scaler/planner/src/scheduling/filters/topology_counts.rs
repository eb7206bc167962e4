//! Running counts of pods by topology domain, so that checking affinity or spread walks no pods.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::index::{ByName, index_by};
use super::{node_affinity, taints};
use crate::model::{Labels, Name, Namespace, NodeAffinity, PodSet, Shape, Snapshot, Test, Toleration};
use crate::scheduling::node::{NodeId, SimulatedNode, SimulatedPod};

/// No label can have this value.
static UNKNOWN: LazyLock<Name> = LazyLock::new(|| "?".into());

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CounterId(usize);

/// Whom a counter counts, given a set of pods.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Counted {
    Matching,
    /// Those that are not terminating.
    LiveMatching,
    /// The pods whose anti-affinity names the set.
    AntiAffinityOwners,
}

/// Which nodes count, and the label that divides them into domains.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Scope<'a> {
    pub key: &'a Name,
    pub required_keys: Vec<&'a Name>,
    pub affinity: Option<&'a NodeAffinity>,
    pub tolerations: Option<&'a [Toleration]>,
    /// New nodes that may yet get the label are taken to share one domain.
    pub counts_unknown: bool,
}

impl<'a> Scope<'a> {
    pub fn all(key: &'a Name) -> Self {
        Self { key, required_keys: Vec::new(), affinity: None, tolerations: None, counts_unknown: false }
    }

    fn domain_of<'n>(&self, node: &'n SimulatedNode) -> Option<&'n Name> {
        let counts = self.required_keys.iter().all(|key| node.label(key).is_some())
            && self.affinity.is_none_or(|affinity| node_affinity::check(affinity, node).is_ok())
            && self
                .tolerations
                .is_none_or(|tolerations| taints::first_untolerated(tolerations, node).is_none());
        let unknown = || (self.counts_unknown && node.may_get_label(self.key)).then(|| &*UNKNOWN);
        node.label(self.key).or_else(unknown).filter(|_| counts)
    }
}

/// The domains of one scope.
struct Domains<'a> {
    scope: Scope<'a>,
    ids: FxHashMap<Name, u32>,
    by_node: Vec<Option<u32>>,
    /// How many nodes each domain has.
    sizes: Tally,
}

struct Counter {
    counted: Counted,
    domains: usize,
    pods: Tally,
    /// How many domains hold each number of pods but zero. Kept for spread alone.
    levels: BTreeMap<u32, u32>,
}

/// Counts by domain. Zeros are left out.
#[derive(Default)]
struct Tally(FxHashMap<u32, u32>);

impl Tally {
    /// Returns the count from before.
    fn add(&mut self, domain: u32, change: i32) -> u32 {
        let before = self.0.get(&domain).copied().unwrap_or(0);
        match before.saturating_add_signed(change) {
            0 => self.0.remove(&domain),
            after => self.0.insert(domain, after),
        };
        before
    }
}

#[derive(Default)]
pub(crate) struct TopologyCounts<'a> {
    domains: Vec<Domains<'a>>,
    counters: Vec<Counter>,
}

impl<'a> TopologyCounts<'a> {
    fn domains_of(&self, counter: CounterId) -> &Domains<'a> {
        &self.domains[self.counters[counter.0].domains]
    }

    pub fn key(&self, counter: CounterId) -> &'a str {
        self.domains_of(counter).scope.key
    }

    pub fn keys(&self) -> impl Iterator<Item = &'a str> {
        self.domains.iter().map(|domains| &**domains.scope.key)
    }

    /// The count in the node's domain, if it is in one.
    pub fn near(&self, counter: CounterId, node: NodeId) -> Option<u32> {
        let domain = self.domains_of(counter).by_node[node.index()]?;
        Some(self.counters[counter.0].pods.0.get(&domain).copied().unwrap_or(0))
    }

    pub fn is_unknown(&self, counter: CounterId, node: NodeId) -> bool {
        let domains = self.domains_of(counter);
        domains.ids.get(&*UNKNOWN).is_some_and(|&unknown| domains.by_node[node.index()] == Some(unknown))
    }

    pub fn is_zero(&self, counter: CounterId) -> bool {
        self.counters[counter.0].pods.0.is_empty()
    }

    /// How many domains have a node.
    pub fn domains(&self, counter: CounterId) -> usize {
        self.domains_of(counter).sizes.0.len()
    }

    /// The count in the emptiest domain.
    pub fn fewest(&self, id: CounterId) -> u32 {
        let counter = &self.counters[id.0];
        let none_is_empty = counter.pods.0.len() == self.domains(id);
        counter.levels.keys().next().copied().filter(|_| none_is_empty).unwrap_or(0)
    }

    pub fn node_added(&mut self, id: NodeId, node: &SimulatedNode) {
        for domains in &mut self.domains {
            let unused = domains.ids.len() as u32;
            let domain = domains.scope.domain_of(node);
            let domain = domain.map(|name| *domains.ids.entry(name.clone()).or_insert(unused));
            domains.by_node.resize(domains.by_node.len().max(id.index() + 1), None);
            domains.by_node[id.index()] = domain;
            if let Some(domain) = domain {
                domains.sizes.add(domain, 1);
            }
        }
    }

    pub fn node_removed(&mut self, id: NodeId) {
        for domains in &mut self.domains {
            if let Some(domain) = domains.by_node[id.index()].take() {
                domains.sizes.add(domain, -1);
            }
        }
    }

    pub fn count(&mut self, counters: &[CounterId], pod: SimulatedPod, node: NodeId, change: i32) {
        for id in counters {
            let counter = &mut self.counters[id.0];
            let Some(domain) = self.domains[counter.domains].by_node[node.index()] else { continue };
            if counter.counted != Counted::LiveMatching {
                counter.pods.add(domain, change);
            } else if !pod.is_terminating() {
                let before = counter.pods.add(domain, change);
                counter.move_level(before, before.saturating_add_signed(change));
            }
        }
    }
}

impl Counter {
    fn move_level(&mut self, from: u32, to: u32) {
        match self.levels.get_mut(&from) {
            Some(1) => drop(self.levels.remove(&from)),
            Some(domains) => *domains -= 1,
            None => {}
        }
        if to > 0 {
            *self.levels.entry(to).or_default() += 1;
        }
    }
}

/// Makes one counter for all the shapes that ask the same question.
pub(crate) struct TopologyCountsBuilder<'a> {
    counts: TopologyCounts<'a>,
    namespaces: ByName<'a, Namespace>,
    scope_ids: FxHashMap<Scope<'a>, usize>,
    counter_ids: FxHashMap<(Counted, Vec<&'a PodSet>, usize), CounterId>,
    /// For each counter, the sets that a member is in.
    sets: Vec<Vec<&'a PodSet>>,
    /// Counters by a label that every member has, so that a shape is tried against few of them.
    by_label: FxHashMap<(&'a Name, &'a Name), Vec<CounterId>>,
    without_label: Vec<CounterId>,
}

impl<'a> TopologyCountsBuilder<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self {
            counts: TopologyCounts::default(),
            namespaces: index_by(&snapshot.namespaces, |namespace| &namespace.name),
            scope_ids: FxHashMap::default(),
            counter_ids: FxHashMap::default(),
            sets: Vec::new(),
            by_label: FxHashMap::default(),
            without_label: Vec::new(),
        }
    }

    /// A counter about the pods that are in all of `sets`.
    pub fn counter(&mut self, counted: Counted, sets: Vec<&'a PodSet>, scope: Scope<'a>) -> CounterId {
        let all_domains = &mut self.counts.domains;
        let domains = *self.scope_ids.entry(scope).or_insert_with_key(|scope| {
            let scope = scope.clone();
            all_domains.push(Domains {
                scope,
                ids: FxHashMap::default(),
                by_node: Vec::new(),
                sizes: Tally::default(),
            });
            all_domains.len() - 1
        });
        let unused = CounterId(self.sets.len());
        let id = *self.counter_ids.entry((counted, sets.clone(), domains)).or_insert(unused);
        if id == unused {
            self.counts.counters.push(Counter {
                counted,
                domains,
                pods: Tally::default(),
                levels: BTreeMap::new(),
            });
            self.file_by_label(id, &sets);
            self.sets.push(sets);
        }
        id
    }

    fn file_by_label(&mut self, id: CounterId, sets: &[&'a PodSet]) {
        let choices =
            sets.iter().flat_map(|set| &set.selector.0).filter_map(|requirement| match &requirement.test {
                Test::In(values) => Some((&requirement.key, values)),
                _ => None,
            });
        let filed = |key, values: &'a [Name]| -> usize {
            values.iter().filter_map(|value| self.by_label.get(&(key, value))).map(Vec::len).sum()
        };
        match choices.min_by_key(|&(key, values)| filed(key, values)) {
            Some((key, values)) => {
                values.iter().for_each(|value| self.by_label.entry((key, value)).or_default().push(id))
            }
            None => self.without_label.push(id),
        }
    }

    pub fn matches(&self, shape: &Shape, set: &PodSet) -> bool {
        static UNLABELLED: Labels = Labels::new();
        let namespace =
            || self.namespaces.get(&shape.namespace).map_or(&UNLABELLED, |namespace| &namespace.labels);
        let in_namespace = set.namespaces.contains(&shape.namespace)
            || set.namespace_selector.as_ref().is_some_and(|selector| selector.matches(namespace()));
        in_namespace && set.selector.matches(&shape.labels)
    }

    /// Adds the counters that count this shape, and those of the pods with anti-affinity to it. Call it last.
    pub fn register_shape(
        &self,
        shape: &'a Shape,
        counted_in: &mut Vec<CounterId>,
        avoids: &mut Vec<CounterId>,
    ) {
        if self.sets.is_empty() {
            return;
        }
        let labelled = shape.labels.iter().filter_map(|label| self.by_label.get(&label)).flatten();
        for &id in labelled.chain(&self.without_label) {
            if self.sets[id.0].iter().all(|set| self.matches(shape, set)) {
                match self.counts.counters[id.0].counted {
                    Counted::Matching | Counted::LiveMatching => counted_in.push(id),
                    Counted::AntiAffinityOwners => avoids.push(id),
                }
            }
        }
        counted_in.sort_unstable();
        counted_in.dedup();
    }

    pub fn finish(self) -> TopologyCounts<'a> {
        self.counts
    }
}
