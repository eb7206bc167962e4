//! A guest as a cloud server: provisioned like a snapshot, then booted with a server's user data.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use nix::sys::signal::Signal;

use super::{Guest, Mirror, shell, static_agent};
use crate::hardware::Hardware;
use crate::http::Listener;
use crate::process::{Process, last_lines};
use crate::{scratch, tools};

/// The one container image that a provisioned guest has.
pub const IMAGE: &str = "lab.test/busybox:1";

impl Guest {
    /// Runs the snapshot's `install.sh` on a release of `program`, with [`IMAGE`] as its airgap
    /// bundle. A kubelet and containerd are on the guest's `PATH`.
    pub async fn provision(&self, release: &str, program: &Path) -> Result<()> {
        self.upload_agent(&static_agent("amd64")?).await?;
        self.copy_in(&tools::fetched("kubelet")?, "/usr/local/bin/kubelet")?;
        self.copy_in(program, "/root/program")?;
        self.run("cd /repository/tests/boot/guest; ./prepare.sh").await?;
        self.run(&format!("/repository/tests/images/bundle.sh amd64 {IMAGE} >/root/images.tar")).await?;
        let mirror =
            Mirror::publish(self, &[&format!("release {release} /root/program /root/images.tar")]).await?;
        let install = format!("ARCH=amd64 DISTRIBUTION_VERSION={release} /node/install.sh");
        self.run(&format!("{}; {install}", mirror.exports())).await.map(drop)
    }

    /// Puts an agent and its checksum beside the scripts, as Packer does.
    pub async fn upload_agent(&self, agent: &Path) -> Result<()> {
        self.copy_in(agent, "/node/slipway-agent-amd64")?;
        self.run("cd /node; sha256sum slipway-agent-amd64 >slipway-agent-amd64.sha256").await.map(drop)
    }

    /// Gives the guest a server's user data, private interfaces and metadata service.
    pub async fn plug_in(&self, hardware: &Hardware) -> Result<Listener> {
        self.write("/var/lib/cloud/seed/nocloud/user-data", &hardware.user_data)?;
        let identity = format!("instance-id: {0}\nlocal-hostname: {0}\n", hardware.hostname);
        self.write("/var/lib/cloud/seed/nocloud/meta-data", identity)?;

        for interface in hardware.interfaces.iter().filter(|interface| interface.private) {
            let (name, mac, address) = (&interface.name, &interface.mac, interface.address);
            shell(&format!(
                "ip link add {name} address {mac} type veth peer name {name}-far
                ip link set {name}-far up; ip link set {name} up; ip address add {address}/32 dev {name}"
            ))
            .await?;
        }

        let metadata = hardware.metadata.clone();
        let service = Listener::start(0, None, move |call| std::future::ready(Ok(metadata(&call))))?;
        let drop_in = format!("[Service]\nEnvironment=SLIPWAY_METADATA_URL={}\n", service.url());
        self.write("/etc/systemd/system/slipway-agent.service.d/lab.conf", drop_in)?;
        Ok(service)
    }

    pub fn boot(&self) -> Result<Booted> {
        let mut command = Command::new(tools::repository().join("tests/boot/boot.sh"));
        command.arg(self.path("/"));
        Process::spawn(command, &scratch::directory("console")?.join("log")).map(Booted)
    }

    /// What the guest has logged in all its boots, chosen by `journalctl`'s arguments.
    pub async fn journal(&self, arguments: &str) -> Result<String> {
        self.run(&format!("journalctl --directory /var/log/journal --no-pager --no-hostname {arguments}"))
            .await
    }
}

/// A running guest.
pub struct Booted(Process);

impl Booted {
    pub async fn shut_down(self) {
        self.0.signal(Signal::SIGTERM);
        self.0.exited().await;
    }

    /// Adds the guest's console and journal to a failure.
    pub async fn explain<T>(&self, guest: &Guest, outcome: Result<T>) -> Result<T> {
        if outcome.is_err() {
            let journal = guest.journal("--lines 80").await.unwrap_or_default();
            let agent = guest.journal("--unit slipway-agent").await.unwrap_or_default();
            println!("console:\n{}\njournal:\n{journal}\nagent:\n{agent}", last_lines(&self.0.log(), 30));
        }
        outcome
    }
}
