//! What a group's next instance will be, from its launch template and its `node-template` tags.

use std::collections::BTreeMap;

use serde::Deserialize;
use slipway_api::{AutoScalingGroupSpec, Problem, Taint, resource_list};
use slipway_planner::{ReasonCode, Resources, Time};

use super::api::{Group, Requirements, TemplateName};
use super::spec::FIELD;
use crate::aws::client::Api;
use crate::aws::params::Params;
use crate::aws::region::{CAPACITY_TYPE_LABEL, MAX_USER_DATA, Region};
use crate::aws::wire::{BlockDevice, Set};
use crate::aws::{instance_types, lifetime};
use crate::catalogue::{Catalogue, CatalogueError, INSTANCE_TYPE_LABEL, Image, Offer};

const TEMPLATE_PREFIX: &str = "k8s.io/cluster-autoscaler/node-template/";
const ARCHITECTURE_LABEL: &str = "kubernetes.io/arch";
/// Stands for the type of a group that chooses one by attributes.
const ANY_TYPE: &str = "any";

/// A launch template's data, or a launch configuration.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LaunchTemplateData {
    #[serde(alias = "ImageId")]
    image_id: Option<String>,
    #[serde(alias = "InstanceType")]
    instance_type: Option<String>,
    instance_requirements: Option<Requirements>,
    #[serde(rename = "blockDeviceMappingSet", alias = "BlockDeviceMappings", default)]
    block_devices: Set<BlockDevice>,
}

