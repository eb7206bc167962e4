//! The leader's writes to Kubernetes. Each is safe to repeat, and its reply goes straight into the tables.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use k8s_openapi::api::core::v1::{Node, Pod, Taint};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::core::Status;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use slipway_planner::{
    LEAVING_TAINT, MachineStatus, PodKey, PoolRecord, REMOVAL_TAINTS, TO_BE_DELETED_TAINT, WAVE_TAINTS, Wave,
};
use tokio::sync::{Semaphore, mpsc};

use super::executor::Message;
use crate::api::{FINALIZER, Machine, NodePool, POOL_LABEL};
use crate::cluster::{Kind, Shared};
use crate::lease::Mandate;
use crate::machines::status_patch;
use crate::metrics::Metrics;
use crate::world::Context;

const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Hands {
    pub context: Arc<Context>,
    pub cluster: Arc<Shared>,
    pub mandate: Mandate,
    pub metrics: Arc<Metrics>,
    pub outbox: mpsc::UnboundedSender<Message>,
    pub writes: Semaphore,
}

impl Hands {
    pub fn send(&self, message: Message) {
        // The executor is gone only when this task is about to be stopped too.
        let _ = self.outbox.send(message);
        self.cluster.changed.notify_one();
    }

    /// Returns only while the Lease is held.
    pub async fn await_mandate(&self) {
        self.mandate.held().await;
    }

    pub async fn write<T>(&self, request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
        let _turn = self.writes.acquire().await;
        self.await_mandate().await;
        tokio::time::timeout(WRITE_TIMEOUT, request)
            .await
            .map_err(|elapsed| kube::Error::Service(elapsed.into()))?
    }

    fn api<K: Kind>(&self) -> Api<K> {
        Api::all(self.context.client.clone())
    }

    pub async fn write_status(&self, name: &str, status: &MachineStatus) -> kube::Result<Machine> {
        let patch = Patch::Merge(status_patch(status));
        let written =
            self.write(self.api::<Machine>().patch_status(name, &PatchParams::default(), &patch)).await?;
        self.cluster.wrote(written.clone());
        Ok(written)
    }

    pub async fn write_record(&self, pool: &str, record: &PoolRecord) -> kube::Result<()> {
        // A merge patch would keep the keys that the record has dropped.
        let operations = json!([{ "op": "add", "path": "/status/record", "value": record }]);
        let patch = Patch::<()>::Json(serde_json::from_value(operations).map_err(kube::Error::SerdeError)?);
        self.write(self.api::<NodePool>().patch_status(pool, &PatchParams::default(), &patch)).await.map(drop)
    }

    /// Adds the labels that the Node lacks. One that is there stays, as whoever set it knew better,
    /// unless it names another pool.
    pub async fn label_node(&self, name: &str, mut labels: BTreeMap<String, String>) -> kube::Result<()> {
        if let Some(node) = self.cluster.lock().nodes.get(name) {
            labels.retain(|key, value| {
                node.labels.get(key.as_str()).is_none_or(|present| key == POOL_LABEL && **present != **value)
            });
        }
        if labels.is_empty() {
            return Ok(());
        }
        unless_gone(self.patch::<Node>(name, json!({ "metadata": { "labels": labels } })).await)
    }

    pub async fn mark_leaving(&self, name: &str, leaving: bool) -> kube::Result<()> {
        let is_ours = |taint: &Taint| REMOVAL_TAINTS.contains(&taint.key.as_str()) || is_for_wave(taint);
        self.edit(name, |node: Node| {
            let mut taints = node.spec?.taints.unwrap_or_default();
            let is_done = match leaving {
                true => taints.iter().any(|taint| taint.key == LEAVING_TAINT),
                false => !taints.iter().any(is_ours),
            };
            if is_done {
                return None;
            }
            taints.retain(|taint| !is_ours(taint));
            let since = jiff::Timestamp::now().as_second().to_string();
            let marks = [(LEAVING_TAINT, None), (TO_BE_DELETED_TAINT, Some(since))].map(|(key, value)| {
                Taint { key: key.to_owned(), value, effect: "NoSchedule".to_owned(), ..Taint::default() }
            });
            taints.extend(marks.into_iter().filter(|_| leaving));
            Some(json!({ "spec": { "taints": taints } }))
        })
        .await
    }

