//! What the nodes of each offering have in common.
//!
//! People label and taint nodes by hand, and a new node gets none of that. So a node counts for most while it is
//! as it was delivered. An old node counts where nothing newer is known, or where others agree with it.

use std::cmp::Reverse;
use std::time::Duration;

use super::labels;
use super::observed_nodes::ObservedNode;
use crate::model::{
    Differences, Learned, ObservedLabel, Owner, Pool, REMOVAL_TAINTS, Resources, Sample, Taint, TaintEffect,
    Time, tolerates,
};

/// Bounds the NodePool's status.
const MOST_SAMPLES: usize = 12;

/// A taint that no node shows any longer could keep a pool at zero for good, so it is tested again.
const TAINTS_LAST: Duration = Duration::from_hours(24);

/// The nodes of one offering, newest first.
struct Evidence<'w, 'a> {
    all: Vec<&'w ObservedNode<'a>>,
    settled: Vec<&'w ObservedNode<'a>>,
    as_delivered: Vec<&'w ObservedNode<'a>>,
    /// The pool boots from its own user data, and these are the first of its nodes that Slipway sees.
    is_first_look: bool,
    /// The pool has several nodes, so what they share was hardly done by hand.
    has_several_nodes: bool,
}

/// Returns when to look again.
pub(crate) fn update(
    learned: &mut Learned,
    pool: &Pool,
    observed_nodes: &[ObservedNode],
    now: Time,
) -> Vec<Time> {
    let mut earlier = std::mem::take(&mut learned.samples);
    for alike in observed_nodes.chunk_by(|one, other| one.offering.id == other.offering.id) {
        let newest = &alike[0];
        let known = earlier.iter().position(|sample| sample.offering == newest.offering.id);
        // Nodes older than the one that it was taken from do not overrule a sample.
        if known.is_some_and(|index| newest.node.created < earlier[index].created) {
            continue;
        }
        let evidence = Evidence {
            all: alike.iter().collect(),
            settled: alike.iter().filter(|it| it.is_settled(learned, now)).collect(),
            as_delivered: alike.iter().filter(|it| it.is_as_delivered(learned, now)).collect(),
            is_first_look: known.is_none() && !pool.boots_by_agent,
            has_several_nodes: observed_nodes.len() > 1,
        };
        let before = known.map(|index| earlier.swap_remove(index)).unwrap_or_default();
        let mut sample = evidence.sample(&before, pool);
        if sample != before {
            (sample.node, sample.created) = (newest.node.name.clone(), newest.node.created);
        }
        learned.taint_delay_seconds =
            learned.taint_delay_seconds.max(evidence.taint_delay(&before, now).as_secs());
        learned.samples.push(sample);
    }
    learned.samples.extend(earlier.into_iter().map(|sample| without_nodes(sample, now)));
    learned.samples.sort_by(|one, other| {
        (Reverse(one.created), &one.offering).cmp(&(Reverse(other.created), &other.offering))
    });
    learned.samples.truncate(MOST_SAMPLES);
    let settlings = observed_nodes.iter().filter_map(|observed| observed.settles_at(learned));
    settlings.chain(learned.samples.iter().filter_map(|sample| sample.taints_until)).collect()
}

/// What only keeps pods away can be fixed outside the pool, and no node would show it.
fn without_nodes(mut sample: Sample, now: Time) -> Sample {
    sample.labels.retain(|_, seen| *seen != ObservedLabel::Missing);
    if sample.taints_until.is_some_and(|until| until <= now) {
        sample.taints.clear();
    }
    sample.taints_until =
        sample.taints_until.or(Some(now + TAINTS_LAST)).filter(|_| !sample.taints.is_empty());
    sample
}

impl Evidence<'_, '_> {
    fn sample(&self, before: &Sample, pool: &Pool) -> Sample {
        let is_unsettled = self.settled.is_empty();
        Sample {
            offering: self.all[0].offering.id.clone(),
            node: before.node.clone(),
            created: before.created,
            settled: before.settled || !is_unsettled,
            labels: self.labels(before, pool),
            taints: if is_unsettled { before.taints.clone() } else { self.taints(before) },
            lifted_taints: if is_unsettled {
                before.lifted_taints.clone()
            } else {
                self.lifted_taints(before)
            },
            static_pods: self.static_pods(before),
            taints_until: None,
        }
    }

