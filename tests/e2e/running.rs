//! `slipway run` as an operator sees it: metrics, health, a dry run, and a cluster that is not set up.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use slipway_lab::lab::Scaler;
use slipway_lab::{Lab, wait};

async fn await_log(scaler: &Scaler, text: &str) -> Result<()> {
    wait::until(&format!("the log says {text:?}"), async || {
        ensure!(scaler.log().contains(text));
        Ok(())
    })
    .await
}

/// The value of the sample whose line begins so.
fn sample(metrics: &str, series: &str) -> Result<f64> {
    let line =
        metrics.lines().find(|line| line.starts_with(series)).with_context(|| format!("no {series}"))?;
    Ok(line.rsplit(' ').next().unwrap_or_default().parse()?)
}

in_the_lab!(status_metrics_and_json_logs_show_what_was_bought);
async fn status_metrics_and_json_logs_show_what_was_bought(lab: &Lab) -> Result<()> {
    lab.apply_pool("workers", json!({"limits": {"maxNodes": 7, "maxMonthlyCost": 50}})).await?;
    let scaler = lab.scaler()?.flag("log-format", "json").start().await?;
    lab.deploy("web", 1, "1", json!({})).await?;
    let machine = lab.await_machines(1).await?.remove(0);
    let monthly: f64 = machine.text("/spec/price/monthly").parse()?;

    let pool = lab
        .await_object("NodePool", "workers", "counts its node", |pool| pool["status"]["nodes"] == 1)
        .await?;
    assert_eq!(pool.text("/status/monthlyCost"), format!("{monthly:.2} EUR"));
    assert_eq!(scaler.get("/health-check").await?, "OK");
    let metrics = scaler.get("/metrics").await?;
    for (series, value) in [
        ("slipway_leader", 1.0),
        ("cluster_autoscaler_scaled_up_nodes_total", 1.0),
        ("cluster_autoscaler_cluster_safe_to_autoscale", 1.0),
        (r#"cluster_autoscaler_node_group_max_count{node_group="workers"}"#, 7.0),
        (r#"slipway_machines{pool="workers",phase="Ready"}"#, 1.0),
        (r#"slipway_monthly_cost{pool="workers",currency="EUR"}"#, monthly),
        (r#"slipway_monthly_cost_limit{pool="workers"}"#, 50.0),
        (r#"slipway_phase_duration_seconds_count{phase="Requested"}"#, 1.0),
    ] {
        assert_eq!(sample(&metrics, series)?, value, "{series}");
    }
    slipway_lab::wait::until("each stage of the boot is timed once", async || {
        let metrics = scaler.get("/metrics").await?;
        let counts =
            metrics.lines().filter(|line| line.starts_with("slipway_boot_stage_duration_seconds_count"));
        anyhow::ensure!(counts.filter(|line| line.ends_with(" 1")).count() == 7, "{metrics}");
        Ok(())
    })
    .await?;
    assert!(sample(&metrics, r#"slipway_image_age_seconds{pool="workers""#)? >= 3600.0);
    let lines =
        scaler.log().lines().map(serde_json::from_str).collect::<Result<Vec<serde_json::Value>, _>>()?;
    assert!(lines.iter().any(|line| line["name"] == machine.name()));
    Ok(())
}

in_the_lab!(a_dry_run_says_what_it_would_buy_and_writes_nothing);
async fn a_dry_run_says_what_it_would_buy_and_writes_nothing(lab: &Lab) -> Result<()> {
    lab.apply_pool("workers", json!({})).await?;
    lab.deploy("web", 1, "1", json!({})).await?;
    let scaler = lab.scaler()?.flag("dry-run", true).start().await?;
    await_log(&scaler, "would buy").await?;
    scaler.stop().await?;

    let calls = [lab.proxy.traffic().log(), lab.hetzner.traffic().log()].concat();
    let writes: Vec<_> = calls.iter().filter(|it| it.call.is_write()).map(|it| &it.call.path).collect();
    assert!(writes.is_empty(), "{writes:?}");
    Ok(())
}

in_the_lab!(a_scaler_without_its_crds_names_the_fix_and_starts_once_they_are_there);
async fn a_scaler_without_its_crds_names_the_fix_and_starts_once_they_are_there(lab: &Lab) -> Result<()> {
    lab.api.delete("CustomResourceDefinition", "machines.slipway.dev").await?;
    wait::until("the CRD is gone", async || {
        ensure!(lab.api.get("CustomResourceDefinition", "machines.slipway.dev").await.is_err());
        Ok(())
    })
    .await?;
    let scaler = lab.start_scaler().await?;
    await_log(&scaler, "apply the CRDs and RBAC as `slipway check` says").await?;

    lab.install_crds().await?;
    lab.apply_pool("workers", json!({"limits": {"minNodes": 1}})).await?;
    lab.await_machines(1).await.map(drop)
}

in_the_lab!(an_object_that_does_not_decode_stops_no_watch);
async fn an_object_that_does_not_decode_stops_no_watch(lab: &Lab) -> Result<()> {
    let scaler = lab.start_scaler().await?;
    // The API server checks the form of a time more loosely than the scaler reads it.
    lab.apply_pool("odd", json!({"scaler": "another"})).await?;
    let image = json!({"architecture": "amd64", "id": "1", "created": "9999-12-31T23:59:59Z"});
    lab.api.patch_status("NodePool", "odd", json!({"images": [image]})).await?;
    await_log(&scaler, "cannot read NodePool odd").await?;
    scaler.stop().await?;
    scaler.restart().await?;

    lab.apply_pool("workers", json!({"limits": {"minNodes": 1}})).await?;
    lab.await_machines(1).await.map(drop)
}
