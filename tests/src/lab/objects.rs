//! The pools and workloads that tests apply, and the states that they wait for.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::Lab;
use crate::hetzner::Server;
use crate::host::Host;
use crate::{Object, wait};

/// `base` after a JSON merge patch: objects merge, null removes, and anything else replaces.
pub fn merge(base: Value, patch: Value) -> Value {
    let Value::Object(patch) = patch else { return patch };
    let mut merged = if let Value::Object(fields) = base { fields } else { Default::default() };
    for (key, value) in patch {
        let old = merged.remove(&key).unwrap_or_default();
        if !value.is_null() {
            merged.insert(key, merge(old, value));
        }
    }
    merged.into()
}

impl Lab {
    /// A pool of cx23 in fsn1 that joins through the agent and lets idle nodes go within seconds, with
    /// `changes` merged into its spec.
    pub fn pool(&self, name: &str, changes: Value) -> Value {
        let spec = json!({
            "boot": {"agent": {"server": self.plane.join_url()}},
            "disruption": {"idleAfter": "2s", "delayAfterAdd": "0s", "holdPaidHour": false, "budget": "100%", "loadBalancerDelay": "0s"},
            "hetzner": {
                "serverTypes": ["cx23"],
                "locations": ["fsn1"],
                "image": {"selector": "slipway.dev/image=node"},
                "network": "cluster",
            },
        });
        json!({"apiVersion": "slipway.dev/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": merge(spec, changes)})
    }

    pub async fn apply_pool(&self, name: &str, changes: Value) -> Result<()> {
        self.api.apply(self.pool(name, changes)).await
    }

