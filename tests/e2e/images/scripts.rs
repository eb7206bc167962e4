//! The provisioning scripts, against a local file server and a disk file.

use anyhow::{Result, bail, ensure};
use slipway_lab::guest::{Guest, Mirror, isolated};

const MICROOS: &str = "openSUSE-MicroOS.x86_64-ContainerHost-OpenStack-Cloud.qcow2";
const WRITE_DISK: &str = "OS=microos ARCH=amd64 DISK=/dev/sda /node/write-disk.sh";
pub const K3S: &str = "v1.34.3+k3s1";
pub const K0S: &str = "v1.34.3+k0s.0";
pub const RKE2: &str = "v1.34.3+rke2r1";

/// A server during a build. MicroOS's own commands are stood in for, and recorded in `/calls`.
pub struct Builder {
    pub guest: Guest,
    pub mirror: Mirror,
}

impl Builder {
    pub async fn new(publications: &[&str]) -> Result<Self> {
        let guest = Guest::new().await?.that_may_mount();
        guest.run("/repository/tests/images/microos.sh install").await?;
        guest.run(&stand_in_agents("/node")).await?;
        Ok(Self { mirror: Mirror::publish(&guest, publications).await?, guest })
    }

    pub async fn run(&self, script: &str) -> Result<String> {
        let defaults = "export ARCH=amd64 OS=microos FIRST_BOOT=cloud-init EXTRA_PACKAGES= PLATFORM=hetzner";
        self.guest.run(&format!("{}; {defaults}; {script}", self.mirror.exports())).await
    }

    /// Damages the mirror with `damage`, expects `script` to stop with `complaint`, and mends the mirror.
    pub async fn refuses(&self, damage: &str, script: &str, complaint: &str) -> Result<()> {
        self.run(&format!("cp -a /mirror /intact; {damage}")).await?;
        match self.run(script).await {
            Ok(output) => bail!("after `{damage}`, `{script}` succeeded:\n{output}"),
            Err(error) => ensure!(error.to_string().contains(complaint), "expected {complaint:?}: {error}"),
        }
        self.run("rm -r /mirror; mv /intact /mirror").await.map(drop)
    }

    fn disk(&self) -> Result<String> {
        Ok(self.guest.read("/dev/sda")?.trim_matches(['\0', ' ']).to_owned())
    }
}

/// A script that writes agents which only say their architecture, and their checksums.
pub fn stand_in_agents(directory: &str) -> String {
    format!(
        r#"mkdir -p {directory}; cd {directory}
        for agent in slipway-agent-amd64 slipway-agent-arm64; do
            printf '#!/bin/sh\necho %s\n' $agent >$agent; sha256sum $agent >$agent.sha256
        done"#
    )
}

#[tokio::test]
#[cfg_attr(not(feature = "root"), ignore = "needs root on amd64")]
async fn each_verified_operating_system_is_written_to_the_disk() -> Result<()> {
    isolated(async || {
        let builder = Builder::new(&["os"]).await?;
        builder.run(WRITE_DISK).await?;
        assert_eq!(builder.disk()?, MICROOS);
        builder.run(&WRITE_DISK.replace("microos", "leap-micro")).await?;
        assert_eq!(builder.disk()?, "openSUSE-Leap-Micro.x86_64-Default-qcow.qcow2");
        Ok(())
    })
    .await
}

