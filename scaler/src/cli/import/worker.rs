//! A worker's settings, in k3s's, RKE2's or k0s's words, as the fields of an agent pool.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};
use slipway_api::{
    AgentSpec, CloudController, FileSpec, HetznerSpec, NodePoolSpec, ResourceList, Taint, go_bool,
};

use super::imported::text_of;
use super::installation::{as_list, read_yaml};
use super::shell;
use crate::compat::with_canonical_effect;

/// The agent or the image sets these anew on each node.
const SET_PER_NODE: [&str; 9] = [
    "token",
    "token-file",
    "node-name",
    "with-node-id",
    "node-ip",
    "provider-id",
    "hostname-override",
    "force",
    "start",
];
/// The planner could not follow them, or the agent has its own place for them.
const REFUSED: [&str; 5] =
    ["eviction-hard", "pods-per-core", "reserved-cpus", "data-dir", "private-registry"];
/// system-upgrade-controller drains each node that has one of these, however new the node is.
const UPGRADE_LABELS: [&str; 2] = ["k3s_upgrade", "rke2_upgrade"];
/// Their value is a file that has to be on the node.
const NAMING_A_FILE: [&str; 6] = [
    "config",
    "config-dir",
    "resolv-conf",
    "image-credential-provider-config",
    "flannel-conf",
    "flannel-cni-conf",
];
/// The names that Hetzner's public interface has with cloud-init, and without it on new and old server types.
const PUBLIC_INTERFACES: [&str; 3] = ["eth0", "enp1s0", "ens3"];
/// The kubelet adds up the values of these when they are given more than once.
const KUBELET_LISTS: [&str; 10] = [
    "allowed-unsafe-sysctls",
    "cluster-dns",
    "cpu-manager-policy-options",
    "enforce-node-allocatable",
    "eviction-minimum-reclaim",
    "eviction-soft",
    "eviction-soft-grace-period",
    "feature-gates",
    "tls-cipher-suites",
    "topology-manager-policy-options",
];

pub(super) struct WorkerImport<'a> {
    pub agent: AgentSpec,
    pool: &'a mut NodePoolSpec,
    /// By path. Those that a setting names are taken out.
    files: &'a mut BTreeMap<String, String>,
    notes: Vec<String>,
    set_per_node: BTreeSet<String>,
}

impl<'a> WorkerImport<'a> {
    pub fn new(pool: &'a mut NodePoolSpec, files: &'a mut BTreeMap<String, String>) -> Self {
        Self { agent: AgentSpec::default(), pool, files, notes: Vec::new(), set_per_node: BTreeSet::new() }
    }

    /// Names the settings so far that the agent has its own values for.
    pub fn note_those_set_per_node(&mut self) {
        let names = Vec::from_iter(std::mem::take(&mut self.set_per_node)).join(", ");
        let note = format!("these are not carried over, because the agent sets them on each node: {names}");
        self.notes.extend((!names.is_empty()).then_some(note));
    }

    /// Returns what could not be carried over.
    pub fn finish(mut self) -> Vec<String> {
        if self.pool.hetzner.as_ref().is_some_and(|hetzner| hetzner.public_ipv4 == Some(false)) {
            if self.agent.external_ip.take().is_some() {
                self.leave("node-external-ip", "the pool's servers have no public IPv4 address");
            }
            self.agent.default_route = Some("gateway".to_owned());
        }
        for label in UPGRADE_LABELS {
            if self.pool.node.labels.remove(label).is_some() {
                let why =
                    "system-upgrade-controller would drain each new node; upgrade by building a new image";
                self.leave(&format!("the label {label}"), why);
            }
        }
        self.pool.boot.agent = Some(self.agent);
        self.notes
    }

