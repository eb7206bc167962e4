//! The pools and Secrets that `check -f` is given.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::Value;
use slipway_api::input::{self, Objects};
use slipway_api::{NodePool, UserDataSpec};
use slipway_planner::ReasonCode;

use super::report::CheckReport;
use crate::cli::object::{decode, is_kind};

pub(crate) struct Unapplied {
    pub pools: Vec<NodePool>,
    pub secrets: Vec<Secret>,
}

impl Unapplied {
    pub fn read(paths: &[PathBuf], report: &mut CheckReport) -> Result<Self> {
        let Objects { items, notes } = Objects::read(paths, false)?;
        notes.into_iter().for_each(|note| report.warn("files", ReasonCode::PassedOver, note));
        let all = |kind: &'static str| items.iter().filter(move |object| is_kind(object, kind));
        ensure!(paths.is_empty() || all("NodePool").next().is_some(), "the files hold no NodePool");
        let secrets = all("Secret").filter_map(|object| decode(object).ok());
        Ok(Self {
            pools: all("NodePool").filter_map(|object| read_pool(object, report)).collect(),
            secrets: secrets.collect(),
        })
    }
}

fn read_pool(object: &Value, report: &mut CheckReport) -> Option<NodePool> {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    let subject = format!("pool/{name}");
    let mut fields = object.as_object().cloned().unwrap_or_default();
    fields.retain(|key, _| !["apiVersion", "kind", "status"].contains(&key.as_str()));
    let decoded = input::decode::<NodePool>(fields.into());
    let decoded = decoded
        .inspect_err(|error| report.error(&subject, ReasonCode::InvalidSpec, error.to_string()))
        .ok()?;
    for key in decoded.unknown_keys {
        let message = format!("{key}: there is no such field; see `kubectl explain nodepool.spec`");
        report.error(&subject, ReasonCode::UnknownField, message);
    }
    Some(NodePool::new(name, decoded.value.spec))
}

/// The NodePools in these files, each with its user data inline if that is in a Secret beside it.
pub fn read_pools(paths: &[PathBuf], report: &mut CheckReport) -> Result<Vec<NodePool>> {
    let Unapplied { mut pools, secrets } = Unapplied::read(paths, report)?;
    for user_data in pools.iter_mut().filter_map(|pool| pool.spec.boot.user_data.as_mut()) {
        let text = user_data.secret_ref.as_ref().and_then(|reference| {
            let secret = secrets.iter().rfind(|secret| secret.name_any() == reference.name)?.clone();
            let encoded = || String::from_utf8(secret.data?.remove(&reference.key)?.0).ok();
            secret.string_data.and_then(|mut values| values.remove(&reference.key)).or_else(encoded)
        });
        if text.is_some() {
            *user_data = UserDataSpec { inline: text, ..UserDataSpec::default() };
        }
    }
    Ok(pools)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_project_s_node_pool_is_not_checked() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let pool = |group| {
            format!("{{apiVersion: {group}/v1, kind: NodePool, metadata: {{name: {group}}}, spec: {{}}}}")
        };
        std::fs::write(&file, ["karpenter.sh", "slipway.dev"].map(pool).join("\n---\n")).unwrap();
        let pools = read_pools(&[file.path().into()], &mut CheckReport::default()).unwrap();
        assert_eq!(Vec::from_iter(pools.iter().map(ResourceExt::name_any)), ["slipway.dev"]);
    }
}
