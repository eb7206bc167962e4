//! Today's scaler takes over from the first release, whose roles, CRDs and node image stay.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use slipway_lab::lab::Scaler;
use slipway_lab::{Distribution, Lab, scratch, tools, wait};

use crate::old_images::add_released_image;

/// Long enough for a rollout to begin, and for a retry loop to show.
const QUIET: Duration = Duration::from_secs(10);

#[tokio::test]
#[ignore = "needs the first release's programs, which `make test-upgrade` builds"]
async fn from_the_first_release_no_node_is_replaced() -> Result<()> {
    let release = std::env::var_os("SLIPWAY_FIRST_RELEASE").context("SLIPWAY_FIRST_RELEASE is not set")?;
    for distribution in [Distribution::K3s, Distribution::K0s] {
        Lab::run(distribution, async |lab| upgrade(lab, Path::new(&release)).await).await?;
    }
    Ok(())
}

async fn upgrade(lab: &Lab, release: &Path) -> Result<()> {
    let program = install(lab, release).await?;
    lab.apply_pool("workers", json!({"disruption": {"loadBalancerDelay": null}})).await?;
    let scaler = lab.scaler()?.program(program.clone()).start().await?;
    lab.deploy("web", 2, "1500m", json!({})).await?;
    lab.await_running("web", 2).await?;
    lab.await_machines(2).await?;

    // The third server gets its ticket from the old scaler, and boots while that is replaced.
    lab.scale("web", 3).await?;
    lab.await_purchases(3).await?;
    scaler.stop().await?;
    let old_log = scaler.log().len();
    std::fs::remove_file(&program)?;
    symlink(tools::built("slipway")?, &program)?;
    scaler.restart().await?;
    let servers = lab.hetzner.servers().into_iter().map(|server| server.name).collect();
    stays_as_it_is(lab, &servers, 3).await?;

    lab.scale("web", 4).await?;
    lab.await_running("web", 4).await?;
    lab.await_machines(4).await?;
    lab.scale("web", 2).await?;
    let servers = lab.await_machines(2).await?.iter().map(|it| it.name().to_owned()).collect();
    missing_rights_are_tried_and_reported_once(lab, &scaler, old_log);

    lab.install_crds().await?;
    stays_as_it_is(lab, &servers, 4).await?;
    scaler.stop().await?;
    scaler.restart().await?;
    stays_as_it_is(lab, &servers, 4).await?;
    lab.scale("web", 0).await?;
    lab.await_nothing_left().await
}

/// Returns a link to the release's scaler, so that another program can follow it on the same ports.
async fn install(lab: &Lab, release: &Path) -> Result<PathBuf> {
    let read = |path| std::fs::read_to_string(release.join(path));
    lab.api.apply(read("scaler/chart/crds/slipway.yaml")?).await?;
    lab.install_roles_of(&read("scaler/chart/manifests/slipway.yaml")?).await?;
    add_released_image(lab);
    let agent = release.join("target/debug/slipway-agent");
    lab.hosts.on_boot(move |_, options| {
        (options.agent, options.delay) = (Some(agent.clone()), Duration::from_secs(2));
    });
    let link = scratch::directory("upgrade")?.join("slipway");
    symlink(release.join("target/debug/slipway"), &link)?;
    Ok(link)
}

/// Each server runs a pod. None is replaced, and no Machine or pool is written over and over.
async fn stays_as_it_is(lab: &Lab, servers: &BTreeSet<String>, purchases: usize) -> Result<()> {
    lab.await_running("web", servers.len()).await?;
    lab.await_machines(servers.len()).await?;
    let writes = || {
        let log = lab.proxy.traffic().log();
        log.iter().filter(|it| it.call.is_write() && it.call.path.starts_with("/apis/slipway.dev/")).count()
    };
    let earlier = writes();
    wait::holds("the nodes stay", QUIET, async || {
        let now: BTreeSet<_> = lab.hetzner.servers().into_iter().map(|server| server.name).collect();
        ensure!(now == *servers && lab.purchases() == purchases, "the servers are {now:?}");
        let pool = lab.api.get("NodePool", "workers").await?;
        ensure!(pool.is("Ready") && !pool.is("Rolling"), "the pool is {pool:?}");
        Ok(())
    })
    .await?;
    let written = writes() - earlier;
    ensure!(written <= 3 * (servers.len() + 1), "Machines and the pool were written {written} times");
    Ok(())
}

fn missing_rights_are_tried_and_reported_once(lab: &Lab, scaler: &Scaler, old_log: usize) {
    let log = &scaler.log()[old_log..];
    for line in
        ["nodes are bought only for pods that exist", "pods are not steered", "no cost ledger is kept"]
    {
        assert_eq!(log.matches(line).count(), 1, "{line}");
    }
    let mut refused = BTreeSet::new();
    for exchange in lab.proxy.traffic().log().into_iter().filter(|it| it.status == Some(403)) {
        assert!(refused.insert(exchange.call.path.clone()), "{} was tried again", exchange.call.path);
    }
    assert!(!refused.is_empty(), "the scaler has today's roles");
}
