//! Auto Scaling groups, one for each pool of that cloud, under the controller's own resizer.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use jiff::Timestamp;
use slipway_controller::backend::Launch;
use slipway_controller::group::{
    Activity, GroupApi, GroupMember, GroupOrder, GroupState, OrderStore, OrderingMachine, Resizer,
};
use slipway_planner::{CloudError, CloudErrorKind, Machine, Name, Phase, Server, ServerState, Time};

use crate::api_server::SimBackend;
use crate::link::Link;
use crate::{Call, Fault, GROUP, Sim, minutes, seconds};

const REACTION: Duration = seconds(1);
const RETRY: Duration = seconds(20);
/// How long a group takes to miss an instance that it did not terminate itself.
const HEALTH_CHECK: Duration = minutes(2);

#[derive(Debug, Clone, Default)]
pub(crate) struct Group {
    desired: u32,
    members: BTreeSet<Name>,
    /// How many of its next launches Slipway has asked for. Others replace an instance that died.
    asked_for: u32,
    activities: Vec<Activity>,
    /// An instance that starts between a look and the call that follows is a race that no client can win.
    quiet_until: Time,
}

struct GroupLink {
    link: Link,
    group: Name,
}

impl GroupLink {
    async fn call<T: Send + 'static>(
        &self,
        call: Call,
        work: impl FnOnce(&mut Sim, &Name) -> T + Send + 'static,
    ) -> Result<T, CloudError> {
        let group = self.group.clone();
        self.link.call(call, Some(&GROUP.into()), move |sim| Ok(work(sim, &group))).await
    }
}

#[async_trait]
impl GroupApi for GroupLink {
    async fn describe(&self) -> Result<GroupState, CloudError> {
        self.call(Call::DescribeGroup, |sim, name| {
            let (max, now) = (sim.cluster.pools.get(name).map_or(0, |object| object.pool.max_nodes), sim.now);
            let group = sim.group(name);
            group.quiet_until = now + Duration::from_millis(300);
            let member =
                |id: &Name| GroupMember { instance: id.to_string(), is_live: true, is_leaving: false };
            GroupState {
                min: 0,
                max,
                desired: group.desired,
                members: group.members.iter().map(member).collect(),
            }
        })
        .await
    }

    async fn recent_activities(&self) -> Result<Vec<Activity>, CloudError> {
        self.call(Call::DescribeGroup, |sim, name| {
            sim.group(name).activities.iter().rev().take(20).cloned().collect()
        })
        .await
    }

    async fn set_desired_capacity(&self, capacity: u32) -> Result<(), CloudError> {
        self.call(Call::ResizeGroup, move |sim, name| {
            let group = sim.group(name);
            group.asked_for = (group.asked_for + capacity).saturating_sub(group.desired);
            group.desired = capacity;
            let has_victim = group.members.len() > capacity as usize;
            sim.ensure(!has_victim, || format!("group {name} was left to choose a victim"));
            sim.fill_group_after(name.clone(), REACTION);
        })
        .await
    }

    async fn terminate(&self, instance: &str, lower_capacity: bool) -> Result<(), CloudError> {
        let id = Name::from(instance);
        self.call(Call::DeleteServer, move |sim, name| {
            sim.check_server_deletion(&GROUP.into(), &id);
            if sim.faults.striking != Some(Fault::FailLater) && sim.group(name).members.remove(&id) {
                sim.group(name).desired -= u32::from(lower_capacity);
                sim.destroy(&id);
            }
        })
        .await
    }
}

#[async_trait]
impl OrderStore for Link {
    async fn machines(&self) -> Result<Vec<OrderingMachine>, CloudError> {
        let list = |sim: &mut Sim| {
            let machines = sim.cluster.machines.values().map(|object| {
                let Machine { name, spec, status, .. } = &object.machine;
                OrderingMachine {
                    name: name.to_string(),
                    order: object.order.clone(),
                    recorded_instance: status
                        .provider_id
                        .as_ref()
                        .or(spec.adopted.as_ref())
                        .map(Name::to_string),
                    is_deleting: status.phase == Phase::Deleting,
                }
            });
            Ok(machines.collect())
        };
        self.call(Call::ReadOrders, None, list).await
    }

