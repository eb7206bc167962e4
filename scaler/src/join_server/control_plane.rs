//! What workers must know of the control plane, where the pool does not say.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Node};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::ListParams;
use kube::config::Kubeconfig;
use kube::{Api, Client};
use slipway_api::Problem;
use slipway_join::{Distribution, IpFamily};
use slipway_planner::ReasonCode;
use slipway_providers::Cache;

use super::agent_spec::{AGENT, field};
use super::api_errors::unavailable;
use super::ip_families;

const LIFETIME: Duration = Duration::from_secs(30);
/// Nodes agree on their families, but for those that are older than the second one.
const SAMPLED_NODES: u32 = 5;

pub struct ControlPlane {
    client: Client,
    version: Cache<String, Problem>,
    ca: Cache<String, Problem>,
    server: Cache<String, Problem>,
    ip_families: Cache<Vec<IpFamily>, Problem>,
}

impl ControlPlane {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            version: Cache::new(LIFETIME),
            ca: Cache::new(LIFETIME),
            server: Cache::new(LIFETIME),
            ip_families: Cache::new(LIFETIME),
        }
    }

    /// Such as `v1.34.3+k3s1`.
    pub async fn version(&self) -> Result<String, Problem> {
        let load = async {
            let info = self.client.apiserver_version().await;
            info.map(|info| info.git_version)
                .map_err(|error| unavailable("read the API server's version", &error))
        };
        self.version.get("", load).await
    }

    /// Byte for byte the file that k3s and RKE2 serve as `/cacerts`.
    pub async fn ca(&self) -> Result<String, Problem> {
        let load = async {
            let message = "the ConfigMap kube-system/kube-root-ca.crt has no ca.crt; is the controller manager running?";
            let ca = self.system_setting("kube-root-ca.crt", "ca.crt").await?;
            ca.ok_or_else(|| Problem::of(ReasonCode::ClusterCAMissing, AGENT, message))
        };
        self.ca.get("", load).await
    }

    /// The URL that workers join.
    pub async fn server(&self, distribution: Distribution) -> Result<String, Problem> {
        let load = async {
            // k0s tells kube-proxy its external address, which may be a load balancer's.
            if distribution == Distribution::K0s
                && let Some(url) = self
                    .system_setting("kube-proxy", "kubeconfig.conf")
                    .await?
                    .and_then(|text| remote_server(&text))
            {
                return Ok(url);
            }
            let slice =
                Api::<EndpointSlice>::namespaced(self.client.clone(), "default").get_opt("kubernetes").await;
            let slice = slice.map_err(|error| unavailable("read the API server's addresses", &error))?;
            let message = "the API server advertises no address; set the URL that workers join";
            let url = slice.and_then(|slice| advertised_server(&slice, distribution));
            url.ok_or_else(|| Problem::of(ReasonCode::JoinURLUnknown, field("server"), message))
        };
        self.server.get(distribution.name(), load).await
    }

    /// Those of the pods, the primary one first. None, if nothing in the cluster tells.
    pub async fn ip_families(&self) -> Result<Vec<IpFamily>, Problem> {
        let load = async {
            let (api, some) =
                (Api::<Node>::all(self.client.clone()), ListParams::default().limit(SAMPLED_NODES));
            let list =
                async |which| api.list(&which).await.map_err(|error| unavailable("list Nodes", &error));
            let mut nodes = list(some.clone().labels("node-role.kubernetes.io/control-plane")).await?.items;
            nodes.extend(list(some).await?);
            // k0s's controllers are not Nodes, so it may have none.
            let kube_proxy = self.system_setting("kube-proxy", "config.conf").await?;
            Ok(ip_families::of_cluster(kube_proxy.as_deref(), &nodes))
        };
        self.ip_families.get("", load).await
    }

    async fn system_setting(&self, name: &str, key: &str) -> Result<Option<String>, Problem> {
        let map = Api::<ConfigMap>::namespaced(self.client.clone(), "kube-system").get_opt(name).await;
        let map = map.map_err(|error| unavailable(&format!("read the ConfigMap {name}"), &error))?;
        Ok(map.and_then(|map| map.data?.remove(key)))
    }
}

/// With node-local load balancing the kubeconfig says localhost, which is no use to a new node.
fn remote_server(kubeconfig: &str) -> Option<String> {
    let server = Kubeconfig::from_yaml(kubeconfig).ok()?.clusters.into_iter().next()?.cluster?.server?;
    let uri: http::Uri = server.parse().ok()?;
    let host = uri.host()?.trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    (!is_local).then_some(server)
}

fn advertised_server(slice: &EndpointSlice, distribution: Distribution) -> Option<String> {
    let port = slice.ports.as_ref()?.first()?.port?.try_into().ok()?;
    let endpoints = serde_json::to_value(&slice.endpoints).ok()?;
    let addresses = endpoints
        .as_array()?
        .iter()
        .filter_map(|endpoint| endpoint["addresses"][0].as_str()?.parse::<IpAddr>().ok());
    Some(format!("https://{}", SocketAddr::new(addresses.min()?, distribution.join_port(port))))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn workers_join_the_api_port_except_on_rke2() {
        let slice = |address: &str| {
            let slice = json!({ "addressType": "IPv4", "endpoints": [{ "addresses": [address] }], "ports": [{ "port": 6443 }] });
            serde_json::from_value::<EndpointSlice>(slice).unwrap()
        };
        assert_eq!(
            advertised_server(&slice("10.0.0.2"), Distribution::K3s).unwrap(),
            "https://10.0.0.2:6443"
        );
        assert_eq!(
            advertised_server(&slice("fd00::2"), Distribution::Rke2).unwrap(),
            "https://[fd00::2]:9345"
        );
    }

    #[test]
    fn kube_proxys_server_is_taken_unless_it_is_local() {
        let server = |url: &str| {
            remote_server(&format!("clusters:\n- name: default\n  cluster: {{server: '{url}'}}\n"))
        };
        assert_eq!(server("https://api.example:6443").as_deref(), Some("https://api.example:6443"));
        for local in ["https://localhost:7443", "https://127.0.0.1:7443", "https://[::1]:7443"] {
            assert_eq!(server(local), None);
        }
    }
}
