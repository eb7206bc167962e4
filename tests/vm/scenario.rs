//! A node's whole life: `make test-vm`.

use std::panic::AssertUnwindSafe;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use futures::FutureExt;
use serde_json::json;
use slipway_lab::guest::greeter::{await_greeting, check_node};
use slipway_lab::guest::{Cluster, IMAGE};
use slipway_lab::hardware::Hardware;
use slipway_lab::process::Process;
use slipway_lab::{Distribution, wait};

use crate::Variant;
use crate::disk::{CONTROL_PLANE_IMAGE, Contents, Factory};
use crate::machine::Machine;
use crate::network::{GATEWAY, create_taps};

pub async fn run(cluster: &mut Cluster, factory: &Factory, variant: Variant, keep: bool) -> Result<()> {
    create_taps().await?;
    let disk = factory.build(Contents::Unpacked, variant == Variant::Selinux).await?;
    let scaler = cluster.start_scaler()?;
    let agent = json!({"privateInterface": "eth1", "defaultRoute": "gateway", "nameservers": [GATEWAY]});
    let server =
        cluster.buy_for_greeter(json!({"boot": {"agent": agent}})).await.with_context(|| cluster.logs())?;
    let machine = Machine::boot(&disk, &server).await?;
    println!("{} boots. For a shell: {}", server.hostname, machine.shell_command().await?);

    let life = Life { cluster, server: &server, machine: &machine, variant, created: Instant::now() };
    let caught = AssertUnwindSafe(life.pass_all_stages(scaler)).catch_unwind();
    let outcome =
        machine.watch(caught.map(|outcome| outcome.unwrap_or(Err(anyhow!("a check failed"))))).await;
    if let Err(error) = &outcome {
        println!("{}", cluster.logs());
        if keep {
            println!("{error:#}\nThe machine runs until you interrupt this.");
            tokio::signal::ctrl_c().await?;
        }
    }
    outcome
}

struct Life<'a> {
    cluster: &'a mut Cluster,
    server: &'a Hardware,
    machine: &'a Machine,
    variant: Variant,
    created: Instant,
}

impl Life<'_> {
    async fn pass_all_stages(self, scaler: Process) -> Result<()> {
        let machine = self.machine;
        self.check_running(0).await?;
        self.check_image().await?;
        self.cluster.await_revocation().await?;
        self.passed("the pending pod runs on the new node, and the token is revoked");

        drop(scaler);
        machine.network.stop_metadata();
        // The reboot may cut the connection before ssh has its answer.
        let _ = machine.run("systemctl reboot").await;
        self.check_running(1).await?;
        self.passed("it runs again after a reboot with no scaler, token or metadata");

        let _scaler = self.cluster.start_scaler()?;
        let sleepers = "pgrep --count --full '^sleep 9999$' || true";
        ensure!(machine.run(sleepers).await? == "1\n", "the container's process is not to be found");
        self.cluster.delete_pool().await?;
        // QEMU outlives the server, so that this shows what ran when it was deleted.
        ensure!(machine.run(sleepers).await? == "0\n", "the server was deleted under a running container");
        self.cluster.await_nothing_left().await?;
        ensure!(self.cluster.hetzner.servers().is_empty(), "a server is left");
        self.passed("the node is drained and its server deleted");
        Ok(())
    }

    fn passed(&self, what: &str) {
        println!("{:>4} s  {what}", self.created.elapsed().as_secs());
    }

    /// What holds after every boot.
    async fn check_running(&self, boot: u64) -> Result<()> {
        let read = async |file: &str| self.machine.read(file).await;
        check_node(&await_greeting(&self.cluster.api, read, boot).await?, self.server);
        let manager = if self.variant == Variant::Networkd { "systemd-networkd" } else { "NetworkManager" };
        let mut expected = vec![
            ("systemctl is-system-running --wait || systemctl --failed".to_owned(), "running"),
            ("journalctl --boot --identifier systemd | grep -c 'ordering cycle' || true".into(), "0"),
            ("systemctl list-units --state active --plain --no-legend systemd-networkd.service NetworkManager.service networking.service | cut -d. -f1".into(), manager),
            ("cat /sys/class/net/eth1/mtu".into(), "1450"),
            ("ip route show default dev eth1 | cut -d' ' -f3 | uniq".into(), GATEWAY),
            ("ip -6 -oneline address show dev eth0 scope global | awk '{ print $4 }'".into(), "fd00:1::1/64"),
            ("awk '{ print $2 }' /etc/resolv.conf".into(), GATEWAY),
            ("systemctl show slipway-agent --value --property Result".into(), "success"),
        ];
        if self.cluster.distribution == Distribution::K3s {
            // It renews its certificates only when it starts.
            expected.push(("systemctl show k3s-agent --value --property RuntimeMaxUSec".into(), "4w 2d"));
        }
        if self.variant == Variant::Selinux {
            expected.push(("getenforce".into(), "Enforcing"));
            expected
                .push(("ps -o label= -p $(pgrep --full '^sleep 9999$') | cut -d: -f3".into(), "container_t"));
        }
        self.expect(expected).await
    }

    /// What the image's scripts promise of a first boot.
    async fn check_image(&self) -> Result<()> {
        let distribution = self.cluster.distribution;
        let data = if distribution == Distribution::K0s { "/var/lib/k0s" } else { "/var/lib/rancher/k3s" };
        self.expect(vec![
            (format!("find {data} -path '*/images/*.tar*' | wc -l"), "0"),
            // The machine ID is made at boot, and the programs were unpacked before.
            (
                format!(
                    "find {data}/ -type f -path '*/bin/*' -not -path '*/containerd/*' -cnewer /etc/machine-id | wc -l"
                ),
                "0",
            ),
            ("ss --listening --tcp --udp --no-header sport 111 | wc -l".into(), "0"),
            ("df --output=size --block-size=G / | tail -n 1".into(), "8G"),
            ("systemctl start iscsid; grep -c ^InitiatorName=iqn /etc/iscsi/initiatorname.iscsi".into(), "1"),
        ])
        .await?;
        wait::until("the node lists a worker's images and no others", async || {
            let node = self.cluster.api.get("Node", &self.server.hostname).await?;
            let images = node["status"]["images"].to_string();
            ensure!(images.contains(IMAGE) && !images.contains(CONTROL_PLANE_IMAGE), "it has {images}");
            Ok(())
        })
        .await
    }

    /// Runs each script in the machine, and compares what it prints.
    async fn expect(&self, checks: Vec<(String, &str)>) -> Result<()> {
        let scripts: Vec<_> =
            checks.iter().map(|(script, _)| format!("({script}) 2>&1 || true; printf '\\0'")).collect();
        let printed = self.machine.run(&scripts.join("\n")).await?;
        let mut answers = printed.split('\0').map(str::trim);
        let faults: Vec<_> = checks
            .iter()
            .map(|(script, expected)| (script, expected, answers.next().unwrap_or_default()))
            .filter(|(_, expected, answer)| *expected != answer)
            .map(|(script, expected, answer)| format!("`{script}` printed {answer:?}, not {expected:?}"))
            .collect();
        ensure!(faults.is_empty(), "{}", faults.join("\n"));
        Ok(())
    }
}
