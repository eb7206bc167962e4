//! Makes a burst's pods land where they were planned, by nominating each to its new node.
//!
//! Left alone, the scheduler fills each node with whatever pods it tries next, and the last ones no longer fit. A
//! nomination is only a hint: the scheduler still checks every rule and binds the pod, and clears the nomination when
//! an attempt fails. So nothing is held, and nothing has to be undone if the scaler dies.

mod replan;
mod replicas;

use std::collections::BTreeSet;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use self::replicas::ReplicaNodes;
use super::nominations::Unplaced;
use crate::model::{Member, Name, Placement, Pod, PodNomination, Reason, ReasonCode, Subject, Time};
use crate::pass::Pass;
use crate::scheduling::{NodeId, NodeState, SimulatedCluster, SimulatedPod, are_all_alike};

/// Pods that the scheduler has not bound this long after their node began to work are steered no more.
const LONGEST_LANDING: Duration = Duration::from_secs(45);

/// A search for a better plan that leaves something to wish for is not repeated sooner.
const REPLAN_AFTER: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Steering {
    /// The nodes that this burst's pods have been nominated to. Empty between bursts.
    nodes: BTreeSet<Name>,
    replan_at: Time,
    /// The booting nodes for which spreading has been tried.
    spread_over: BTreeSet<Name>,
}

/// A node that is on its way or has just come.
struct NewNode<'a> {
    id: NodeId,
    pool: &'a Name,
    /// What its Node is called, or is expected to be.
    name: Option<&'a Name>,
    /// When its Node last registered or began to work.
    arrived: Option<Time>,
}

impl Steering {
    pub fn is_under_way(&self) -> bool {
        !self.nodes.is_empty()
    }

    /// Changes the plan for the booting nodes, where that spreads replicas or spares a displaced pod a purchase.
    pub fn replan<'a>(
        &mut self,
        pass: &mut Pass<'a>,
        cluster: &mut SimulatedCluster<'a>,
        unplaced: &mut Unplaced<'a>,
    ) {
        let new_nodes = new_nodes(pass, cluster);
        if !self.applies_to(cluster, &new_nodes) {
            return;
        }
        let booting = new_nodes.iter().map(|node| node.id);
        let booting: Vec<_> = booting.filter(|&id| cluster.node(id).state == NodeState::Booting).collect();
        let names: BTreeSet<_> =
            booting.iter().filter_map(|&id| cluster.node(id).stable_name().cloned()).collect();
        let replicas = ReplicaNodes::of(cluster, &unplaced.pods);
        let has_new_nodes = !names.is_subset(&self.spread_over);
        self.spread_over = names;

        let wants_room =
            !unplaced.displaced.is_empty() || is_arriving(&new_nodes, pass.now) && !unplaced.pods.is_empty();
        if wants_room && pass.now >= self.replan_at
            || has_new_nodes && replicas.crowd_any_of(cluster, &booting)
        {
            replan::replan(cluster, &booting, &replicas, &mut unplaced.pods);
            if !unplaced.pods.is_empty() {
                self.replan_at = pass.now + REPLAN_AFTER;
            }
        }
    }

    /// Asks for the nominations that the plan needs, and withdraws the others. Pending pods must have been placed.
    pub fn nominate<'a>(&mut self, pass: &mut Pass<'a>, cluster: &SimulatedCluster<'a>) {
        let new_nodes = new_nodes(pass, cluster);
        let applies = self.applies_to(cluster, &new_nodes);
        if !applies && !pass.snapshot.pods.iter().any(|pod| pod.steered_to.is_some()) {
            return *self = Self::default();
        }
        let unbound = pass.snapshot.pods.iter().filter(|pod| !matches!(pod.placement, Placement::Bound(_)));
        let mut unbound: FxHashMap<_, &Pod> =
            unbound.map(|pod| ((&*pod.key.namespace, &*pod.key.name), &**pod)).collect();
        // Another scaler's nominations are not this one's to change.
        let members = pass.fleet.members.iter();
        let mut own: FxHashSet<Name> = members.map(|member| node_name(member).clone()).collect();
        own.extend(self.nodes.iter().cloned());
        let is_free = |pod: &Pod| pod.steered_to.as_ref().is_none_or(|node| own.contains(node));

        let (replicas, is_urgent) = (ReplicaNodes::of(cluster, &[]), is_arriving(&new_nodes, pass.now));
        for node in new_nodes.iter().filter(|_| applies) {
            let Some(name) = node.name else { continue };
            let pods = cluster.node(node.id).pending_pods();
            let pods = pods.filter(|&pod| cluster.can_steer(pod) && !replicas.share_one_node(pod));
            let pods = pods.filter_map(|pod| unbound.remove(&pod.pod?.key.real_pod()?));
            // A pod's first attempt would clear its nomination, unless its node is there by then.
            for pod in pods.filter(|pod| is_free(pod) && (is_urgent || pod.placement != Placement::Undecided))
            {
                let is_written = pod.steered_to.as_ref() == Some(name);
                let nomination =
                    PodNomination { pod: pod.key.clone(), node: Some(name.clone()), is_written, is_urgent };
                pass.output.nominations.push(nomination);
            }
            if self.nodes.insert(name.clone()) {
                let message = "pending pods are nominated to the new nodes that they were planned for";
                pass.inform(Subject::Pool(node.pool.clone()), Reason::of(ReasonCode::SteeringPods, message));
            }
            node.arrived.into_iter().for_each(|arrived| pass.wake_at(arrived + LONGEST_LANDING));
        }

        let mut stale: Vec<_> =
            unbound.into_values().filter(|pod| pod.steered_to.is_some() && is_free(pod)).collect();
        stale.sort_unstable_by_key(|pod| &pod.key);
        let withdrawal = |pod: &Pod| PodNomination {
            pod: pod.key.clone(),
            node: None,
            is_written: false,
            is_urgent: true,
        };
        pass.output.nominations.extend(stale.into_iter().map(withdrawal));
        if !applies {
            *self = Self::default();
        }
    }

    /// It starts when it matters which new node a pod gets and most pods can be steered. It goes on to the last pod.
    fn applies_to<'a>(&self, cluster: &SimulatedCluster<'a>, new_nodes: &[NewNode]) -> bool {
        let loads = new_nodes.iter().map(|node| cluster.node(node.id).pending_pods().collect::<Vec<_>>());
        let loads: Vec<_> = loads.filter(|pods| !pods.is_empty()).collect();
        let pods = loads.concat();
        let was_steered = |pod: &SimulatedPod| pod.pod.is_some_and(|pod| pod.steered_to.is_some());
        let has_started = self.is_under_way() || pods.iter().any(was_steered);
        let is_needed = || loads.len() > 1 && !are_all_alike(pods.iter().copied());
        !pods.is_empty() && (has_started || is_needed() && cluster.can_steer_most(pods.iter().copied()))
    }
}

