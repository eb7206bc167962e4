//! The scaler's Secret: made once, renewed in time, never replaced in silence.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use base64::prelude::*;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair, date_time_ymd};
use serde_json::json;
use slipway_lab::faults::{Fault, Rule};
use slipway_lab::host::{BOOT_FILE, Boot};
use slipway_lab::lab::JoinClient;
use slipway_lab::{Lab, Object, wait};

const SECRET: &str = "kube-system/cluster-autoscaler-join";

fn entry(secret: &Object, key: &str) -> Result<String> {
    Ok(String::from_utf8(BASE64_STANDARD.decode(secret.text(&format!("/data/{key}")))?)?)
}

async fn await_pool_fault(lab: &Lab, reason: &str) -> Result<()> {
    let says = |pool: &Object| pool.condition("Ready").is_some_and(|ready| ready["reason"] == reason);
    lab.await_object("NodePool", "workers", &format!("says {reason}"), says).await.map(drop)
}

in_the_lab!(replicas_that_both_find_no_secret_end_up_with_the_same_keys);
async fn replicas_that_both_find_no_secret_end_up_with_the_same_keys(lab: &Lab) -> Result<()> {
    lab.hosts.on_boot(|_, options| options.boot = Boot::Never);
    // Each replica's first look is made to miss, however far apart they start.
    let looks = Rule::on("GET /secrets/cluster-autoscaler-join").times(2);
    lab.proxy.traffic().inject(looks.fault(Fault::Refuse(404, "NotFound")));
    let replicas = lab.scaler()?.start_replicas::<2>().await?;
    wait::until("both have tried to make the Secret", async || {
        ensure!(lab.proxy.traffic().calls("POST /secrets").len() == 2, "they have not");
        Ok(())
    })
    .await?;
    lab.apply_pool("workers", json!({"limits": {"minNodes": 1}})).await?;
    let server = lab.await_purchases(1).await?.remove(0);

    // Two callers with one ticket, one at each replica, at the same moment.
    let [one, other] = [
        JoinClient::of(lab, &replicas[0], &server).await?,
        JoinClient::of(lab, &replicas[1], &server).await?,
    ];
    lab.proxy
        .traffic()
        .inject(Rule::on("GET /machines/*").times(2).fault(Fault::DelayReply(Duration::from_secs(1))));
    let (first, second) = tokio::try_join!(one.ask(json!({})), other.ask(json!({"nonce": "2".repeat(64)})))?;
    let mut answers = [first, second];
    answers.sort();
    assert_eq!(answers, ["Granted", "TicketUsed"]);
    assert_eq!(lab.join_tokens().await?.len(), 1);
    Ok(())
}

in_the_lab!(a_node_that_boots_with_the_old_ca_joins_after_its_renewal);
async fn a_node_that_boots_with_the_old_ca_joins_after_its_renewal(lab: &Lab) -> Result<()> {
    let (key, mut parameters) = (KeyPair::generate()?, CertificateParams::default());
    parameters.distinguished_name.push(DnType::CommonName, "Slipway join CA");
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters.not_after = date_time_ymd(i32::from(jiff::Zoned::now().year()), 12, 31);
    let old_ca = parameters.self_signed(&key)?.pem();
    let data = json!({"ca.crt": old_ca, "ca.key": key.serialize_pem(), "ticket.key": "k".repeat(32)});
    let metadata = json!({"name": "cluster-autoscaler-join", "namespace": "kube-system"});
    lab.api
        .apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}))
        .await?;
    // Renewal fails until the server has been ordered.
    let is_ordered = Arc::new(Mutex::new(false));
    let ordered = is_ordered.clone();
    lab.hetzner.traffic().inject(Rule::on("POST /servers").before(move |_| *ordered.lock().unwrap() = true));
    let renews = Rule::when(move |call| call.is("PUT /secrets/*") && !*is_ordered.lock().unwrap());
    lab.proxy.traffic().inject(renews.fault(Fault::Refuse(500, "InternalError")));
    lab.hosts.on_boot(|_, options| options.boot = Boot::Never);
    lab.apply_pool("workers", json!({"limits": {"minNodes": 1}})).await?;
    let scaler = lab.start_scaler().await?;
    let host = lab.await_host(0).await?;

    scaler.restart().await?;
    lab.await_event("Secret", "JoinCARenewed").await?;
    assert_ne!(entry(&lab.api.get("Secret", SECRET).await?, "ca.crt")?, old_ca);
    lab.hosts.on_boot(|_, _| {});
    lab.hetzner.act(lab.hetzner.servers()[0].id, "reboot")?;
    lab.await_machines(1).await?;
    assert_eq!(serde_json::from_str::<serde_json::Value>(&host.log(BOOT_FILE))?["ca"], old_ca);
    assert_eq!(lab.purchases(), 1);
    Ok(())
}

in_the_lab!(a_deleted_secret_is_replaced_only_when_no_server_needs_it_and_with_a_warning);
async fn a_deleted_secret_is_replaced_only_when_no_server_needs_it_and_with_a_warning(
    lab: &Lab,
) -> Result<()> {
    lab.hosts.on_boot(|_, options| options.boot = Boot::Never);
    lab.apply_pool("workers", json!({"limits": {"minNodes": 1}})).await?;
    lab.scaler()?.flag("cloud-sync-interval", "1s").start().await?;
    lab.await_host(0).await?;
    let old = lab.api.get("Secret", SECRET).await?;

    lab.api.delete("Secret", SECRET).await?;
    await_pool_fault(lab, "JoinKeysMissing").await?;
    assert!(lab.api.get("Secret", SECRET).await.is_err());
    lab.hosts.on_boot(|_, _| {});
    lab.hetzner.act(lab.hetzner.servers()[0].id, "reboot")?;
    lab.await_machines(1).await?;

    assert_eq!(lab.await_event("Secret", "JoinKeysReplaced").await?["type"], "Warning");
    assert_ne!(entry(&lab.api.get("Secret", SECRET).await?, "ticket.key")?, entry(&old, "ticket.key")?);
    lab.apply_pool("workers", json!({"limits": {"minNodes": 2}})).await?;
    lab.await_machines(2).await.map(drop)
}

in_the_lab!(a_damaged_secret_is_reported_and_left_as_it_is);
async fn a_damaged_secret_is_reported_and_left_as_it_is(lab: &Lab) -> Result<()> {
    let metadata = json!({"name": "cluster-autoscaler-join", "namespace": "kube-system"});
    lab.api.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"ca.crt": "?"}})).await?;
    let damaged = lab.api.get("Secret", SECRET).await?;
    lab.apply_pool("workers", json!({"limits": {"minNodes": 1}})).await?;
    lab.start_scaler().await?;

    await_pool_fault(lab, "JoinKeysDamaged").await?;
    assert_eq!((lab.api.get("Secret", SECRET).await?, lab.purchases()), (damaged, 0));
    Ok(())
}
