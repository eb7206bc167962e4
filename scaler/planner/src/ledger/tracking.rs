//! Starting and stopping the meters as servers come and go.

use std::cell::LazyCell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::accrual::Ledger;
use super::day::OTHER;
use super::meter::Meter;
use crate::model::{Name, Price, ServerState, Snapshot, Time};
use crate::plan::Plan;

/// A server that a Machine records, or an orphaned one.
struct Sighting<'a> {
    provider_id: &'a Name,
    pool: Option<&'a Name>,
    price: &'a Option<Price>,
    launched: Time,
    /// Before this, it was not Slipway's.
    owned_since: Time,
    node: Option<&'a Name>,
    existence: Existence,
}

enum Existence {
    Exists,
    Gone,
    /// The cloud took the order and then had no stock, so it charges nothing.
    NeverFilled,
}

impl Ledger {
    /// Follows one pass. Tells whether a meter has started or stopped, which is worth storing soon.
    pub fn track(&mut self, snapshot: &Snapshot, plan: &Plan, now: Time) -> bool {
        self.follow(snapshot, plan, now, now)
    }

    /// Follows the first pass after a gap. A server that is still there has been billed throughout. Of any other,
    /// only the time before the gap is certain.
    pub fn resume(&mut self, snapshot: &Snapshot, plan: &Plan, now: Time) {
        self.follow(snapshot, plan, self.until, now);
        let signs = SignsOfLife::new(snapshot, now);
        for (provider_id, meter) in &mut self.meters {
            if signs.latest(provider_id, meter).is_none() {
                meter.stop(self.until);
            }
        }
        self.accrue_days(None, now);
    }

    /// Servers that are gone are taken to have lasted until `lasted`.
    fn follow(&mut self, snapshot: &Snapshot, plan: &Plan, lasted: Time, now: Time) -> bool {
        let (mut has_changed, signs) = (false, LazyCell::new(|| SignsOfLife::new(snapshot, now)));
        self.meters.values_mut().for_each(|meter| meter.is_in_snapshot = false);
        for sighting in sightings(snapshot, plan, now) {
            let meter = self.meters.entry(sighting.provider_id.clone()).or_insert_with(|| {
                has_changed = true;
                Meter {
                    pool: sighting.pool.cloned().unwrap_or_else(|| OTHER.into()),
                    price: sighting.price.clone(),
                    launched: sighting.launched,
                    accrued_until: sighting.owned_since.max(self.since),
                    ends: None,
                    node: None,
                    is_in_snapshot: true,
                }
            });
            (meter.is_in_snapshot, meter.node) = (true, sighting.node.cloned());
            let ended = meter.ends;
            match sighting.existence {
                Existence::NeverFilled => meter.ends = Some(meter.launched),
                Existence::Gone => meter.stop(lasted),
                Existence::Exists if ended.is_some() => {
                    let alive_at = signs.latest(sighting.provider_id, meter);
                    meter.ends = ended.filter(|_| alive_at <= ended);
                }
                Existence::Exists => {}
            }
            has_changed |= meter.ends != ended;
        }
        for meter in self.meters.values_mut().filter(|meter| !meter.is_in_snapshot && meter.ends.is_none()) {
            meter.stop(lasted);
            has_changed = true;
        }
        has_changed
    }
}

fn sightings<'a>(snapshot: &'a Snapshot, plan: &'a Plan, now: Time) -> impl Iterator<Item = Sighting<'a>> {
    let recorded = snapshot.machines.iter().filter_map(|machine| {
        let (spec, status, memory) = (&machine.spec, &machine.status, &plan.memory.lifecycle);
        let launched = status.launched_at.unwrap_or(machine.created);
        Some(Sighting {
            provider_id: status.provider_id.as_ref()?,
            pool: Some(&spec.pool),
            price: &spec.price,
            launched,
            owned_since: if spec.adopted.is_some() { launched.max(machine.created) } else { launched },
            node: status.node.as_ref(),
            existence: match (memory.was_never_filled(&machine.name), memory.has_ended(&machine.name)) {
                (true, _) => Existence::NeverFilled,
                (_, true) => Existence::Gone,
                _ => Existence::Exists,
            },
        })
    });
    recorded.chain(plan.strays.iter().map(move |server| Sighting {
        provider_id: &server.provider_id,
        pool: server.owner.pool.as_ref(),
        price: &server.price,
        launched: server.created,
        owned_since: now,
        node: None,
        existence: Existence::Exists,
    }))
}

struct SignsOfLife<'a> {
    ready_nodes: FxHashSet<&'a Name>,
    /// By provider ID.
    listed_at: FxHashMap<&'a Name, Time>,
    now: Time,
}

impl<'a> SignsOfLife<'a> {
    fn new(snapshot: &'a Snapshot, now: Time) -> Self {
        let ready_nodes = snapshot.nodes.iter().filter(|node| node.ready).map(|node| &node.name).collect();
        let listings = snapshot.clouds.values().filter_map(|cloud| cloud.listing.as_ref());
        let listed = listings.flat_map(|listing| {
            let running = listing.servers.iter().filter(|server| server.state != ServerState::Ending);
            running.map(|server| (&server.provider_id, listing.started))
        });
        Self { ready_nodes, listed_at: listed.collect(), now }
    }

    fn latest(&self, provider_id: &Name, meter: &Meter) -> Option<Time> {
        let is_ready = meter.node.as_ref().is_some_and(|node| self.ready_nodes.contains(node));
        is_ready.then_some(self.now).or_else(|| self.listed_at.get(provider_id).copied())
    }
}