    fn settled_as_delivered(&self) -> Vec<&ObservedNode<'_>> {
        let is_settled =
            |observed: &&ObservedNode| self.settled.iter().any(|it| std::ptr::eq(*it, *observed));
        self.as_delivered.iter().copied().filter(is_settled).collect()
    }

    fn labels(&self, before: &Sample, pool: &Pool) -> Differences {
        let (is_true_of, delivered) = (
            |observed: &ObservedNode, key, seen: &ObservedLabel| {
                labels::difference(observed, key).as_ref() == Some(seen)
            },
            self.settled_as_delivered(),
        );
        let mut labels = if delivered.is_empty() {
            let mut shared = labels::shared_by(&self.settled);
            if pool.boots_by_agent && !self.has_several_nodes {
                shared
                    .values_mut()
                    .filter(|seen| **seen != ObservedLabel::Missing)
                    .for_each(|seen| *seen = ObservedLabel::Varies);
            }
            shared.retain(|_, seen| *seen != ObservedLabel::Missing);
            let stands = |key, seen: &ObservedLabel| {
                *seen != ObservedLabel::Varies
                    && (self.settled.is_empty() || self.all.iter().any(|it| is_true_of(it, key, seen)))
            };
            let standing = before.labels.iter().filter(|(key, seen)| stands(key, seen));
            shared.extend(standing.map(|(key, seen)| (key.clone(), seen.clone())));
            shared
        } else {
            labels::shared_by(&delivered)
        };
        // A label counts as soon as it is there, since a DaemonSet may come with it.
        if delivered.is_empty() {
            for observed in &self.as_delivered {
                for (key, seen) in labels::shared_by(&[observed])
                    .into_iter()
                    .filter(|(_, seen)| *seen != ObservedLabel::Missing)
                {
                    let known = labels.entry(key).or_insert(seen.clone());
                    if *known != seen {
                        *known = ObservedLabel::Varies;
                    }
                }
            }
        }
        labels.retain(|key, seen| {
            *seen != ObservedLabel::Missing || self.all.iter().all(|it| !it.node.labels.contains_key(key))
        });
        labels::bound(&mut labels);
        labels
    }

    fn taints(&self, before: &Sample) -> Vec<Taint> {
        let declared = &self.all[0].offering.node;
        let is_undeclared = |taint: &&Taint| {
            !(declared.taints.contains(taint)
                || declared.startup_taints.iter().any(|startup| startup.key == taint.key)
                || says_nothing_of_new_nodes(taint))
        };
        // A taint came after any pod that does not tolerate it, and such pods may have been evicted or have ended.
        let came_with = |observed: &ObservedNode, taint: &Taint| {
            let mut scheduled = observed.pods.iter().filter(|pod| !pod.shape.stays_with_node()).peekable();
            let may_have_lost_pods = taint.effect == TaintEffect::NoExecute || scheduled.peek().is_none();
            !(observed.used && may_have_lost_pods)
                && scheduled
                    .all(|pod| tolerates(&pod.shape.tolerations, &taint.key, &taint.value, taint.effect))
        };
        let is_credible = |taint: &&Taint| {
            self.is_first_look
                || before.taints.contains(taint)
                || self.settled_as_delivered().iter().any(|observed| came_with(observed, taint))
        };
        let is_shared = |taint: &&Taint| self.all.iter().all(|observed| observed.node.taints.contains(taint));
        self.all[0]
            .node
            .taints
            .iter()
            .filter(is_undeclared)
            .filter(is_shared)
            .filter(is_credible)
            .cloned()
            .collect()
    }

    fn lifted_taints(&self, before: &Sample) -> Vec<Taint> {
        let delivered = self.settled_as_delivered();
        let is_lifted = |taint: &&Taint| {
            let lacks =
                |observed: &&ObservedNode| observed.node.taints.iter().all(|own| own.key != taint.key);
            match delivered.is_empty() {
                true => {
                    (self.is_first_look || before.lifted_taints.contains(taint))
                        && self.settled.iter().any(lacks)
                }
                false => delivered.iter().all(lacks),
            }
        };
        self.all[0].offering.node.taints.iter().filter(is_lifted).cloned().collect()
    }

    /// Until a node has settled, more may come.
    fn static_pods(&self, before: &Sample) -> Resources {
        let mut most =
            if self.settled.is_empty() { before.static_pods.clone() } else { Resources::default() };
        for observed in &self.all {
            let mut total = Resources::default();
            let shapes = observed.pods.iter().map(|pod| &pod.shape);
            shapes
                .filter(|it| it.stays_with_node() && it.owner != Owner::DaemonSet)
                .for_each(|it| total += &it.requests);
            most.merge(&total, i64::max);
        }
        most
    }

    /// How long a new node kept a taint that had been taken for one that stays.
    fn taint_delay(&self, before: &Sample, now: Time) -> Duration {
        let lost_one = |observed: &&&ObservedNode| {
            observed.node.name == before.node
                && before.taints.iter().any(|taint| !observed.node.taints.contains(taint))
        };
        self.as_delivered
            .iter()
            .find(lost_one)
            .and_then(|it| it.delivered)
            .map_or(Duration::ZERO, |ready| now.since(ready))
    }
}

fn says_nothing_of_new_nodes(taint: &Taint) -> bool {
    const PASSING: [&str; 3] = [
        "status-taint.cluster-autoscaler.kubernetes.io/",
        "node.cloudprovider.kubernetes.io/",
        "weave.works/kured",
    ];
    taint.effect == TaintEffect::PreferNoSchedule
        || taint.is_node_condition()
        || taint.is_transient()
        || REMOVAL_TAINTS.contains(&&*taint.key)
        || PASSING.iter().any(|prefix| taint.key.starts_with(prefix))
}