    pub async fn mark_wave(&self, name: &str, wave: Wave) -> kube::Result<()> {
        self.edit(name, |node: Node| {
            let mut taints = node.spec?.taints.unwrap_or_default();
            taints.retain(|taint| !is_for_wave(taint));
            taints.extend(wave.taints().iter().map(|&key| Taint {
                key: key.to_owned(),
                effect: "PreferNoSchedule".to_owned(),
                ..Taint::default()
            }));
            Some(json!({ "spec": { "taints": taints } }))
        })
        .await
    }

    /// Returns the API server's reason if it refuses.
    pub async fn evict(&self, pod: &PodKey) -> kube::Result<Option<String>> {
        // A StatefulSet's next pod has the same name, and is not ours to evict.
        let Some(uid) = self.cluster.lock().pods.get(&pod.to_string()).map(|pod| pod.uid.clone()) else {
            return Ok(None);
        };
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": { "name": pod.name },
            "deleteOptions": { "preconditions": { "uid": uid } },
        });
        let pods = Api::<Pod>::namespaced(self.context.client.clone(), &pod.namespace);
        let params = PostParams::default();
        match self
            .write(pods.create_subresource::<_, Status>("eviction", &pod.name, &params, &eviction))
            .await
        {
            Ok(_) => self.metrics.count_eviction(),
            Err(kube::Error::Api(status)) if status.is_not_found() || status.is_conflict() => {}
            Err(kube::Error::Api(status)) => return Ok(Some(refusal(&status))),
            Err(error) => return Err(error),
        }
        Ok(None)
    }

    pub async fn delete_node(&self, name: &str) -> kube::Result<()> {
        unless_gone(self.write(self.api::<Node>().delete(name, &DeleteParams::default())).await.map(drop))
    }

    /// The finalizer goes first, so that only a person's deletion ever shows as one.
    pub async fn release_machine(&self, name: &str) -> kube::Result<()> {
        self.remove_finalizer::<Machine>(name).await?;
        unless_gone(
            self.write(self.api::<Machine>().delete(name, &DeleteParams::default())).await.map(drop),
        )?;
        self.cluster.lock().machines.deleted(name);
        Ok(())
    }

    pub async fn release_pool(&self, name: &str) -> kube::Result<()> {
        self.remove_finalizer::<NodePool>(name).await?;
        self.cluster.lock().pools.deleted(name);
        Ok(())
    }

    async fn remove_finalizer<K: Kind + Clone + Debug>(&self, name: &str) -> kube::Result<()> {
        self.edit(name, |object: K| {
            let others: Vec<_> =
                object.finalizers().iter().filter(|finalizer| *finalizer != FINALIZER).collect();
            (others.len() < object.finalizers().len())
                .then(|| json!({ "metadata": { "finalizers": others } }))
        })
        .await
    }

    /// Changes a list that others change too: reads the object, and patches it only if it is still the same.
    async fn edit<K: Kind + Clone + Debug>(
        &self,
        name: &str,
        change: impl Fn(K) -> Option<Value>,
    ) -> kube::Result<()> {
        let attempt = async || {
            let object = self.write(self.api::<K>().get(name)).await?;
            let version = object.resource_version();
            let Some(mut patch) = change(object.clone()) else {
                self.cluster.wrote(object);
                return Ok(());
            };
            patch["metadata"]["resourceVersion"] = json!(version);
            self.patch::<K>(name, patch).await
        };
        let soon =
            ConstantBuilder::new().with_delay(Duration::from_millis(20)).with_jitter().with_max_times(5);
        let is_conflict =
            |error: &kube::Error| matches!(error, kube::Error::Api(status) if status.is_conflict());
        unless_gone(attempt.retry(soon).when(is_conflict).await)
    }

    async fn patch<K: Kind + Clone + Debug>(&self, name: &str, patch: Value) -> kube::Result<()> {
        let written =
            self.write(self.api::<K>().patch(name, &PatchParams::default(), &Patch::Merge(patch))).await?;
        self.cluster.wrote(written);
        Ok(())
    }
}

fn is_for_wave(taint: &Taint) -> bool {
    WAVE_TAINTS.contains(&taint.key.as_str())
}

fn unless_gone(result: kube::Result<()>) -> kube::Result<()> {
    match result {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        other => other,
    }
}

/// The cause names the PodDisruptionBudget; the message does not.
fn refusal(status: &Status) -> String {
    let cause = status.details.as_ref().and_then(|details| details.causes.first());
    cause.map_or(&status.message, |cause| &cause.message).clone()
}
