//! Shows what a pool's nodes get, and exports it for workers that something else creates.

use std::fmt::Write;
use std::time::Duration;

use jiff::Timestamp;
use kube::{Client, ResourceExt};
use slipway_join::text::printable_lines;
use slipway_join::{Addresses, BootFile, Distribution, Installation, labels};

use super::bootstrap_token::{BootstrapToken, object_name};
use super::control_plane::ControlPlane;
use super::keyring::Keyring;
use super::node_secret::Secrets;
use super::recipe::{Recipe, agent_of, field};
use super::scaler_urls::ScalerUrls;
use super::user_data::{self, Format};
use super::{JoinAddress, boot_file};
use crate::api::{NodePool, PredictedNode, Problem};
use crate::events::Events;
use crate::identity::Identity;

/// What stands in for the values that only a real server has. The addresses are reserved for examples.
const EXAMPLE_SUFFIX: &str = "example";
const EXAMPLE_PRIVATE_IP: [u8; 4] = [198, 51, 100, 2];
const EXAMPLE_PUBLIC_IP: [u8; 4] = [203, 0, 113, 2];
const EXAMPLE_INTERFACE: &str = "enp7s0";
const EXAMPLE_SCALER: &str = "https://scaler.example:9443";

pub struct Renderer {
    client: Client,
    control_plane: ControlPlane,
    keyring: Keyring,
    scaler_urls: ScalerUrls,
}

pub struct Standalone {
    pub token_lifetime: Duration,
    /// Download the distribution first, for an image that lacks it.
    pub install: bool,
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
            keyring: Keyring::new(client.clone(), identity, Events::unwritten()),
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
        let recipe = Recipe::gather(Secrets::Masked, &self.control_plane, pool).await?;
        let mut notes = vec![
            "The node's name, provider ID and addresses are examples, and it also gets its server's topology labels.".to_owned(),
        ];
        let boot = self.boot_file(pool, &mut notes).await?;
        let mut worker = recipe.worker_for(node);
        worker.node_name = Some(boot.machine.clone());
        worker.provider_id =
            Some(if pool.spec.hetzner.is_some() { "hcloud://ID" } else { "aws:///ZONE/ID" }.to_owned());
        let installation = recipe.installation(&worker, &example_addresses(pool, &boot))?;
        notes.extend(
            restricted_labels(node)
                .map(|keys| format!("The scaler itself puts these labels on the Node: {keys}.")),
        );

        let mut text = String::new();
        section(
            &mut text,
            &format!("user data for {}", Format::of(pool)?.name()),
            &user_data::with_boot_file(pool, &boot)?,
        );
        for file in &installation.files {
            section(&mut text, &format!("{} (mode {:04o})", file.path, file.mode), file.content.expose());
        }
        let commands: Vec<_> =
            commands(installation, worker.distribution).iter().map(|words| as_typed(words)).collect();
        section(&mut text, "commands", &commands.join("\n"));
        Ok(Rendered { text: printable_lines(text.trim_end()) + "\n", notes })
    }

    async fn boot_file(&self, pool: &NodePool, notes: &mut Vec<String>) -> Result<BootFile, Problem> {
        let scalers = self.scaler_urls.of(pool).await.unwrap_or_else(|_| {
            notes.push(
                "The scaler's URL is an example; pass the scaler's own --join-url to see it here.".to_owned(),
            );
            vec![EXAMPLE_SCALER.to_owned()]
        });
        let ca = self.keyring.stored_ca().await?.unwrap_or_else(|| {
            notes.push("The CA is empty, because the scaler makes it when it first starts.".to_owned());
            String::new()
        });
        let timeout_seconds =
            crate::pools::validate(pool)?.join_timeout.saturating_add(super::OUTAGE_ALLOWANCE).as_secs();
        let machine = format!("{}-{EXAMPLE_SUFFIX}", pool.name_any());
        Ok(BootFile { machine, scalers, ca, timeout_seconds, ..boot_file::template(pool)? })
    }

    /// cloud-init that joins without agent or scaler. The token is made last, once all else has worked.
    pub async fn standalone(
        &self,
        pool: &NodePool,
        node: &PredictedNode,
        options: &Standalone,
    ) -> Result<Rendered, Problem> {
        require_self_contained(pool)?;
        let recipe = Recipe::gather(Secrets::Masked, &self.control_plane, pool).await?;
        let token = BootstrapToken::random();
        let worker = recipe.with_token(recipe.worker_for(node), &token.text())?;
        let installation = recipe.installation(&worker, &Addresses::default())?;
        let files = installation.files.clone();
        let download = options.install.then(|| download_command(worker.distribution, &recipe.release));
        let commands: Vec<_> =
            download.into_iter().chain(commands(installation, worker.distribution)).collect();
        let expiry = Timestamp::now() + options.token_lifetime;
        let config = user_data::cloud_config(pool, &files, &commands)?;
        let description = format!("Slipway: standalone workers like those of {}", pool.name_any());
        token.publish(&self.client, worker.distribution, &description, expiry).await?;

        let mut notes = vec![
            format!("Until {expiry:.0}, anyone who can read this can add nodes to the cluster."),
            format!(
                "To end that sooner: kubectl --namespace kube-system delete secret {}",
                object_name(&token.id)
            ),
        ];
        notes.extend(
            restricted_labels(node).map(|keys| {
                format!("A kubelet may not give itself these labels; add them yourself: {keys}.")
            }),
        );
        if !recipe.boot_needs.is_empty() {
            notes.push("Without the agent nothing sets up the private network, and the kubelet picks its own address.".to_owned());
        }
        Ok(Rendered { text: format!("{config}# The join token expires at {expiry:.0}.\n"), notes })
    }
}

