//! How a pool's servers become Nodes.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::SecretKeyRef;

/// How servers become Nodes: through the agent (the default), or by user data of your own.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("!(has(self.agent) && has(self.userData))").message("set agent or userData, not both"))]
#[serde(rename_all = "camelCase")]
pub struct BootSpec {
    pub agent: Option<AgentSpec>,
    pub user_data: Option<UserDataSpec>,
    /// A server that has not joined by then is deleted. Default 15m.
    pub join_timeout: Option<String>,
}

/// Join through slipway-agent, with a token made for each node.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentSpec {
    /// The URL that workers join, such as `https://10.0.0.2:6443`. Default: the API server's own address.
    pub server: Option<String>,
    /// `k3s`, `k0s` or `rke2`. Default: the API server's.
    pub distribution: Option<String>,
    /// The control plane's release, such as `v1.34.3+k3s1`. Default: the API server's.
    pub version: Option<String>,
}

/// Sent to each server unchanged.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("[has(self.inline), has(self.secretRef), has(self.nodeGroup)].exists_one(set, set)")
    .message("set exactly one of inline and secretRef"))]
#[serde(rename_all = "camelCase")]
pub struct UserDataSpec {
    /// Anyone who can read the pool can read this: put user data with a token in a Secret.
    pub inline: Option<String>,
    pub secret_ref: Option<SecretKeyRef>,
    /// Set by the scaler on pools made from `--nodes`: the user data that its variables give this group.
    pub node_group: Option<String>,
}

impl super::NodePoolSpec {
    /// The agent's settings, unless the pool's servers join in a way of their own.
    pub fn agent(&self) -> Option<AgentSpec> {
        let own_way = self.boot.user_data.is_some() || self.auto_scaling_group.is_some();
        (!own_way).then(|| self.boot.agent.clone().unwrap_or_default())
    }
}
