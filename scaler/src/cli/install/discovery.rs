//! What a cluster and its servers are like.

use std::net::IpAddr;

use anyhow::{Context, Result, anyhow, ensure};
use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use reqwest::Url;
use slipway_api::Problem;
use slipway_join::{Distribution, IpFamily};
use slipway_planner::ReasonCode;
use slipway_providers::{CloudArgs, Survey, SurveyedServer};

use super::objects;
use crate::join_server::ControlPlane;
use crate::state::pools::is_initialised_by_controller;

pub(super) const SNAPSHOT_SELECTOR: &str = "slipway.dev/image=node";
const CONTROL_PLANE_LABEL: &str = "node-role.kubernetes.io/control-plane";

pub struct Discovery {
    pub(super) distribution: Distribution,
    /// Such as `v1.34.3+k3s1`.
    pub(super) release: String,
    /// Where the cluster says that workers join.
    pub(super) advertised_server: Option<String>,
    pub(super) ip_families: Vec<IpFamily>,
    pub(super) has_cloud_controller: bool,
    pub(super) has_upgrade_controller: bool,
    pub(super) control_planes: Vec<Member>,
    pub(super) workers: Vec<Member>,
    pub(super) project: Survey,
}

/// One of the cluster's servers. k0s's controllers have no Node.
#[derive(Clone)]
pub(super) struct Member {
    pub server: SurveyedServer,
    pub node: Option<Node>,
}

impl Discovery {
    /// `api_url` is the one in the kubeconfig.
    pub async fn run(client: &Client, api_url: &str, clouds: &CloudArgs) -> Result<Self> {
        let project = clouds.survey_hetzner(SNAPSHOT_SELECTOR).await.map_err(without_field);
        let project = project.context("cannot read the Hetzner project")?;
        let control_plane = ControlPlane::new(client.clone());
        let version = control_plane.version().await?;
        let distribution = Distribution::detect(&version)
            .with_context(|| format!("the cluster runs {version}, which is none of k3s, k0s and RKE2"))?;
        let advertised_server = control_plane.server(distribution).await.ok();

        let nodes = Api::<Node>::all(client.clone()).list(&ListParams::default()).await?.items;
        let api_addresses: Vec<_> =
            advertised_server.as_deref().into_iter().chain([api_url]).filter_map(address_of).collect();
        let (control_planes, workers) = members(&project.servers, &nodes, &api_addresses);
        ensure!(
            !control_planes.is_empty() || !workers.is_empty(),
            "none of the {} servers in this Hetzner project is in the cluster; set HCLOUD_TOKEN to a token of the cluster's project",
            project.servers.len()
        );

        let deployments = objects::list(client, "apps/v1/Deployment", None, "").await?;
        let runs = |name: &str| deployments.iter().any(|deployment| objects::name(deployment).contains(name));
        let is_initialised =
            |node: &Node| is_initialised_by_controller(|key| node.labels().contains_key(key));
        Ok(Self {
            // k0s reports its release without the last number.
            release: if version.ends_with("+k0s") { version + ".0" } else { version },
            ip_families: control_plane.ip_families().await?,
            has_cloud_controller: runs("hcloud-cloud-controller-manager") || nodes.iter().any(is_initialised),
            has_upgrade_controller: runs("system-upgrade-controller"),
            distribution,
            advertised_server,
            control_planes,
            workers,
            project,
        })
    }
}

/// A `Problem` is worded for a pool and a running scaler, and there is neither yet.
fn without_field(error: anyhow::Error) -> anyhow::Error {
    match error.downcast::<Problem>() {
        Ok(problem) if problem.is(ReasonCode::NoCredentials) => {
            anyhow!("there is no token; set HCLOUD_TOKEN to a read-write one of the cluster's project")
        }
        Ok(problem) => anyhow!(problem.message),
        Err(error) => error.context("asking with this shell's HCLOUD_TOKEN failed"),
    }
}

pub(super) fn address_of(url: &str) -> Option<IpAddr> {
    Url::parse(url).ok()?.host_str()?.trim_matches(['[', ']']).parse().ok()
}

