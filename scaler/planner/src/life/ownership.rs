//! Servers that no Machine records: adopted if they are proven ours, and otherwise never touched.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::fleet::Unrecorded;
use super::matching::{Index, Match, bought_here};
use super::ready::VISIBILITY;
use crate::rules::taints;
use crate::{Action, Adoption, Name, Node, Pass, Pool, Reason, Server, ServerState, Subject};

/// A warning names no more strays than this.
const NAMED_STRAYS: usize = 5;

pub(super) fn survey<'a>(pass: &mut Pass<'a>, index: &Index<'a>, matches: &[Match<'a>]) {
    let snapshot = pass.snapshot;
    let departed = pass.plan.memory.life.departed.clone();
    let recorded = matches
        .iter()
        .flat_map(|found| found.provider_id.iter().chain(found.second.map(|server| &server.provider_id)));
    let mut known: FxHashSet<&Name> =
        recorded.chain(&snapshot.foreign_servers).chain(departed.keys()).collect();
    let mut strays: BTreeMap<&Name, Vec<&Server>> = BTreeMap::new();
    for (cloud, view) in &snapshot.clouds {
        for server in view.listing.iter().flat_map(|listing| listing.servers.iter()) {
            if server.state == ServerState::Ending || !known.insert(&server.provider_id) {
                continue;
            }
            let mut pools = snapshot.pools.iter().map(|pool| &**pool).filter(|pool| pool.cloud == *cloud);
            // A NodePool has one scaler at a time, and takes its servers along when it is given to another.
            let inherited = server.owner.cluster.as_ref() == Some(&snapshot.settings.cluster_id)
                && pools.clone().any(|pool| server.owner.pool.as_ref() == Some(&pool.name));
            let ours = inherited || bought_here(server, &snapshot.settings);
            if !ours && server.owner.cluster.is_some() {
                continue;
            }
            let pool = (pools.clone().find(|pool| ours && server.owner.pool.as_ref() == Some(&pool.name)))
                .or_else(|| {
                    pools.clone().find(|pool| pool.group.is_some() && pool.group == server.owner.group)
                });
            match (index.node_of(server), pool) {
                (_, Some(pool)) if !ours && may_be_on_order(pass, pool, server) => {}
                (Ok(Some(node)), Some(pool))
                    if is_starting(node) && pass.now < server.created + pool.join_timeout =>
                {
                    await_node(pass, server, pool)
                }
                (Ok(Some(node)), Some(pool)) => adopt(pass, server, pool, node),
                (Ok(None), _) if ours => {
                    pass.fleet.unrecorded.push(Unrecorded { server, pool, node: None, booting: false });
                    pass.plan.strays.push(server.clone());
                    if let Some(pool) = pool.or(pools.next()) {
                        strays.entry(&pool.name).or_default().push(server);
                    }
                }
                (Ok(None), Some(pool)) => await_node(pass, server, pool),
                (Err(ambiguity), Some(pool)) => {
                    pass.fleet.unrecorded.push(Unrecorded {
                        server,
                        pool: Some(pool),
                        node: None,
                        booting: false,
                    });
                    pass.warn(Subject::Pool(pool.name.clone()), ambiguity.reason);
                }
                (_, None) => {}
            }
        }
    }
    strays.into_iter().for_each(|(pool, servers)| report_strays(pass, pool, &servers));
}

/// A group's new instance carries no sign of the Machine that it is about to be bound to.
fn may_be_on_order(pass: &Pass<'_>, pool: &Pool, server: &Server) -> bool {
    pass.fleet.members.iter().any(|member| {
        member.is_booting()
            && member.status.provider_id.is_none()
            && member.machine.spec.adopted.is_none()
            && member.machine.spec.pool == pool.name
            && member.machine.created <= server.created
    })
}

fn is_starting(node: &Node) -> bool {
    !node.control_plane && (!node.ready || node.taints.iter().any(taints::is_transient))
}

fn adopt<'a>(pass: &mut Pass<'a>, server: &'a Server, pool: &'a Pool, node: &'a Node) {
    if node.control_plane || pool.deleting || pass.fleet.member_of(&node.name).is_some() {
        return;
    }
    let message =
        format!("{} belongs to the pool and its Node {} is in this cluster", server.name, node.name);
    let reason = Reason::new("Adopted", message);
    pass.inform(Subject::Pool(pool.name.clone()), reason.clone());
    pass.fleet.unrecorded.push(Unrecorded { server, pool: Some(pool), node: Some(node), booting: false });
    let adoption =
        Adoption { pool: pool.name.clone(), server: server.clone(), node: node.name.clone(), reason };
    pass.plan.actions.push(Action::Adopt(adoption));
}

/// Another autoscaler may have ordered it just now. If no Node comes, it is some other cluster's.
fn await_node<'a>(pass: &mut Pass<'a>, server: &'a Server, pool: &'a Pool) {
    let deadline = server.created + pool.join_timeout;
    if pass.now < deadline {
        pass.wake_at(deadline);
        pass.fleet.unrecorded.push(Unrecorded { server, pool: Some(pool), node: None, booting: true });
    }
}

fn report_strays(pass: &mut Pass<'_>, pool: &Name, servers: &[&Server]) {
    let mut names: Vec<String> =
        servers.iter().take(NAMED_STRAYS).map(|server| server.name.to_string()).collect();
    if servers.len() > NAMED_STRAYS {
        names.push(format!("and {} more", servers.len() - NAMED_STRAYS));
    }
    let message = format!(
        "servers with this cluster's ID have neither Machine nor Node, and count against the limits: {}; \
         unless they serve a copy of this cluster, remove them with `slipway purge --orphans`",
        names.join(", "),
    );
    super::flag(pass, pool, "StrayServers", &Reason::new("StrayServers", message));
}

/// A deleted server that listings go on showing has survived, and is a stray like any other.
pub(super) fn forget_departed(pass: &mut Pass<'_>) {
    let clouds = &pass.snapshot.clouds;
    pass.plan.memory.life.departed.retain(|_, (cloud, at)| {
        clouds.get(cloud).is_some_and(|view| {
            view.listing.as_ref().is_none_or(|listing| listing.started < *at + VISIBILITY)
        })
    });
}
