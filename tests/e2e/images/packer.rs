//! Debian's Packer with the real templates, against the simulated Hetzner API and a real sshd.

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};
use slipway_lab::guest::{Guest, Mirror, isolated, shell};
use slipway_lab::hardware::{Hardware, Power};
use slipway_lab::hetzner::{Hetzner, SoldOut};
use slipway_lab::lab::merge;
use slipway_lab::process::Process;
use slipway_lab::{Distribution, Lab, tools, wait};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::container_images::{PAUSE, stored_images};
use super::scripts::stand_in_agents;

const RELEASE: &str = "v1.34.3+k3s1";

/// Makes a checkout that Debian's Packer can read: its builders are built in, and it knows no `required_plugins`.
async fn check_out(guest: &Guest) -> Result<()> {
    let copy =
        "mkdir -p /checkout/images; cd /checkout; cp -a /repository/packer /repository/{Cargo.toml,join} .
        cp -a /node images/; find packer -name plugins.pkr.hcl -delete";
    guest.run(&format!("{copy}; {}", stand_in_agents("/checkout/dist"))).await.map(drop)
}

fn packer(arguments: &str) -> String {
    format!("cd /checkout; CHECKPOINT_DISABLE=1 AWS_EC2_METADATA_DISABLED=true packer {arguments}")
}

#[tokio::test]
#[cfg_attr(not(feature = "root"), ignore = "needs root on amd64")]
async fn the_templates_are_formatted_and_valid_and_refuse_a_wrong_version() -> Result<()> {
    isolated(async || {
        let guest = Guest::new().await?;
        check_out(&guest).await?;
        let validate = |version: &str, rest: &str| {
            format!(
                "export HCLOUD_TOKEN=unused; {}",
                packer(&format!("validate -var distribution_version={version} {rest}"))
            )
        };
        guest.run(&packer("fmt -check -diff /repository/packer")).await?;
        guest.run(&packer("fmt -check -diff /repository/packer/aws")).await?;
        guest.run(&validate("v1.34.3+k0s.0", "-var os=leap-micro -var first_boot=ignition packer")).await?;
        guest.run(&validate("v1.34.3+rke2r1", "-var region=eu-central-1 packer/aws")).await?;
        for os in ["debian", "ubuntu"] {
            guest
                .run(&validate("v1.34.3+k3s1", &format!("-var os={os} -var region=eu-central-1 packer/aws")))
                .await?;
        }
        let refusal = guest.run(&validate("v1.34.3", "packer")).await.unwrap_err();
        assert!(refusal.to_string().contains("Give a release tag"), "{refusal}");
        Ok(())
    })
    .await
}

/// One of Packer's servers: the rescue system, and the system that it writes to the disk.
struct Builder {
    hardware: Hardware,
    rescue: Guest,
    system: Guest,
}

impl Builder {
    async fn new(hardware: Hardware, hetzner: &Hetzner) -> Result<Self> {
        let keys = hetzner.all("ssh_keys");
        let keys: Vec<_> = keys.iter().filter_map(|key| key["public_key"].as_str()).collect();
        let machine = if hardware.architecture == "arm64" { "aarch64" } else { "x86_64" };
        let builder =
            Self { hardware, rescue: Guest::new().await?, system: Guest::new().await?.that_may_mount() };
        for guest in [&builder.rescue, &builder.system] {
            guest.write("/root/.ssh/authorized_keys", keys.join("\n"))?;
            guest.write("/usr/local/sbin/uname", format!("#!/bin/sh\necho {machine}\n"))?;
            guest.run("chmod +x /usr/local/sbin/uname; rm -r /node; /repository/tests/images/microos.sh install").await?;
        }
        builder.system.run("systemd-machine-id-setup; mkdir -p /var/lib/cloud/instances/builder").await?;
        Ok(builder)
    }

    fn start_sshd(&self, guest: &Guest) -> Result<Process> {
        let address = self.hardware.interfaces[0].address;
        guest.spawn(&format!(
            "mkdir -p /run/sshd; /usr/sbin/sshd -D -e -o UsePAM=no -o SetEnv=SYSTEMD_OFFLINE=1 -o ListenAddress={address}"
        ))
    }

