//! Three kinds of cloud, each with its own way of making a repeated order harmless.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use slipway_planner::{
    CloudError, CloudErrorKind, Labels, Machine, Money, Name, NodeTemplate, Offering, Server, ServerOwner,
    ServerState, Time,
};

use crate::group::Group;
use crate::kubelet::SILENCE;
use crate::{GROUP, Sim, minutes, seconds};

/// How long a terminated instance stays in listings.
const LINGER: Duration = minutes(20);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CloudKind {
    Hourly,
    PerSecond,
    Group,
}

#[derive(Debug, Clone)]
pub struct Cloud {
    pub name: Name,
    pub kind: CloudKind,
    /// Every server that it ever made, by provider ID.
    pub instances: BTreeMap<Name, Instance>,
    /// Server types that it refuses.
    pub sold_out: BTreeSet<Name>,
    /// It takes an order for a sold-out type, and fails it seconds later.
    pub refuses_late: bool,
    /// The most servers that the project may have.
    pub quota: Option<usize>,
    /// Server types whose own quota is used up.
    pub over_quota: BTreeSet<Name>,
    /// Pools whose fixed addresses have been taken by someone else.
    pub out_of_addresses: BTreeSet<Name>,
    /// Every call fails so.
    pub outage: Option<CloudErrorKind>,
    /// The credentials are for some other, empty project.
    pub wrong_project: bool,
    /// From the order until the server is switched on, and from then until its agent runs.
    pub create_time: Duration,
    pub boot_time: Duration,
    /// For how long it denies that a new server exists.
    pub visibility_delay: Duration,
    /// A new server stays off until its buyer, if still alive, switches it on.
    pub needs_power_on: bool,
    /// By provider ID, the labels that servers were given after they were made.
    pub later_labels: BTreeMap<Name, Labels>,
    /// The last server made for each Machine.
    pub(crate) orders: BTreeMap<Name, Name>,
    pub(crate) groups: BTreeMap<Name, Group>,
}

#[derive(Debug, Clone)]
pub struct Instance {
    pub server: Server,
    pub node: NodeTemplate,
    /// Whatever its labels say by now.
    pub pool: Option<Name>,
    /// The Machine that it was made for, or the group that Slipway resized for it. Others were made by hand, by some
    /// other autoscaler, or by a group to replace one that died.
    pub machine: Option<Name>,
    pub ended: Option<Time>,
    /// Slipway has no business deleting it.
    pub foreign: bool,
}

impl Instance {
    pub fn cost(&self, now: Time) -> Money {
        let Some(price) = &self.server.price else { return Money(0) };
        let seconds = self.ended.unwrap_or(now).since(self.server.created).as_secs().max(1);
        let billed = if price.billed_by_the_hour { seconds.next_multiple_of(3600) } else { seconds.max(60) };
        Money(price.hourly.0 * billed as i64 / 3600)
    }
}

impl Cloud {
    pub(crate) fn new(name: &str, kind: CloudKind) -> Self {
        Self {
            name: name.into(),
            kind,
            instances: BTreeMap::new(),
            sold_out: BTreeSet::new(),
            refuses_late: false,
            quota: None,
            over_quota: BTreeSet::new(),
            out_of_addresses: BTreeSet::new(),
            outage: None,
            wrong_project: false,
            create_time: seconds(15),
            boot_time: seconds(25),
            visibility_delay: seconds(if kind == CloudKind::Hourly { 0 } else { 90 }),
            needs_power_on: false,
            later_labels: BTreeMap::new(),
            orders: BTreeMap::new(),
            groups: BTreeMap::new(),
        }
    }

    pub fn live(&self) -> impl Iterator<Item = &Instance> {
        self.instances.values().filter(|instance| instance.ended.is_none())
    }

    fn shows(&self, instance: &Instance, now: Time) -> bool {
        !self.wrong_project
            && now >= instance.server.created + self.visibility_delay
            && instance.ended.is_none_or(|ended| self.kind != CloudKind::Hourly && now < ended + LINGER)
    }

    pub(crate) fn list(&self, now: Time) -> Vec<Server> {
        let is_labelled = |owner: &ServerOwner| owner.cluster.is_some() || owner.group.is_some();
        let shown = self.instances.values().filter(|it| self.shows(it, now) && is_labelled(&it.server.owner));
        shown.map(|instance| instance.server.clone()).collect()
    }

    pub(crate) fn get(&self, provider_id: &str, now: Time) -> Option<&Instance> {
        self.instances.get(provider_id).filter(|instance| self.shows(instance, now))
    }

