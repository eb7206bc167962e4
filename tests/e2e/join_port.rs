//! The join port under junk, slow clients and stolen tickets. All traffic goes to the lab's own scaler on
//! loopback, and is bounded by count.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use slipway_lab::host::Boot;
use slipway_lab::lab::{JoinClient, Scaler};
use slipway_lab::{Lab, wait};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// The scaler's stated limit.
const PLACES: usize = 768;
const SLOW_CLIENTS: usize = PLACES + 100;

/// A scaler, and someone with the user data of its one server, which does not boot.
async fn scaler_and_caller(lab: &Lab) -> Result<(Scaler, JoinClient)> {
    lab.hosts.on_boot(|_, options| options.boot = Boot::Never);
    lab.apply_pool("workers", json!({"limits": {"minNodes": 1}})).await?;
    let scaler = lab.scaler()?.flag("cloud-sync-interval", "1h").start().await?;
    let caller = JoinClient::of(lab, &scaler, &lab.await_purchases(1).await?[0]).await?;
    Ok((scaler, caller))
}

async fn outcomes(scaler: &Scaler, outcome: &str) -> Result<usize> {
    let prefix = format!("slipway_join_requests_total{{outcome=\"{outcome}\"}} ");
    Ok(scaler
        .get("/metrics")
        .await?
        .lines()
        .find_map(|line| line.strip_prefix(&prefix))
        .unwrap_or("0")
        .parse()?)
}

/// Calls that a join would make. The Lease, Events, the planner's writes and the minutely look at the
/// scaler's own Secret go on whoever calls.
fn join_calls(lab: &Lab) -> usize {
    let kubernetes = ["GET /machines/*", "GET /nodepools/*", "POST /secrets"]
        .map(|call| lab.proxy.traffic().calls(call).len());
    let cloud = lab
        .hetzner
        .traffic()
        .log()
        .iter()
        .filter(|exchange| !exchange.call.path.contains("/actions"))
        .count();
    kubernetes.iter().sum::<usize>() + cloud
}

async fn connect_and_send(scaler: &Scaler, bytes: &[u8]) -> Result<TcpStream> {
    let mut stream = TcpStream::connect(("127.0.0.1", scaler.join_port())).await?;
    // The scaler may hang up before all is written.
    let _ = stream.write_all(bytes).await;
    Ok(stream)
}

/// Starts a TLS record of 16 KiB and never finishes it.
async fn slow_client(scaler: &Scaler) -> Result<TcpStream> {
    connect_and_send(scaler, &[&[0x16, 3, 1, 0x40, 0][..], &[1; 16_000]].concat()).await
}

async fn await_hang_up(mut stream: TcpStream) -> Result<()> {
    let mut rest = Vec::new();
    let closed = tokio::time::timeout(Duration::from_secs(120), stream.read_to_end(&mut rest));
    closed.await.map(drop).context("the scaler kept the connection open")
}

fn peak_mebibytes(scaler: &Scaler) -> Result<u64> {
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", scaler.process_id().context("it has ended")?))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
    Ok(line.trim_end_matches("kB").trim().parse::<u64>()? / 1024)
}

in_the_lab!(junk_is_refused_without_a_kubernetes_or_cloud_call);
async fn junk_is_refused_without_a_kubernetes_or_cloud_call(lab: &Lab) -> Result<()> {
    let (scaler, caller) = scaler_and_caller(lab).await?;
    let (calls_before, all_calls_before) = (join_calls(lab), lab.proxy.traffic().log().len());

    let post = |path, body: String| caller.client.post(caller.url(path)).body(body).send();
    assert_eq!(post("/v1/join", "[".repeat(10_000)).await?.status(), 400);
    assert_eq!(post("/v1/report", "{}".into()).await?.status(), 400);
    assert_eq!(post("/v1/../metrics", String::new()).await?.status(), 404);
    assert_eq!(caller.ask(json!({"nonce": "short"})).await?, "Malformed");
    // A refusal may overtake the rest of the request, which the client then sees as a reset.
    let too_large = post("/v1/join", " ".repeat(16 * 1024 + 1)).await;
    assert!(too_large.is_err() || too_large?.status() == 413);
    let long_header = caller.client.get(caller.url("/v1/ping")).header("x", "x".repeat(20_000)).send().await;
    assert!(long_header.is_err() || long_header?.status() == 431);
    for bytes in [&b"GET / HTTP/1.1\r\n\r\n"[..], &[0xff; 4096], &[0x16, 3, 1, 0, 4, 1, 0, 0, 0]] {
        await_hang_up(connect_and_send(&scaler, bytes).await?).await?;
    }
    let forge = async |number: usize| {
        let answer = caller
            .ask(json!({"machine": format!("../../secrets/{number}"), "ticket": format!("{number}.00")}))
            .await?;
        ensure!(answer == "BadTicket", "a forged ticket got {answer}");
        Ok(())
    };
    stream::iter(0..300).map(forge).buffer_unordered(8).try_collect::<()>().await?;

    assert_eq!((outcomes(&scaler, "BadTicket").await?, outcomes(&scaler, "TooLarge").await?), (300, 1));
    assert_eq!(join_calls(lab), calls_before);
    let others = lab.proxy.traffic().log().split_off(all_calls_before);
    let others: Vec<_> =
        others.iter().map(|it| &it.call.path).filter(|path| !path.contains("/leases")).collect();
    assert!(others.len() < 30, "only the scaler's own chores may go on: {others:?}");
    assert_eq!(caller.ask(json!({})).await?, "Granted");
    assert!(join_calls(lab) > calls_before, "a real join is counted");
    Ok(())
}