    /// Serves Packer through its reboots, and returns the last sshd.
    async fn serve(&self, starts_in_rescue: bool) -> Result<Process> {
        for guest in starts_in_rescue.then_some(&self.rescue).into_iter().chain([&self.system; 2]) {
            let sshd = self.start_sshd(guest)?;
            let reboot =
                wait::until("Packer reboots", async || Ok(std::fs::remove_file(guest.path("/rebooting"))?));
            reboot.await.with_context(|| sshd.log())?;
            drop(sshd);
            let address = (self.hardware.interfaces[0].address, 22);
            wait::until("sshd has ended", async || Ok(std::net::TcpListener::bind(address).map(drop)?))
                .await?;
        }
        self.start_sshd(&self.system)
    }
}

async fn next_builder(
    power: &mut UnboundedReceiver<Power>,
    known: &[Builder],
    hetzner: &Hetzner,
) -> Result<Builder> {
    loop {
        if let Power::On(hardware) = power.recv().await.context("the simulated cloud has ended")?
            && known.iter().all(|builder| builder.hardware.provider_id != hardware.provider_id)
        {
            return Builder::new(*hardware, hetzner).await;
        }
    }
}

/// The arguments that the getting-started page's `make images` gives to Packer.
async fn documented_build(flags: &str, with_arm: bool) -> Result<String> {
    let step = crate::installing::commands("getting-started", "1. Build the snapshots")?;
    let architectures = if with_arm { "amd64 arm64" } else { "amd64" };
    let step = format!("PACKER=packer VERSION={RELEASE} ARCHES='{architectures}' {step}");
    let repository = tools::repository();
    let commands = shell(&format!("cd {repository:?}; MAKEFLAGS=n PACKER_FLAGS='{flags}' {step}")).await?;
    let build = commands.lines().find_map(|line| line.strip_prefix("packer build "));
    Ok(format!("build {}", build.context("it builds nothing")?))
}

/// Runs one `packer build` with these variables, and returns the servers as they were snapshotted.
async fn build(
    hetzner: &Hetzner,
    mut power: UnboundedReceiver<Power>,
    architectures: &[&str],
    variables: Value,
) -> Result<Vec<Builder>> {
    // The simulated servers' public addresses, in this test's own network.
    shell("ip route add local 198.18.0.0/15 dev lo").await?;
    let workstation = Guest::new().await?;
    let release = format!("runnable {RELEASE} {}", architectures.join(" "));
    let is_suse = variables["os"].is_null();
    let publications = if is_suse { &["os", "policies", &release][..] } else { &[&*release] };
    let mirror = Mirror::publish(&workstation, publications).await?;
    check_out(&workstation).await?;
    workstation.write("/extra.sh", "#!/bin/sh\nslipway-agent >/etc/extra\n")?;
    workstation.write("/policies/own.cil", "(allow container_t etc_t (file (write)))")?;
    let mirrors = json!({"os_mirror": mirror.url(), "release_mirror": mirror.url(), "reboot_pause": "0s"});
    let variables = merge(mirrors, variables);
    workstation.write("/test.pkrvars.json", variables.to_string())?;
    let cloud = format!("export HCLOUD_ENDPOINT={} HCLOUD_TOKEN={}", hetzner.endpoint(), hetzner.token());
    let command = format!(
        "{cloud}; {}",
        packer(
            &documented_build("-color=false -var-file /test.pkrvars.json", architectures.len() > 1).await?
        )
    );

    let mut builders = Vec::new();
    let serve = async {
        while builders.len() < architectures.len() {
            builders.push(next_builder(&mut power, &builders, hetzner).await?);
        }
        let _sshds = try_join_all(builders.iter().map(|builder| builder.serve(is_suse))).await?;
        std::future::pending().await
    };
    let packer = workstation.spawn(&command)?;
    let outcome: Result<_> =
        tokio::select! { status = packer.exited() => Ok(status), failure = serve => failure };
    assert!(outcome.with_context(|| packer.log())?.success(), "{}", packer.log());
    Ok(builders)
}

