//! `import-images.sh`, with a real containerd inside stand-ins for the distributions' programs.

use anyhow::Result;
use slipway_lab::guest::{Guest, isolated};

use super::scripts::{Builder, K0S, K3S, RKE2};

pub const PAUSE: &str = "docker.io/rancher/mirrored-pause:1";

/// What a containerd finds in the store under `data`: each image's name and platform, and whether it is pinned.
pub async fn stored_images(guest: &Guest, data: &str) -> Result<Vec<String>> {
    let list = format!(
        r#"echo 'disabled_plugins = ["cri"]' >/tmp/containerd.toml; rm -f /tmp/socket
        containerd --config /tmp/containerd.toml --root {data}/containerd --address /tmp/socket &>/dev/null &
        until [ -S /tmp/socket ]; do kill -0 $!; sleep 0.05; done
        ctr --address /tmp/socket --namespace k8s.io images list |
            awk 'NR > 1 {{ print $1, $6, ($7 ~ /pinned=pinned/ ? "pinned" : "free") }}'"#
    );
    Ok(guest.run(&list).await?.lines().map(String::from).collect())
}

#[tokio::test]
#[cfg_attr(not(feature = "root"), ignore = "needs root on amd64")]
async fn a_workers_images_are_unpacked_in_the_store_and_no_bundle_is_left_to_import() -> Result<()> {
    isolated(async || {
        let runtime = "docker.io/rancher/rke2-runtime:1";
        for (release, data, kept, left) in [
            (K3S, "/var/lib/rancher/k3s/agent", &[PAUSE][..], ".cache.json\n"),
            (K0S, "/var/lib/k0s", &[PAUSE], ""),
            (RKE2, "/var/lib/rancher/rke2/agent", &[PAUSE, runtime], ".cache.json\nrke2-runtime.tar\n"),
        ] {
            let builder = Builder::new(&[&format!("runnable {release} amd64")]).await?;
            builder
                .run(&format!(
                    "export DISTRIBUTION_VERSION={release}; /node/install.sh; /node/import-images.sh"
                ))
                .await?;

            let expected: Vec<_> = kept.iter().map(|name| format!("{name} linux/amd64 pinned")).collect();
            assert_eq!(stored_images(&builder.guest, data).await?, expected);
            assert_eq!(builder.run(&format!("ls -A {data}/images")).await?, left);
            builder.run(&format!("test -x {data}/containerd/*.overlayfs/snapshots/1/fs/bin/busybox")).await?;
            if release == RKE2 {
                let manifest =
                    builder.run(&format!("tar -xOf {data}/images/rke2-runtime.tar manifest.json")).await?;
                assert!(
                    manifest.contains("rancher/rke2-runtime:1") && !manifest.contains("pause"),
                    "{manifest}"
                );
            }
        }
        Ok(())
    })
    .await
}

#[tokio::test]
#[cfg_attr(not(feature = "root"), ignore = "needs root on amd64")]
async fn extra_images_are_stored_under_the_names_that_a_kubelet_asks_for() -> Result<()> {
    isolated(async || {
        let builder = Builder::new(&[&format!("runnable {K3S} amd64"), "registry"]).await?;
        let app = format!("{}/team/app", builder.mirror.url().replace("http://127.0.0.1", "localhost"));
        let import = |images: &str| {
            format!("export DISTRIBUTION_VERSION={K3S}; /node/install.sh; EXTRA_IMAGES='{images}' /node/import-images.sh")
        };
        builder.refuses("", &import(&format!("{app}:missing")), &format!("cannot pull {app}:missing")).await?;

        let digest = builder.run("grep -oE 'sha256:[0-9a-f]+' /mirror/v2/team/app/index.json").await?;
        let digest = digest.trim();
        builder.run(&import(&format!("{app} {app}:1@{digest}"))).await?;
        let stored = stored_images(&builder.guest, "/var/lib/rancher/k3s/agent").await?;
        assert_eq!(stored[1..], [format!("{app}:latest linux/amd64 free"), format!("{app}@{digest} linux/amd64 free")]);

        let names = "source /node/lib.sh; for name in nginx team/app:2 docker.io/nginx:3 a.test/b; do full_image_name $name; done";
        assert_eq!(
            builder.run(names).await?,
            "docker.io/library/nginx:latest\ndocker.io/team/app:2\ndocker.io/library/nginx:3\na.test/b:latest\n"
        );
        Ok(())
    })
    .await
}

#[tokio::test]
#[cfg_attr(not(feature = "root"), ignore = "needs root on amd64")]
async fn the_programs_of_a_k0s_before_1_36_are_unpacked_with_its_modification_time() -> Result<()> {
    isolated(async || {
        let guest = Guest::new().await?;
        let unpack = "python3 /node/unpack-k0s.py /k0s /unpacked";
        let bare = guest.run(&format!("cp /bin/true /k0s; {unpack}")).await.unwrap_err();
        assert!(bare.to_string().contains("embeds no containerd"), "{bare}");

        // An executable whose text names the programs, in place of as many letters of its help.
        let names = "bin/etcd.gzbin/kubelet.gzbin/containerd.gz";
        let pack = format!(
            "LC_ALL=C sed -i -E 's|Exit with a status code indicating success|{names}|' /k0s
            for name in containerd etcd kubelet; do echo $name | gzip >>/k0s; done; touch -d @1000 /k0s"
        );
        let show = "cd /unpacked; stat -c '%n %a %Y' *; cat *";
        let unpacked = guest.run(&format!("{pack}; {unpack}; {show}")).await?;
        assert_eq!(unpacked, "containerd 750 1000\nkubelet 750 1000\ncontainerd\nkubelet\n");

        let cut = guest.run(&format!("truncate --size -4 /k0s; {unpack}")).await.unwrap_err();
        assert!(cut.to_string().contains("holds fewer programs"), "{cut}");
        Ok(())
    })
    .await
}