in_the_lab!(a_node_joins_while_slow_clients_from_its_own_address_hold_every_place);
async fn a_node_joins_while_slow_clients_from_its_own_address_hold_every_place(lab: &Lab) -> Result<()> {
    // Desktops allow a process 1,024 files, which this test would share with the others.
    let this_process = format!("--pid={}", std::process::id());
    std::process::Command::new("prlimit").args([&this_process, "--nofile=8192:"]).output()?;
    let (scaler, _) = scaler_and_caller(lab).await?;
    let memory_before = peak_mebibytes(&scaler)?;
    let mut slow = try_join_all((0..SLOW_CLIENTS).map(|_| slow_client(&scaler))).await?;
    wait::until("every place is taken", async || {
        ensure!(outcomes(&scaler, "Evicted").await? > 0, "nobody has had to make room");
        Ok(())
    })
    .await?;

    lab.hosts.on_boot(|_, _| {});
    lab.hetzner.act(lab.hetzner.servers()[0].id, "reboot")?;
    // New ones keep coming, faster than the old ones time out.
    let keep_flooding = async {
        for number in 0..20_000 {
            slow[number % SLOW_CLIENTS] = slow_client(&scaler).await?;
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        anyhow::bail!("the flood ended before the node joined")
    };
    tokio::select! {
        joined = lab.await_machines(1) => joined?,
        ended = keep_flooding => ended?,
    };

    for stream in slow {
        await_hang_up(stream).await?;
    }
    assert!(outcomes(&scaler, "TimedOut").await? > 0);
    let growth = peak_mebibytes(&scaler)? - memory_before;
    assert!(growth < 64, "the scaler grew by {growth} MiB");
    Ok(())
}

in_the_lab!(a_stolen_ticket_is_no_way_to_load_the_api_server);
async fn a_stolen_ticket_is_no_way_to_load_the_api_server(lab: &Lab) -> Result<()> {
    let (_, caller) = scaler_and_caller(lab).await?;
    assert_eq!(caller.ask(json!({})).await?, "Granted");
    let (calls_before, started) = (join_calls(lab), std::time::Instant::now());

    let replay = |number: usize| caller.ask(json!({"nonce": format!("{number:064}")}));
    let answers: Vec<_> = stream::iter(0..200).map(replay).buffer_unordered(8).try_collect().await?;

    assert!(
        answers.iter().all(|answer| answer == "TicketUsed" || answer == "TooManyRequests"),
        "{answers:?}"
    );
    let allowed = 30 + started.elapsed().as_secs() as usize + 1;
    assert!(join_calls(lab) - calls_before <= allowed);
    lab.await_event("Machine", "JoinRefused").await?;
    let events = lab.api.list("Event").await?;
    assert_eq!(events.iter().filter(|event| event["reason"] == "JoinRefused").count(), 1);
    Ok(())
}

in_the_lab!(what_a_node_reports_stays_text);
async fn what_a_node_reports_stays_text(lab: &Lab) -> Result<()> {
    let (scaler, caller) = scaler_and_caller(lab).await?;
    let hostile = "\u{1b}]0;title\u{7}\r\nphase: Ready\", \"nodeName\": \"x\u{202e}";
    let report = json!({"stage": hostile, "problem": hostile, "log": [hostile], "failed": true});
    assert_eq!(caller.post("/v1/report", report).await?, json!({"registered": false}));

    let written_out = r#"\u{1b}]0;title\u{7}\r\nphase: Ready", "nodeName": "x\u{202e}"#;
    let machine = lab.api.list("Machine").await?.remove(0);
    assert_eq!(machine.text("/status/boot/failure"), format!("{written_out}\n  | {written_out}"));
    assert!(machine["status"]["nodeName"].is_null());
    let event = lab.await_event("Machine", "JoinFailed").await?;
    for shown in [machine.text("/status/boot/stage"), event.text("/message"), &scaler.log()] {
        assert!(
            !shown.contains(['\u{1b}', '\u{7}', '\r', '\u{202e}']) && !shown.contains("\nphase"),
            "{shown}"
        );
    }
    Ok(())
}