impl LaunchTemplateData {
    /// `None` if AWS picks it only at launch, as from `resolve:ssm:`.
    fn ami(&self) -> Option<&str> {
        self.image_id.as_deref().filter(|id| id.starts_with("ami-"))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TemplateVersion {
    launch_template_data: LaunchTemplateData,
    create_time: Option<jiff::Timestamp>,
}

pub async fn catalogue(
    region: &Region,
    group: &Group,
    spec: &AutoScalingGroupSpec,
) -> Result<Catalogue, CatalogueError> {
    check_usable(group)?;
    let mut offer = predict(region, group).await?;
    apply_tags(&mut offer, &group.tags.to_map())?;
    let mut warnings = Vec::from_iter(rebalancing_warning(group));
    let price_field = format!("{FIELD}.hourlyPrice");
    let hourly = match &spec.hourly_price {
        Some(stated) => Ok(stated.money(&price_field)?),
        None => match region.prices.on_demand(&region.syncs).await {
            Ok(table) => table.get(&*offer.id.server_type).copied().ok_or("AWS lists none".to_owned()),
            Err(error) => Err(error.message),
        },
    };
    match hourly {
        Ok(hourly) => offer.price = Some(region.prices.of_hour(hourly)),
        Err(why) => {
            let message = format!("{} has no price: {why}; state it here", offer.id);
            warnings.push(Problem::of(ReasonCode::PriceUnknown, price_field, message));
        }
    }
    Ok(Catalogue {
        offers: vec![offer],
        warnings,
        min_nodes: Some(group.min_size),
        max_nodes: Some(group.max_size),
        max_user_data: MAX_USER_DATA,
        ..Catalogue::default()
    })
}

/// Like cluster-autoscaler, models a group on its first type and its first zone.
async fn predict(region: &Region, group: &Group) -> Result<Offer, CatalogueError> {
    let (launch_data, created) = launch_data(region, group).await?;
    let first =
        group.mixed_instances_policy.iter().flat_map(|policy| &policy.launch_template.overrides.items).next();
    let (name, requirements) = match first {
        Some(first) => (&first.instance_type, &first.instance_requirements),
        None => (&launch_data.instance_type, &launch_data.instance_requirements),
    };
    // Which device is the root only the AMI says, so the smallest is the safe guess.
    let disk_gib =
        launch_data.block_devices.items.iter().filter_map(BlockDevice::size_gib).min().unwrap_or(0);
    let names = Vec::from_iter(name.as_deref());
    let described = region.types.describe(&names, region.syncs.within(lifetime::CATALOGUE)).await?;
    let (name, architecture, size) = match (described.first(), requirements) {
        (Some(found), _) => (found.name.as_str(), found.architecture(), found.size(disk_gib)),
        (None, Some(least)) => {
            (ANY_TYPE, None, instance_types::size(least.cpus.min, least.memory_mib.min, disk_gib))
        }
        (None, None) => {
            return Err(unusable(group, "names no instance type; set one in its launch template").into());
        }
    };
    let zone = group.availability_zones.items.first().map_or("", String::as_str);
    let image = launch_data.ami().unwrap_or_default().into();
    let mut offer = Offer {
        architecture: architecture.unwrap_or("amd64").to_owned(),
        size,
        images: vec![Image { id: image, created, labels: BTreeMap::new() }],
        ..region.offer(name, zone, false)
    };
    // The group's own bootstrap labels its Nodes, and AWS makes the final choice of type and zone.
    let mut topology = std::mem::take(&mut offer.topology_labels);
    topology.retain(|key, value| {
        key != CAPACITY_TYPE_LABEL && !(key == INSTANCE_TYPE_LABEL && value == ANY_TYPE)
    });
    offer.expected_labels.extend(topology);
    Ok(offer)
}

async fn launch_data(region: &Region, group: &Group) -> Result<(LaunchTemplateData, Time), CatalogueError> {
    let mixed = group.mixed_instances_policy.as_ref();
    let mixed = mixed.and_then(|policy| policy.launch_template.launch_template_specification.as_ref());
    let found = match (group.launch_template.as_ref().or(mixed), &group.launch_configuration_name) {
        (Some(template), _) => {
            let version: Option<TemplateVersion> =
                region.client.all(Api::Ec2, &version_query(template)).await?.pop();
            version.map(|version| (version.launch_template_data, version.create_time))
        }
        (None, Some(name)) => {
            let params =
                Params::new("DescribeLaunchConfigurations").list("LaunchConfigurationNames.member", [name]);
            region.client.all(Api::AutoScaling, &params).await?.pop().map(|launch_data| (launch_data, None))
        }
        (None, None) => None,
    };
    let (launch_data, created) =
        found.ok_or_else(|| unusable(group, "has no launch template; give it one"))?;
    Ok((launch_data, created.map_or_else(slipway_api::time::now, |created| Time(created.as_millisecond()))))
}

fn version_query(template: &TemplateName) -> Params {
    let (id, name) = (&template.launch_template_id, &template.launch_template_name);
    Params::new("DescribeLaunchTemplateVersions")
        .set_if("LaunchTemplateId", id.as_ref())
        .set_if("LaunchTemplateName", name.as_ref().filter(|_| id.is_none()))
        .list("LaunchTemplateVersion", [template.version.as_deref().unwrap_or("$Default")])
}

fn apply_tags(offer: &mut Offer, tags: &BTreeMap<String, String>) -> Result<(), Problem> {
    for (tag, value) in tags {
        let Some((kind, key)) = tag.strip_prefix(TEMPLATE_PREFIX).and_then(|rest| rest.split_once('/'))
        else {
            continue;
        };
        let wrong = |fix| {
            Problem::of(
                ReasonCode::InvalidTag,
                format!("{FIELD}.name"),
                format!("the group's tag {tag} is {value:?}; {fix}"),
            )
        };
        let value = value.trim();
        match kind {
            "label" if key == ARCHITECTURE_LABEL => offer.architecture = value.to_owned(),
            "label" => _ = offer.expected_labels.insert(key.to_owned(), value.to_owned()),
            "taint" => offer
                .expected_taints
                .push(taint(key, value).ok_or_else(|| wrong("write it like true:NoSchedule"))?),
            "resources" => set_resource(&mut offer.size, key, value)
                .ok_or_else(|| wrong("write a quantity such as 2 or 20Gi"))?,
            _ => {}
        }
    }
    Ok(())
}

fn taint(key: &str, text: &str) -> Option<Taint> {
    let (value, effect) = text.split_once(':').unwrap_or(("", text));
    let value = Some(value.to_owned()).filter(|value| !value.is_empty());
    Some(Taint { key: key.to_owned(), value, effect: effect.to_owned() })
        .filter(|taint| taint.for_planner().is_some())
}

fn set_resource(size: &mut Resources, name: &str, quantity: &str) -> Option<()> {
    let mut list = resource_list::write(size);
    list.insert(name.to_owned(), quantity.into());
    *size = resource_list::read(&list, FIELD).ok()?;
    Some(())
}

fn check_usable(group: &Group) -> Result<(), Problem> {
    let mut overrides =
        group.mixed_instances_policy.iter().flat_map(|policy| &policy.launch_template.overrides.items);
    let weighted =
        overrides.any(|entry| entry.weighted_capacity.as_ref().is_some_and(|weight| weight != "1"));
    if weighted || group.desired_capacity_type.as_ref().is_some_and(|unit| unit != "units") {
        return Err(unusable(group, "does not count its capacity in instances; remove its weights"));
    }
    if group.has_suspended("Launch") {
        return Err(unusable(group, "cannot grow while its Launch process is suspended; resume it"));
    }
    Ok(())
}

fn rebalancing_warning(group: &Group) -> Option<Problem> {
    (group.availability_zones.items.len() > 1 && !group.has_suspended("AZRebalance")).then(|| {
        let message = "AWS may terminate undrained instances to even out this group's zones; \
                       suspend its AZRebalance process, or use one group for each zone";
        Problem::of(ReasonCode::ZoneRebalancing, format!("{FIELD}.name"), message)
    })
}

fn unusable(group: &Group, why: &str) -> Problem {
    Problem::of(ReasonCode::UnusableGroup, format!("{FIELD}.name"), format!("{:?} {why}", group.name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tagged(tags: &[(&str, &str)]) -> Result<Offer, Problem> {
        let mut offer = Offer { size: instance_types::size(2, 4096, 0), ..Offer::default() };
        let tags = tags.iter().map(|(key, value)| (format!("{TEMPLATE_PREFIX}{key}"), value.to_string()));
        apply_tags(&mut offer, &tags.collect()).map(|()| offer)
    }

    #[test]
    fn node_template_tags_describe_a_group_that_has_no_instance() {
        let offer = tagged(&[
            ("label/example.com/team", "web"),
            ("label/kubernetes.io/arch", "arm64"),
            ("taint/bare", ":NoExecute"),
            ("taint/dedicated", "web:NoSchedule"),
            ("resources/ephemeral-storage", "20Gi"),
            ("resources/example.com/dongle", "2"),
            ("autoscaling-options/scaledownunneededtime", "1m"),
        ])
        .unwrap();
        assert_eq!(offer.expected_labels, [("example.com/team".to_owned(), "web".to_owned())].into());
        assert_eq!(offer.architecture, "arm64");
        let taints: Vec<_> =
            offer.expected_taints.iter().map(|t| (&*t.key, t.value.as_deref(), &*t.effect)).collect();
        assert_eq!(taints, [("bare", None, "NoExecute"), ("dedicated", Some("web"), "NoSchedule")]);
        let other = [("example.com/dongle".into(), 2)].into();
        assert_eq!(offer.size, Resources { other, ..instance_types::size(2, 4096, 20) });
    }

    #[test]
    fn only_an_ami_s_id_names_an_image() {
        let launch_data =
            |id: &str| LaunchTemplateData { image_id: Some(id.to_owned()), ..LaunchTemplateData::default() };
        assert_eq!(launch_data("ami-0abc").ami(), Some("ami-0abc"));
        assert_eq!(launch_data("resolve:ssm:/golden/ami-id").ami(), None);
    }

    #[test]
    fn a_malformed_tag_is_named_and_not_ignored() {
        for tag in [("taint/dedicated", "web"), ("resources/memory", "lots")] {
            assert!(tagged(&[tag]).unwrap_err().message.contains(tag.0));
        }
    }
}