    pub(crate) fn find(&self, machine: &Machine, now: Time) -> Option<Server> {
        let provider_id = machine.status.provider_id.as_ref().or(machine.spec.adopted.as_ref());
        let instance = self.get(provider_id.or(self.orders.get(&machine.name))?, now);
        instance.map(|instance| instance.server.clone())
    }

    fn admit(&self, server_type: &Name) -> Result<(), CloudError> {
        if self.wrong_project {
            Err(CloudError::new(CloudErrorKind::Misconfigured, "image not found"))
        } else if self.quota.is_some_and(|quota| self.live().count() >= quota) {
            Err(CloudError::new(CloudErrorKind::OverQuota, "server limit reached"))
        } else if self.over_quota.contains(server_type) {
            Err(CloudError::new(CloudErrorKind::OverQuota, "core limit reached"))
        } else if self.sold_out.contains(server_type) && !self.refuses_late {
            Err(CloudError::new(CloudErrorKind::SoldOut, "resource unavailable"))
        } else {
            Ok(())
        }
    }

    /// What an earlier order for the same Machine made. A name is free again once its server has gone.
    pub(crate) fn earlier_order(&self, machine: &str) -> Option<&Instance> {
        let instance = &self.instances[self.orders.get(machine)?];
        (instance.ended.is_none() || self.kind != CloudKind::Hourly).then_some(instance)
    }
}

impl Sim {
    pub fn cloud(&mut self, name: &str) -> &mut Cloud {
        self.clouds.get_mut(name).expect("no such cloud")
    }

    /// Every server that Slipway has bought, gone or not.
    pub fn bought(&self) -> impl Iterator<Item = &Instance> {
        self.clouds
            .values()
            .flat_map(|cloud| cloud.instances.values())
            .filter(|instance| instance.machine.is_some())
    }

    /// The servers that run now, but for foreign ones.
    pub fn servers(&self) -> Vec<&Server> {
        let live = self.clouds.values().flat_map(Cloud::live);
        live.filter(|instance| !instance.foreign).map(|instance| &instance.server).collect()
    }

    /// What Slipway's purchases have cost so far, whatever the currency.
    pub fn bill(&self) -> Money {
        self.bought().map(|instance| instance.cost(self.now)).sum()
    }

    pub(crate) fn instance_of(&self, node: &str) -> Option<&Instance> {
        let mut instances = self.clouds.values().flat_map(|cloud| cloud.instances.values());
        let host = node.split_once('.').map_or(node, |(host, _)| host);
        instances.rfind(|instance| &*instance.server.name == host)
    }

    /// A server that Slipway did not buy. Unless it is `foreign`, it boots and joins this cluster by itself.
    pub fn add_server(&mut self, name: &str, offering: &Offering, owner: ServerOwner, foreign: bool) -> Name {
        let server = Server {
            name: name.into(),
            offering: offering.id.clone(),
            image: offering.images.first().cloned(),
            price: offering.price.clone(),
            state: if foreign { ServerState::Running } else { ServerState::Starting },
            owner,
            ..Server::default()
        };
        let pool = server.owner.group.clone();
        let node = offering.node.clone();
        let server =
            self.make(Instance { server, node, pool: pool.clone(), machine: None, ended: None, foreign });
        if !foreign {
            self.power_on(&server);
        }
        if let Some(group) = pool.filter(|_| !foreign && &*offering.id.cloud == GROUP) {
            self.add_to_group(&group, server.provider_id.clone());
        }
        server.provider_id
    }

    /// Changes a server at the cloud's console.
    pub fn edit_server(&mut self, provider_id: &str, edit: impl FnOnce(&mut Server)) {
        let instance = self.clouds.values_mut().find_map(|cloud| cloud.instances.get_mut(provider_id));
        edit(&mut instance.expect("no such server").server);
    }

    /// What a group does to reach its desired capacity. `None` if its pool is gone.
    pub(crate) fn launch_into_group(
        &mut self,
        group: &Name,
        was_asked_for: bool,
    ) -> Option<Result<Name, CloudError>> {
        let offering = self.cluster.pools.get(group)?.pool.offerings[0].clone();
        if let Err(refusal) = self.clouds[GROUP].admit(&offering.id.server_type) {
            return Some(Err(refusal));
        }
        let server = Server {
            name: format!("ip-{}", self.serial).into(),
            offering: offering.id,
            image: offering.images.first().cloned(),
            price: offering.price,
            state: ServerState::Starting,
            owner: ServerOwner { group: Some(group.clone()), ..ServerOwner::default() },
            ..Server::default()
        };
        if was_asked_for {
            self.check_caps(group, &server.price);
        }
        let (pool, machine) = (Some(group.clone()), was_asked_for.then(|| group.clone()));
        let server =
            self.make(Instance { server, node: offering.node, pool, machine, ended: None, foreign: false });
        self.power_on(&server);
        Some(Ok(server.provider_id))
    }