async fn check_contents(Builder { hardware, rescue, system }: &Builder) -> Result<()> {
    let arch = hardware.architecture;
    let machine = rescue.run("uname").await?;
    assert!(rescue.read("/dev/sda")?.starts_with(&format!("openSUSE-MicroOS.{}-", machine.trim())));
    assert_eq!(system.read("/etc/extra")?, format!("slipway-agent-{arch}\n"));
    assert_eq!(
        stored_images(system, "/var/lib/rancher/k3s/agent").await?,
        [format!("{PAUSE} linux/{arch} pinned")]
    );
    assert!(system.read("/modules")?.contains("slipway\nown\n"));
    assert_eq!(system.read("/etc/rancher/k3s/config.yaml.d/10-image.yaml")?, "selinux: true\n");
    let calls = system.read("/calls")?;
    for call in ["pkg install htop tmux ", " open-iscsi nfs-client cryptsetup ", "growpart /dev/sda 4"] {
        assert!(calls.contains(call), "no {call:?} in {calls}");
    }
    let updates =
        system.run("readlink /etc/systemd/system/{transactional-update.timer,rebootmgr.service}").await?;
    assert_eq!(updates, "/dev/null\n/dev/null\n");

    assert_eq!(system.read("/etc/machine-id")?, "");
    let traces =
        "shopt -s nullglob; echo /etc/ssh/ssh_host* /root/.ssh/* /root/slipway* /var/lib/cloud/instances/*";
    assert_eq!(system.run(traces).await?.trim(), "");
    Ok(())
}

async fn buys_from_the_snapshots(lab: &Lab, hetzner: &Hetzner) -> Result<()> {
    lab.scaler()?
        .env("HCLOUD_ENDPOINT", hetzner.endpoint())
        .env("HCLOUD_TOKEN", hetzner.token())
        .start()
        .await?;
    let image = json!({"selector": "slipway.dev/image=node,team=web"});
    lab.apply_pool(
        "workers",
        json!({"hetzner": {"serverTypes": ["cx23", "cax11", "cax21"], "image": image, "network": null}}),
    )
    .await?;
    for arch in ["amd64", "arm64"] {
        lab.deploy(arch, 1, "500m", json!({"nodeSelector": {"kubernetes.io/arch": arch}})).await?;
    }
    wait::until("each architecture has a server from its snapshot", async || {
        let servers = hetzner.servers();
        let mut bought: Vec<_> = servers
            .iter()
            .map(|server| (&*server.server_type, server.json.text("/image/labels/slipway.dev~1arch")))
            .collect();
        bought.sort_unstable();
        // The cheaper cax11 has a smaller disk than the builder had.
        ensure!(bought == [("cax21", "arm64"), ("cx23", "amd64")], "there are {bought:?}");
        Ok(())
    })
    .await
}

