//! Booting the servers of any simulated cloud.

mod boot;
mod cloud_controller;
mod disk;
mod first_boot;
mod k0s;
mod links;
pub mod programs;
mod rancher;
mod worker;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::mpsc;

use crate::hardware::{Hardware, Power, PowerLine};
use crate::http::Task;
use crate::node::{Kubelet, NodePlan, PodRunner, mark_unreachable};
use crate::{ControlPlane, Distribution, Kubernetes, scratch};
pub use boot::{BOOT_FILE, Boot, BootOptions};
pub use disk::{AGENT_LOG, COMMAND_LOG, Disk, JOURNAL};
pub use links::{IPV6_ADDRESS, PrivateLink};
pub use rancher::settings as rancher_settings;

/// How long a stopped server's Node stays Ready. A real cluster takes 50 seconds to notice.
const SILENCE: Duration = Duration::from_secs(3);

type BootHook = Box<dyn FnMut(&Hardware, &mut BootOptions) + Send>;

/// Every machine of one cluster. Dropping this stops them all.
pub struct Hosts {
    site: Arc<Site>,
    power: PowerLine,
    tasks: Mutex<Vec<Task>>,
}

/// What the machines share.
struct Site {
    plane: Arc<ControlPlane>,
    admin: kube::Client,
    pods: PodRunner,
    hosts: Mutex<Vec<Arc<Host>>>,
    options: Mutex<BootHook>,
    external_cloud_controller: AtomicBool,
}

/// A server that has been powered on. It can be examined even after it is destroyed.
pub struct Host {
    pub disk: Disk,
    hardware: Mutex<Hardware>,
    destroyed: AtomicBool,
    node: Mutex<Option<String>>,
    token: Mutex<Option<String>>,
    agent_exits: Mutex<Vec<Option<i32>>>,
    metadata_calls: Arc<Mutex<Vec<String>>>,
}

impl Hosts {
    pub async fn start(plane: Arc<ControlPlane>) -> Result<Self> {
        let admin = plane.api().await?.client;
        let site = Arc::new(Site {
            pods: PodRunner::start(admin.clone()),
            plane,
            admin,
            hosts: Mutex::default(),
            options: Mutex::new(Box::new(|_, _| {})),
            external_cloud_controller: AtomicBool::new(false),
        });
        let (power, events) = mpsc::unbounded_channel();
        let tasks = Mutex::new(vec![Task::spawn(switch_power(site.clone(), events))]);
        Ok(Self { site, power, tasks })
    }

    /// Where a simulated cloud sends its power events.
    pub fn power_line(&self) -> PowerLine {
        self.power.clone()
    }

    /// Decides how servers boot from now on, reboots included.
    pub fn on_boot(&self, decide: impl FnMut(&Hardware, &mut BootOptions) + Send + 'static) {
        *self.site.options.lock().unwrap() = Box::new(decide);
    }

    /// In the order they first booted.
    pub fn all(&self) -> Vec<Arc<Host>> {
        self.site.hosts()
    }

    pub fn named(&self, hostname: &str) -> Result<Arc<Host>> {
        let found = self.all().into_iter().find(|host| host.hardware().hostname == hostname);
        found.with_context(|| format!("no server named {hostname} has booted"))
    }

    /// Adds a Node that belongs to no simulated cloud, stays Ready and runs pods.
    pub async fn add_node(&self, plan: &NodePlan) -> Result<()> {
        let Site { admin, plane, pods, .. } = &*self.site;
        let kubelet = Kubelet::register(admin.clone(), plan, &plane.git_version(), pods).await?;
        self.tasks.lock().unwrap().push(Task::spawn(kubelet.run()));
        Ok(())
    }

    /// Starts a stand-in for Hetzner's cloud controller, in place of the one inside k3s and RKE2.
    pub async fn start_cloud_controller(&self) -> Result<()> {
        Kubernetes::new(self.site.admin.clone()).apply(cloud_controller::manifests()).await?;
        self.site.external_cloud_controller.store(true, Ordering::Relaxed);
        self.tasks.lock().unwrap().push(Task::spawn(cloud_controller::run(self.site.clone())));
        Ok(())
    }
}

