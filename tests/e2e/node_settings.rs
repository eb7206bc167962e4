//! What a pool adds to its nodes: files, registries, settings, and the Secrets behind them.

use anyhow::{Context, Result};
use base64::prelude::*;
use serde_json::{Value, json};
use slipway_lab::host::{Boot, COMMAND_LOG};
use slipway_lab::lab::{JoinClient, NAMESPACE};
use slipway_lab::{Distribution, Lab, Object};

const PASSWORD: &str = "correct \"horse\": battery";
const API_KEY: &str = "staple-4711";

pub async fn apply_secret(lab: &Lab, labels: Value) -> Result<()> {
    let data = json!({"username": "puller", "password": format!("{PASSWORD}\n"), "api-key": API_KEY});
    let metadata = json!({"name": "for-nodes", "namespace": NAMESPACE, "labels": labels});
    lab.api
        .apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}))
        .await
}

pub fn pool_with(agent: Value) -> Value {
    json!({"limits": {"minNodes": 1, "maxNodes": 1}, "boot": {"agent": agent}})
}

pub fn secret_file() -> Value {
    json!({"path": "/etc/app/key", "secretRef": {"name": "for-nodes", "key": "api-key"}})
}

pub async fn await_fault(lab: &Lab, pool: &str, text: &str) -> Result<()> {
    let says = |pool: &Object| pool.condition("Ready").is_some_and(|ready| ready.to_string().contains(text));
    lab.await_object("NodePool", pool, &format!("says {text:?}"), says).await.map(drop)
}

in_the_lab!(files_registries_and_settings_reach_the_node_and_secrets_only_the_node: k3s = K3s, k0s = K0s, rke2 = Rke2);
async fn files_registries_and_settings_reach_the_node_and_secrets_only_the_node(lab: &Lab) -> Result<()> {
    let script = "#!/bin/sh\necho \"$HOME\" 'a: b' \\\n\t%h\n";
    apply_secret(lab, json!({"slipway.dev/node-secret": "true"})).await?;
    let agent = json!({
        "files": [{"path": "/usr/local/bin/hello", "mode": "0755", "content": script}, secret_file()],
        "registries": [{"host": "registry.invalid", "mirrors": ["https://mirror.invalid"], "loginSecret": "for-nodes"}],
        "kubeletArgs": {"image-gc-high-threshold": 70, "serialize-image-pulls": false},
        "settings": {"debug": true},
        "extraUserData": {"write_files": [{"path": "/etc/motd", "content": "yes"}]},
    });
    lab.apply_pool("workers", pool_with(agent)).await?;
    let scaler = lab.start_scaler().await?;
    lab.await_machines(1).await?;

    let host = lab.await_host(0).await?;
    let files = [
        ("/usr/local/bin/hello", script, 0o755),
        ("/etc/app/key", API_KEY, 0o600),
        ("/etc/motd", "yes", 0o644),
    ];
    for (path, content, mode) in files {
        assert_eq!((host.disk.read(path)?.as_str(), host.disk.mode(path)?), (content, mode));
    }
    let settings = match lab.distribution() {
        Distribution::K0s => {
            assert!(
                host.log("/etc/k0s/certs.d/registry.invalid/hosts.toml").contains("https://mirror.invalid")
            );
            let logins = host.log("/etc/k0s/containerd.d/slipway-registries.toml");
            assert!(logins.contains(&format!("password = {PASSWORD:?}\n")), "{logins}");
            host.log(COMMAND_LOG).replace("--debug=", "debug: ")
        }
        rancher => {
            let registries: Value =
                serde_saphyr::from_str(&host.log(&format!("/etc/rancher/{rancher}/registries.yaml")))?;
            assert_eq!(registries["mirrors"]["registry.invalid"]["endpoint"][0], "https://mirror.invalid");
            assert_eq!(registries["configs"]["registry.invalid"]["auth"]["password"], PASSWORD);
            host.log(&format!("/etc/rancher/{rancher}/config.yaml"))
        }
    };
    for setting in ["image-gc-high-threshold=70", "serialize-image-pulls=false", "debug: true"] {
        assert!(settings.contains(setting), "{setting} is not in {settings}");
    }

    let mut shown =
        [lab.hetzner.servers()[0].user_data.clone(), scaler.log(), host.log(COMMAND_LOG)].concat();
    for kind in ["NodePool", "Machine", "Event", "Node"] {
        shown.extend(lab.api.list(kind).await?.iter().map(|object| object.0.to_string()));
    }
    assert!(!shown.contains("battery") && !shown.contains(API_KEY));
    let reads =
        lab.proxy.traffic().log().into_iter().map(|exchange| exchange.call).filter(|call| !call.is_write());
    for path in reads.map(|call| call.path).filter(|path| path.contains("/secrets")) {
        assert!(
            path.ends_with("/for-nodes") || path.ends_with("/cluster-autoscaler-join"),
            "the scaler read {path}"
        );
    }
    Ok(())
}

