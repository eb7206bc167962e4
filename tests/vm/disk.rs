//! Building a server's disk with the image's own scripts, which run in a chroot where Packer would use SSH.

use std::path::{Path, PathBuf};

use anyhow::Result;
use slipway_lab::guest::{Cluster, Guest, IMAGE, Mirror, forward, shell};
use slipway_lab::http::Task;
use slipway_lab::{Distribution, scratch, tools};

use crate::network::{METADATA, MIRROR};

/// In the release's bundle like [`IMAGE`], but no worker runs it.
pub const CONTROL_PLANE_IMAGE: &str = "lab.test/etcd:1";

/// How much of the worker a disk holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Contents {
    /// All that the scripts install.
    Unpacked,
    /// The same without `import-images.sh`, so that the worker unpacks itself and its bundle at boot.
    Packed,
    /// Neither the agent nor the worker.
    NoWorker,
}

pub struct Disk {
    pub image: PathBuf,
    pub kernel: PathBuf,
    pub initrd: PathBuf,
    pub selinux: bool,
}

/// Publishes a release on a mirror that guests can reach, and builds disks from it.
pub struct Factory {
    base: PathBuf,
    agent: PathBuf,
    distribution: Distribution,
    release: String,
    ca_pem: String,
    _mirror: (Mirror, Task),
}

impl Factory {
    /// Without a `program`, the release's is the stand-in for k3s.
    pub async fn new(
        cluster: &Cluster,
        base: PathBuf,
        agent: PathBuf,
        program: Option<PathBuf>,
    ) -> Result<Self> {
        let publisher = Guest::new().await?;
        match program {
            Some(program) => publisher.copy_in(&program, "/program")?,
            None => pack_stand_in(&publisher, &base).await?,
        }
        for name in ["etcd", "kube-apiserver"] {
            publisher.copy_in(&tools::fetched(name)?, &format!("/control-plane/bin/{name}"))?;
        }
        publisher
            .run(&format!(
                "bundle=/repository/tests/images/bundle.sh; mkdir /mirror; cp /program /mirror
                $bundle amd64 {IMAGE} >/mirror/worker-images.tar
                $bundle amd64 {IMAGE} {CONTROL_PLANE_IMAGE}=/control-plane >/images.tar"
            ))
            .await?;
        let release = cluster.release.clone();
        let mirror =
            Mirror::publish(&publisher, &[&format!("release {release} /program /images.tar")]).await?;
        let forwarding = forward(MIRROR, mirror.url()).await?;
        let (distribution, ca_pem) = (cluster.distribution, cluster.ca_pem().await?);
        Ok(Self { base, agent, distribution, release, ca_pem, _mirror: (mirror, forwarding) })
    }

    pub async fn build(&self, contents: Contents, selinux: bool) -> Result<Disk> {
        let guest = Guest::copy_of(&self.base.join("root").display().to_string()).await?.that_may_mount();
        guest.upload_agent(&self.agent).await?;
        guest.write("/etc/lab/ca.crt", &self.ca_pem)?;
        guest.write("/etc/lab/k3s-version", &self.release)?;
        for plugin in ["bridge", "host-local", "loopback"] {
            guest.copy_in(
                &self.base.join("programs/usr/lib/cni").join(plugin),
                &format!("/opt/cni/bin/{plugin}"),
            )?;
        }

        let mut steps = vec!["/repository/tests/vm/prepare.sh"];
        steps.extend(match contents {
            Contents::Unpacked => {
                ["/node/install.sh", "/node/configure.sh", "/node/import-images.sh"].as_slice()
            }
            Contents::Packed => &["/node/install.sh", "/node/configure.sh"],
            Contents::NoWorker => &["/node/configure.sh", "cloud-init clean --logs; : >/etc/machine-id"],
        });
        steps.extend(selinux.then_some("/repository/tests/vm/selinux.sh"));
        steps.extend((contents != Contents::NoWorker).then_some("/node/seal.sh"));
        steps.extend(selinux.then_some("/repository/tests/vm/selinux.sh label"));
        let settings = format!(
            "export OS=debian ARCH=amd64 FIRST_BOOT=cloud-init PLATFORM=hetzner RELEASE_MIRROR={MIRROR}
            export DISTRIBUTION_VERSION={} LAB_DISTRIBUTION={} LAB_METADATA={METADATA}",
            self.release, self.distribution
        );
        guest.run(&format!("{settings}\n{}", steps.join("\n"))).await?;
        write_out(&guest, selinux).await
    }
}

/// Like k3s, the stand-in is one file that holds the programs it runs.
async fn pack_stand_in(publisher: &Guest, base: &Path) -> Result<()> {
    for name in ["containerd", "containerd-shim-runc-v2", "ctr", "runc"] {
        publisher.copy_in(&base.join("programs/usr/bin").join(name), &format!("/stand-in/bin/{name}"))?;
    }
    publisher.copy_in(&tools::fetched("kubelet")?, "/stand-in/bin/kubelet")?;
    let pack = "cp /repository/tests/boot/guest/k3s.py /stand-in/__main__.py
        python3 -m zipapp --python /usr/bin/python3 --output /program /stand-in";
    publisher.run(pack).await.map(drop)
}

async fn write_out(guest: &Guest, selinux: bool) -> Result<Disk> {
    let directory = scratch::directory("disk")?;
    let [image, kernel, initrd] = ["image", "kernel", "initrd"].map(|name| directory.join(name));
    // The disk is larger than its file system, as a server's is.
    shell(&format!(
        "cd {root:?}; umount repository; rmdir repository
        cp boot/vmlinuz-* {kernel:?}; cp boot/initrd.img-* {initrd:?}
        mke2fs -q -t ext4 -d . {image:?} 4G; truncate --size 8G {image:?}",
        root = guest.path("/")
    ))
    .await?;
    Ok(Disk { image, kernel, initrd, selinux })
}
