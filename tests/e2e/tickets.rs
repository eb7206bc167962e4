//! Who gets a join token, and for how long.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use slipway_lab::faults::{Fault, Rule};
use slipway_lab::host::{BOOT_FILE, Boot};
use slipway_lab::lab::JoinClient;
use slipway_lab::{Lab, Object, wait};

/// Polls of running actions go on whoever calls the scaler.
fn cloud_calls(lab: &Lab) -> usize {
    lab.hetzner.traffic().log().iter().filter(|exchange| !exchange.call.path.contains("/actions")).count()
}

in_the_lab!(only_the_first_caller_on_the_right_server_gets_a_token);
async fn only_the_first_caller_on_the_right_server_gets_a_token(lab: &Lab) -> Result<()> {
    lab.hosts.on_boot(|_, options| options.boot = Boot::Never);
    lab.apply_pool("workers", json!({"limits": {"minNodes": 2}})).await?;
    let scaler = lab.start_scaler().await?;
    let servers = lab.await_purchases(2).await?;
    let (caller, neighbour) =
        (JoinClient::of(lab, &scaler, &servers[0]).await?, JoinClient::of(lab, &scaler, &servers[1]).await?);
    assert_eq!(lab.join_tokens().await?, [], "no token exists yet, so user data holds none");
    let calls_before = cloud_calls(lab);

    let ticket = caller.request["caller"]["ticket"].as_str().context("no ticket")?;
    let forged = format!("{}{}", &ticket[..ticket.len() - 4], "0000");
    assert_eq!(caller.ask(json!({"ticket": forged})).await?, "BadTicket");
    assert_eq!(caller.ask(json!({"ticket": neighbour.request["caller"]["ticket"]})).await?, "BadTicket");
    assert_eq!(caller.ask(json!({"instanceId": servers[1].id.to_string()})).await?, "WrongInstance");
    assert_eq!(lab.join_tokens().await?, []);

    assert_eq!(caller.ask(json!({})).await?, "Granted");
    assert_eq!(caller.ask(json!({"nonce": "2".repeat(64)})).await?, "TicketUsed");
    assert_eq!(caller.ask(json!({})).await?, "Granted", "the same caller may ask again");
    assert_eq!(lab.join_tokens().await?.len(), 1);
    assert_eq!(cloud_calls(lab), calls_before);
    lab.await_event("Machine", "used this ticket first").await.map(drop)
}

in_the_lab!(an_expired_ticket_is_refused);
async fn an_expired_ticket_is_refused(lab: &Lab) -> Result<()> {
    lab.hosts.on_boot(|_, options| options.boot = Boot::Never);
    // The Machine must stay as it is past its deadline, as it would while no replica leads.
    let gives_up =
        Rule::when(|call| call.is("* /machines/*/status") && call.json()["status"]["phase"] == "Deleting");
    lab.proxy.traffic().inject(gives_up.fault(Fault::Refuse(503, "ServiceUnavailable")));
    lab.apply_pool(
        "workers",
        json!({"limits": {"minNodes": 1, "maxNodes": 1}, "boot": {"joinTimeout": "6s"}}),
    )
    .await?;
    let scaler = lab.start_scaler().await?;
    let server = lab.await_purchases(1).await?.remove(0);
    let caller = JoinClient::of(lab, &scaler, &server).await?;

    let overdue = |machine: &Object| {
        machine.text("/status/deadline").parse().is_ok_and(|end| jiff::Timestamp::now() > end)
    };
    lab.await_object("Machine", &server.name, "is past its deadline", overdue).await?;
    let calls_before = cloud_calls(lab);
    assert_eq!(caller.ask(json!({})).await?, "TicketExpired");
    assert_eq!(lab.join_tokens().await?, []);
    assert_eq!(cloud_calls(lab), calls_before);
    Ok(())
}

for_k3s_and_k0s!(an_agent_whose_reply_was_lost_joins_and_then_token_and_ticket_are_dead);
async fn an_agent_whose_reply_was_lost_joins_and_then_token_and_ticket_are_dead(lab: &Lab) -> Result<()> {
    let scaler = lab.start_scaler().await?;
    let victim = scaler.clone();
    let makes_token =
        Rule::when(|call| call.is("POST /secrets") && call.json()["type"] == "bootstrap.kubernetes.io/token");
    lab.proxy.traffic().inject(makes_token.times(1).after(move |_| victim.kill()));
    lab.apply_pool("workers", json!({"limits": {"minNodes": 1}})).await?;
    scaler.await_death().await?;
    lab.revive(&scaler).await?;

    lab.await_machines(1).await?;
    let server = lab.await_purchases(1).await?.remove(0);
    let host = lab.hosts.named(&server.name)?;
    let token = host.token().context("the distribution was given no token")?;
    let (_, secret) = token.split_once('.').context("malformed token")?;
    assert!(!server.user_data.contains(secret) && !host.log(BOOT_FILE).contains(secret));
    assert!(!server.user_data.contains(lab.hetzner.token()));

    let holder = lab.plane.api_as(&token).await?.client;
    wait::until("the API server rejects the token", async || {
        let answer = holder.apiserver_version().await;
        ensure!(
            matches!(&answer, Err(kube::Error::Api(status)) if status.code == 401),
            "it answers {answer:?}"
        );
        Ok(())
    })
    .await?;
    assert_eq!(lab.join_tokens().await?, []);
    assert_eq!(JoinClient::of(lab, &scaler, &server).await?.ask(json!({})).await?, "TicketUsed");
    Ok(())
}