    pub fn set(&mut self, key: &str, value: &Value) {
        let texts = value
            .as_array()
            .map_or_else(|| vec![text_of(value)], |items| items.iter().map(text_of).collect());
        let texts = texts.iter().filter(|text| !text.is_empty() && !value.is_null());
        match key {
            "kubelet-arg" => texts.for_each(|flag| {
                let flag = flag.trim().trim_start_matches('-');
                let (name, value) = flag.split_once(['=', ' ']).unwrap_or((flag, "true"));
                self.set_kubelet(name, value);
            }),
            "kubelet-extra-args" => texts.for_each(|line| {
                let words: Vec<_> = line.split_whitespace().map(str::to_owned).collect();
                let (flags, others) = shell::flags_and_others(&words);
                flags.iter().for_each(|(name, value)| self.set_kubelet(name, value));
                if !others.is_empty() {
                    self.leave("part of kubelet-extra-args", "it is not of the form --name=value");
                }
            }),
            "node-label" | "labels" => texts.for_each(|list| self.add_labels(list)),
            "node-taint" | "taints" => texts.for_each(|list| self.add_taints(list)),
            "node-external-ip" => texts.for_each(|_| self.agent.external_ip = Some(true)),
            "enable-cloud-provider" if text_of(value) == "false" => {}
            "enable-cloud-provider" => self.wait_for_cloud_controller(),
            // The agent finds the private network's interface by itself.
            "flannel-iface" if is_variable(&text_of(value)) => drop(self.set_per_node.insert(key.to_owned())),
            "vpn-auth" | "vpn-auth-file" => {
                self.leave(key, "put its key in a Secret, and name that in spec.boot.agent.tailscale")
            }
            _ if value.is_null() || !self.can_carry(key, &text_of(value)) => {}
            "selinux" => match go_bool(&text_of(value)) {
                Ok(confined) => self.agent.selinux = Some(confined),
                Err(_) => self.leave(key, "it is neither true nor false"),
            },
            "server" => self.agent.server = Some(text_of(value)),
            "flannel-iface" => self.set_flannel_interface(&text_of(value)),
            _ => {
                let value = match self.agent.settings.remove(key).filter(|_| may_be_repeated(key)) {
                    Some(earlier) => [as_list(earlier), as_list(value.clone())].concat().into(),
                    None => value.clone(),
                };
                self.agent.settings.insert(key.to_owned(), value);
            }
        }
    }

    /// `privateInterface` renames the private network's interface, so it must not get the name of any other.
    fn set_flannel_interface(&mut self, name: &str) {
        let hetzner = self.pool.hetzner.as_ref();
        let has_network = hetzner.is_none_or(|hetzner| hetzner.network.is_some());
        let has_public = hetzner.is_none_or(HetznerSpec::has_public_interface);
        self.agent.private_interface = None;
        self.agent.settings.remove("flannel-iface");
        if has_public && PUBLIC_INTERFACES.contains(&name) {
            self.agent.settings.insert("flannel-iface".to_owned(), PUBLIC_INTERFACES[0].into());
        } else if has_network && (name.starts_with("eth") || name.starts_with("en")) {
            self.agent.private_interface = Some(name.to_owned());
        } else {
            let why = format!(
                "{name} is on no network of the pool; if new nodes have it too, set it in spec.boot.agent.settings"
            );
            self.leave("flannel-iface", &why);
        }
    }

    /// Call it after the flags have been set. Drop-ins win over the main file, and later ones over earlier.
    pub fn read_kubelet_files(&mut self) {
        let main = self.agent.kubelet_args.get("config").map(text_of);
        let main = self.agent.files.iter().find(|file| Some(&file.path) == main.as_ref());
        let is_drop_in = |path: &str| path.contains("/kubelet.conf.d/") && path.ends_with(".conf");
        let drop_ins = self.files.iter().rev().filter(|(path, _)| is_drop_in(path));
        let files = drop_ins.chain(main.and_then(|file| Some((&file.path, file.content.as_ref()?))));
        let documents: Vec<_> =
            files.flat_map(|(path, text)| read_yaml(path, text, &mut self.notes)).collect();
        for configuration in documents.iter().filter_map(Value::as_object) {
            self.fill_in_from_kubelet_configuration(configuration);
        }
    }

    /// The planner must know these values, and the agent passes them as flags, which win over a configuration.
    pub fn fill_in_from_kubelet_configuration(&mut self, configuration: &Map<String, Value>) {
        for (key, value) in configuration.iter().filter(|(_, value)| !value.is_null()) {
            let entries = value.as_object().into_iter().flatten().filter(|(_, amount)| !amount.is_null());
            let list = entries.map(|(name, amount)| format!("{name}={}", text_of(amount)));
            let (list, node) = (list.collect::<Vec<_>>().join(","), &self.pool.node);
            match key.as_str() {
                "maxPods" if node.max_pods.is_none() => self.set_kubelet("max-pods", &text_of(value)),
                "kubeReserved" if node.kube_reserved.is_none() => self.set_kubelet("kube-reserved", &list),
                "systemReserved" if node.system_reserved.is_none() => self.set_kubelet("system-reserved", &list),
                "evictionHard" => self.set_kubelet("eviction-hard", &list),
                "podsPerCore" | "reservedSystemCPUs" | "registerWithTaints" => self.notes.push(format!(
                    "the kubelet's {key} changes what a node can hold, and Slipway does not plan with it; use spec.node instead"
                )),
                _ => {}
            }
        }
    }

