//! What the scaler would do, for `slipway plan` and `slipway explain`. Nothing here writes to a cluster or a cloud.

mod admission;
mod adoption;
mod autoscalers;
mod catalogue;
mod claims;
mod demand;
mod manifests;
mod overlay;
mod passed_over;
mod replicas;
mod report;
mod rollout;
mod stored;
mod template;
#[cfg(test)]
mod tests;
mod workload;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use slipway_api::{Identity, time};
use slipway_planner::{
    self as planner, CloudView, Listing, Memory, Name, Placement, Plan, Reason, ReasonCode, Settings,
    Snapshot, Time, UnavailableOffering,
};

pub use self::catalogue::SavedCatalogue;
pub(crate) use self::demand::DemandSummary;
use self::demand::UnappliedDemand;
pub use self::manifests::Manifests;
pub use self::report::{PlanReport, PodReport, PurchaseReport, RemovalReport, Total};
use crate::report::ledger::StoredLedger;
use crate::report::status::{MachineReason, Status, UnavailableOfferingStatus};
use crate::state::cluster::DemandKinds;
use crate::state::context::Context;
use crate::state::pools::{ResolvedPool, hetzner_controller_runs};
use crate::state::snapshot::{ClusterState, ClusterView};

/// Enough for disruption to search a large cluster, which it does a part at a time.
const MOST_PASSES: usize = 20;

/// How far those passes may look ahead.
const HORIZON: Duration = Duration::from_mins(1);

pub struct Preview {
    pub view: ClusterView,
    /// What had to be assumed about the files.
    notes: Vec<String>,
    memory: Memory,
    now: Time,
    /// Why the running scaler keeps each Machine.
    published: BTreeMap<Name, MachineReason>,
}

impl Preview {
    /// A live cluster, as if the manifests had been applied to it.
    pub async fn live(
        mut context: Context,
        mut manifests: Manifests,
        unavailable: &[UnavailableOfferingStatus],
    ) -> Result<Self> {
        context.unapplied_pools.extend(manifests.pools.iter().cloned());
        context.join.assume_applied(manifests.secrets());
        manifests.look_at(&context.client).await;
        context.kinds_for_unapplied_demand = UnappliedDemand::read(&manifests.objects)?.kinds();
        if manifests.have_device_claims() {
            context.kinds_for_unapplied_demand.extend(DemandKinds::for_device_claims());
        }
        let context = Arc::new(context);
        let mut view = ClusterState::look(context.clone()).await?;
        let notes = manifests.apply(&mut view.snapshot)?;
        if view.snapshot.pools.iter().any(|pool| pool.max_monthly_bill.is_some()) {
            let ledger = StoredLedger::new(&context.client, &context.identity).read().await;
            let ledger = ledger.map_err(|error| error.context("maxMonthlyBill needs the cost ledger"))?;
            view.snapshot.monthly_bills = ledger.map(|it| it.spent_by_pool(time::now())).unwrap_or_default();
        }
        Ok(Self { notes, ..Self::new(view) }
            .adopting(&context.identity)
            .with_unavailable_offerings(unavailable))
    }

    /// A cluster that holds the manifests and nothing else.
    pub fn offline(settings: Settings, manifests: Manifests, catalogue: &SavedCatalogue) -> Result<Self> {
        let mut snapshot = Snapshot {
            settings,
            devices: Some(Default::default()),
            watching_since: time::now(),
            ..Snapshot::default()
        };
        let objects = manifests.pools.clone();
        let notes = manifests.apply(&mut snapshot)?;
        let controller_runs = hetzner_controller_runs(&snapshot.nodes, &snapshot.pods);
        let mut view = ClusterView { snapshot, pools: Default::default() };
        for object in objects {
            let pool = ResolvedPool::new(object.clone(), catalogue.findings(&object), controller_runs);
            // A listing from before any server was made proves none of them missing.
            let cloud = CloudView { listing: Some(Listing::default()), ..CloudView::default() };
            view.snapshot.clouds.insert(pool.planned.cloud.clone(), cloud);
            view.pools.insert(pool.planned.name.clone(), Arc::new(pool));
        }
        view.snapshot.pools = view.pools.values().map(|pool| pool.planned.clone()).collect();
        Ok(Self { notes, ..Self::new(view) })
    }

    pub(crate) fn notes(&self) -> Vec<String> {
        let of_pools = self.view.pools.iter().filter_map(|(name, pool)| {
            pool.raised_maximum().map(|remark| format!("NodePool {name}: {remark}"))
        });
        self.notes.iter().cloned().chain(of_pools).collect()
    }

