//! Which server and which Node a Machine stands for.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::model::{Machine, Name, Node, Reason, ReasonCode, Server, ServerState, Settings, Snapshot, Time};

/// A cloud may deny for this long that a new server exists.
pub(crate) const LISTING_DELAY: Duration = Duration::from_mins(3);
const CLOCK_SKEW: Duration = Duration::from_mins(1);

#[derive(Debug, Default)]
pub(crate) struct Match<'a> {
    pub provider_id: Option<Name>,
    pub listed: Option<&'a Server>,
    /// The listing lacks it, but the cloud knew it when last asked by ID.
    pub found_by_id: bool,
    /// When its cloud's last good listing began.
    pub listed_at: Option<Time>,
    /// Another server that was made for the same Machine.
    pub second: Option<&'a Server>,
    pub node: Option<&'a Node>,
    pub ambiguity: Option<Ambiguity>,
}

impl Match<'_> {
    pub fn exists(&self) -> bool {
        self.listed.is_some() || self.found_by_id
    }
}

/// Some Node may be the server's, but nothing proves which.
#[derive(Debug)]
pub(crate) struct Ambiguity {
    pub reason: Reason,
    pub probably_joined: bool,
}

#[derive(Default)]
pub(crate) struct Index<'a> {
    node_by_provider_id: FxHashMap<&'a str, &'a Node>,
    /// Only Nodes whose provider ID names no server, and likewise below.
    node_by_name: FxHashMap<&'a str, &'a Node>,
    nodes_by_ip: FxHashMap<&'a str, Vec<&'a Node>>,
    /// By their name up to its first dot.
    nodes_by_host: FxHashMap<&'a str, Vec<&'a Node>>,
    server_by_provider_id: FxHashMap<&'a str, &'a Server>,
    server_by_machine: FxHashMap<&'a str, &'a Server>,
    servers_per_ip: FxHashMap<&'a str, u32>,
}

/// The cloud controller built into k3s and RKE2 makes up an ID from the node's name.
fn has_made_up_id(node: &Node) -> bool {
    node.provider_id.as_ref().is_some_and(|id| id.starts_with("k3s://") || id.starts_with("rke2://"))
}

/// Whether its labels say that this scaler bought it.
pub(crate) fn bought_here(server: &Server, settings: &Settings) -> bool {
    server.owner.cluster.as_ref() == Some(&settings.cluster_id)
        && server.owner.scaler.as_ref().is_none_or(|scaler| *scaler == settings.scaler_id)
}

impl<'a> Index<'a> {
    pub fn of_nodes(nodes: &'a [Arc<Node>]) -> Self {
        let mut index = Self::default();
        nodes.iter().for_each(|node| index.add_node(node));
        index
    }

    pub fn new(snapshot: &'a Snapshot) -> Self {
        let mut index = Self::of_nodes(&snapshot.nodes);
        let listings = snapshot.clouds.values().filter_map(|cloud| cloud.listing.as_ref());
        for server in listings.flat_map(|listing| listing.servers.iter()) {
            let repeated = index.server_by_provider_id.insert(&server.provider_id, server).is_some();
            if let Some(machine) =
                server.owner.machine.as_ref().filter(|_| bought_here(server, &snapshot.settings))
            {
                index.server_by_machine.insert(machine, server);
            }
            if !repeated && !index.nodes_by_ip.is_empty() && server.state != ServerState::Ending {
                server.private_ips.iter().for_each(|ip| *index.servers_per_ip.entry(ip).or_default() += 1);
            }
        }
        index
    }

    fn add_node(&mut self, node: &'a Node) {
        match &node.provider_id {
            Some(id) if !has_made_up_id(node) => {
                // A server that registered again under another name has left a dead Node behind.
                let known = self.node_by_provider_id.entry(id).or_insert(node);
                if (node.ready, node.created) > (known.ready, known.created) {
                    *known = node;
                }
            }
            _ => {
                self.node_by_name.insert(&node.name, node);
                let host = node.name.split_once('.').map_or(&*node.name, |(host, _)| host);
                self.nodes_by_host.entry(host).or_default().push(node);
                for ip in &node.internal_ips {
                    self.nodes_by_ip.entry(ip).or_default().push(node);
                }
            }
        }
    }

