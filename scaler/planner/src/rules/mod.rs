//! The hard rules of kube-scheduler, one to a module.

mod census;
pub(crate) mod node_affinity;
mod pod_affinity;
mod ports;
mod resources;
mod spread;
pub(crate) mod taints;
mod volumes;

use std::fmt;

use crate::trial::{NodeId, TrialNode, TrialPod};
use crate::{Name, PodKey, Requirement, Shape, Snapshot, Taint};
use census::{Census, CensusBuilder, CounterId};

/// The first rule that keeps a pod off a node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Misfit<'a> {
    Unmodelled(&'a str),
    Closed,
    Cordoned,
    OtherPool,
    Label(&'a Requirement),
    NodeAffinity,
    Taint(&'a Taint),
    Insufficient(&'a str),
    HostPort(u16),
    /// A claim, and what is wrong with it.
    Claim(&'a str, &'static str),
    VolumeLimit(&'a str),
    PodAffinity(&'a str),
    PodAntiAffinity(&'a str),
    /// Pod anti-affinity on a label that the node may or may not get.
    UnknownDomain(&'a str),
    Spread(&'a str),
}

impl fmt::Display for Misfit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unmodelled(need) => write!(f, "the pod needs {need}, which Slipway cannot model"),
            Self::Closed => write!(f, "the node is leaving or not Ready"),
            Self::Cordoned => write!(f, "the node is cordoned"),
            Self::OtherPool => write!(f, "the node belongs to another pool"),
            Self::Label(requirement) => write!(f, "the pod selects {requirement}"),
            Self::NodeAffinity => write!(f, "no term of the pod's node affinity matches"),
            Self::Taint(taint) => write!(f, "the pod does not tolerate {taint}"),
            Self::Insufficient("pods") => write!(f, "too many pods"),
            Self::Insufficient(resource) => write!(f, "not enough {resource}"),
            Self::HostPort(port) => write!(f, "host port {port} is taken"),
            Self::Claim(claim, trouble) => write!(f, "claim {claim} {trouble}"),
            Self::VolumeLimit(driver) => write!(f, "too many {driver} volumes"),
            Self::PodAffinity(key) => write!(f, "pod affinity on {key} is not met"),
            Self::PodAntiAffinity(key) => write!(f, "pod anti-affinity on {key} forbids it"),
            Self::UnknownDomain(key) => write!(
                f,
                "pod anti-affinity on {key} may forbid it, as no node has shown yet what a new one gets for that label"
            ),
            Self::Spread(key) => write!(f, "topology spread over {key} forbids it"),
        }
    }
}

/// The index of a shape among those that [`Rules::new`] was given.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ShapeId(pub u32);

/// A shape's constraints, with every name in them looked up once.
#[derive(Default)]
struct Profile<'a> {
    counted_in: Vec<CounterId>,
    affinity: pod_affinity::Affinity,
    spread: Vec<spread::Skew>,
    volumes: volumes::Volumes<'a>,
}

/// The rules, and the tallies that they keep as pods and nodes come and go.
pub(crate) struct Rules<'a> {
    profiles: Vec<Profile<'a>>,
    census: Census<'a>,
    /// The `ReadWriteOncePod` claims that placed pods hold.
    held_claims: Vec<&'a PodKey>,
}

impl<'a> Rules<'a> {
    pub fn new(snapshot: &'a Snapshot, shapes: &[&'a Shape]) -> Self {
        let storage = volumes::Storage::new(snapshot);
        let mut census = CensusBuilder::new(snapshot);
        let mut profiles: Vec<Profile> = Vec::with_capacity(shapes.len());
        for shape in shapes {
            let mut counted_in = Vec::new();
            let affinity = pod_affinity::Affinity::new(shape, &mut census, &mut counted_in);
            let spread = spread::skews(shape, &mut census);
            profiles.push(Profile { counted_in, affinity, spread, volumes: storage.resolve(shape) });
        }
        for (shape, profile) in shapes.iter().zip(&mut profiles) {
            census.enrol(shape, &mut profile.counted_in, &mut profile.affinity.avoids);
        }
        Self { profiles, census: census.finish(), held_claims: Vec::new() }
    }

    fn profile(&self, pod: TrialPod<'a>) -> &Profile<'a> {
        &self.profiles[pod.shape_id.0 as usize]
    }

    /// What keeps the pod off every node, if anything does.
    pub fn obstacle(&self, pod: TrialPod<'a>) -> Result<(), Misfit<'a>> {
        match &pod.shape.unmodelled {
            Some(need) => Err(Misfit::Unmodelled(need)),
            None => self.profile(pod).volumes.check_usable(&self.held_claims),
        }
    }

    /// The rules that look at no other node.
    pub fn check_node(&self, pod: TrialPod<'a>, node: &TrialNode<'a>) -> Result<(), Misfit<'a>> {
        self.obstacle(pod)?;
        node_affinity::check(&pod.shape.node_affinity, node)?;
        taints::check(&pod.shape.tolerations, node)?;
        let volumes = &self.profile(pod).volumes;
        volumes.check_reachable(node)?;
        resources::check(pod.requests, node)?;
        ports::check(&pod.shape.host_ports, node)?;
        volumes.check_limit(node, node.pods.iter().map(|&other| &self.profile(other).volumes))
    }

    /// The rules about other pods in the node's zone, region or other domain.
    pub fn check_neighbours(&self, pod: TrialPod<'a>, node: NodeId) -> Result<(), Misfit<'a>> {
        let profile = self.profile(pod);
        profile.affinity.check(&self.census, node)?;
        spread::check(&profile.spread, &self.census, node)
    }

    /// Whether where it fits depends on where other pods are, or the other way round.
    pub fn minds_neighbours(&self, pod: TrialPod<'a>) -> bool {
        let profile = self.profile(pod);
        !(profile.counted_in.is_empty() && profile.affinity.is_empty() && profile.spread.is_empty())
    }

    /// Whether placing another pod could make room for this one.
    pub fn may_wait_for_neighbours(&self, pod: TrialPod<'a>) -> bool {
        !(pod.shape.affinity.is_empty() && self.profile(pod).spread.is_empty())
    }

    /// Whether no rule can tell the two nodes' neighbourhoods apart, but for their being two hosts.
    pub fn same_neighbourhood(&self, one: &TrialNode<'a>, other: &TrialNode<'a>) -> bool {
        let daemons = |node: &TrialNode<'a>| -> Vec<_> {
            let that_count = node.pods.iter().filter(|&&pod| pod.is_resident() && self.minds_neighbours(pod));
            that_count.map(|pod| pod.shape_id).collect()
        };
        self.census.keys().all(|key| key == HOSTNAME || one.label(key) == other.label(key))
            && daemons(one) == daemons(other)
    }

    pub fn node_came(&mut self, id: NodeId, node: &TrialNode<'a>) {
        self.census.node_came(id, node);
    }

    /// Its pods must have gone first.
    pub fn node_went(&mut self, id: NodeId) {
        self.census.node_went(id);
    }

    pub fn pod_came(&mut self, pod: TrialPod<'a>, node: NodeId) {
        let profile = &self.profiles[pod.shape_id.0 as usize];
        self.census.count(&profile.counted_in, pod, node, 1);
        self.held_claims.extend(profile.volumes.exclusive());
    }

    pub fn pod_went(&mut self, pod: TrialPod<'a>, node: NodeId) {
        let profile = &self.profiles[pod.shape_id.0 as usize];
        self.census.count(&profile.counted_in, pod, node, -1);
        for claim in profile.volumes.exclusive() {
            if let Some(index) = self.held_claims.iter().position(|held| *held == claim) {
                self.held_claims.swap_remove(index);
            }
        }
    }
}

pub(crate) const HOSTNAME: &str = "kubernetes.io/hostname";

/// Looks things up by a name that they hold.
fn index<'a, T, K: std::hash::Hash + Eq>(
    items: &'a [std::sync::Arc<T>],
    key: impl Fn(&'a T) -> K,
) -> rustc_hash::FxHashMap<K, &'a T> {
    items.iter().map(|item| (key(item), &**item)).collect()
}

type ByName<'a, T> = rustc_hash::FxHashMap<&'a Name, &'a T>;
