//! Carries out a plan's actions one call at a time, so that a fault can strike between any two.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use slipway_planner::{
    Action, Adoption, CloudError, CloudErrorKind, Effect, LEAVING_TAINT, Machine, MachineSpec, MachineStatus,
    Name, Node, NodeTemplate, Outcome, PodKey, Purchase, Report, Server, Time, Wave, WaveChange,
};

use crate::cluster::{MachineObject, mark_wave, no_schedule};
use crate::scaler::FAILOVER;
use crate::{Call, Fault, Sim, seconds};

const LATENCY: Duration = Duration::from_millis(30);

enum Work {
    Store(MachineStatus),
    Evict(PodKey),
    Do(Effect),
}

/// `None` if the scaler died.
type Answer<T> = Option<Result<T, CloudError>>;

fn to_the_second(time: Time) -> Time {
    Time(time.0 - time.0 % 1000)
}

fn as_stored(mut status: MachineStatus) -> MachineStatus {
    for time in [&mut status.phase_since, &mut status.deadline, &mut status.launched_at, &mut status.ready_at]
    {
        *time = time.map(to_the_second);
    }
    status
}

impl Sim {
    /// One call, to the named cloud or else to the API server, with whatever fault it meets.
    pub(crate) fn call<T>(
        &mut self,
        scaler: usize,
        call: Call,
        cloud: Option<&Name>,
        work: impl FnOnce(&mut Sim) -> Result<T, CloudError> + 'static,
    ) -> Answer<T> {
        *self.stats.calls.entry(call).or_default() += 1;
        let outage = match cloud {
            Some(cloud) => self.clouds[cloud].outage,
            None => (self.now < self.faults.api_down_until).then_some(CloudErrorKind::Transient),
        };
        let timeout = || Some(Err(CloudError::new(CloudErrorKind::OutcomeUnknown, "timed out")));
        match outage.map(Fault::Refuse).or_else(|| self.draw_fault(call)) {
            None | Some(Fault::SkipSome) => Some(work(self)),
            Some(Fault::Refuse(kind)) => Some(Err(CloudError::new(kind, format!("answered {kind:?}")))),
            Some(Fault::ArriveLate) if call.is_to_cloud() => {
                self.after(seconds(30), |sim| drop(work(sim)));
                timeout()
            }
            Some(Fault::LoseReply | Fault::ArriveLate) => {
                drop(work(self));
                timeout()
            }
            Some(crash @ (Fault::CrashBefore | Fault::CrashAfter)) => {
                if crash == Fault::CrashAfter {
                    drop(work(self));
                }
                self.stop_scaler(scaler, FAILOVER);
                None
            }
        }
    }

    fn write(&mut self, scaler: usize, call: Call, work: impl FnOnce(&mut Sim) + 'static) -> Answer<()> {
        self.call(scaler, call, None, |sim| {
            work(sim);
            Ok(())
        })
    }

    pub(crate) fn execute(&mut self, scaler: usize, actions: Vec<Action>) {
        // A record is written again and again until it is stored, and the actions wait for it.
        while let Some(stored) = self.store_records(scaler) {
            if stored.is_ok() {
                return actions.into_iter().for_each(|action| self.start(scaler, action));
            }
            if self.now < self.faults.api_down_until {
                return self.stop_scaler(scaler, FAILOVER);
            }
        }
    }

    fn store_records(&mut self, scaler: usize) -> Answer<()> {
        for (pool, record) in self.scalers[scaler].leader.memory.records.clone() {
            if self.cluster.pools.get(&pool).is_some_and(|object| object.record != record) {
                let stored = self.write(scaler, Call::StoreRecord, move |sim| {
                    sim.cluster.pools.entry(pool).and_modify(|object| object.record = record);
                })?;
                if stored.is_err() {
                    return Some(stored);
                }
            }
        }
        Some(Ok(()))
    }

    fn start(&mut self, scaler: usize, action: Action) {
        match action {
            Action::Buy(purchase) => self.create_machine(scaler, bought(purchase)),
            Action::Adopt(adoption) => self.create_machine(scaler, adopted(&self.cluster.nodes, adoption)),
            Action::Advance { machine, step } => {
                let effects = step.effects.into_iter().flat_map(|effect| match effect {
                    Effect::Evict { pods } => pods.into_iter().map(Work::Evict).collect(),
                    effect => vec![Work::Do(effect)],
                });
                self.scalers[scaler].leader.busy.insert(machine.clone());
                let machine = self.cluster.machines[&machine].machine.clone();
                self.proceed(
                    scaler,
                    machine,
                    step.status.map(Work::Store).into_iter().chain(effects).collect(),
                );
            }
            Action::ReleasePool { pool } => self.in_term(scaler, LATENCY, move |sim| {
                let released =
                    sim.write(scaler, Call::ReleasePool, move |sim| drop(sim.cluster.pools.remove(&pool)));
                if released.is_some() {
                    sim.in_term(scaler, seconds(1), move |sim| sim.plan_soon(scaler));
                }
            }),
        }
    }

