//! A simulated Hetzner Cloud API, written from its OpenAPI document.

mod actions;
mod catalogue;
mod create;
mod error;
mod labels;
mod metadata;
mod network;
mod primary_ips;
mod project;
mod routes;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};

use crate::Object;
use crate::faults::Traffic;
use crate::hardware::PowerLine;
use crate::http::{Call, Listener, Response, Task};
pub use create::ROOT_PASSWORD;
use error::ApiError;
pub use project::Settings;
use project::{Project, id_of};

/// When the caller learns that a server type is sold out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SoldOut {
    AtCall,
    /// The call succeeds, its action fails and the server vanishes.
    InAction,
    /// The call succeeds, its action fails and a stopped server stays.
    InActionLeavingServer,
}

type Projects = Mutex<HashMap<String, Arc<Account>>>;

struct Account {
    project: Mutex<Project>,
    traffic: Traffic,
}

struct Service {
    projects: Arc<Projects>,
    power: PowerLine,
    listener: Listener,
    _clock: Task,
}

/// One project of the simulated API. Its methods are the console: they cost no requests and meet no faults.
#[derive(Clone)]
pub struct Hetzner {
    service: Arc<Service>,
    account: Arc<Account>,
    token: String,
}

impl Hetzner {
    /// Starts the API with one empty project, whose servers boot nothing.
    pub fn start() -> Result<Self> {
        Self::start_with(0, tokio::sync::mpsc::unbounded_channel().0)
    }

    /// Starts the API on `port`, or on any if it is 0, and sends its servers' power events to `power`.
    pub fn start_with(port: u16, power: PowerLine) -> Result<Self> {
        let projects = Arc::<Projects>::default();
        let (served, ticked) = (projects.clone(), projects.clone());
        let listener = Listener::start(port, None, move |call| handle(served.clone(), call))?;
        let clock = Task::spawn(async move {
            loop {
                tokio::time::sleep(Duration::from_millis(40)).await;
                for account in ticked.lock().unwrap().values() {
                    account.project.lock().unwrap().finish_due_actions();
                }
            }
        });
        Ok(Self::open_project(Arc::new(Service { projects, power, listener, _clock: clock })))
    }

    /// Another, empty project behind the same endpoint.
    pub fn another_project(&self) -> Self {
        Self::open_project(self.service.clone())
    }

    /// A second token for this project.
    pub fn another_token(&self) -> String {
        let token = hex::encode(rand::random::<[u8; 32]>());
        self.service.projects.lock().unwrap().insert(token.clone(), self.account.clone());
        token
    }

    fn open_project(service: Arc<Service>) -> Self {
        let project = Mutex::new(Project::new(service.power.clone()));
        let account = Arc::new(Account { project, traffic: Traffic::default() });
        let token = hex::encode(rand::random::<[u8; 32]>());
        service.projects.lock().unwrap().insert(token.clone(), account.clone());
        Self { service, account, token }
    }

    /// The value for `HCLOUD_ENDPOINT`.
    pub fn endpoint(&self) -> String {
        format!("{}/v1", self.service.listener.url())
    }

    /// The value for `HCLOUD_TOKEN`.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// The calls made with this project's token, and the faults that they meet.
    pub fn traffic(&self) -> &Traffic {
        &self.account.traffic
    }

    pub fn configure(&self, change: impl FnOnce(&mut Settings)) {
        change(&mut self.project().settings);
    }

    /// Refuses a server type in a location. Either may be `*`. The catalogue still says it is available.
    pub fn sell_out(&self, server_type: &'static str, location: &'static str, how: SoldOut) {
        self.configure(|settings| settings.sold_out.push((server_type, location, how)));
    }

    /// Adds a snapshot for `x86` or `arm` that was made `age` ago.
    pub fn add_snapshot(&self, architecture: &str, labels: Value, age: Duration) -> u64 {
        let created = project::timestamp(jiff::Timestamp::now() - age);
        self.project().add_image(json!({"architecture": architecture, "labels": labels, "created": created}))
    }