    async fn read(&self, machine: &str) -> Result<Option<GroupOrder>, CloudError> {
        let name = Name::from(machine);
        self.call(Call::ReadOrders, None, move |sim| {
            Ok(sim.cluster.machines.get(&name).and_then(|it| it.order.clone()))
        })
        .await
    }

    async fn write(&self, machine: &str, order: Option<&GroupOrder>) -> Result<(), CloudError> {
        let (name, order) = (Name::from(machine), order.cloned());
        let write = move |sim: &mut Sim| {
            let object = sim.cluster.machines.get_mut(&name);
            object
                .map(|it| it.order = order)
                .ok_or(CloudError::new(CloudErrorKind::Transient, "no such Machine"))
        };
        self.call(Call::StoreOrder, None, write).await
    }
}

impl SimBackend {
    pub(crate) async fn launch_in_group(&self, machine: &Machine) -> Result<Launch, CloudError> {
        let id = match &machine.status.provider_id {
            Some(id) => id.clone(),
            None => self.resizer(machine).order(machine.name.to_string()).await?.into(),
        };
        Ok(Launch { server: self.bound_server(id).await?, finished: std::future::ready(Ok(())).boxed() })
    }

    pub(crate) async fn find_in_group(&self, machine: &Machine) -> Result<Option<Server>, CloudError> {
        if self.link.read(&machine.name).await?.is_none() {
            return Ok(None);
        }
        match self.resizer(machine).claim(&machine.name).await? {
            Some(id) => self.bound_server(id.into()).await.map(Some),
            None => Ok(None),
        }
    }

    pub(crate) async fn delete_in_group(
        &self,
        machine: &Machine,
        provider_id: &Name,
    ) -> Result<(), CloudError> {
        match self.resizer(machine).terminate(provider_id).await {
            Err(error) if error.kind == CloudErrorKind::Gone => {
                let is_ending = self.bound_server(provider_id.clone()).await?.state == ServerState::Ending;
                if is_ending { Ok(()) } else { Err(error) }
            }
            outcome => outcome,
        }
    }

    async fn bound_server(&self, id: Name) -> Result<Server, CloudError> {
        let look = move |sim: &mut Sim| Ok(sim.clouds[GROUP].instances[&id].server.clone());
        let found = self.link.call(Call::DescribeGroup, Some(&GROUP.into()), look).await;
        found.map_err(|error| CloudError { kind: CloudErrorKind::OutcomeUnknown, ..error })
    }

    fn resizer(&self, machine: &Machine) -> Arc<Resizer> {
        let group = &machine.spec.pool;
        let api = GroupLink { link: self.link.clone(), group: group.clone() };
        let new = || Arc::new(Resizer::new(group, api, self.link.clone()));
        self.resizers.lock().unwrap().entry(group.clone()).or_insert_with(new).clone()
    }
}

impl Sim {
    fn group(&mut self, name: &Name) -> &mut Group {
        self.cloud(GROUP).groups.entry(name.clone()).or_default()
    }

    /// As if someone else had raised the capacity for it.
    pub(crate) fn add_to_group(&mut self, name: &Name, provider_id: Name) {
        let group = self.group(name);
        group.members.insert(provider_id);
        group.desired += 1;
    }

    pub(crate) fn miss_instance_soon(&mut self, name: Name, provider_id: Name) {
        self.after(HEALTH_CHECK, move |sim| {
            if sim.group(&name).members.remove(&provider_id) {
                sim.fill_group(name);
            }
        });
    }

    fn fill_group_after(&mut self, name: Name, delay: Duration) {
        self.after(delay, |sim| sim.fill_group(name));
    }

    fn fill_group(&mut self, name: Name) {
        let now = self.now;
        let quiet_for = self.group(&name).quiet_until.max(self.last_thaw()).since(now);
        if !quiet_for.is_zero() {
            return self.fill_group_after(name, quiet_for);
        }
        while self.group(&name).members.len() < self.group(&name).desired as usize {
            let was_asked_for = self.group(&name).asked_for > 0;
            let Some(launched) = self.launch_into_group(&name, was_asked_for) else { return };
            let started = Timestamp::from_millisecond(now.0).expect("a time out of range");
            let group = self.group(&name);
            group.activities.push(Activity { started, is_launch: true, failure: launched.clone().err() });
            let Ok(provider_id) = launched else { return self.fill_group_after(name, RETRY) };
            group.members.insert(provider_id);
            group.asked_for = group.asked_for.saturating_sub(1);
        }
    }
}
