//! Shows what a pool's nodes get.

use std::fmt::Write;
use std::net::Ipv6Addr;

use kube::{Client, ResourceExt};
use slipway_api::{CloudSpec, Identity, NodePool, PredictedNode, Problem};
use slipway_join::text::printable_lines;
use slipway_join::{Addresses, BootFile, Distribution, Installation, labels};

use super::args::JoinAddress;
use super::boot_file;
use super::control_plane::ControlPlane;
use super::key_store::KeyStore;
use super::node_secret::Secrets;
use super::scaler_urls::ScalerUrls;
use super::user_data::{self, UserDataFormat};
use super::worker_config::WorkerConfig;
use crate::support::events::Events;

/// What stands in for the values that only a real server has. The addresses are reserved for examples.
const EXAMPLE_SUFFIX: &str = "example";
const EXAMPLE_PRIVATE_IP: [u8; 4] = [198, 51, 100, 2];
const EXAMPLE_PUBLIC_IP: [u8; 4] = [203, 0, 113, 2];
const EXAMPLE_IPV6: Ipv6Addr = Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 2);
const EXAMPLE_INTERFACE: &str = "enp7s0";
const EXAMPLE_SCALER: &str = "https://scaler.example:9443";

pub struct Renderer {
    pub(super) client: Client,
    pub(super) control_plane: ControlPlane,
    key_store: KeyStore,
    scaler_urls: ScalerUrls,
}

pub struct Rendered {
    pub text: String,
    /// For the person, not for the file.
    pub notes: Vec<String>,
}

impl Renderer {
    pub fn new(client: Client, identity: &Identity, address: &JoinAddress) -> Self {
        Self {
            control_plane: ControlPlane::new(client.clone()),
            key_store: KeyStore::new(client.clone(), identity, Events::unwritten()),
            scaler_urls: ScalerUrls::new(client.clone(), &identity.namespace, address),
            client,
        }
    }

    /// Changes nothing, and reads none of the pool's Secrets.
    pub async fn preview(&self, pool: &NodePool, node: &PredictedNode) -> Result<Rendered, Problem> {
        if pool.spec.agent().is_none() {
            let message = "this pool's servers do not join through the agent; --standalone writes user data for such pools";
            return Err(Problem::invalid("spec.boot", message));
        }
        let config = WorkerConfig::resolve(Secrets::Masked, &self.control_plane, pool).await?;
        let mut notes = vec![
            "The node's name, provider ID and addresses are examples, and it also gets its server's topology labels.".to_owned(),
        ];
        let boot = self.boot_file(pool, &mut notes).await?;
        let mut worker = config.worker_for(node);
        worker.node_name = Some(boot.machine.clone());
        let cloud = pool.spec.cloud()?;
        worker.provider_id = Some(example_provider_id(cloud).to_owned());
        let installation =
            config.installation(&worker, &example_addresses(cloud, &boot), Some(EXAMPLE_IPV6))?;
        notes.extend(
            restricted_labels(node)
                .map(|keys| format!("The scaler itself puts these labels on the Node: {keys}.")),
        );

        if UserDataFormat::of(pool)? == UserDataFormat::Ignition {
            notes.push("The user data also authorises the pool's SSH keys for root.".to_owned());
        }

        let mut text = String::new();
        section(
            &mut text,
            &format!("user data for {}", UserDataFormat::of(pool)?.name()),
            &user_data::with_boot_file(pool, &boot, &[])?,
        );
        for file in &installation.files {
            section(&mut text, &format!("{} (mode {:04o})", file.path, file.mode), file.content.expose());
        }
        let commands: Vec<_> =
            commands(installation, worker.distribution).iter().map(|words| as_typed(words)).collect();
        section(&mut text, "commands", &commands.join("\n"));
        if !worker.pre_pull_images.is_empty() {
            section(&mut text, "images to pull", &worker.pre_pull_images.join("\n"));
        }
        Ok(Rendered { text: printable_lines(text.trim_end()) + "\n", notes })
    }

    async fn boot_file(&self, pool: &NodePool, notes: &mut Vec<String>) -> Result<BootFile, Problem> {
        let scalers = self.scaler_urls.of(pool).await.unwrap_or_else(|_| {
            notes.push(
                "The scaler's URL is an example; pass the scaler's own --join-url to see it here.".to_owned(),
            );
            vec![EXAMPLE_SCALER.to_owned()]
        });
        let ca = self.key_store.stored_ca().await?.unwrap_or_else(|| {
            notes.push("The CA is empty, because the scaler makes it when it first starts.".to_owned());
            String::new()
        });
        let timeout_seconds = slipway_api::validate(pool)?
            .join_timeout
            .saturating_add(super::boot_file::OUTAGE_ALLOWANCE)
            .as_secs();
        let machine = format!("{}-{EXAMPLE_SUFFIX}", pool.name_any());
        Ok(BootFile { machine, scalers, ca, timeout_seconds, ..boot_file::template(pool)? })
    }
}

fn example_provider_id(cloud: CloudSpec<'_>) -> &'static str {
    match cloud {
        CloudSpec::Hetzner(_) => "hcloud://ID",
        CloudSpec::Ec2(_) | CloudSpec::AutoScalingGroup(_) => "aws:///ZONE/ID",
    }
}

fn example_addresses(cloud: CloudSpec<'_>, boot: &BootFile) -> Addresses {
    let network = boot.private_network.as_ref();
    Addresses {
        private: cloud.has_private_network().then_some(EXAMPLE_PRIVATE_IP.into()),
        private_interface: network
            .map(|network| network.interface_name.as_deref().unwrap_or(EXAMPLE_INTERFACE).to_owned()),
        public: Some(EXAMPLE_PUBLIC_IP.into()),
    }
}

pub(super) fn restricted_labels(node: &PredictedNode) -> Option<String> {
    let keys = node.kubelet.as_ref()?.labels.keys().map(String::as_str);
    Some(keys.filter(|key| !labels::kubelet_may_set(key)).collect::<Vec<_>>().join(", "))
        .filter(|keys| !keys.is_empty())
}

/// All that the agent would run.
pub(super) fn commands(installation: Installation, distribution: Distribution) -> Vec<Vec<String>> {
    let unit = distribution.unit();
    let start = [words(&["systemctl", "enable", unit]), words(&["systemctl", "start", "--no-block", unit])];
    installation.commands.into_iter().chain(start).collect()
}

pub(super) fn words(command: &[&str]) -> Vec<String> {
    command.iter().map(ToString::to_string).collect()
}

fn as_typed(command: &[String]) -> String {
    let is_plain =
        |word: &str| word.chars().all(|each| each.is_ascii_alphanumeric() || "-_=/.,:".contains(each));
    let quoted = command.iter().map(|word| if is_plain(word) { word.clone() } else { format!("'{word}'") });
    quoted.collect::<Vec<_>>().join(" ")
}

fn section(text: &mut String, title: &str, content: &str) {
    let _ = write!(text, "==> {title} <==\n{}\n\n", content.trim_end());
}
