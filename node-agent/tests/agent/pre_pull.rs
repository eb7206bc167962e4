//! Images that a pool wants pulled, against a runtime that speaks the CRI's gRPC.

use std::sync::mpsc;

use http::{HeaderMap, Response};
use serde_json::json;
use tokio::net::UnixListener;

use crate::server::{Server, granting};

const SOCKET: &str = "run/k3s/containerd/containerd.sock";

/// Answers one call, and returns its path and its body.
async fn answer(listener: &UnixListener, succeeds: bool) -> (String, Vec<u8>) {
    let mut connection = h2::server::handshake(listener.accept().await.unwrap().0).await.unwrap();
    let (mut request, mut respond) = connection.accept().await.unwrap().unwrap();
    let served = tokio::spawn(async move { connection.accept().await.is_none() });
    let body = request.body_mut().data().await.unwrap().unwrap().to_vec();
    if succeeds {
        let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
        respond.send_response(Response::new(()), false).unwrap().send_trailers(trailers).unwrap();
    } else {
        let failure = Response::builder().header("grpc-status", 5).header("grpc-message", "not found");
        respond.send_response(failure.body(()).unwrap(), true).unwrap();
    }
    served.await.unwrap();
    (request.uri().path().to_owned(), body)
}

#[tokio::test]
async fn images_are_pulled_before_the_node_registers_and_a_failure_stops_nothing() {
    let (pulled, is_pulled) = mpsc::channel();
    let (reports, reported) = mpsc::channel();
    let server = Server::new(move |call| {
        let _ = call.route.ends_with("report").then(|| reports.send(()));
        granting(json!({ "prePullImages": ["absent", "app:1"] }), is_pulled.try_recv().is_ok())
    });
    let socket = server.path(SOCKET);
    let agent = std::thread::spawn(move || server.agent("run"));
    // The runtime comes up only after the agent has started the unit.
    reported.recv().unwrap();
    std::fs::create_dir_all(socket.parent().unwrap()).unwrap();
    let listener = UnixListener::bind(socket).unwrap();
    answer(&listener, false).await;
    let (path, body) = answer(&listener, true).await;
    pulled.send(()).unwrap();

    assert_eq!(
        (path.as_str(), &body[..]),
        ("/runtime.v1.ImageService/PullImage", &b"\0\0\0\0\x09\x0a\x07\x0a\x05app:1"[..])
    );
    let outcome = agent.join().unwrap();
    let said = ["cannot pull absent: not found", "pulled app:1"].map(|line| outcome.output.contains(line));
    assert_eq!((outcome.succeeded, said), (true, [true; 2]), "{}", outcome.output);
}

#[test]
fn without_a_runtime_the_agent_still_ends_once_the_node_has_joined() {
    let outcome = Server::new(|_| granting(json!({ "prePullImages": ["app:1"] }), true)).agent("run");
    assert!(
        outcome.succeeded && outcome.output.contains("no container runtime listens"),
        "{}",
        outcome.output
    );
}