#[tokio::test]
#[cfg_attr(not(feature = "root"), ignore = "needs root on amd64")]
async fn an_operating_system_that_fails_a_check_never_reaches_the_disk() -> Result<()> {
    isolated(async || {
        let builder = Builder::new(&["os"]).await?;
        let forge = "echo x >>$image; sha256sum $image >$image.sha256";
        let stranger = "gpg --batch --passphrase '' --quick-generate-key stranger ed25519
            gpg --yes --local-user stranger --armor --detach-sign $image.sha256";
        let other_image =
            "for end in '' .sha256 .sha256.asc; do cp /mirror/ports/*/*/*/*.qcow2$end $image$end; done";
        for (damage, complaint) in [
            ("echo x >>$image", "does not match its checksum"),
            ("truncate --size -512 $image", "does not match its checksum"),
            (forge, "is not signed by openSUSE"),
            (&format!("{forge}; {stranger}"), "is not signed by openSUSE"),
            (": >$image.sha256.asc", "is not signed by openSUSE"),
            ("rm $image.sha256.asc", "cannot download"),
            (other_image, "the signed checksum is for openSUSE-MicroOS.aarch64"),
        ] {
            let damage = format!("cd /mirror/tumbleweed/appliances; image={MICROOS}; {damage}");
            builder.refuses(&damage, WRITE_DISK, complaint).await?;
        }
        builder.refuses("", &WRITE_DISK.replace("amd64", "arm64"), "cannot build an arm64 image").await?;
        assert_eq!(builder.disk()?, "");
        Ok(())
    })
    .await
}

#[tokio::test]
#[cfg_attr(not(feature = "root"), ignore = "needs root on amd64")]
async fn only_a_policy_that_rancher_signed_is_installed() -> Result<()> {
    isolated(async || {
        let builder = Builder::new(&["policies"]).await?;
        let packages = format!("DISTRIBUTION_VERSION={K3S} /node/packages.sh");
        let stranger = "gpg --batch --passphrase '' --quick-generate-key stranger ed25519
            rpmsign --delsign $rpm; rpmsign -D '_gpg_name stranger' -D '__gpg /usr/bin/gpg' --addsign $rpm";
        for damage in ["rpmsign --delsign $rpm", "truncate --size -8 $rpm", stranger] {
            let damage = format!("rpm=$(find /mirror -name 'k3s-*.rpm'); {damage}");
            builder.refuses(&damage, &packages, "is not signed by Rancher").await?;
        }
        assert!(!builder.guest.read("/calls")?.contains("transactional-update"));

        builder.run(&packages).await?;
        builder.run(&format!("OS=leap-micro DISTRIBUTION_VERSION={RKE2} /node/packages.sh")).await?;
        let calls = builder.guest.read("/calls")?;
        assert!(calls.contains("/k3s-selinux-1.6-1.sle.noarch.rpm"), "{calls}");
        assert!(calls.contains("/rke2-selinux-0.22-1.slemicro.noarch.rpm"), "{calls}");
        // Leap Micro lacks the first, and MicroOS's Python may be newer than its appliance.
        assert!(!calls.contains("wireguard-tools") && !calls.contains("python"), "{calls}");
        Ok(())
    })
    .await
}

#[tokio::test]
#[cfg_attr(not(feature = "root"), ignore = "needs root on amd64")]
async fn each_distribution_is_installed_with_its_images_and_only_the_agent_is_enabled() -> Result<()> {
    isolated(async || {
        for (release, arch, distribution, program, images) in [
            (K3S, "amd64", "k3s", "k3s", "k3s-airgap-images-amd64.tar.zst"),
            (K3S, "arm64", "k3s", "k3s-arm64", "k3s-airgap-images-arm64.tar.zst"),
            (RKE2, "arm64", "rke2", "rke2.linux-arm64.tar.gz", "rke2-images.linux-arm64.tar.zst"),
            (K0S, "amd64", "k0s", "k0s-v1.34.3+k0s.0-amd64", "k0s-airgap-bundle-v1.34.3+k0s.0-amd64"),
            (
                "v1.36.1+k0s.0",
                "arm64",
                "k0s",
                "k0s-v1.36.1+k0s.0-arm64",
                "k0s-airgap-bundle-v1.36.1+k0s.0-linux-arm64.tar",
            ),
        ] {
            let builder = Builder::new(&[&format!("release {release}")]).await?;
            builder.run(&format!("ARCH={arch} DISTRIBUTION_VERSION={release} /node/install.sh")).await?;

            let folder =
                format!("/var/lib/rancher/{distribution}/agent/images").replace("rancher/k0s/agent", "k0s");
            let show = format!("slipway-agent; cat $(type -P {distribution}); zstdcat -f {folder}/*");
            assert_eq!(builder.run(&show).await?, format!("slipway-agent-{arch}\n{program}\n{images}\n"));
            let units = builder
                .run("systemctl list-unit-files --no-legend '*-agent.service' | awk '{ print $1, $2 }'");
            let worker = if distribution == "k0s" {
                String::new()
            } else {
                format!("{distribution}-agent.service disabled\n")
            };
            assert_eq!(units.await?, worker + "slipway-agent.service enabled\n");
        }
        Ok(())
    })
    .await
}