    /// Takes out the waits that only postpone a decision: batching, scale-up delays, probes of stock, idle time
    /// and the paid hour.
    fn new(mut view: ClusterView) -> Self {
        let snapshot = &mut view.snapshot;
        for pod in
            snapshot.pods.iter_mut().filter(|pod| matches!(pod.placement, Placement::Unschedulable { .. }))
        {
            let pod = Arc::make_mut(pod);
            pod.placement = Placement::Unschedulable { since: Time::default() };
            pod.created = pod.created - pod.shape.scale_up_delay;
        }
        for rules in snapshot.pools.iter_mut().map(|pool| &mut Arc::make_mut(pool).disruption) {
            (rules.idle_after, rules.delay_after_add, rules.hold_paid_hour) =
                (Duration::ZERO, Duration::ZERO, false);
        }
        (snapshot.watching_since, snapshot.settings.new_pod_delay) = (Time::default(), Duration::ZERO);
        snapshot.settings.probe_stock = false;
        snapshot.settings.preview_rollouts = true;
        Self {
            memory: view.stored_memory(),
            view,
            notes: Vec::new(),
            now: time::now(),
            published: BTreeMap::new(),
        }
    }

    fn adopting(mut self, identity: &Identity) -> Self {
        adoption::adopt_servers(&mut self.view, &self.memory, self.now, identity);
        self
    }

    /// Buys nothing that the running scaler has marked unavailable.
    fn with_unavailable_offerings(mut self, unavailable: &[UnavailableOfferingStatus]) -> Self {
        for pool in self.view.snapshot.pools.iter_mut().map(Arc::make_mut) {
            let entries = pool.offerings.iter().filter_map(|offering| {
                let entry = unavailable.iter().find(|entry| entry.bars(&pool.name, &offering.id))?;
                let message = format!(
                    "{} is unavailable for now ({}); see `slipway status`",
                    entry.offering, entry.reason
                );
                Some(UnavailableOffering {
                    offering: offering.id.clone(),
                    pool: Some(pool.name.clone()),
                    until: self.now + HORIZON,
                    reason: Reason::of(ReasonCode::Resting, message),
                })
            });
            let entries: Vec<_> = entries.collect();
            if !entries.is_empty() && entries.len() == pool.offerings.len() && pool.fault.is_none() {
                pool.fault = Some(Reason::of(
                    ReasonCode::Resting,
                    "all its offerings are unavailable for now; see `slipway status`",
                ));
            }
            self.memory.mark_unavailable(entries);
        }
        self
    }

    /// Takes over what only the running scaler remembers. Of an `unchanged` cluster, it also quotes the scaler on
    /// each node, as the preview's own reasons leave out the waits.
    pub(crate) fn following(mut self, status: Status, unchanged: bool) -> Self {
        let reasons = status.machine_reasons.iter();
        self.memory
            .inherit_backoffs(reasons.map(|(name, it)| (name.clone(), Reason::new(&it.reason, &it.message))));
        if unchanged { Self { published: status.machine_reasons, ..self } } else { self }
    }

    pub fn plan(&self) -> PlanReport {
        let (plan, pods) = self.last_pass();
        let mut report = PlanReport::new(&self.view.snapshot, &plan, pods);
        for machine in &self.view.snapshot.machines {
            let Some(published) = self.published.get(&machine.name).cloned() else { continue };
            match report.remove.iter_mut().find(|removal| removal.machine == machine.name) {
                Some(removal) => removal.for_now = Some(published),
                None => _ = report.stay.insert(machine.name.clone(), published),
            }
        }
        report
    }

    /// Every pod that is on no node.
    pub fn explain(&self) -> Vec<PodReport> {
        self.last_pass().1
    }

    /// What each pool's new nodes are taken to be like.
    pub(crate) fn assumptions(&self) -> Vec<planner::Assumption> {
        planner::assumptions(&self.view.snapshot, &self.memory, self.now)
    }

    /// Both come from the same memory and time, so that they agree.
    fn last_pass(&self) -> (Plan, Vec<PodReport>) {
        let snapshot = &self.view.snapshot;
        let (mut memory, mut now) = (self.memory.clone(), self.now);
        let mut plan = planner::plan(snapshot, &memory, now);
        let soon = self.now + HORIZON;
        for _ in 1..MOST_PASSES {
            match plan.wake_at.filter(|&wake_at| plan.actions.is_empty() && wake_at < soon) {
                Some(wake_at) => {
                    (memory, now) = (plan.memory, wake_at);
                    plan = planner::plan(snapshot, &memory, now);
                }
                None => break,
            }
        }
        (plan, planner::explain(snapshot, &memory, now).into_iter().map(PodReport::from).collect())
    }
}
