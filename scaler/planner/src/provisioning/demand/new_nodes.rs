//! Finds the new nodes that placeholders need, and buys them.

use crate::model::{Demand, DemandSource, Name, Phase, Reason, ReasonCode};
use crate::pass::Pass;
use crate::provisioning::caps::Balance;
use crate::provisioning::offerings::{Offerings, PlannedNode};
use crate::provisioning::packing::Packer;
use crate::provisioning::{mismatch, verdict};
use crate::scheduling::{Checkpoint, NodeId, SimulatedCluster, SimulatedPod};

/// Placing afresh can leave as many over as before, but not time after time.
const MOST_ROUNDS_WITHOUT_GAIN: usize = 3;

/// New nodes for placeholders. They are in the simulated cluster, filled, and not bought yet.
#[derive(Clone)]
pub(crate) struct DemandQuote<'a> {
    nodes: Vec<(PlannedNode<'a>, Reason)>,
    /// What the caps would have left.
    pub balance: Balance,
    /// The simulated cluster with the nodes, and without the placeholders.
    pub checkpoint: Checkpoint,
    /// The placeholders that had no room without them.
    pub wanted: Vec<SimulatedPod<'a>>,
    /// Those that still have none.
    pub left: Vec<SimulatedPod<'a>>,
}

impl<'a> DemandQuote<'a> {
    /// Placeholders are placed afresh in every pass, so what is bought must be enough for that placement too.
    /// `place` makes it, and returns those that are left.
    pub fn new(
        cluster: &mut SimulatedCluster<'a>,
        offerings: &Offerings<'a>,
        place: impl Fn(&mut SimulatedCluster<'a>) -> Vec<SimulatedPod<'a>>,
    ) -> Self {
        let (balance, checkpoint) = (offerings.caps.balance.clone(), cluster.checkpoint());
        let left = place(cluster);
        let mut best = Self { nodes: Vec::new(), balance, checkpoint, wanted: left.clone(), left };
        let (mut attempt, mut rounds_without_gain) = (best.clone(), 0);
        while !attempt.left.is_empty()
            && rounds_without_gain < MOST_ROUNDS_WITHOUT_GAIN
            && attempt.add_nodes(cluster, offerings)
        {
            attempt.left = place(cluster);
            rounds_without_gain += 1;
            if attempt.left.len() < best.left.len() {
                (best, rounds_without_gain) = (attempt.clone(), 0);
            }
        }
        if rounds_without_gain > 0 {
            cluster.roll_back(best.checkpoint);
            best.left = place(cluster);
        }
        best
    }

    /// Adds empty nodes that would hold what is left, and takes all placeholders off. False if there are none to add.
    fn add_nodes(&mut self, cluster: &mut SimulatedCluster<'a>, offerings: &Offerings<'a>) -> bool {
        let is_for_any_pool = self.left.iter().any(|pod| pod.headroom_of().is_none());
        let offers = offerings.select(|pool, _| is_for_any_pool || !pool.headroom.is_empty());
        let mut packer = Packer::new(offerings, offers, false);
        packer.balance = self.balance.clone();
        packer.pack(cluster, self.left.clone());
        let wanted: Vec<_> =
            packer.planned_nodes.iter().map(|it| (it.offer, why_bought(cluster, it.node))).collect();
        if wanted.is_empty() {
            return false;
        }
        cluster.roll_back(self.checkpoint);
        let opened =
            wanted.into_iter().filter_map(|(offer, reason)| Some((offerings.open(cluster, offer)?, reason)));
        self.nodes.extend(opened);
        (self.balance, self.checkpoint) = (packer.balance, cluster.checkpoint());
        true
    }

    pub fn buy(&self, pass: &mut Pass, cluster: &SimulatedCluster<'a>, offerings: &mut Offerings<'a>) {
        for (planned, reason) in self.nodes.iter().cloned() {
            offerings.commit(pass, cluster, planned, reason, Vec::new());
        }
    }
}

pub(super) fn why_bought(cluster: &SimulatedCluster, node: NodeId) -> Reason {
    let demand = cluster.node(node).pods.iter().find_map(|pod| pod.demand);
    match demand.map(|Demand { source, .. }| source) {
        Some(DemandSource::Request(request)) => {
            Reason::of(ReasonCode::ProvisioningRequest, format!("{} needs more room", request.object))
        }
        Some(DemandSource::Buffer(buffer, _)) => {
            Reason::of(ReasonCode::CapacityBuffer, format!("{} needs more room", buffer.object))
        }
        Some(DemandSource::Headroom(_) | DemandSource::Upcoming) | None => {
            Reason::of(ReasonCode::Headroom, "the pool has less free room than its headroom asks for")
        }
    }
}

/// Why some placeholders get no node.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Shortage {
    pub pods: usize,
    pub why: String,
    pub pools: Vec<(Name, Reason)>,
}

impl Shortage {
    /// Goes by the first of them.
    pub fn of<'a>(
        cluster: &mut SimulatedCluster<'a>,
        offerings: &Offerings<'a>,
        balance: &Balance,
        left: &[SimulatedPod<'a>],
    ) -> Self {
        let Some(&first) = left.first() else { return Self::default() };
        let verdicts =
            verdict::verdicts(offerings, balance, cluster, &offerings.select(|_, _| true), &[&[first]])
                .concat();
        let why = cluster
            .filters()
            .pre_filter(first)
            .map_or_else(|it| it.to_string(), |()| verdict::summary(&verdicts));
        Self { pods: left.len(), why, pools: verdicts.into_iter().map(|it| (it.pool, it.reason)).collect() }
    }
}

/// Learns from the nodes that were bought for such placeholders and cannot hold them, so as not to buy them again.
/// Returns whether there are any.
pub(crate) fn note_mismatches<'a>(
    pass: &mut Pass<'a>,
    cluster: &mut SimulatedCluster<'a>,
    offerings: &mut Offerings<'a>,
    left: &[SimulatedPod<'a>],
) -> bool {
    let samples = left.chunk_by(|one, other| one.shape_id == other.shape_id).map(|alike| alike[0]);
    let mut mismatched = Vec::new();
    for pod in samples.filter(|pod| pod.headroom_of().is_none()) {
        for member in
            pass.fleet.members.iter().filter(|it| it.status.phase == Phase::Ready && !it.status.used)
        {
            let codes = [ReasonCode::ProvisioningRequest, ReasonCode::CapacityBuffer];
            if codes.into_iter().any(|code| member.machine.spec.was_bought_for(code))
                && let Some(id) = member.node.and_then(|node| cluster.find(&node.name))
                && mismatch::fits_as_predicted(cluster, pod, member)
            {
                mismatched.push((pod, id));
            }
        }
    }
    mismatched.retain(|&(pod, id)| mismatch::record_if_node_differs(pass, cluster, pod, id));
    if !mismatched.is_empty() {
        offerings.load_mismatches(pass);
    }
    !mismatched.is_empty()
}
