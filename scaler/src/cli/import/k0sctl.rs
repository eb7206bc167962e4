//! A k0sctl.yaml: one pool for each kind of worker in it.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use slipway_api::spelling::misspelling_of;
use slipway_api::{NodePool, NodePoolSpec, PodMatchSpec, input};

use super::imported::{Import, text_of};
use super::shell;
use super::worker::WorkerImport;

const DEFAULT_API_PORT: u16 = 6443;
/// The keys of the types below.
const KEYS: &str = "hosts k0s version config spec api workerProfiles externalAddress address port name values \
                    role installFlags privateAddress ssh openSSH files hooks environment dataDir";

#[derive(Default, Deserialize)]
#[serde(default)]
struct K0sctlCluster {
    hosts: Vec<Host>,
    k0s: K0s,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct K0s {
    version: Option<String>,
    config: K0sConfig,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct K0sConfig {
    spec: Option<ClusterSettings>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClusterSettings {
    api: Address,
    worker_profiles: Vec<Profile>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Address {
    external_address: Option<String>,
    address: Option<String>,
    port: Option<u16>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Profile {
    name: String,
    values: BTreeMap<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Host {
    role: String,
    install_flags: Vec<String>,
    private_address: Option<String>,
    ssh: Address,
    #[serde(rename = "openSSH")]
    open_ssh: Address,
    files: Option<Value>,
    hooks: Option<Value>,
    environment: Option<Value>,
    data_dir: Option<Value>,
}

pub fn is_k0sctl(document: &Value) -> bool {
    document["apiVersion"].as_str().is_some_and(|version| version.starts_with("k0sctl.k0sproject.io/"))
}

/// A k0sctl.yaml says nothing of servers to buy, so `base` does.
pub fn from_k0sctl(documents: &[Value], base: &NodePoolSpec) -> Result<Import> {
    let document =
        documents.iter().find(|document| is_k0sctl(document)).context("found no k0sctl cluster")?;
    let mut import = Import::default();
    let cluster: K0sctlCluster = read(document["spec"].clone(), "spec", &mut import)?;
    let separate = documents.iter().find(|document| document["kind"] == "ClusterConfig").cloned();
    let separate: K0sConfig = read(separate.unwrap_or_default(), "ClusterConfig", &mut import)?;
    let settings = cluster.k0s.config.spec.or(separate.spec).unwrap_or_default();

    let server =
        server(&cluster.hosts, &settings.api).context("spec.hosts has no controller with an address")?;
    let is_worker = |host: &&Host| host.role.trim().eq_ignore_ascii_case("worker");
    let (workers, plain): (Vec<_>, _) = (cluster.hosts.iter().filter(is_worker).collect(), Host::default());
    for host in if workers.is_empty() { vec![&plain] } else { workers } {
        let (mut spec, mut no_files) = (base.clone(), BTreeMap::new());
        // k0s runs more CoreDNS pods as nodes come, and they would keep the last one for ever.
        let match_labels = [("k8s-app".to_owned(), "kube-dns".to_owned())].into();
        spec.disruption
            .ignored_pods
            .push(PodMatchSpec { namespace: Some("kube-system".to_owned()), match_labels });
        let mut worker = WorkerImport::new(&mut spec, &mut no_files);
        worker.agent.distribution = Some("k0s".to_owned());
        worker.set("server", &server.as_str().into());
        if let Some(version) = cluster.k0s.version.as_deref().filter(|version| !version.contains('$')) {
            worker.agent.version = Some(format!("v{}", version.trim_start_matches('v')));
            import.note("spec.boot.agent.version is k0sctl.yaml's: raise it with each upgrade, or remove it to follow the API server");
        }
        host.configure(&mut worker, &settings.worker_profiles)?;
        worker.finish().into_iter().chain(host.leftovers()).for_each(|note| import.note(note));
        if import.pools.iter().all(|pool| pool.spec != spec) {
            let number =
                Some(import.pools.len() + 1).filter(|number| *number > 1).map(|number| format!("-{number}"));
            import.pools.push(NodePool::new(&format!("workers{}", number.unwrap_or_default()), spec));
        }
    }
    Ok(import)
}

/// Most of k0sctl's keys are of no use here, so only a near miss of one that is gets a note.
fn read<T: DeserializeOwned>(value: Value, place: &'static str, import: &mut Import) -> Result<T> {
    let decoded = input::decode(value).context(place)?;
    for path in &decoded.unknown_keys {
        let key = path.rsplit('.').next().unwrap_or_default();
        // A known key in another place is no misspelling.
        let meant = misspelling_of(key, KEYS.split_whitespace());
        if let Some(meant) = meant.filter(|meant| !meant.eq_ignore_ascii_case(key)) {
            import.note(format!("{place}.{path} is ignored; did you mean {meant}?"));
        }
    }
    Ok(decoded.value)
}

/// The address that k0sctl itself would put into a worker's token.
fn server(hosts: &[Host], api: &Address) -> Option<String> {
    let controller = hosts.iter().find(|host| !host.role.trim().eq_ignore_ascii_case("worker"));
    let own = controller
        .into_iter()
        .flat_map(|host| [&host.private_address, &host.ssh.address, &host.open_ssh.address]);
    let host = [&api.external_address, &api.address].into_iter().chain(own).flatten().next()?;
    let port = api.port.unwrap_or(DEFAULT_API_PORT);
    Some(match host.parse::<IpAddr>() {
        Ok(address) => format!("https://{}", SocketAddr::new(address, port)),
        Err(_) if host.contains(':') => format!("https://{host}"),
        Err(_) => format!("https://{host}:{port}"),
    })
}

impl Host {
    fn configure(&self, worker: &mut WorkerImport<'_>, profiles: &[Profile]) -> Result<()> {
        let mut flags = Vec::new();
        for line in &self.install_flags {
            // k0sctl quotes a value itself, so one with spaces may come bare.
            let (name, value) = line.trim().split_once(['=', ' ']).unwrap_or((line.trim(), "true"));
            let is_quoted = value.trim_start().starts_with(['"', '\'']);
            let words =
                if is_quoted { shlex::split(line) } else { Some(vec![format!("{name}={}", value.trim())]) };
            flags.extend(shell::flags(
                &words.with_context(|| format!("installFlags: a quote in {name} is not closed"))?,
            ));
        }
        let profile = flags.iter().rfind(|(name, _)| name == "profile").map_or("default", |(_, value)| value);
        // The agent passes these as flags, which would win over the profile.
        for (key, value) in profiles.iter().filter(|one| one.name == profile).flat_map(|one| &one.values) {
            let entries = value
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, amount)| format!("{name}={}", text_of(amount)));
            let list = entries.collect::<Vec<_>>().join(",");
            match key.as_str() {
                "maxPods" => worker.set_kubelet("max-pods", &text_of(value)),
                "kubeReserved" => worker.set_kubelet("kube-reserved", &list),
                "systemReserved" => worker.set_kubelet("system-reserved", &list),
                "evictionHard" => worker.set_kubelet("eviction-hard", &list),
                _ => {}
            }
        }
        flags.into_iter().for_each(|(name, value)| worker.set(&name, &value.into()));
        Ok(())
    }

    fn leftovers(&self) -> impl Iterator<Item = String> {
        let fields = [
            ("files", &self.files),
            ("hooks", &self.hooks),
            ("environment", &self.environment),
            ("dataDir", &self.data_dir),
        ];
        let is_set = |value: &Value| !matches!(text_of(value).as_str(), "[]" | "{}");
        let set = fields.into_iter().filter(move |(_, value)| value.as_ref().is_some_and(is_set));
        set.map(|(name, _)| format!("a worker's `{name}` is not carried over"))
    }
}