    /// `last_reply` is the server that the cloud last answered with.
    pub fn machine(&self, machine: &Machine, last_reply: Option<&Server>, snapshot: &Snapshot) -> Match<'a> {
        let provider_id = (machine.status.provider_id.as_ref())
            .or(machine.spec.adopted.as_ref())
            .or(last_reply.map(|server| &server.provider_id))
            .or_else(|| self.server_by_machine.get(&*machine.name).map(|server| &server.provider_id));
        let listing =
            snapshot.clouds.get(&machine.spec.offering.cloud).and_then(|cloud| cloud.listing.as_ref());
        let mut found = Match { listed_at: listing.map(|listing| listing.started), ..Match::default() };
        let Some(provider_id) = provider_id else { return found };
        found.provider_id = Some(provider_id.clone());
        found.listed = self.server_by_provider_id.get(&**provider_id).copied();
        found.second = (self.server_by_machine.get(&*machine.name).copied()).filter(|server| {
            server.provider_id != *provider_id
                && server.state != ServerState::Ending
                && Some(server.created) > machine.status.launched_at
        });
        found.found_by_id =
            found.listed.is_none() && last_reply.is_some_and(|server| server.state != ServerState::Ending);
        match self.node_by_id_or_name(machine, Some(provider_id), found.listed.or(last_reply)) {
            Ok(node) => found.node = node,
            Err(ambiguity) => found.ambiguity = Some(ambiguity),
        }
        found
    }

    pub fn node_of_machine(
        &self,
        machine: &Machine,
        server: Option<&Server>,
    ) -> Result<Option<&'a Node>, Ambiguity> {
        self.node_by_id_or_name(machine, machine.status.provider_id.as_ref(), server)
    }

    fn node_by_id_or_name(
        &self,
        machine: &Machine,
        provider_id: Option<&Name>,
        server: Option<&Server>,
    ) -> Result<Option<&'a Node>, Ambiguity> {
        // Slipway made the name up, so a Node that bears it can only be this server's.
        let own_name = machine.spec.adopted.is_none().then_some(&machine.name);
        let mut names = machine.status.node.iter().chain(own_name);
        let node = (provider_id.and_then(|id| self.node_by_provider_id.get(&**id)))
            .or_else(|| names.find_map(|name| self.node_by_name.get(&**name)));
        match (node, &machine.status.node, server) {
            (None, None, Some(server)) => self.find_node(server, machine.spec.adopted.is_none()),
            _ => Ok(node.copied()),
        }
    }

    /// For a server that has no Machine.
    pub fn node_of(&self, server: &Server) -> Result<Option<&'a Node>, Ambiguity> {
        self.find_node(server, false)
    }

    fn find_node(&self, server: &Server, ordered: bool) -> Result<Option<&'a Node>, Ambiguity> {
        // k3s makes up a provider ID from the name, and a name that Slipway made up is no other server's.
        let named_by_slipway = server.owner.machine.as_ref() == Some(&server.name);
        let is_made_up = |id: &Name| {
            named_by_slipway && id.split_once("://").is_some_and(|(_, rest)| *rest == *server.name)
        };
        let named = self
            .node_by_name
            .get(&*server.name)
            .filter(|node| node.provider_id.as_ref().is_none_or(is_made_up));
        match self.node_by_provider_id.get(&*server.provider_id).or(named) {
            Some(node) => Ok(Some(node)),
            None if server.owner.group.is_some() => self.node_resembling(server, ordered),
            None => Ok(None),
        }
    }

    /// Private addresses and host names repeat between networks and are handed out again, so a Node must fit
    /// in every way. A host name alone will do only for a server that this scaler `ordered`.
    fn node_resembling(&self, server: &Server, ordered: bool) -> Result<Option<&'a Node>, Ambiguity> {
        let ips = || server.private_ips.iter().map(|ip| &**ip);
        let mut nodes: Vec<&Node> =
            ips().filter_map(|ip| self.nodes_by_ip.get(ip)).flatten().copied().collect();
        let by_address = !nodes.is_empty();
        if !by_address {
            nodes.extend(self.nodes_by_host.get(&*server.name).into_iter().flatten());
        }
        nodes.sort_by_key(|node| &node.name);
        nodes.dedup_by_key(|node| &node.name);
        let younger = |node: &Node| node.created + CLOCK_SKEW >= server.created;
        let shared = ips().any(|ip| self.servers_per_ip.get(ip).is_some_and(|servers| *servers > 1));
        let singled_out = |node: &Node| match by_address {
            true => !shared || node.name == server.name,
            false => !shared && ordered,
        };
        match nodes[..] {
            [] => Ok(None),
            [node] if younger(node) && singled_out(node) => Ok(Some(node)),
            _ => {
                let names: Vec<&str> = nodes.iter().map(|node| &*node.name).collect();
                let message = format!(
                    "the address and name of {} do not tell whether its Node is {}, so it is never deleted; \
                     delete the Node that is stale, or have kubelets register with their provider ID",
                    server.provider_id,
                    names.join(" or "),
                );
                let probably_joined = nodes.iter().any(|node| node.ready && younger(node));
                Err(Ambiguity { reason: Reason::of(ReasonCode::AmbiguousNode, message), probably_joined })
            }
        }
    }
}