    pub(crate) fn change_wave(&mut self, scaler: usize, WaveChange { node, wave }: WaveChange) {
        if !self.scalers[scaler].leader.changing_wave.insert(node.clone()) {
            return;
        }
        self.in_term(scaler, LATENCY, move |sim| {
            let mark = move |node: &mut Node| mark_wave(node, wave);
            if sim.patch_node(scaler, Call::TaintNode, node.clone(), mark).is_none() {
                return;
            }
            sim.in_term(scaler, seconds(5), move |sim| {
                sim.scalers[scaler].leader.changing_wave.remove(&node);
                sim.plan_soon(scaler);
            });
        });
    }

    fn create_machine(&mut self, scaler: usize, spec: MachineSpec) {
        let pool = self.cluster.pools[&spec.pool].pool.clone();
        let name = Name::from(format!("{}-{:07}", pool.name, self.next_serial()));
        let pool_hash = if spec.adopted.is_some() { Name::default() } else { pool.hash.clone() };
        let spec = Arc::new(MachineSpec { pool_hash, join_timeout: pool.join_timeout, ..spec });
        let machine =
            Machine { name: name.clone(), spec, created: to_the_second(self.now), ..Machine::default() };
        let leader = &mut self.scalers[scaler].leader;
        leader.busy.insert(name.clone());
        leader.unborn.insert(name.clone(), machine.clone());
        self.in_term(scaler, LATENCY, move |sim| {
            let create = move |sim: &mut Sim| {
                sim.cluster.machines.insert(machine.name.clone(), MachineObject { machine, scaler });
            };
            let Some(created) = sim.write(scaler, Call::CreateMachine, create) else { return };
            // One that failed stays in the picture for a moment, so that it is not bought again at once.
            let linger = if sim.cluster.machines.contains_key(&name) { Duration::ZERO } else { seconds(1) };
            let finish = move |sim: &mut Sim| {
                sim.scalers[scaler].leader.unborn.remove(&name);
                sim.finish(scaler, &name);
            };
            if created.is_ok() || linger.is_zero() {
                finish(sim)
            } else {
                sim.in_term(scaler, linger, finish)
            }
        });
    }

    fn finish(&mut self, scaler: usize, machine: &Name) {
        self.scalers[scaler].leader.busy.remove(machine);
        self.plan_soon(scaler);
    }

    fn proceed(&mut self, scaler: usize, mut machine: Machine, mut queue: VecDeque<Work>) {
        let Some(work) = queue.pop_front() else { return self.finish(scaler, &machine.name) };
        let latency = self.roughly(LATENCY);
        self.in_term(scaler, latency, move |sim| match sim.work(scaler, &mut machine, work) {
            Some(Ok(())) => sim.proceed(scaler, machine, queue),
            Some(Err(outcome)) => {
                sim.report(scaler, &machine.name, outcome);
                sim.finish(scaler, &machine.name);
            }
            None => {}
        });
    }

    fn report(&mut self, scaler: usize, machine: &Name, outcome: Outcome) {
        self.scalers[scaler].leader.reports.push(Report { machine: machine.clone(), at: self.now, outcome });
        self.plan_soon(scaler);
    }

    fn work(&mut self, scaler: usize, machine: &mut Machine, work: Work) -> Option<Result<(), Outcome>> {
        let name = machine.name.clone();
        let written = match work {
            Work::Do(Effect::Launch) => return self.launch(scaler, machine),
            Work::Do(Effect::Find) => return self.find(scaler, machine),
            Work::Do(Effect::DeleteServer { provider_id }) => {
                return self.delete_server(scaler, machine, provider_id);
            }
            Work::Do(effect) => self.change_cluster(scaler, machine, effect),
            Work::Evict(pod) => self.ask_eviction(scaler, &name, pod),
            Work::Store(status) => {
                machine.status = as_stored(status);
                let status = machine.status.clone();
                self.write(scaler, Call::StoreStatus, move |sim| {
                    sim.check_budget(&name, &status);
                    sim.cluster.machines.entry(name).and_modify(|object| object.machine.status = status);
                })
            }
        };
        Some(written?.map_err(|error| Outcome::WriteFailed { message: error.message }))
    }

    fn change_cluster(&mut self, scaler: usize, machine: &Machine, effect: Effect) -> Answer<()> {
        let (name, spec) = (machine.name.clone(), machine.spec.clone());
        match effect {
            Effect::LabelNode { node } => self.patch_node(scaler, Call::LabelNode, node, move |node| {
                node.labels.extend(spec.node.labels.clone());
            }),
            Effect::TaintNode { node } => self.patch_node(scaler, Call::TaintNode, node, |node| {
                mark_wave(node, Wave::First);
                node.taints.retain(|taint| &*taint.key != LEAVING_TAINT);
                node.taints.push(no_schedule(LEAVING_TAINT));
            }),
            Effect::UntaintNode { node } => self.patch_node(scaler, Call::UntaintNode, node, |node| {
                mark_wave(node, Wave::First);
                node.taints.retain(|taint| &*taint.key != LEAVING_TAINT);
            }),
            Effect::DeleteNode { node } => self.write(scaler, Call::DeleteNode, move |sim| {
                sim.check_node_deletion(&node);
                sim.delete_node(&node);
            }),
            Effect::RevokeToken => self.write(scaler, Call::RevokeToken, move |sim| {
                sim.cluster.tokens.remove(&name);
            }),
            Effect::Release => self.write(scaler, Call::ReleaseMachine, move |sim| {
                sim.cluster.machines.remove(&name);
                sim.cluster_changed();
            }),
            other => unreachable!("{other:?} is no plain write"),
        }
    }

