//! Bound volumes that live on a node's own disk, and would be lost with its server.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::{
    Claim, HOSTNAME, Name, Node, NodeTemplate, NodeTerm, PodKey, Reason, ReasonCode, Test, Volume,
};

/// What the topology keys of CSI drivers for local disks end in, as `topology.topolvm.io/node` does.
const NODE_WORDS: [&str; 5] = ["node", "host", "machine", "instance", "server"];
const IDENTIFIER_WORDS: [&str; 4] = ["", "name", "id", "uuid"];

/// Bound volumes, by each value that their node affinity asks for.
pub(crate) struct LocalVolumes<'a> {
    by_value: FxHashMap<&'a str, Vec<VolumeAffinity<'a>>>,
    claims_by_volume: FxHashMap<&'a Name, &'a PodKey>,
}

struct VolumeAffinity<'a> {
    key: &'a Name,
    term: &'a NodeTerm,
    volume: &'a Volume,
}

impl<'a> LocalVolumes<'a> {
    pub fn new(claims: &'a [Arc<Claim>], volumes: &'a [Arc<Volume>]) -> Self {
        let claims_by_volume: FxHashMap<&Name, &PodKey> =
            claims.iter().filter_map(|claim| Some((claim.volume.as_ref()?, &claim.key))).collect();
        let mut by_value: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for volume in volumes.iter().filter(|volume| claims_by_volume.contains_key(&volume.name)) {
            for term in &volume.nodes {
                let names_its_host = term.labels.0.iter().any(|it| &*it.key == HOSTNAME);
                let labels = term.labels.0.iter().filter(|it| !names_its_host || &*it.key == HOSTNAME);
                for requirement in labels.chain(&term.name.0) {
                    let Test::In(values) = &requirement.test else { continue };
                    for value in values {
                        let affinity = VolumeAffinity { key: &requirement.key, term, volume };
                        by_value.entry(&**value).or_default().push(affinity);
                    }
                }
            }
        }
        Self { by_value, claims_by_volume }
    }

    /// Why the node stays, if a volume is tied to it.
    pub fn keep(&self, node: &Node, template: &NodeTemplate) -> Option<Reason> {
        self.keep_for(self.tied_to_name(&node.name).chain(self.tied_to_labels(node, template)))
    }

    /// Why a node stays that has these volumes, if one of them is still bound.
    pub fn keep_for<'v>(&self, mut volumes: impl Iterator<Item = &'v Name>) -> Option<Reason> {
        let (volume, claim) = volumes.find_map(|volume| self.claims_by_volume.get_key_value(volume))?;
        let message = format!(
            "volume {volume} of claim {claim} lives on its disk; move the data and delete the claim, or set \
             disruption.keptByLocalVolumes to false if the pool's volumes may be lost"
        );
        Some(Reason::of(ReasonCode::LocalVolume, message))
    }

    pub fn tied_to_name(&self, name: &Name) -> impl Iterator<Item = &'a Name> {
        self.asking_for(name).map(|it| &it.volume.name)
    }

    /// The volumes that only the Node's labels lead to. `template` has the labels that its replacement would get
    /// too, which tie no volume to it unless the volume is known to be a directory on a node.
    pub fn tied_to_labels(&self, node: &Node, template: &NodeTemplate) -> impl Iterator<Item = &'a Name> {
        let labels =
            node.labels.iter().filter(|(_, value)| !self.by_value.is_empty() && **value != node.name);
        labels.flat_map(move |(key, value)| {
            let is_tied = move |it: &&VolumeAffinity| match &it.volume.driver {
                _ if &**key == HOSTNAME => true,
                _ if it.key != key => false,
                _ if it.volume.is_local() => matches(it.term, node),
                _ if template.labels.contains_key(key) || names_a_place(key) => false,
                driver => driver.is_none() || names_a_node(key),
            };
            self.asking_for(value).filter(is_tied).map(|it| &it.volume.name)
        })
    }

    fn asking_for(&self, value: &Name) -> impl Iterator<Item = &VolumeAffinity<'a>> {
        self.by_value.get(&**value).into_iter().flatten()
    }
}

fn matches(term: &NodeTerm, node: &Node) -> bool {
    term.labels.first_unmet(|key| node.labels.get(key)).is_none()
        && term.name.first_unmet(|_| Some(&node.name)).is_none()
}

fn names_a_node(key: &str) -> bool {
    let ending = key.rsplit(['/', '.']).next().unwrap_or(key).to_ascii_lowercase().replace(['-', '_'], "");
    NODE_WORDS
        .iter()
        .filter_map(|word| ending.strip_prefix(word))
        .any(|rest| IDENTIFIER_WORDS.contains(&rest))
}

fn names_a_place(key: &str) -> bool {
    key.ends_with("/zone") || key.ends_with("/region")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Labels, Selector};

    #[test]
    fn a_volume_keeps_the_nodes_on_whose_disk_it_may_live() {
        const ZONE: &str = "topology.kubernetes.io/zone";
        let labels = |pairs: &[(&str, &str)]| -> Labels {
            pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
        };
        let declared = [("disk", "ssd"), (ZONE, "a")];
        let own = [(HOSTNAME, "host"), ("lvm.io/machine-id", "7f"), ("lvm.io/rack", "r1")];
        let template = NodeTemplate { labels: labels(&declared), ..NodeTemplate::default() };
        let node =
            Node { name: "one".into(), labels: labels(&[&declared[..], &own].concat()), ..Node::default() };
        let (local, csi) = (Some(Volume::LOCAL_DRIVER), Some("lvm.io"));
        for (driver, affinity, is_kept) in [
            (csi, &[("topology.topolvm.io/node", "one")][..], true),
            (csi, &[(HOSTNAME, "host")], true),
            (csi, &[("lvm.io/machine-id", "7f")], true),
            (csi, &[("lvm.io/rack", "r1")], false),
            (csi, &[(ZONE, "a")], false),
            (None, &[("lvm.io/rack", "r1")], true),
            (None, &[("disk", "ssd")], false),
            (local, &[("disk", "ssd")], true),
            (local, &[("disk", "ssd"), (ZONE, "b")], false),
            (local, &[("disk", "ssd"), (HOSTNAME, "other")], false),
        ] {
            let nodes = vec![NodeTerm { labels: Selector::of(&labels(affinity)), ..NodeTerm::default() }];
            let volumes = [Arc::new(Volume { name: "data".into(), driver: driver.map(Name::from), nodes })];
            let claims = [Arc::new(Claim { volume: Some("data".into()), ..Claim::default() })];
            let kept = LocalVolumes::new(&claims, &volumes).keep(&node, &template);
            assert_eq!(kept.is_some(), is_kept, "{driver:?} {affinity:?}");
            assert_eq!(LocalVolumes::new(&[], &volumes).keep(&node, &template), None);
        }
    }
}
