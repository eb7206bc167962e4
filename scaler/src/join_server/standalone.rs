//! Exports a pool's node settings as user data, for workers that something else creates.

use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use slipway_api::{CloudSpec, NodePool, PredictedNode, Problem};
use slipway_join::{Addresses, Distribution};

use super::agent_spec::{agent_of, field};
use super::bootstrap_token::{BootstrapToken, object_name};
use super::node_secret::Secrets;
use super::render::{Rendered, Renderer, commands, restricted_labels, words};
use super::user_data::{self, UserDataFormat};
use super::worker_config::WorkerConfig;

pub struct Standalone {
    pub token_lifetime: Duration,
    /// Download the distribution first, for an image that lacks it.
    pub install: bool,
}

impl Renderer {
    /// cloud-init that joins without agent or scaler. The token is made last, once all else has worked.
    pub async fn standalone(
        &self,
        pool: &NodePool,
        node: &PredictedNode,
        options: &Standalone,
    ) -> Result<Rendered, Problem> {
        require_self_contained(pool)?;
        let lacks_provider_id = match pool.spec.cloud()? {
            CloudSpec::Hetzner(_) => false,
            CloudSpec::Ec2(_) | CloudSpec::AutoScalingGroup(_) => true,
        };
        let config = WorkerConfig::resolve(Secrets::Masked, &self.control_plane, pool).await?;
        let token = BootstrapToken::random();
        let mut worker = config.with_token(config.worker_for(node), &token.text())?;
        // Nobody knows the addresses yet, so the distribution has to find them.
        worker.ip_families.clear();
        let installation = config.installation(&worker, &Addresses::default(), None)?;
        let files = installation.files.clone();
        let download = options.install.then(|| download_command(worker.distribution, &config.release));
        let commands: Vec<_> =
            download.into_iter().chain(commands(installation, worker.distribution)).collect();
        let expiry = Timestamp::now() + options.token_lifetime;
        let cloud_config = user_data::cloud_config(pool, &files, &commands)?;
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
        if lacks_provider_id {
            notes.push("These nodes register with no provider ID. Hetzner's cloud controller deletes such Nodes; beside it, use an EC2 pool.".to_owned());
        }
        if !config.boot.needs().is_empty() {
            notes.push("Without the agent nothing sets up the private network, and the kubelet picks its own address.".to_owned());
        }
        if !worker.pre_pull_images.is_empty() {
            notes.push("Without the agent nothing pulls prePullImages.".to_owned());
        }
        Ok(Rendered { text: format!("{cloud_config}# The join token expires at {expiry:.0}.\n"), notes })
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
        ("format", "must be cloud-init", UserDataFormat::of(pool)? != UserDataFormat::CloudInit),
    ];
    match obstacles.into_iter().find(|(_, _, applies)| *applies) {
        Some((name, why, _)) => {
            Err(Problem::invalid(field(name), format!("{why}; for --standalone, render a pool without it")))
        }
        None => Ok(()),
    }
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
