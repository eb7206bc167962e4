//! Keeps a read-only NodePool for each node group, so that its conditions and Events have a home.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context as _, Result};
use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, PostParams, Preconditions};
use kube::core::DeserializeGuard;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use slipway_api::{INSTALL_HINT, Identity, MIRROR_LABEL, NodePool};
use slipway_providers::discover_groups;
use tokio::time::{Instant, interval_at, sleep, timeout};

use super::flags::AutoscalerArgs;
use super::groups::NodeGroups;
use super::priorities::apply_priorities;
use crate::state::context::Context;

const NOTE: (&str, &str) = (
    "kubernetes.io/description",
    "Mirrors the scaler's flags, so edits are undone. `slipway import` makes a NodePool of your own from it.",
);
/// How soon a new Auto Scaling group or a changed priority is seen.
const REFRESH: Duration = Duration::from_mins(1);
const RETRY: Duration = Duration::from_secs(1);
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(20);

type TagsByGroup = BTreeMap<String, BTreeMap<String, String>>;

pub struct FlagMirror {
    api: Api<NodePool>,
    config_maps: Api<ConfigMap>,
    identity: Identity,
    args: AutoscalerArgs,
    groups: NodeGroups,
    wanted: Vec<NodePool>,
    /// The tags of the Auto Scaling groups that the flags are about. `None` until AWS has answered.
    tags: Option<TagsByGroup>,
    /// Each lasting trouble is logged once.
    logged: Vec<String>,
}

impl FlagMirror {
    pub fn new(context: &Context, args: &AutoscalerArgs, groups: NodeGroups) -> Self {
        Self {
            api: Api::all(context.client.clone()),
            config_maps: Api::namespaced(context.client.clone(), &context.identity.namespace),
            identity: context.identity.clone(),
            args: args.clone(),
            groups,
            wanted: Vec::new(),
            tags: None,
            logged: Vec::new(),
        }
    }

    /// A new leader awaits this before it plans, or it would act on the flags of the last one.
    pub async fn settle(&mut self) {
        self.wanted = self.pools().await;
        self.write_until_stored().await;
    }

    /// Undoes edits and follows what the pools are made from, for as long as it is polled.
    pub async fn keep(&mut self) -> Infallible {
        if self.groups.pools.is_empty() && self.groups.discovery.is_empty() {
            return std::future::pending().await;
        }
        let pools = Api::<DeserializeGuard<NodePool>>::all(self.api.clone().into_client());
        let mut events = watcher(pools, watcher::Config::default()).default_backoff().boxed();
        let mut refresh = interval_at(Instant::now() + REFRESH, REFRESH);
        loop {
            tokio::select! {
                _ = refresh.tick() => self.settle().await,
                Some(event) = events.next() => if event.is_ok_and(|event| self.needs_rewrite(&event)) {
                    self.write_until_stored().await;
                }
            }
        }
    }

    fn needs_rewrite(&self, event: &watcher::Event<DeserializeGuard<NodePool>>) -> bool {
        match event {
            watcher::Event::Apply(DeserializeGuard(Ok(pool))) => {
                let is_as_wanted =
                    |one: &NodePool| one.metadata.name == pool.metadata.name && one.spec == pool.spec;
                self.is_mirrored(pool) && !self.wanted.iter().any(is_as_wanted)
            }
            watcher::Event::Delete(_) | watcher::Event::InitDone => true,
            watcher::Event::Apply(_) | watcher::Event::Init | watcher::Event::InitApply(_) => false,
        }
    }

    /// What the flags come to now.
    pub async fn pools(&mut self) -> Vec<NodePool> {
        match timeout(DISCOVERY_TIMEOUT, discover(&self.groups)).await.unwrap_or_else(|late| Err(late.into()))
        {
            Ok(tags) => self.tags = Some(tags),
            Err(error) => self.warn_once(format!("cannot look for Auto Scaling groups: {error:#}")),
        }
        let mut pools = self.groups.pools.clone();
        for (name, tags) in self.tags.clone().into_iter().flatten() {
            let mut tagged = match self.args.auto_scaling_group(&name, &tags) {
                Ok(pool) => pool,
                Err(error) => {
                    self.warn_once(format!("{error:#}"));
                    continue;
                }
            };
            if let Some(declared) =
                pools.extract_if(.., |pool| pool.metadata.name == tagged.metadata.name).next()
            {
                tagged.spec.limits = declared.spec.limits;
            }
            pools.push(tagged);
        }
        if let Some(name) = self.args.priorities_name() {
            let config =
                self.config_maps.get(name).await.with_context(|| format!("cannot read the ConfigMap {name}"));
            if let Err(error) =
                config.and_then(|config| apply_priorities(&mut pools, &config.data.unwrap_or_default()))
            {
                self.warn_once(format!("--expander=priority: {error:#}; pools keep their last weights"));
                for pool in &mut pools {
                    let earlier =
                        self.wanted.iter().find(|earlier| earlier.metadata.name == pool.metadata.name);
                    pool.spec.weight = earlier.and_then(|earlier| earlier.spec.weight);
                }
            }
        }
        for pool in &mut pools {
            pool.spec.scaler = Some(self.identity.scaler.clone());
            pool.labels_mut().insert(MIRROR_LABEL.to_owned(), self.identity.scaler.clone());
            pool.annotations_mut().insert(NOTE.0.to_owned(), NOTE.1.to_owned());
            pool.seal();
        }
        pools
    }