    /// Applies a Deployment whose pods, labelled `app: NAME`, request `cpu`. One of `1500m` fills a cx23.
    /// `changes` are merged into the pods' spec.
    pub async fn deploy(&self, name: &str, replicas: usize, cpu: &str, changes: Value) -> Result<()> {
        let requests = json!({"cpu": cpu, "memory": "128Mi"});
        let pod = json!({"containers": [{"name": "app", "image": "app.invalid/app", "resources": {"requests": requests}}]});
        let deployment = json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
            "spec": {
                "replicas": replicas,
                "selector": {"matchLabels": {"app": name}},
                "template": {"metadata": {"labels": {"app": name}}, "spec": merge(pod, changes)},
            },
        });
        self.api.apply(deployment).await
    }

    pub async fn scale(&self, deployment: &str, replicas: usize) -> Result<()> {
        self.api.patch("Deployment", deployment, json!({"spec": {"replicas": replicas}})).await
    }

    /// A Deployment's pods, apart from those that are terminating.
    pub async fn pods(&self, deployment: &str) -> Result<Vec<Object>> {
        let mut pods = self.api.select("Pod", &format!("app={deployment}")).await?;
        pods.retain(|pod| !pod.is_deleting());
        Ok(pods)
    }

    /// Waits until a Deployment has exactly `count` pods, all Ready. Returns each one's Node.
    pub async fn await_running(&self, deployment: &str, count: usize) -> Result<Vec<Object>> {
        wait::until(&format!("{count} pods of {deployment} run"), async || {
            let pods = self.pods(deployment).await?;
            let ready = pods.iter().filter(|pod| pod.is("Ready")).count();
            ensure!(ready == count && pods.len() == count, "{ready} of {} are Ready", pods.len());
            let mut nodes = Vec::new();
            for pod in pods {
                nodes.push(self.api.get("Node", pod.text("/spec/nodeName")).await?);
            }
            Ok(nodes)
        })
        .await
    }

    /// Waits until there are exactly `count` Machines, all Ready.
    pub async fn await_machines(&self, count: usize) -> Result<Vec<Object>> {
        wait::until(&format!("there are {count} Machines, all Ready"), async || {
            let machines = self.api.list("Machine").await?;
            let phases: Vec<_> = machines.iter().map(|machine| machine.text("/status/phase")).collect();
            ensure!(
                phases == vec!["Ready"; count] && !machines.iter().any(Object::is_deleting),
                "they are {phases:?}"
            );
            Ok(machines)
        })
        .await
    }

    /// Waits until an object, which need not exist yet, passes `test`.
    pub async fn await_object(
        &self,
        kind: &str,
        path: &str,
        what: &str,
        test: impl Fn(&Object) -> bool,
    ) -> Result<Object> {
        wait::until(&format!("{kind} {path} {what}"), async || {
            let object = self.api.get(kind, path).await?;
            ensure!(test(&object), "it is {object:?}");
            Ok(object)
        })
        .await
    }

    /// Waits until some object of a kind passes `test`.
    pub async fn await_any(&self, kind: &str, what: &str, test: impl Fn(&Object) -> bool) -> Result<Object> {
        let found = async || self.api.list(kind).await?.into_iter().find(&test).context("none does");
        wait::until(&format!("some {kind} {what}"), found).await
    }

    /// Waits for an Event on an object of this kind whose reason or message contains `text`.
    pub async fn await_event(&self, kind: &str, text: &str) -> Result<Object> {
        let says =
            |event: &Object| ["/reason", "/message"].iter().any(|part| event.text(part).contains(text));
        let fits = |event: &Object| event["involvedObject"]["kind"] == kind && says(event);
        self.await_any("Event", &format!("tells a {kind} {text:?}"), fits).await
    }

    /// Waits until the project has no server, and the cluster no Machine, token Secret or Node of a server.
    pub async fn await_nothing_left(&self) -> Result<()> {
        wait::until("no server, Machine, Node or token is left", async || {
            let servers = self.hetzner.servers();
            ensure!(servers.is_empty(), "there are servers: {servers:?}");
            let mut left = self.api.list("Machine").await?;
            left.extend(
                self.api.list("Node").await?.into_iter().filter(|node| self.hosts.named(node.name()).is_ok()),
            );
            left.extend(self.join_tokens().await?);
            ensure!(left.is_empty(), "there are {left:?}");
            Ok(())
        })
        .await
    }

    /// The Secrets of bootstrap tokens that expire, as all of Slipway's do.
    pub async fn join_tokens(&self) -> Result<Vec<Object>> {
        let mut secrets = self.api.list("Secret").await?;
        secrets.retain(|secret| {
            secret["type"] == "bootstrap.kubernetes.io/token" && secret["data"]["expiration"].is_string()
        });
        Ok(secrets)
    }

    /// How many `POST /servers` Hetzner has accepted, whether or not the caller heard so.
    pub fn purchases(&self) -> usize {
        let log = self.hetzner.traffic().log();
        log.iter()
            .filter(|exchange| exchange.call.is("POST /servers") && exchange.status == Some(201))
            .count()
    }

    /// Waits until at least `count` purchases have been made. Returns the servers that exist.
    pub async fn await_purchases(&self, count: usize) -> Result<Vec<Server>> {
        wait::until(&format!("{count} servers have been bought"), async || {
            ensure!(self.purchases() >= count, "{} have", self.purchases());
            Ok(self.hetzner.servers())
        })
        .await
    }

    pub async fn stays_at_purchases(&self, count: usize, span: Duration) -> Result<()> {
        wait::holds(&format!("{count} servers have been bought"), span, async || {
            ensure!(self.purchases() == count, "{} have", self.purchases());
            Ok(())
        })
        .await
    }

    pub fn server(&self, name: &str) -> Result<Server> {
        let found = self.hetzner.servers().into_iter().find(|server| server.name == name);
        found.with_context(|| format!("there is no server named {name}"))
    }

    /// Waits for a server to power on: the first of the test if `index` is 0.
    pub async fn await_host(&self, index: usize) -> Result<Arc<Host>> {
        wait::until("a server powers on", async || self.hosts.all().get(index).cloned().context("none has"))
            .await
    }
}