    fn set_kubelet(&mut self, flag: &str, value: &str) {
        match flag {
            "cloud-provider" if value == "external" => self.wait_for_cloud_controller(),
            "cloud-provider" => self.leave(flag, "only `external` is supported"),
            "node-labels" => self.add_labels(value),
            "register-with-taints" => self.add_taints(value),
            _ if !self.can_carry(flag, value) => {}
            "kube-reserved" => self.pool.node.kube_reserved.get_or_insert_default().extend(resources(value)),
            "system-reserved" => {
                self.pool.node.system_reserved.get_or_insert_default().extend(resources(value))
            }
            "max-pods" => match value.parse() {
                Ok(count) => self.pool.node.max_pods = Some(count),
                Err(_) => self.leave(flag, "it is not a number"),
            },
            _ => {
                let earlier = self.agent.kubelet_args.get(flag).map(text_of);
                let value = match earlier.filter(|earlier| KUBELET_LISTS.contains(&flag) && earlier != value)
                {
                    Some(earlier) => format!("{earlier},{value}"),
                    None => value.to_owned(),
                };
                self.agent.kubelet_args.insert(flag.to_owned(), value.into());
            }
        }
    }

    fn can_carry(&mut self, name: &str, value: &str) -> bool {
        let obstacle = if SET_PER_NODE.contains(&name) {
            self.set_per_node.insert(name.to_owned());
            return false;
        } else if ["token", "secret", "password", "vpn-auth"].iter().any(|word| name.contains(word)) {
            "it may be a secret"
        } else if REFUSED.contains(&name) {
            "an agent pool cannot set it"
        } else if is_variable(value) {
            "its value comes from a variable"
        } else if NAMING_A_FILE.contains(&name) && !self.carry_file(value) {
            "nothing here has the file that it names"
        } else {
            return true;
        };
        self.leave(name, obstacle);
        false
    }

    fn carry_file(&mut self, path: &str) -> bool {
        let file =
            |content| FileSpec { path: path.to_owned(), content: Some(content), ..FileSpec::default() };
        self.agent.files.extend(self.files.remove(path).map(file));
        self.agent.files.iter().any(|file| file.path == path)
    }

    fn add_labels(&mut self, list: &str) {
        for (key, value) in pairs(list) {
            match is_variable(key) || is_variable(value) {
                true => self.leave(&format!("the label {key}"), "it comes from a variable"),
                false => drop(self.pool.node.labels.insert(key.to_owned(), value.to_owned())),
            }
        }
    }

    fn add_taints(&mut self, list: &str) {
        for text in list.split(',').map(str::trim).filter(|text| !text.is_empty()) {
            let (pair, effect) = text.rsplit_once(':').unwrap_or((text, ""));
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            let value = (!value.is_empty()).then(|| value.to_owned());
            match with_canonical_effect(&Taint { key: key.to_owned(), value, effect: effect.to_owned() }) {
                _ if is_variable(text) => self.leave(&format!("the taint {key}"), "it comes from a variable"),
                Ok(taint) => self.add_taint(taint),
                Err(error) => self.leave(&format!("the taint {key}"), &error.to_string()),
            }
        }
    }

    fn add_taint(&mut self, taint: Taint) {
        let node = &mut self.pool.node;
        // These are lifted by the network plugin or the CSI driver once it runs.
        let is_for_startup = taint.key.ends_with("/agent-not-ready")
            || node.startup_taints.iter().any(|one| one.key == taint.key);
        let taints = if is_for_startup { &mut node.startup_taints } else { &mut node.taints };
        taints.retain(|earlier| (&earlier.key, &earlier.effect) != (&taint.key, &taint.effect));
        taints.push(taint);
    }

    fn wait_for_cloud_controller(&mut self) {
        self.pool
            .hetzner
            .iter_mut()
            .for_each(|hetzner| hetzner.cloud_controller = Some(CloudController::External));
    }

    pub fn leave(&mut self, what: &str, why: &str) {
        self.notes.push(format!("{what} is not carried over: {why}"));
    }
}

/// Whether k3s or RKE2 keeps every value of this flag, and not only the last.
pub(super) fn may_be_repeated(flag: &str) -> bool {
    ["-arg", "-label", "-taint", "-dns", "-extra-env", "-extra-mount", "-extra-registry"]
        .iter()
        .any(|ending| flag.ends_with(ending))
}

/// A shell's, or that of a Jinja template.
fn is_variable(text: &str) -> bool {
    text.contains(['$', '`']) || text.contains("{{")
}

/// `a=b,c=d`.
fn pairs(list: &str) -> impl Iterator<Item = (&str, &str)> {
    list.split(',')
        .map(str::trim)
        .filter(|pair| !pair.is_empty())
        .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
}

fn resources(list: &str) -> ResourceList {
    pairs(list).map(|(name, amount)| (name.to_owned(), amount.into())).collect()
}