    fn patch_node(
        &mut self,
        scaler: usize,
        call: Call,
        node: Name,
        edit: impl FnOnce(&mut Node) + 'static,
    ) -> Answer<()> {
        self.check_node_is_ours(&node);
        self.write(scaler, call, move |sim| sim.edit_node(&node, edit))
    }

    fn ask_eviction(&mut self, scaler: usize, machine: &Name, pod: PodKey) -> Answer<()> {
        let key = pod.clone();
        let agreed = self.call(scaler, Call::Evict, None, move |sim| Ok(sim.evict(&key)))?;
        if agreed == Ok(false) {
            let message = "it would violate the pod's disruption budget".to_owned();
            self.report(scaler, machine, Outcome::EvictionRefused { pod, message });
        }
        Some(agreed.map(drop))
    }

    fn launch(&mut self, scaler: usize, machine: &Machine) -> Option<Result<(), Outcome>> {
        self.check_looked_first(machine);
        let order = machine.clone();
        let answer = self.call(scaler, Call::Launch, Some(&machine.spec.offering.cloud), move |sim| {
            sim.order(scaler, &order)
        });
        if answer.as_ref().is_none_or(|answer| {
            answer.as_ref().is_err_and(|error| error.kind == CloudErrorKind::OutcomeUnknown)
        }) {
            self.unanswered.insert(machine.name.clone());
        }
        Some(answer?.map_err(Outcome::LaunchFailed).map(|server| {
            self.report(scaler, &machine.name, Outcome::Launched(server.clone()));
            let name = machine.name.clone();
            self.in_term(scaler, seconds(4), move |sim| sim.see_through(scaler, &name, &server));
        }))
    }

    /// What follows a create call in the background.
    fn see_through(&mut self, scaler: usize, machine: &Name, server: &Server) {
        let cloud = &self.clouds[&server.offering.cloud];
        if cloud.instances[&server.provider_id].server.price != server.price {
            let error = CloudError::new(CloudErrorKind::SoldOut, "error during placement");
            self.report(scaler, machine, Outcome::LaunchFailed(error));
        } else if cloud.needs_power_on {
            self.power_on(server);
        }
    }

    fn find(&mut self, scaler: usize, machine: &Machine) -> Option<Result<(), Outcome>> {
        let (cloud, sought) = (machine.spec.offering.cloud.clone(), machine.clone());
        let find = move |sim: &mut Sim| Ok(sim.clouds[&sought.spec.offering.cloud].find(&sought, sim.now));
        Some(self.call(scaler, Call::Find, Some(&cloud), find)?.map_err(Outcome::FindFailed).map(|found| {
            self.unanswered.remove(&machine.name);
            self.report(scaler, &machine.name, Outcome::Found(found));
        }))
    }

    fn delete_server(
        &mut self,
        scaler: usize,
        machine: &Machine,
        provider_id: Name,
    ) -> Option<Result<(), Outcome>> {
        let cloud = machine.spec.offering.cloud.clone();
        self.check_server_deletion(machine, &provider_id);
        let delete = move |sim: &mut Sim| {
            let known = sim.clouds[&cloud].get(&provider_id, sim.now).is_some();
            known.then(|| sim.destroy(&provider_id)).ok_or(CloudError::new(CloudErrorKind::Gone, "not found"))
        };
        let deleted = self.call(scaler, Call::DeleteServer, Some(&machine.spec.offering.cloud), delete)?;
        Some(
            deleted
                .map_err(Outcome::DeleteFailed)
                .map(|()| self.report(scaler, &machine.name, Outcome::ServerDeleted)),
        )
    }
}

fn bought(purchase: Purchase) -> MachineSpec {
    let Purchase { pool, offering, image, node, price, reason, replaces, .. } = purchase;
    MachineSpec {
        pool,
        offering,
        image,
        node,
        price,
        replaces,
        bought_for: reason.code,
        ..MachineSpec::default()
    }
}

fn adopted(nodes: &std::collections::BTreeMap<Name, Arc<Node>>, adoption: Adoption) -> MachineSpec {
    let Adoption { pool, server, node, reason } = adoption;
    let allocatable = nodes.get(&node).map(|node| node.allocatable.clone()).unwrap_or_default();
    MachineSpec {
        pool,
        offering: server.offering,
        image: server.image.unwrap_or_default(),
        node: NodeTemplate { allocatable, ..NodeTemplate::default() },
        price: server.price,
        bought_for: reason.code,
        adopted: Some(server.provider_id),
        ..MachineSpec::default()
    }
}
