//! Which nodes go, and why the others stay.
//!
//! Each stage takes the nodes that the ones before it have left, most urgent first: replacements under way,
//! repair, removal, rollouts, and last the search for cheaper nodes.

mod blockers;
mod candidate;
mod cheaper;
mod cost;
mod findings;
mod handover;
mod images;
mod moving;
mod pace;
mod paid_hour;
mod regrets;
mod removal;
mod repair;
mod rollout;
mod successors;
mod tariff;
mod waiting;
mod waste;

use std::collections::{BTreeMap, BTreeSet};

use blockers::PodBudgets;
use candidate::Candidate;
pub(crate) use findings::Findings;
use findings::Outlook;
pub(crate) use images::judge_images;
use pace::Pace;

use crate::buy::{Market, Order};
use crate::life::{self, Removal};
use crate::pass::Pass;
use crate::trial::Trial;
use crate::{Condition, Name, Pool, Reason, Subject};

struct Shrink<'s, 'a> {
    pass: &'s mut Pass<'a>,
    trial: &'s mut Trial<'a>,
    market: &'s mut Market<'a>,
    pod_budgets: PodBudgets<'a>,
    paces: BTreeMap<&'a str, Pace>,
    outlook: Outlook,
    /// Machines that are set aside for the moment, and keep their findings meanwhile.
    set_aside: Vec<&'a Name>,
    /// The members that are still to go, if they wait to be drained.
    still_waiting: BTreeSet<usize>,
    /// How many times a pod has been held against a node or an offering in this pass.
    steps: usize,
}

pub(crate) fn run<'a>(pass: &mut Pass<'a>, trial: &mut Trial<'a>, market: &mut Market<'a>) {
    if pass.snapshot.uninstalling {
        return;
    }
    let nodes = Candidate::all(pass, trial);
    let mut shrink = Shrink {
        pod_budgets: PodBudgets::new(&pass.snapshot.pod_budgets),
        paces: Pace::of_each_pool(pass),
        outlook: Outlook::new(pass, trial),
        set_aside: Vec::new(),
        still_waiting: BTreeSet::new(),
        steps: 0,
        pass,
        trial,
        market,
    };
    shrink.review_moves();
    shrink.reserve_room();
    let nodes = shrink.hand_over(nodes);
    let nodes = shrink.repair(nodes);
    let nodes = shrink.mark_blocked(nodes);
    let nodes = shrink.remove_unneeded(nodes);
    let nodes = shrink.roll(nodes);
    for node in shrink.replace_by_cheaper(nodes) {
        if let Some(reason) = node.stays {
            shrink.pass.inform(Subject::Node(node.node.name.clone()), reason);
        }
    }
    shrink.end_needless_waits();
}

impl<'a> Shrink<'_, 'a> {
    /// Starts a node on its way out, and counts it against its pool's and its pods' budgets.
    fn dismiss(&mut self, node: &Candidate<'a>, how: Removal, reason: Reason) {
        let reason = self.with_overdue_jobs(node, reason);
        self.still_waiting.insert(node.member);
        if life::remove(self.pass, node.member, how, reason) {
            self.pace_mut(node.pool).count_departure(node);
            self.pod_budgets.spend(&node.tenants);
            self.note_move(node);
        }
    }

    /// Buys nodes that take over from `old` once they work.
    fn buy_successors(&mut self, orders: Vec<Order<'a>>, old: &[&Candidate<'a>], reason: &Reason) {
        let replaces: Vec<_> = old.iter().map(|node| node.machine.name.clone()).collect();
        for order in orders {
            self.market.commit(self.pass, self.trial, order, reason.clone(), replaces.clone());
        }
        for node in old {
            self.still_waiting.insert(node.member);
            self.pace_mut(node.pool).count_claim(node);
            self.explain(node, handover::awaiting_replacement());
        }
    }

    fn explain(&mut self, node: &Candidate, reason: Reason) {
        self.pass.inform(Subject::Node(node.node.name.clone()), reason);
    }

    /// Sets a condition on a pool, unless this pass has already.
    fn report(&mut self, pool: &Pool, kind: &'static str, reason: Reason) {
        let conditions = &mut self.pass.plan.conditions;
        if !conditions.iter().any(|condition| condition.kind == kind && condition.pool == pool.name) {
            conditions.push(Condition { pool: pool.name.clone(), kind, reason });
        }
    }

    fn pace(&self, pool: &Pool) -> &Pace {
        &self.paces[&*pool.name]
    }

    fn pace_mut(&mut self, pool: &'a Pool) -> &mut Pace {
        self.paces.entry(&pool.name).or_default()
    }
}