    async fn write_until_stored(&mut self) {
        while let Err(error) = self.write().await {
            if !matches!(&error, kube::Error::Api(status) if status.code == 409) {
                self.warn_once(format!("cannot mirror the flags as NodePools: {error}"));
            }
            sleep(RETRY).await;
        }
    }

    async fn write(&mut self) -> Result<(), kube::Error> {
        let pools = NodePool::list(&self.api.clone().into_client()).await?;
        let mut existing: BTreeMap<_, _> = pools.into_iter().map(|pool| (pool.name_any(), pool)).collect();
        for pool in self.wanted.clone() {
            let name = pool.name_any();
            let written = match existing.remove(&name) {
                None => self.api.create(&PostParams::default(), &pool).await,
                Some(other) if !self.is_mirrored(&other) => {
                    self.warn_once(format!(
                        "the NodePool {name} takes the place of the node group of that name"
                    ));
                    continue;
                }
                Some(old) if old.spec == pool.spec && !old.seal_is_broken() => continue,
                Some(old) => {
                    let mut restored = NodePool { spec: pool.spec, ..old };
                    restored.seal();
                    self.api.replace(&name, &PostParams::default(), &restored).await
                }
            };
            match written {
                // One bad pool must not hold up the others.
                Err(kube::Error::Api(status)) if status.code == 422 || status.is_already_exists() => {
                    self.warn_once(status.message)
                }
                other => self.accept_pruned_spec(&other?),
            }
        }
        let may_yet_be_found =
            |pool: &NodePool| self.tags.is_none() && pool.spec.auto_scaling_group.is_some();
        for dropped in existing.into_values().filter(|pool| self.is_mirrored(pool) && !may_yet_be_found(pool))
        {
            self.forget(&dropped).await?;
        }
        Ok(())
    }

    /// An older CRD drops the fields that it does not know. Writing them again would never end.
    fn accept_pruned_spec(&mut self, stored: &NodePool) {
        let is_pruned =
            |pool: &&mut NodePool| pool.metadata.name == stored.metadata.name && pool.spec != stored.spec;
        let Some(wanted) = self.wanted.iter_mut().find(is_pruned) else { return };
        wanted.spec = stored.spec.clone();
        self.warn_once(format!(
            "the NodePool CRD lacks the fields for some flags, which are ignored; {INSTALL_HINT}"
        ));
    }

    /// A mirrored pool has no finalizer, so it goes at once, and its Machines are let be.
    async fn forget(&self, pool: &NodePool) -> Result<(), kube::Error> {
        let unchanged = Preconditions { resource_version: pool.resource_version(), uid: pool.uid() };
        self.api.delete(&pool.name_any(), &DeleteParams::default().preconditions(unchanged)).await?;
        tracing::warn!(
            pool = pool.name_any(),
            "no flag names this pool any more; its servers are left running"
        );
        Ok(())
    }

    fn is_mirrored(&self, pool: &NodePool) -> bool {
        pool.labels().get(MIRROR_LABEL) == Some(&self.identity.scaler)
    }

    fn warn_once(&mut self, trouble: String) {
        if !self.logged.contains(&trouble) {
            tracing::warn!("{trouble}");
            self.logged.truncate(self.wanted.len() + 16);
            self.logged.insert(0, trouble);
        }
    }
}

/// Asks AWS only if a flag is about its groups.
async fn discover(groups: &NodeGroups) -> Result<TagsByGroup> {
    let declared: Vec<_> =
        groups.pools.iter().filter_map(|pool| pool.spec.auto_scaling_group.as_ref()).collect();
    let mut found = TagsByGroup::new();
    if !declared.is_empty() {
        let all = discover_groups(&[]).await?.into_iter();
        found.extend(all.filter(|(name, _)| declared.iter().any(|group| group.name == *name)));
    }
    for filter in &groups.discovery {
        found.extend(discover_groups(filter).await?);
    }
    Ok(found)
}