in_the_lab!(a_secret_goes_to_no_node_until_it_is_labelled_for_that);
async fn a_secret_goes_to_no_node_until_it_is_labelled_for_that(lab: &Lab) -> Result<()> {
    lab.hosts.on_boot(|_, options| options.boot = Boot::Never);
    lab.apply_pool("workers", pool_with(json!({"files": [secret_file()]}))).await?;
    let scaler = lab.scaler()?.flag("cloud-sync-interval", "1s").start().await?;
    await_fault(lab, "workers", "SecretMissing").await?;
    apply_secret(lab, json!({})).await?;
    await_fault(lab, "workers", "label it slipway.dev/node-secret=true").await?;
    assert_eq!(lab.purchases(), 0);

    apply_secret(lab, json!({"slipway.dev/node-secret": "true"})).await?;
    let caller = JoinClient::of(lab, &scaler, &lab.await_purchases(1).await?[0]).await?;
    // Changing the pool after the purchase is no way round the label.
    let theft =
        json!({"path": "/stolen", "secretRef": {"name": "cluster-autoscaler-join", "key": "ticket.key"}});
    lab.apply_pool("workers", pool_with(json!({"files": [theft]}))).await?;
    let answer =
        caller.post("/v1/join", json!({"capabilities": ["k3s", "private-network", "files"]})).await?;
    assert!(
        answer["message"].as_str().context("it was granted")?.contains("is not meant for nodes"),
        "{answer}"
    );
    assert_eq!(lab.join_tokens().await?, []);
    Ok(())
}

in_the_lab!(settings_that_cannot_work_stop_their_pool_before_it_buys: k0s = K0s);
async fn settings_that_cannot_work_stop_their_pool_before_it_buys(lab: &Lab) -> Result<()> {
    let cases = [
        (json!({"kubeletArgs": {"max-pods": 250}}), "use spec.node.maxPods"),
        (
            json!({"kubeletArgs": {"v": "2 --anonymous-auth=true"}}),
            "spec.boot.agent.kubeletArgs: k0s cannot pass spaces",
        ),
        (json!({"settings": {"labels": "a=b"}}), "spec.boot.agent.settings: Slipway sets labels itself"),
        (json!({"files": [{"path": "/etc/../x", "content": ""}]}), "spec.boot.agent.files"),
        (json!({"files": [{"path": "/x", "content": "", "mode": "rw"}]}), "spec.boot.agent.files[0].mode"),
        (json!({"scalerURLs": ["10.0.0.2:9443"]}), "spec.boot.agent.scalerURLs"),
        (json!({"externalIP": true}), "spec.boot.agent.externalIP"),
        (json!({"extraUserData": {"final_message": "x".repeat(32 * 1024)}}), "UserDataTooLarge"),
    ];
    for (index, (agent, _)) in cases.iter().enumerate() {
        lab.apply_pool(&format!("pool-{index}"), pool_with(agent.clone())).await?;
    }
    lab.start_scaler().await?;
    for (index, (_, complaint)) in cases.iter().enumerate() {
        await_fault(lab, &format!("pool-{index}"), complaint).await?;
    }
    assert_eq!(lab.purchases(), 0);
    Ok(())
}