    /// Adds the network 10.0.0.0/8 with these subnets in `eu-central`.
    pub fn add_network(&self, name: &str, subnets: &[&str]) -> u64 {
        let subnet = |range| json!({"type": "cloud", "ip_range": range, "network_zone": "eu-central", "gateway": "10.0.0.1"});
        let network = json!({
            "name": name, "ip_range": "10.0.0.0/8", "subnets": subnets.iter().map(subnet).collect::<Vec<_>>(),
            "routes": [], "servers": [], "load_balancers": [], "protection": {"delete": false},
            "expose_routes_to_vswitch": false,
        });
        self.project().add("networks", network)
    }

    pub fn add_firewall(&self, name: &str) -> u64 {
        self.project().add("firewalls", json!({"name": name, "rules": [], "applied_to": []}))
    }

    pub fn add_placement_group(&self, name: &str) -> u64 {
        self.project().add("placement_groups", json!({"name": name, "type": "spread", "servers": []}))
    }

    /// Adds an `ipv4` or `ipv6` address that no server has.
    pub fn add_primary_ip(&self, family: &str, location: &str, labels: Value) -> u64 {
        self.project().add_primary_ip(family, location, labels)
    }

    pub fn add_ssh_key(&self, name: &str) -> Result<u64> {
        let created = self.project().create_ssh_key(&json!({"name": name, "public_key": "ssh-ed25519 AAAA"}));
        Ok(id_of(&created.map_err(refusal)?["ssh_key"]))
    }

    /// Creates a server from the body of a `POST /servers`.
    pub fn create_server(&self, order: Value) -> Result<u64> {
        Ok(id_of(&self.project().create_server(order).map_err(refusal)?["server"]))
    }

    pub fn delete_server(&self, id: u64) -> Result<()> {
        self.project().delete_server(id).map(drop).map_err(refusal)
    }

    /// Runs an action that takes no arguments, such as `reboot` or `poweroff`.
    pub fn act(&self, server: u64, verb: &str) -> Result<()> {
        self.project().act(server, verb, &Value::Null).map(drop).map_err(refusal)
    }

    pub fn servers(&self) -> Vec<Server> {
        let project = self.project();
        let describe = |server: &Value| Server {
            id: id_of(server),
            name: project::text(&server["name"]).to_owned(),
            server_type: project::text(&server["server_type"]["name"]).to_owned(),
            location: project::text(&server["location"]["name"]).to_owned(),
            image: id_of(&server["image"]),
            user_data: project.user_data.get(&id_of(server)).cloned().unwrap_or_default(),
            json: Object(server.clone()),
        };
        project.all("servers").map(describe).collect()
    }

    /// Every resource of a kind, such as `images`, as the API shows it.
    pub fn all(&self, kind: &str) -> Vec<Value> {
        self.project().all(kind).cloned().collect()
    }

    /// Changes a resource, given by ID or name, in any way: to age a server or retire a type, say.
    pub fn edit(&self, kind: &str, which: impl Into<Value>, change: impl FnOnce(&mut Value)) -> Result<()> {
        let (mut project, which) = (self.project(), which.into());
        let id =
            project.named(kind, &which).next().map(id_of).with_context(|| format!("no {which} in {kind}"))?;
        project.get_mut(kind, id).map(change).map_err(refusal)
    }

    fn project(&self) -> std::sync::MutexGuard<'_, Project> {
        self.account.project.lock().unwrap()
    }
}

#[derive(Clone)]
pub struct Server {
    pub id: u64,
    pub name: String,
    pub server_type: String,
    pub location: String,
    pub image: u64,
    pub user_data: String,
    /// As the API shows it.
    pub json: Object,
}

impl Server {
    pub fn provider_id(&self) -> String {
        metadata::provider_id(self.id)
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({} in {}, {})", self.name, self.server_type, self.location, self.json.text("/status"))
    }
}

async fn handle(projects: Arc<Projects>, call: Call) -> Result<Response> {
    let token = call.header("authorization").and_then(|header| header.strip_prefix("Bearer "));
    let Some(account) = token.and_then(|token| projects.lock().unwrap().get(token).cloned()) else {
        return Ok(ApiError::new(401, "unauthorized", "the token you have provided is invalid").response());
    };
    let refuse = |status, code: &'static str| ApiError::new(status, code, code.replace('_', " ")).response();
    account.traffic.pass(&call, refuse, async { Ok(account.project.lock().unwrap().answer(&call)) }).await
}

fn refusal(error: ApiError) -> anyhow::Error {
    anyhow!("Hetzner refuses: {}", error.body())
}
