//! Where a pool's servers reach the join port.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Service};
use kube::api::ListParams;
use kube::{Api, Client};
use slipway_api::{NodePool, POOL_LABEL, Problem};
use slipway_planner::ReasonCode;
use slipway_providers::Cache;

use super::agent_spec::{agent_of, field};
use super::api_errors::unavailable;
use super::args::JoinAddress;

const LIFETIME: Duration = Duration::from_secs(30);
/// Each address that does not answer costs a booting server a connection timeout.
const MOST_NODES: u32 = 3;

pub struct ScalerUrls {
    client: Client,
    namespace: String,
    configured: JoinAddress,
    /// By whether private addresses come first.
    discovered: Cache<Vec<String>, Problem>,
}

impl ScalerUrls {
    pub fn new(client: Client, namespace: &str, configured: &JoinAddress) -> Self {
        Self {
            client,
            namespace: namespace.to_owned(),
            configured: configured.clone(),
            discovered: Cache::new(LIFETIME),
        }
    }

    pub async fn of(&self, pool: &NodePool) -> Result<Vec<String>, Problem> {
        let own = agent_of(pool).scaler_urls;
        if let Some(urls) = [&own, &self.configured.join_url].into_iter().find(|urls| !urls.is_empty()) {
            return Ok(urls.clone());
        }
        let private_first = pool.spec.cloud()?.has_private_network();
        let key = if private_first { "private" } else { "public" };
        self.discovered.get(key, self.discover(private_first)).await
    }

    async fn discover(&self, private_first: bool) -> Result<Vec<String>, Problem> {
        let name = &self.configured.join_service;
        let service = Api::<Service>::namespaced(self.client.clone(), &self.namespace).get_opt(name).await;
        let service =
            service.map_err(|error| unavailable("read the join port's Service", &error))?.unwrap_or_default();
        let port = service.spec.as_ref().and_then(|spec| spec.ports.as_ref()?.first());
        let mut urls = port.map(|port| balancer_urls(&service, port.port)).unwrap_or_default();
        if let Some(node_port) = port.and_then(|port| port.node_port).filter(|_| urls.is_empty()) {
            let nodes = self.lasting_nodes().await.map_err(|error| unavailable("list Nodes", &error))?;
            urls = node_urls(&nodes, node_port, private_first);
        }
        if urls.is_empty() {
            let message = format!(
                "new servers would not know where the scaler is: set this, or run the scaler with --join-url, \
                 or give the Service {}/{name} a node port or a load balancer",
                self.namespace
            );
            return Err(Problem::of(ReasonCode::ScalerURLUnknown, field("scalerURLs"), message));
        }
        Ok(urls)
    }

    /// The control planes; or, as k0s's are not Nodes, the scaler's own node and others outside every pool.
    async fn lasting_nodes(&self) -> kube::Result<Vec<Node>> {
        let nodes = Api::<Node>::all(self.client.clone());
        let labelled = |selector: &str| ListParams::default().labels(selector).limit(MOST_NODES);
        let mut found = nodes.list(&labelled("node-role.kubernetes.io/control-plane")).await?.items;
        if found.is_empty() {
            if let Ok(own) = std::env::var("NODE_NAME") {
                found.extend(nodes.get_opt(&own).await?);
            }
            found.extend(nodes.list(&labelled(&format!("!{POOL_LABEL},!hcloud/node-group"))).await?);
            found.truncate(MOST_NODES as usize);
        }
        Ok(found)
    }
}

fn balancer_urls(service: &Service, port: i32) -> Vec<String> {
    let ingress = service.status.as_ref().and_then(|status| status.load_balancer.as_ref()?.ingress.as_ref());
    ingress
        .into_iter()
        .flatten()
        .filter_map(|point| url(point.ip.as_ref().or(point.hostname.as_ref())?, port))
        .collect()
}

fn node_urls(nodes: &[Node], port: i32, private_first: bool) -> Vec<String> {
    let addresses = nodes.iter().filter_map(|node| node.status.as_ref()?.addresses.as_ref()).flatten();
    let mut addresses: Vec<_> = addresses.filter(|each| each.type_.ends_with("IP")).collect();
    addresses.sort_by_key(|each| ((each.type_ == "InternalIP") != private_first, each.address.contains(':')));
    let mut urls = Vec::new();
    for url in addresses.iter().filter_map(|each| url(&each.address, port)) {
        if !urls.contains(&url) {
            urls.push(url);
        }
    }
    urls
}

fn url(host: &str, port: i32) -> Option<String> {
    Some(match host.parse::<IpAddr>() {
        Ok(address) => format!("https://{}", SocketAddr::new(address, port.try_into().ok()?)),
        Err(_) => format!("https://{host}:{port}"),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_node_port_is_tried_first_on_the_network_that_the_pool_shares() {
        let addresses = json!([
            { "type": "Hostname", "address": "control-1" },
            { "type": "ExternalIP", "address": "2001:db8::1" },
            { "type": "ExternalIP", "address": "192.0.2.1" },
            { "type": "InternalIP", "address": "10.0.0.2" },
        ]);
        let nodes = [from_value(json!({ "status": { "addresses": addresses } })).unwrap()];
        let [private, v4, v6] =
            ["https://10.0.0.2:30443", "https://192.0.2.1:30443", "https://[2001:db8::1]:30443"];
        assert_eq!(node_urls(&nodes, 30443, true), [private, v4, v6]);
        assert_eq!(node_urls(&nodes, 30443, false), [v4, v6, private]);
    }

    #[test]
    fn a_load_balancer_is_named_by_address_where_it_has_one() {
        let ingress = json!([{ "ip": "192.0.2.7", "hostname": "a.example" }, { "hostname": "b.example" }]);
        let service = from_value(json!({ "status": { "loadBalancer": { "ingress": ingress } } })).unwrap();
        assert_eq!(balancer_urls(&service, 9443), ["https://192.0.2.7:9443", "https://b.example:9443"]);
    }
}