impl Site {
    fn hosts(&self) -> Vec<Arc<Host>> {
        self.hosts.lock().unwrap().clone()
    }

    fn has_embedded_cloud_controller(&self) -> bool {
        self.plane.distribution() != Distribution::K0s
            && !self.external_cloud_controller.load(Ordering::Relaxed)
    }

    fn add(&self, hardware: &Hardware) -> Arc<Host> {
        let host = Arc::new(Host {
            disk: Disk(scratch::directory(&hardware.hostname).expect("the temporary directory is writable")),
            hardware: Mutex::new(hardware.clone()),
            destroyed: AtomicBool::new(false),
            node: Mutex::default(),
            token: Mutex::default(),
            agent_exits: Mutex::default(),
            metadata_calls: Arc::default(),
        });
        self.hosts.lock().unwrap().push(host.clone());
        host
    }

    fn power_on(self: Arc<Self>, host: Arc<Host>) -> Task {
        let mut options = BootOptions::default();
        (self.options.lock().unwrap())(&host.hardware(), &mut options);
        Task::spawn(async move {
            if let Err(error) = boot::run(&self, &host, &options).await {
                let _ = host.disk.append(JOURNAL, &format!("the boot failed: {error:#}"));
            }
        })
    }

    fn power_off(&self, host: &Host) -> Task {
        let (admin, node) = (self.admin.clone(), host.node.lock().unwrap().clone());
        Task::spawn(async move {
            tokio::time::sleep(SILENCE).await;
            if let Some(node) = node {
                // The Node is usually gone by now.
                let _ = mark_unreachable(&admin, &node).await;
            }
        })
    }
}

async fn switch_power(site: Arc<Site>, mut events: mpsc::UnboundedReceiver<Power>) {
    let mut hosts = HashMap::<String, Arc<Host>>::new();
    // A server does one thing at a time: a new task ends the old one.
    let mut activity = HashMap::<String, Task>::new();
    while let Some(event) = events.recv().await {
        let destroyed = matches!(event, Power::Destroyed(_));
        match event {
            Power::On(hardware) => {
                let id = hardware.provider_id.clone();
                let host = hosts.entry(id.clone()).or_insert_with(|| site.add(&hardware)).clone();
                *host.hardware.lock().unwrap() = *hardware;
                activity.insert(id, site.clone().power_on(host));
            }
            Power::Off(id) | Power::Destroyed(id) => {
                if let Some(host) = hosts.get(&id) {
                    host.destroyed.store(destroyed, Ordering::Relaxed);
                    activity.insert(id, site.power_off(host));
                }
            }
        }
    }
}

impl Host {
    pub fn hardware(&self) -> Hardware {
        self.hardware.lock().unwrap().clone()
    }

    pub fn exists(&self) -> bool {
        !self.destroyed.load(Ordering::Relaxed)
    }

    /// The bootstrap token, as `id.secret`, that the distribution found in its files.
    pub fn token(&self) -> Option<String> {
        self.token.lock().unwrap().clone()
    }

    /// The agent's exit code at each boot in which it has ended.
    pub fn agent_exits(&self) -> Vec<Option<i32>> {
        self.agent_exits.lock().unwrap().clone()
    }

    /// The paths that the agent asked its metadata service for.
    pub fn metadata_calls(&self) -> Vec<String> {
        self.metadata_calls.lock().unwrap().clone()
    }

    /// One of [`AGENT_LOG`], [`COMMAND_LOG`] and [`JOURNAL`].
    pub fn log(&self, path: &str) -> String {
        self.disk.read(path).unwrap_or_default()
    }

    fn name_node(&self, name: &str) {
        *self.node.lock().unwrap() = Some(name.to_owned());
    }
}
