//! Starts and stops the pods of every live node. One watch serves them all, which keeps nodes cheap.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use crate::http::Task;

/// A pod with this annotation runs but never becomes Ready.
pub const NEVER_READY: &str = "lab.test/never-ready";
/// A pod with this annotation takes its whole grace period to stop.
pub const IGNORES_SIGTERM: &str = "lab.test/ignores-sigterm";

#[derive(Default)]
struct State {
    /// How many kubelets run under each node name.
    live: HashMap<String, usize>,
    /// By UID, the bound pods that wait to be started or stopped.
    waiting: HashMap<String, Pod>,
}

pub struct PodRunner {
    state: Arc<Mutex<State>>,
    _tasks: [Task; 2],
}

/// A node's pods are served until this is dropped.
pub struct Presence(Arc<Mutex<State>>, String);

impl PodRunner {
    pub fn start(client: Client) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let tasks =
            [Task::spawn(watch(client.clone(), state.clone())), Task::spawn(work(client, state.clone()))];
        Self { state, _tasks: tasks }
    }

    pub(super) fn serve(&self, node: &str) -> Presence {
        *self.state.lock().unwrap().live.entry(node.to_owned()).or_default() += 1;
        Presence(self.state.clone(), node.to_owned())
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.0.lock().unwrap().live.entry(self.1.clone()).and_modify(|count| *count -= 1);
    }
}

async fn watch(client: Client, state: Arc<Mutex<State>>) {
    let mut events =
        watcher(Api::<Pod>::all(client), watcher::Config::default().fields("spec.nodeName!=")).boxed();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Apply(pod) | Event::InitApply(pod)) if needs_kubelet(&pod) => {
                state.lock().unwrap().waiting.insert(pod.uid().unwrap_or_default(), pod);
            }
            Ok(Event::Apply(pod) | Event::InitApply(pod) | Event::Delete(pod)) => {
                state.lock().unwrap().waiting.remove(&pod.uid().unwrap_or_default());
            }
            Ok(Event::Init) => state.lock().unwrap().waiting.clear(),
            Ok(Event::InitDone) => {}
            Err(_) => tokio::time::sleep(Duration::from_millis(500)).await,
        }
    }
}

fn needs_kubelet(pod: &Pod) -> bool {
    let status = pod.status.clone().unwrap_or_default();
    let ready = status.conditions.iter().flatten().any(|it| it.type_ == "Ready" && it.status == "True");
    pod.metadata.deletion_timestamp.is_some()
        || match status.phase.as_deref() {
            Some("Succeeded" | "Failed") => false,
            Some("Running") => !ready && !pod.annotations().contains_key(NEVER_READY),
            _ => true,
        }
}

async fn work(client: Client, state: Arc<Mutex<State>>) {
    loop {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let due: Vec<_> = {
            let State { live, waiting } = &mut *state.lock().unwrap();
            let on_live_node = |pod: &Pod| {
                let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref());
                node.and_then(|node| live.get(node)).is_some_and(|count| *count > 0)
            };
            waiting.extract_if(|_, pod| on_live_node(pod) && !lingers(pod)).collect()
        };
        let (client, state) = (&client, &state);
        let settled = futures::stream::iter(due).for_each_concurrent(16, |(uid, pod)| async move {
            match settle(client, &pod).await {
                Err(kube::Error::Api(status)) if [404, 409, 422].contains(&status.code) => {}
                Err(_) => _ = state.lock().unwrap().waiting.entry(uid).or_insert(pod),
                Ok(()) => {}
            }
        });
        settled.await;
    }
}

fn lingers(pod: &Pod) -> bool {
    let grace_ends = pod.metadata.deletion_timestamp.as_ref();
    pod.annotations().contains_key(IGNORES_SIGTERM)
        && grace_ends.is_some_and(|end| end.0 > jiff::Timestamp::now())
}

async fn settle(client: &Client, pod: &Pod) -> kube::Result<()> {
    let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
    if pod.metadata.deletion_timestamp.is_some() {
        let this_pod = Preconditions { uid: pod.uid(), resource_version: None };
        let now = DeleteParams::default().grace_period(0).preconditions(this_pod);
        return pods.delete(&pod.name_any(), &now).await.map(drop);
    }
    let now = format!("{:.0}", jiff::Timestamp::now());
    let ready = if pod.annotations().contains_key(NEVER_READY) { "False" } else { "True" };
    let conditions = [("Initialized", "True"), ("ContainersReady", ready), ("Ready", ready)]
        .map(|(kind, status)| json!({"type": kind, "status": status, "lastTransitionTime": now}));
    let running = json!({
        "metadata": {"uid": pod.uid()},
        "status": {"phase": "Running", "podIP": "10.42.0.2", "startTime": now, "conditions": conditions},
    });
    pods.patch_status(&pod.name_any(), &PatchParams::default(), &Patch::Strategic(running)).await.map(drop)
}