#[tokio::test]
#[cfg_attr(not(feature = "root"), ignore = "needs root on amd64")]
async fn k3s_images_are_checked_against_a_list_of_their_own_where_the_release_has_one() -> Result<()> {
    isolated(async || {
        let builder = Builder::new(&[&format!("release {K3S}")]).await?;
        let release = format!("cd /mirror/*/*/releases/download/{K3S}");
        let split = "sed -i /airgap/d sha256sum-amd64.txt
            sha256sum $PWD/k3s-airgap-images-amd64.tar.zst >k3s-airgap-images-amd64.sha256sum";
        builder.run(&format!("{release}; {split}")).await?;
        let install = format!("DISTRIBUTION_VERSION={K3S} /node/install.sh");
        let damage = format!("{release}; echo x >>k3s-airgap-images-amd64.tar.zst");
        builder.refuses(&damage, &install, "does not match its checksum").await?;
        builder.run(&install).await?;
        assert!(builder.guest.has("/var/lib/rancher/k3s/agent/images/k3s-airgap-images-amd64.tar.zst"));
        Ok(())
    })
    .await
}

#[tokio::test]
#[cfg_attr(not(feature = "root"), ignore = "needs root on amd64")]
async fn debian_refuses_what_only_opensuse_has() -> Result<()> {
    isolated(async || {
        let builder = Builder::new(&[]).await?;
        builder.run("mkdir /mirror").await?;
        for (script, complaint) in [
            ("FIRST_BOOT=ignition /node/packages.sh", "boot with cloud-init"),
            ("SELINUX_MODULES=own.cil /node/configure.sh", "debian has no SELinux"),
            ("DISK=/dev/sda /node/write-disk.sh", "starts from the cloud's own image"),
        ] {
            builder.refuses("", &format!("OS=debian {script}"), complaint).await?;
        }
        Ok(())
    })
    .await
}

#[tokio::test]
#[cfg_attr(not(feature = "root"), ignore = "needs root on amd64")]
async fn a_release_that_fails_a_check_stops_the_build() -> Result<()> {
    isolated(async || {
        let releases = [K3S, K0S, RKE2].map(|release| format!("release {release}"));
        let builder = Builder::new(&releases.each_ref().map(String::as_str)).await?;
        let mismatch = "does not match its checksum";
        for (release, damage, complaint) in [
            (K3S, "echo x >>k3s", mismatch),
            (K3S, "echo x >>k3s-airgap-images-amd64.tar.zst", mismatch),
            (K3S, "sed -i '/ k3s$/d' sha256sum-amd64.txt", "lists no k3s"),
            (RKE2, "echo x >>rke2.linux-amd64.tar.gz", mismatch),
            (RKE2, "echo x >>rke2-images.linux-amd64.tar.zst", mismatch),
            (K0S, "echo x | tee -a k0s-airgap-*", mismatch),
            (
                K0S,
                "echo x | tee -a k0s-v*-amd64; sha256sum -b k0s-* >sha256sums.txt",
                "does not match its signature",
            ),
            (K3S, "echo x >>/node/slipway-agent-amd64", "slipway-agent-amd64 does not match"),
        ] {
            let damage = format!("cd /mirror/*/*/releases/download/{release}; {damage}");
            builder
                .refuses(&damage, &format!("DISTRIBUTION_VERSION={release} /node/install.sh"), complaint)
                .await?;
        }
        builder.refuses("", "DISTRIBUTION_VERSION=v1.34.3 /node/install.sh", "is not a release tag").await?;
        for program in ["k3s", "k0s", "rke2"] {
            assert!(!builder.guest.has(&format!("/usr/local/bin/{program}")));
        }
        Ok(())
    })
    .await
}

