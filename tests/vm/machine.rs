//! A server in QEMU.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;
use slipway_lab::guest::{output, shell};
use slipway_lab::hardware::Hardware;
use slipway_lab::process::{Process, last_lines};
use slipway_lab::scratch;

use crate::disk::Disk;
use crate::network::{GATEWAY, Network, private_interface, tap};

pub struct Machine {
    qemu: Process,
    pub network: Network,
    directory: PathBuf,
    address: String,
}

/// `tcg` emulates every instruction, and works on any host.
pub fn accelerator() -> String {
    std::env::var("LAB_ACCELERATOR").unwrap_or_else(|_| "tcg".into())
}

impl Machine {
    /// The disk stays as it is: what the machine writes lasts through reboots, and until it is dropped.
    pub async fn boot(disk: &Disk, server: &Hardware) -> Result<Self> {
        let directory = scratch::directory("machine")?;
        write_seed(&directory, server).await?;
        let network = Network::serve(server).await?;

        let security = if disk.selinux { "security=selinux" } else { "" };
        let mut qemu = Command::new("qemu-system-x86_64");
        qemu.current_dir(&directory).args(["-accel", &accelerator(), "-smp", &server.cores.to_string()]);
        qemu.args(["-m", &format!("{}B", server.memory_bytes)]);
        qemu.args("-nodefaults -display none -serial file:/dev/stdout -device virtio-rng-pci".split(' '));
        qemu.arg("-kernel").arg(&disk.kernel).arg("-initrd").arg(&disk.initrd).arg("-append");
        // Emulated cores now and then crash a kernel that patches its own code at boot. It then starts again.
        qemu.arg(format!(
            "root=/dev/vda ro console=ttyS0 quiet panic=1 systemd.show_status=error mitigations=off {security}"
        ));
        qemu.args(["-drive", &format!("if=virtio,format=raw,snapshot=on,file={}", disk.image.display())]);
        qemu.args(["-drive", "if=virtio,format=raw,readonly=on,file=fat:seed,file.label=cidata"]);
        for interface in &server.interfaces {
            let name = tap(interface);
            qemu.args(["-netdev", &format!("tap,id={name},ifname={name},script=no,downscript=no")]);
            qemu.args(["-device", &format!("virtio-net-pci,romfile=,netdev={name},mac={}", interface.mac)]);
        }
        let qemu = Process::spawn(qemu, &directory.join("console.log"))?;
        Ok(Self { qemu, network, directory, address: private_interface(server)?.address.to_string() })
    }

    /// Runs a script as root through SSH.
    pub async fn run(&self, script: &str) -> Result<String> {
        let mut ssh = Command::new("ssh");
        ssh.args(self.ssh_arguments().split(' ')).arg(format!("set -e; {script}"));
        output(ssh).await
    }

    pub async fn read(&self, file: &str) -> Result<String> {
        self.run(&format!("cat {file}")).await
    }

    /// A command that gives root a shell from outside the lab's namespaces.
    pub async fn shell_command(&self) -> Result<String> {
        let network = shell("stat --dereference --format %i /proc/self/ns/net").await?;
        let process = format!("$(lsns --noheadings --output PID {} | head -n 1)", network.trim());
        Ok(format!("nsenter --net --target {process} ssh {}", self.ssh_arguments()))
    }

    fn ssh_arguments(&self) -> String {
        format!(
            "-F none -oBatchMode=yes -oStrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null -oLogLevel=error \
             -oKexAlgorithms=curve25519-sha256 -oConnectTimeout=60 -oServerAliveInterval=20 -i {}/key root@{}",
            self.directory.display(),
            self.address
        )
    }

    /// The host's CPU time that QEMU has taken, which other work on the host changes less than the clock.
    pub fn cpu_time(&self) -> Result<Duration> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.qemu.id()))?;
        let fields = stat.rsplit(')').next().context("no fields")?.split_whitespace();
        let hundredths = fields.skip(11).take(2).map(str::parse::<u64>).sum::<Result<u64, _>>()?;
        Ok(Duration::from_millis(hundredths * 10))
    }

    /// Runs `work`, unless QEMU ends first. A failure prints the machine's logs.
    pub async fn watch<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = tokio::select! {
            outcome = work => outcome,
            status = self.qemu.exited() => Err(anyhow::anyhow!("QEMU ended with {status}")),
        };
        if outcome.is_err() {
            let logs =
                "journalctl --no-pager --no-hostname --lines 80; journalctl --no-pager --unit slipway-agent";
            let journal = self.run(logs).await.unwrap_or_else(|error| format!("{error:#}"));
            println!("console:\n{}\njournal:\n{journal}", last_lines(&self.qemu.log(), 40));
        }
        outcome
    }
}

/// What Hetzner's metadata service tells cloud-init: a name, a key, user data, and the public interface.
async fn write_seed(directory: &Path, server: &Hardware) -> Result<()> {
    let key =
        shell(&format!("cd {directory:?}; mkdir seed; ssh-keygen -q -t ed25519 -N '' -f key; cat key.pub"))
            .await?;
    let identity =
        json!({"instance-id": server.provider_id, "local-hostname": server.hostname, "public-keys": [key]});
    let static_ipv6 = json!({
        "type": "static", "ipv6": true, "address": "fd00:1::1/64", "gateway": "fe80::1", "dns_nameservers": [GATEWAY],
    });
    let public = server.interfaces.iter().filter(|interface| !interface.private).map(|interface| {
        let subnets = json!([{"type": "dhcp", "ipv4": true}, static_ipv6]);
        json!({"type": "physical", "name": interface.name, "mac_address": interface.mac, "subnets": subnets})
    });
    let network = json!({"version": 1, "config": public.collect::<Vec<_>>()});
    fs::write(directory.join("seed/meta-data"), identity.to_string())?;
    fs::write(directory.join("seed/network-config"), network.to_string())?;
    Ok(fs::write(directory.join("seed/user-data"), &server.user_data)?)
}