    fn make(&mut self, mut instance: Instance) -> Server {
        let serial = self.next_serial();
        let server = &mut instance.server;
        server.provider_id = format!("{}://{serial:07}", server.offering.cloud).into();
        server.private_ips =
            vec![format!("10.{}.{}.{}", serial >> 16, (serial >> 8) & 255, serial & 255).into()];
        server.created = self.now;
        let server = server.clone();
        let cloud = self.cloud(&server.offering.cloud);
        cloud.orders.extend(instance.machine.clone().map(|machine| (machine, server.provider_id.clone())));
        cloud.instances.insert(server.provider_id.clone(), instance);
        server
    }

    /// The create call. The server that it makes is still to be switched on.
    pub(crate) fn order(&mut self, scaler: usize, machine: &Machine) -> Result<Server, CloudError> {
        let spec = &machine.spec;
        let cloud = &self.clouds[&spec.offering.cloud];
        if let Some(instance) = cloud.earlier_order(&machine.name) {
            return Ok(instance.server.clone());
        }
        cloud.admit(&spec.offering.server_type)?;
        if cloud.out_of_addresses.contains(&spec.pool) {
            return Err(CloudError::new(CloudErrorKind::NoFreeAddress, "no address is free"));
        }
        let settings = &self.scalers[scaler].settings;
        let owner = ServerOwner {
            cluster: Some(settings.cluster_id.clone()),
            scaler: Some(settings.scaler_id.clone()),
            pool: Some(spec.pool.clone()),
            machine: Some(machine.name.clone()),
            group: Some(spec.pool.clone()),
        };
        let server = Server {
            name: machine.name.clone(),
            offering: spec.offering.clone(),
            image: Some(spec.image.clone()),
            price: spec.price.clone(),
            state: if cloud.needs_power_on { ServerState::Stopped } else { ServerState::Starting },
            owner,
            ..Server::default()
        };
        self.check_purchase(machine);
        let (pool, machine) = (Some(spec.pool.clone()), Some(machine.name.clone()));
        let server = self.make(Instance {
            server,
            node: spec.node.clone(),
            pool,
            machine,
            ended: None,
            foreign: false,
        });
        self.fill(&server);
        Ok(server)
    }

    fn fill(&mut self, server: &Server) {
        let (server, cloud) = (server.clone(), &self.clouds[&server.offering.cloud]);
        if cloud.sold_out.contains(&server.offering.server_type) {
            self.after(seconds(3), move |sim| {
                sim.instance(&server).server.price = None;
                sim.destroy(&server.provider_id);
            });
        } else if !cloud.needs_power_on {
            self.power_on(&server);
        }
    }

    pub(crate) fn instance(&mut self, server: &Server) -> &mut Instance {
        self.cloud(&server.offering.cloud).instances.get_mut(&server.provider_id).expect("no such server")
    }

    pub(crate) fn power_on(&mut self, server: &Server) {
        let (server, cloud) = (server.clone(), &self.clouds[&server.offering.cloud]);
        let (create_time, boot_time) = (cloud.create_time, cloud.boot_time);
        let boot_time = self.roughly(boot_time);
        self.after(create_time, move |sim| {
            let instance = sim.instance(&server);
            if instance.ended.is_none() && instance.server.state != ServerState::Running {
                instance.server.state = ServerState::Running;
                sim.after(boot_time, move |sim| sim.join(server.offering.cloud, server.provider_id));
            }
        });
    }

    /// Ends a server, as a person at the cloud's console would, or a cloud that takes a spot instance back.
    pub fn destroy(&mut self, provider_id: &str) {
        let now = self.now;
        let instance = self.clouds.values_mut().find_map(|cloud| cloud.instances.get_mut(provider_id));
        if let Some(instance) = instance.filter(|instance| instance.ended.is_none()) {
            (instance.ended, instance.server.state) = (Some(now), ServerState::Ending);
            let node = instance.server.name.clone();
            if let Some(group) = instance.pool.clone().filter(|_| &*instance.server.offering.cloud == GROUP) {
                self.miss_instance_soon(group, provider_id.into());
            }
            self.after(SILENCE, move |sim| sim.set_node_ready(&node, false));
        }
    }
}