#[tokio::test]
#[cfg_attr(not(feature = "root"), ignore = "needs root on amd64")]
async fn a_k0s_image_for_ignition_is_sealed_only_once_selinux_enforces() -> Result<()> {
    isolated(async || {
        let builder = Builder::new(&[&format!("release {K0S}")]).await?;
        let settings = format!("export DISTRIBUTION_VERSION={K0S} FIRST_BOOT=ignition");
        let seal = format!("{settings}; /node/seal.sh");
        builder.run(&format!("{settings}; /node/packages.sh; /node/install.sh; /node/configure.sh")).await?;
        builder.refuses("", &seal, "SELinux is not enforcing").await?;
        builder.refuses("setenforce 1; rm /permissive", &seal, "module container is not loaded").await?;

        let guest = &builder.guest;
        guest.write("/etc/kernel/cmdline", "quiet ignition.platform.id=openstack selinux=1\n")?;
        guest.write("/var/lib/systemd/timers/stamp-btrfs-scrub.timer", "")?;
        builder.run(&format!("reboot; {seal}")).await?;
        assert_eq!(guest.read("/etc/kernel/cmdline")?, "quiet selinux=1 ignition.platform.id=hetzner\n");
        assert!(!guest.has("/var/lib/systemd/timers/stamp-btrfs-scrub.timer"));
        assert_eq!(guest.read("/calls")?.lines().last(), Some("sync "));
        assert!(guest.read("/etc/default/grub")?.contains(r#""quiet ignition.platform.id=hetzner""#));
        assert!(guest.has("/etc/cloud/cloud-init.disabled") && !guest.has("/etc/machine-id"));
        let runtime = guest.run("containerd --config /etc/k0s/containerd.d/selinux.toml config dump").await?;
        assert!(runtime.contains("enable_selinux = true"));
        assert!(guest.read("/modules")?.contains("slipway-k0s\n"));
        // systemd labels what it makes, and the files of k0s's load balancer inherit that.
        let balancer = "systemd-tmpfiles --create slipway-k0s.conf; stat -c %a /run/k0s/nllb{,/envoy}";
        assert_eq!(guest.run(balancer).await?, "700\n755\n");
        assert!(guest.read("/etc/NetworkManager/conf.d/slipway.conf")?.contains("interface-name:cni"));
        assert!(guest.has("/etc/NetworkManager/NetworkManager.conf"));
        assert_eq!(guest.run("systemctl is-enabled slipway-grow-var.service").await?.trim(), "enabled");
        Ok(())
    })
    .await
}

#[tokio::test]
#[cfg_attr(not(feature = "root"), ignore = "needs root on amd64")]
async fn the_keys_are_those_of_opensuse_and_rancher() -> Result<()> {
    isolated(async || {
        let list =
            "gpg --show-keys --with-colons /node/keys/*.asc | grep -A1 ^pub | grep ^fpr | cut -d: -f10";
        let fingerprints = Guest::new().await?.run(&format!("gpg -k 2>/dev/null; {list}")).await?;
        let expected = "AD485664E901B867051AB15F35A2F86E29B700A4\nC8CFF216455126E9B9C918BE925EA29AE257814A\n";
        assert_eq!(fingerprints, expected);
        Ok(())
    })
    .await
}

#[tokio::test]
#[cfg_attr(not(feature = "root"), ignore = "needs root on amd64")]
async fn systemd_finds_no_fault_in_the_units() -> Result<()> {
    isolated(async || {
        let guest = Guest::new().await?;
        guest.run("for name in bin/slipway-agent bin/k3s sbin/slipway-grow-var; do cp /bin/true /usr/local/$name; done").await?;
        let verify = "systemd-analyze verify --man=no --recursive-errors=no /node/units/*";
        assert_eq!(guest.run(verify).await?, "");
        guest.run("sed -i s/^Restart=/Restrat=/ /node/units/k3s-agent.service").await?;
        assert!(guest.run(verify).await.is_err(), "a warning is not an error");
        Ok(())
    })
    .await
}