#[tokio::test]
#[cfg_attr(not(feature = "root"), ignore = "needs root on amd64")]
async fn one_packer_build_makes_snapshots_for_both_architectures_that_the_scaler_selects() -> Result<()> {
    isolated(async || {
        let (line, power) = unbounded_channel();
        let hetzner = Hetzner::start_with(0, line)?;
        let variables = json!({
            "extra_packages": ["htop", "tmux"], "extra_script": "/extra.sh", "extra_labels": {"team": "web"},
            "selinux_modules": ["/policies/own.cil"], "arm64_server_type": "cax21", "arm64_location": "hel1",
        });
        for builder in build(&hetzner, power, &["amd64", "arm64"], variables).await? {
            check_contents(&builder).await?;
        }
        assert!(hetzner.servers().is_empty() && hetzner.all("ssh_keys").is_empty());

        let images = hetzner.all("images");
        for (architecture, arch) in [("x86", "amd64"), ("arm", "arm64")] {
            let snapshot = images
                .iter()
                .find(|image| image["type"] == "snapshot" && image["architecture"] == architecture);
            let labels = &snapshot.context("a snapshot is missing")?["labels"];
            let built_at = labels["slipway.dev/built-at"].as_str().unwrap_or_default();
            assert!(built_at.parse::<jiff::Timestamp>()? <= jiff::Timestamp::now());
            let expected = json!({
                "slipway.dev/image": "node", "slipway.dev/os": "microos", "slipway.dev/arch": arch,
                "slipway.dev/first-boot": "cloud-init", "slipway.dev/built-at": built_at,
                "slipway.dev/distribution": "k3s", "slipway.dev/distribution-version": "v1.34.3_k3s1",
                "slipway.dev/agent-version": env!("CARGO_PKG_VERSION"), "team": "web",
                "slipway.dev/agent-revision": "2", "slipway.dev/selinux": "enabled",
            });
            assert_eq!(labels, &expected);
        }
        Lab::run(Distribution::K3s, async |lab| buys_from_the_snapshots(lab, &hetzner).await).await
    })
    .await
}

#[tokio::test]
#[cfg_attr(not(feature = "root"), ignore = "needs root on amd64")]
async fn debian_is_built_on_the_clouds_own_image_while_the_cx_and_cax_lines_are_sold_out() -> Result<()> {
    isolated(async || builds_on_the_clouds_own_image("debian", "debian-13").await).await
}

#[tokio::test]
#[cfg_attr(not(feature = "root"), ignore = "needs root on amd64")]
async fn so_is_ubuntu() -> Result<()> {
    isolated(async || builds_on_the_clouds_own_image("ubuntu", "ubuntu-24.04").await).await
}

async fn builds_on_the_clouds_own_image(os: &str, base_image: &str) -> Result<()> {
    let (line, power) = unbounded_channel();
    let hetzner = Hetzner::start_with(0, line)?;
    for server_type in ["cx23", "cx33", "cax11", "cax21"] {
        for location in ["fsn1", "nbg1", "hel1"] {
            hetzner.sell_out(server_type, location, SoldOut::AtCall);
        }
    }
    let builders = build(&hetzner, power, &["amd64"], json!({"os": os, "bundled_images": "all"})).await?;

    let Builder { hardware, system, .. } = &builders[0];
    let images = hetzner.all("images");
    let id: u64 = hardware.image.parse()?;
    let base = images.iter().find(|image| image["id"] == id);
    assert_eq!(base.context("the base image is unknown")?["name"], base_image);
    assert!(!hetzner.traffic().log().iter().any(|it| it.call.is("POST /actions/enable_rescue")));
    let snapshot = images.iter().find(|image| image["type"] == "snapshot").context("there is no snapshot")?;
    assert_eq!(snapshot["disk_size"], 40);
    assert_eq!(snapshot["labels"]["slipway.dev/os"], os);
    assert_eq!(snapshot["labels"]["slipway.dev/selinux"], "disabled");

    assert!(system.read("/calls")?.starts_with("cloud-init status --wait\napt-get "));
    assert!(!system.has("/etc/rancher/k3s/config.yaml.d"), "k3s is told to use SELinux");
    let units = "systemctl is-enabled systemd-networkd.service apt-daily-upgrade.timer || true";
    assert_eq!(system.run(units).await?, "enabled\nmasked\n");
    assert_eq!(stored_images(system, "/var/lib/rancher/k3s/agent").await?.len(), 2);
    Ok(())
}

#[test]
fn every_example_can_buy_outside_the_cx_and_cax_lines() -> Result<()> {
    let mut search = std::process::Command::new("grep");
    search.args(["-rE", "serverTypes: |--server-type ", "examples", "README.md"]);
    let lists = String::from_utf8(search.current_dir(tools::repository()).output()?.stdout)?;
    assert!(lists.lines().count() >= 5, "{lists}");
    for list in lists.lines() {
        assert!(list.contains("cpx") || list.contains("ccx"), "{list}");
    }
    Ok(())
}