fn is_arriving(new_nodes: &[NewNode], now: Time) -> bool {
    new_nodes.iter().any(|node| node.arrived.is_some_and(|arrived| now < arrived + LONGEST_LANDING))
}

/// A Node is usually named as its server is.
fn node_name<'a>(member: &Member<'a>) -> &'a Name {
    member.node.map_or(&member.machine.name, |node| &node.name)
}

fn new_nodes<'a>(pass: &Pass<'a>, cluster: &SimulatedCluster<'a>) -> Vec<NewNode<'a>> {
    if !pass.snapshot.settings.steers || cluster.unbound().is_empty() {
        return Vec::new();
    }
    let bought = pass.fleet.members.iter().filter(|member| member.machine.spec.adopted.is_none());
    let members: FxHashMap<_, _> = bought.map(|member| (&member.machine.name, member)).collect();
    let renamed = members.values().filter(|member| *node_name(member) != member.machine.name);
    let pools_that_rename: FxHashSet<_> = renamed.map(|member| &member.machine.spec.pool).collect();
    let new_node = |id| {
        let member = *members.get(&cluster.node(id).machine?.name)?;
        let pool = &member.machine.spec.pool;
        let arrived = member.status.ready_at.or(member.node.map(|node| node.created));
        let is_new = match cluster.node(id).state {
            NodeState::Booting => true,
            NodeState::Ready => arrived.is_some_and(|arrived| pass.now < arrived + LONGEST_LANDING),
            _ => false,
        };
        let is_named =
            member.node.is_some() || member.status.provider_id.is_some() && !pools_that_rename.contains(pool);
        is_new.then(|| NewNode { id, pool, name: is_named.then(|| node_name(member)), arrived })
    };
    cluster.nodes().filter_map(new_node).collect()
}