/// Refuses what a standalone worker could only get wrong, or get by leaking it.
fn require_self_contained(pool: &NodePool) -> Result<(), Problem> {
    const SECRET: &str = "comes from a Secret, and every pod on a node can read user data";
    let agent = agent_of(pool);
    let obstacles = [
        ("files", SECRET, agent.files.iter().any(|file| file.secret_ref.is_some())),
        ("registries", SECRET, agent.registries.iter().any(|registry| registry.login_secret.is_some())),
        ("tailscale", SECRET, agent.tailscale.is_some()),
        ("externalIP", "needs the agent to look the address up", agent.external_ip == Some(true)),
        ("format", "must be cloud-init", Format::of(pool)? != Format::CloudInit),
    ];
    match obstacles.into_iter().find(|(_, _, applies)| *applies) {
        Some((name, why, _)) => {
            Err(Problem::invalid(field(name), format!("{why}; for --standalone, render a pool without it")))
        }
        None => Ok(()),
    }
}

fn example_addresses(pool: &NodePool, boot: &BootFile) -> Addresses {
    let network = boot.private_network.as_ref();
    Addresses {
        private: (network.is_some() || pool.spec.hetzner.is_none()).then_some(EXAMPLE_PRIVATE_IP.into()),
        private_interface: network
            .map(|network| network.interface_name.as_deref().unwrap_or(EXAMPLE_INTERFACE).to_owned()),
        public: Some(EXAMPLE_PUBLIC_IP.into()),
    }
}

fn restricted_labels(node: &PredictedNode) -> Option<String> {
    let keys = node.kubelet.as_ref()?.labels.keys().map(String::as_str);
    Some(keys.filter(|key| !labels::kubelet_may_set(key)).collect::<Vec<_>>().join(", "))
        .filter(|keys| !keys.is_empty())
}

/// All that the agent would run.
fn commands(installation: Installation, distribution: Distribution) -> Vec<Vec<String>> {
    let unit = distribution.unit();
    let start = [words(&["systemctl", "enable", unit]), words(&["systemctl", "start", "--no-block", unit])];
    installation.commands.into_iter().chain(start).collect()
}

/// Runs the distribution's own installer, unless the image has the program. The release is an argument,
/// so the shell never reads it as code.
fn download_command(distribution: Distribution, release: &str) -> Vec<String> {
    let (script, settings) = match distribution {
        Distribution::K3s => {
            ("https://get.k3s.io", "INSTALL_K3S_EXEC=agent INSTALL_K3S_SKIP_START=true INSTALL_K3S_VERSION")
        }
        Distribution::Rke2 => ("https://get.rke2.io", "INSTALL_RKE2_TYPE=agent INSTALL_RKE2_VERSION"),
        Distribution::K0s => ("https://get.k0s.sh", "K0S_VERSION"),
    };
    // k0s's API server leaves out the last part of its release's tag.
    let tag = if release.ends_with("+k0s") { format!("{release}.0") } else { release.to_owned() };
    words(&[
        "sh",
        "-c",
        &format!(r#"command -v {distribution} || curl -fsSL {script} | {settings}="$0" sh"#),
        &tag,
    ])
}

fn words(command: &[&str]) -> Vec<String> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_installer_is_asked_for_a_tag_that_exists() {
        let tag = |distribution, release| download_command(distribution, release).pop().unwrap();
        assert_eq!(tag(Distribution::K0s, "v1.34.3+k0s"), "v1.34.3+k0s.0");
        assert_eq!(tag(Distribution::K0s, "v1.34.3+k0s.1"), "v1.34.3+k0s.1");
        assert_eq!(tag(Distribution::K3s, "v1.34.3+k3s1"), "v1.34.3+k3s1");
    }
}