/// The control planes and the workers, each by name.
fn members(
    servers: &[SurveyedServer],
    nodes: &[Node],
    api_addresses: &[IpAddr],
) -> (Vec<Member>, Vec<Member>) {
    // Another project's servers may have the same names and private addresses, but never the same IDs.
    let named: Vec<_> = nodes.iter().filter(|node| is_ready(node)).filter_map(server_id).collect();
    if !named.is_empty() && servers.iter().all(|server| !named.contains(&server.provider_id.as_str())) {
        return Default::default();
    }
    // Two networks of a project may use the same addresses, and then one proves nothing.
    let is_unique =
        |address| servers.iter().filter(|server| server.addresses().any(|own| own == address)).count() == 1;
    let (mut control_planes, mut workers) = (Vec::new(), Vec::new());
    for server in servers {
        let node = nodes.iter().find(|node| is_node_of(node, server));
        let serves_api =
            server.addresses().any(|address| api_addresses.contains(&address) && is_unique(address));
        let member = || Member { server: server.clone(), node: node.cloned() };
        match node {
            Some(node) if node.labels().contains_key(CONTROL_PLANE_LABEL) => control_planes.push(member()),
            Some(_) => workers.push(member()),
            None if serves_api => control_planes.push(member()),
            None => {}
        }
    }
    // Where control planes are Nodes, any other server with the API's address only forwards to them.
    if control_planes.iter().any(|member| member.node.is_some()) {
        control_planes.retain(|member| member.node.is_some());
    }
    for members in [&mut control_planes, &mut workers] {
        members.sort_by(|one, other| one.server.name.cmp(&other.server.name));
    }
    (control_planes, workers)
}

fn is_ready(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// A dedicated server's starts with `hcloud://bm-`, and it is in no project.
fn server_id(node: &Node) -> Option<&str> {
    let id = node.spec.as_ref()?.provider_id.as_deref()?;
    id.strip_prefix("hcloud://")?.parse::<u64>().is_ok().then_some(id)
}

/// Without Hetzner's cloud controller, a Node does not name its server's ID.
fn is_node_of(node: &Node, server: &SurveyedServer) -> bool {
    if let Some(id) =
        node.spec.as_ref().and_then(|spec| spec.provider_id.as_ref()).filter(|id| id.starts_with("hcloud:"))
    {
        return *id == server.provider_id;
    }
    let reported = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
    let reported: Vec<IpAddr> = reported.filter_map(|each| each.address.parse().ok()).collect();
    let has_its_name = node.name_any().eq_ignore_ascii_case(&server.name);
    server.public_ipv4.is_some_and(|public| reported.contains(&public))
        || (has_its_name && server.addresses().any(|address| reported.contains(&address)))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn server(id: u8, name: &str, private: &str) -> SurveyedServer {
        SurveyedServer {
            provider_id: format!("hcloud://{id}"),
            name: name.to_owned(),
            public_ipv4: Some([192, 0, 2, id].into()),
            networks: vec![("net".to_owned(), private.parse().unwrap())],
            ..SurveyedServer::default()
        }
    }

    fn node(name: &str, id: &str, address: &str) -> Node {
        let status = json!({
            "addresses": [{"type": "InternalIP", "address": address}],
            "conditions": [{"type": "Ready", "status": "True"}],
        });
        from_value(json!({"metadata": {"name": name}, "spec": {"providerID": id}, "status": status})).unwrap()
    }

    #[test]
    fn another_cluster_s_servers_in_the_same_project_are_not_members() {
        let servers = [
            server(1, "controller", "10.0.0.2"),
            server(2, "by-id", "10.0.0.3"),
            server(3, "by-name", "10.0.0.4"),
            server(4, "by-address", "10.0.0.5"),
            server(5, "other-controller", "10.0.0.2"),
            server(6, "other-worker", "10.0.0.4"),
        ];
        let nodes = [
            node("a", "hcloud://2", "10.0.0.3"),
            node("by-name", "k3s://by-name", "10.0.0.4"),
            node("c", "", "192.0.2.4"),
        ];
        let api = ["10.0.0.2", "192.0.2.1"].map(|address| address.parse().unwrap());
        let (control_planes, workers) = members(&servers, &nodes, &api);
        let names =
            |members: Vec<Member>| members.into_iter().map(|each| each.server.name).collect::<Vec<_>>();
        assert_eq!(names(control_planes), ["controller"]);
        assert_eq!(names(workers), ["by-address", "by-id", "by-name"]);
    }

    #[test]
    fn another_project_s_server_with_the_api_s_private_address_is_no_control_plane() {
        let (servers, api) = ([server(1, "controller", "10.0.0.2")], ["10.0.0.2".parse().unwrap()]);
        let control_planes = |id| members(&servers, &[node("worker", id, "10.0.0.3")], &api).0.len();
        assert_eq!(["hcloud://9", "hcloud://bm-9", ""].map(control_planes), [0, 1, 1]);
    }
}
