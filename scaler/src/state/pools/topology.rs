//! Hetzner's topology labels depend on how its cloud controller and CSI driver are set up. Nodes show how.

use std::sync::Arc;

use slipway_api::{REGION_LABEL, ZONE_LABEL};
use slipway_planner::Node;
use slipway_providers::Offer;

use super::cloud_controller::{CSI_LABEL, PROVIDED_BY_LABEL, is_initialised_by_controller};

/// Corrects a Hetzner pool's offers. Labels are set once, so the newest Node tells of today's settings.
pub(crate) fn follow_nodes<'a>(offers: &mut [Offer], nodes: impl Iterator<Item = &'a Arc<Node>>) {
    let label = |node: &'a Node, key: &str| node.labels.get(key).map(|value| &**value);
    let mut nodes: Vec<&Node> =
        nodes.map(|node| &**node).filter(|node| label(node, PROVIDED_BY_LABEL) == Some("cloud")).collect();
    nodes.sort_by_key(|node| std::cmp::Reverse(node.created));
    let (initialised, others): (Vec<_>, Vec<_>) =
        nodes.into_iter().partition(|node| is_initialised_by_controller(|key| node.labels.contains_key(key)));
    let newest = initialised.iter().find(|node| label(node, REGION_LABEL).is_some());
    let has_zones = newest.is_none_or(|node| label(node, ZONE_LABEL).is_some());
    let driver_labels_provider = others.iter().any(|node| label(node, CSI_LABEL).is_some());
    for offer in offers {
        let mut here =
            initialised.iter().filter(|node| label(node, REGION_LABEL) == Some(&offer.id.location));
        if !has_zones {
            offer.topology_labels.remove(ZONE_LABEL);
        } else if let Some(zone) = here.find_map(|node| label(node, ZONE_LABEL)) {
            offer.topology_labels.insert(ZONE_LABEL.to_owned(), zone.to_owned());
        }
        if driver_labels_provider {
            offer.expected_labels.insert(PROVIDED_BY_LABEL.to_owned(), "cloud".to_owned());
        }
    }
}

#[cfg(test)]
mod tests {
    use slipway_planner::Time;

    use super::*;
    use crate::state::pools::cloud_controller::hetzner_controller_runs;
    use slipway_api::POOL_LABEL;

    fn node(created: i64, labels: &[(&str, &str)]) -> Arc<Node> {
        let labels = labels.iter().chain(&[(PROVIDED_BY_LABEL, "cloud")]);
        let labels = labels.map(|&(key, value)| (key.into(), value.into())).collect();
        Arc::new(Node { created: Time(created), labels, ..Node::default() })
    }

    fn offer_beside(nodes: &[Arc<Node>]) -> Offer {
        let mut offers = [Offer::default()];
        offers[0].id.location = "fsn1".into();
        offers[0].topology_labels.insert(ZONE_LABEL.into(), "assumed".into());
        follow_nodes(&mut offers, nodes.iter());
        offers[0].clone()
    }

    #[test]
    fn the_newest_node_tells_whether_there_are_zones_and_one_in_the_location_which() {
        let zone = |nodes: &[Arc<Node>]| offer_beside(nodes).topology_labels.remove(ZONE_LABEL);
        let zoned = |created, region| node(created, &[(REGION_LABEL, region), (ZONE_LABEL, "seen")]);
        let unzoned = node(2, &[(REGION_LABEL, "nbg1")]);
        assert_eq!(zone(&[]).unwrap(), "assumed");
        assert_eq!(zone(&[zoned(1, "nbg1")]).unwrap(), "assumed");
        assert_eq!(zone(&[zoned(1, "fsn1"), unzoned.clone()]), None);
        assert_eq!(zone(&[unzoned, zoned(3, "fsn1")]).unwrap(), "seen");
    }

    #[test]
    fn a_label_from_the_csi_driver_is_predicted_and_is_no_sign_of_the_controller() {
        let (csi, region, pool) = ((CSI_LABEL, "fsn1"), (REGION_LABEL, "fsn1"), (POOL_LABEL, "a"));
        let beta = ("failure-domain.beta.kubernetes.io/region", "fsn1");
        for (labels, by_controller) in [
            (&[csi][..], false),
            (&[csi, region, pool], false),
            (&[], true),
            (&[csi, region], true),
            (&[csi, region, pool, beta], true),
        ] {
            let nodes = [node(0, labels)];
            assert_eq!(hetzner_controller_runs(&nodes, &[]), by_controller, "{labels:?}");
            assert_eq!(offer_beside(&nodes).expected_labels.contains_key(PROVIDED_BY_LABEL), !by_controller);
        }
    }
}