in_the_lab!(a_private_only_node_joins_from_ignition_with_the_pools_route_and_dns);
async fn a_private_only_node_joins_from_ignition_with_the_pools_route_and_dns(lab: &Lab) -> Result<()> {
    lab.hetzner.edit("images", lab.snapshots.amd64, |image| {
        image["labels"]["slipway.dev/first-boot"] = json!("ignition")
    })?;
    let motd = json!({"path": "/etc/motd", "contents": {"source": format!("data:;base64,{}", BASE64_STANDARD.encode("hello"))}});
    let mut pool = pool_with(json!({
        "format": "ignition", "extraUserData": {"storage": {"files": [motd]}},
        "defaultRoute": "gateway", "nameservers": ["10.0.0.53"],
    }));
    pool["hetzner"] = json!({"publicIPv4": false, "publicIPv6": false});
    lab.apply_pool("workers", pool).await?;
    lab.start_scaler().await?;
    let machine = lab.await_machines(1).await?.remove(0);

    let host = lab.await_host(0).await?;
    assert_eq!([host.log("/etc/motd"), host.log("/etc/resolv.conf")], ["hello", "nameserver 10.0.0.53\n"]);
    assert!(
        host.log(COMMAND_LOG).contains("ip route replace default via 10.0.0.1 dev "),
        "{}",
        host.log(COMMAND_LOG)
    );
    let has_joined = |machine: &Object| machine.text("/status/boot/stage") == "Joined";
    lab.await_object("Machine", machine.name(), "shows the end of its join", has_joined).await.map(drop)
}

in_the_lab!(a_pools_images_to_pull_come_with_the_token);
async fn a_pools_images_to_pull_come_with_the_token(lab: &Lab) -> Result<()> {
    lab.hosts.on_boot(|_, options| options.boot = Boot::Never);
    lab.apply_pool("workers", pool_with(json!({"prePullImages": ["registry.invalid/app:1"]}))).await?;
    let scaler = lab.start_scaler().await?;
    let caller = JoinClient::of(lab, &scaler, &lab.await_purchases(1).await?[0]).await?;
    let answer =
        caller.post("/v1/join", json!({"capabilities": ["k3s", "private-network", "pre-pull"]})).await?;
    assert_eq!(answer["worker"]["prePullImages"], json!(["registry.invalid/app:1"]));
    Ok(())
}

in_the_lab!(an_agent_that_would_drop_a_setting_is_refused_with_that_reason);
async fn an_agent_that_would_drop_a_setting_is_refused_with_that_reason(lab: &Lab) -> Result<()> {
    lab.hosts.on_boot(|_, options| options.boot = Boot::Never);
    lab.apply_pool(
        "workers",
        pool_with(json!({"nameservers": ["10.0.0.53"], "files": [{"path": "/x", "content": ""}]})),
    )
    .await?;
    let scaler = lab.start_scaler().await?;
    let server = lab.await_purchases(1).await?.remove(0);

    assert_eq!(JoinClient::of(lab, &scaler, &server).await?.ask(json!({})).await?, "MissingCapability");
    let reason =
        "the pool needs files, nameservers, which the image's agent (0.1.0) lacks; build a new image";
    assert_eq!(lab.api.get("Machine", &server.name).await?.text("/status/boot/failure"), reason);
    assert_eq!(lab.join_tokens().await?, []);
    lab.await_event("Machine", reason).await.map(drop)
}

in_the_lab!(the_newest_snapshot_that_can_join_is_chosen_and_a_lagging_one_draws_a_warning);
async fn the_newest_snapshot_that_can_join_is_chosen_and_a_lagging_one_draws_a_warning(
    lab: &Lab,
) -> Result<()> {
    let minor: u32 = lab.plane.release().split('.').nth(1).context("no minor")?.parse()?;
    let too_new = lab.add_snapshot("amd64", std::time::Duration::from_secs(60));
    for (image, minor) in [(too_new, minor + 1), (lab.snapshots.amd64, minor - 2)] {
        let version = json!(format!("v1.{minor}.0_k3s1"));
        lab.hetzner
            .edit("images", image, |image| image["labels"]["slipway.dev/distribution-version"] = version)?;
    }
    lab.apply_pool("workers", pool_with(json!({}))).await?;
    lab.start_scaler().await?;

    assert_eq!(lab.await_purchases(1).await?[0].image, lab.snapshots.amd64);
    let warns = |pool: &Object| {
        pool.condition("Degraded").is_some_and(|it| it.to_string().contains("build a newer image"))
    };
    lab.await_object("NodePool", "workers", "warns of its image", warns).await.map(drop)
}
