//! The distribution's unit: it reads its files, gets a certificate and runs a kubelet.

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::disk::JOURNAL;
use super::programs::{self, LOADED, STARTS, UNIT_STATE, unit_state};
use super::{BootOptions, Host, Site, k0s, links, rancher};
use crate::Distribution;
use crate::node::{Credentials, Kubelet, KubeletFlags, request_certificate};

const RESTART_DELAY: Duration = Duration::from_secs(1);

/// What a distribution makes of its files.
pub struct Worker {
    pub server: String,
    /// `id.secret`.
    pub token: String,
    pub kubelet: KubeletFlags,
    pub certificate_file: String,
    pub key_file: String,
}

/// Plays systemd: runs the unit once it is started, and again whenever it fails.
pub async fn supervise(site: &Site, host: &Host, options: &BootOptions) -> Result<()> {
    let disk = &host.disk;
    while !disk.has(STARTS) {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    for restarts in 0.. {
        disk.write(UNIT_STATE, unit_state("activating", "start", restarts), 0o644)?;
        match start(site, host, options).await {
            Ok(kubelet) => {
                disk.append(JOURNAL, "Successfully registered node")?;
                disk.write(UNIT_STATE, unit_state("active", "running", restarts), 0o644)?;
                kubelet.run().await;
            }
            Err(error) => disk.append(JOURNAL, &format!("level=fatal msg=\"{error:#}\""))?,
        }
        disk.write(UNIT_STATE, unit_state("activating", "auto-restart", restarts), 0o644)?;
        tokio::time::sleep(RESTART_DELAY).await;
    }
    Ok(())
}

async fn start(site: &Site, host: &Host, options: &BootOptions) -> Result<Kubelet> {
    if let Some(failure) = options.unit_failure {
        bail!(failure);
    }
    let (disk, plane) = (&host.disk, &site.plane);
    let distribution = plane.distribution();
    let unit = disk.read(&format!("{LOADED}/{}", programs::unit(distribution)))?;
    let mut worker = match distribution {
        Distribution::K0s => k0s::read(disk, &unit, plane.ca_pem())?,
        rancher => rancher::read(disk, rancher, plane.ca_pem())?,
    };
    // The address is compared, never dialled: a wrong one must not lead out of the lab.
    ensure!(worker.server == plane.join_url(), "dial {}: connection refused", worker.server);
    if let Some(stated) = worker.kubelet.node_ip.take() {
        let ips: Vec<_> = stated.split(',').collect();
        for ip in &ips {
            let holder = links::find(disk, "lease", ip).or_else(|| links::find(disk, "lease6", ip));
            ensure!(
                holder.is_some_and(|name| links::is_up(disk, &name)),
                "node IP {ip} not found in the host's network interfaces"
            );
        }
        ensure!(
            !options.dual_stack || ips.len() == 2,
            "cluster-cidr and node-ip must share the same IP version"
        );
        // The stand-in kubelet announces one address.
        worker.kubelet.node_ip = Some(ips[0].to_owned());
    }

    let mut plan = worker.kubelet.plan(&host.hardware())?;
    if plan.provider_id.is_none()
        && site.has_embedded_cloud_controller()
        && !worker.kubelet.external_cloud_provider
    {
        plan.provider_id = Some(format!("{distribution}://{}", plan.name));
    }
    let credentials = credentials(site, host, &worker, &plan.name).await?;
    host.name_node(&plan.name);
    Kubelet::register(credentials.client(plane).await?, &plan, &plane.git_version(), &site.pods).await
}

async fn credentials(site: &Site, host: &Host, worker: &Worker, node: &str) -> Result<Credentials> {
    let disk = &host.disk;
    if let (Ok(certificate), Ok(key)) = (disk.read(&worker.certificate_file), disk.read(&worker.key_file)) {
        return Ok(Credentials { certificate, key });
    }
    *host.token.lock().unwrap() = Some(worker.token.clone());
    let credentials = request_certificate(&site.plane, &worker.token, node).await?;
    disk.write(&worker.key_file, &credentials.key, 0o600)?;
    disk.write(&worker.certificate_file, &credentials.certificate, 0o600)?;
    Ok(credentials)
}
