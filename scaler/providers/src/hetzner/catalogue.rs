//! What a Hetzner pool can buy.

use std::collections::BTreeMap;

use jiff::Timestamp;
use slipway_api::spelling::suggest;
use slipway_api::{HetznerSpec, Problem, REGION_LABEL, ZONE_LABEL};
use slipway_planner::{OfferingId, ReasonCode, Resources, Time};

use super::images;
use super::labels::NODE_GROUP_LABEL;
use super::project::{Project, lifetime};
use super::setup::ResolvedResources;
use super::spec::{KEY, field};
use super::wire::{self, Availability, Pricing, ServerType};
use crate::catalogue::{Catalogue, CatalogueError, INSTANCE_TYPE_LABEL, Image, Offer};
use crate::names::{is_pattern, matcher};

const MAX_USER_DATA: usize = 32 * 1024;
const CSI_DRIVER: &str = "csi.hetzner.cloud";
const VOLUMES_PER_SERVER: u32 = 16;
const GIB: f64 = (1 << 30) as f64;
const GB: f64 = 1e9;

/// The API no longer tells these; Hetzner's cloud controller has the same table, and gives any other
/// location its own name.
const ZONES: [&str; 6] = ["fsn1-dc14", "nbg1-dc3", "hel1-dc2", "ash-dc1", "hil-dc1", "sin-dc1"];

pub async fn build(project: &Project, spec: &HetznerSpec) -> Result<Catalogue, CatalogueError> {
    let setup = ResolvedResources::resolve(project, spec, lifetime::SETTLED).await?;
    let is_known =
        |all: &[ServerType], entry: &String| all.iter().map(|known| &*known.name).any(matcher(entry));
    let all = project.server_types(|all| spec.server_types.iter().all(|entry| is_known(all, entry))).await?;
    let pricing = project.pricing(lifetime::SETTLED).await?;

    let mut warnings = Vec::new();
    let choices = choose(&all, spec, &setup.locations, &mut warnings);
    let mut offers = Vec::new();
    let mut lacks = Vec::new();
    for architecture in ["amd64", "arm64"] {
        let is_for = |choice: &&TypeInLocation| {
            wire::architecture(&choice.server_type.architecture) == Some(architecture)
        };
        let choices: Vec<_> = choices.iter().filter(is_for).collect();
        if choices.is_empty() {
            continue;
        }
        match images::resolve(project, &spec.image, architecture).await? {
            Ok(images) => {
                let made = choices.iter().map(|choice| choice.offer(architecture, &images, spec, &pricing));
                made.for_each(|offer| offer.map_or_else(|lack| lacks.push(lack), |offer| offers.push(offer)));
            }
            Err(lack) => lacks.push(lack),
        }
    }
    // What lacks an image comes first: with nothing to buy, it is the cause.
    warnings.splice(..0, lacks);
    warnings.dedup();
    if offers.is_empty() {
        let none = || Problem::invalid(field("serverTypes"), "none of these is for amd64 or arm64");
        return Err(warnings.into_iter().next().unwrap_or_else(none).into());
    }
    let (network_ranges, ssh_keys) = (setup.network_ranges, setup.public_keys);
    Ok(Catalogue {
        offers,
        warnings,
        network_ranges,
        ssh_keys,
        locations: setup.locations,
        max_user_data: MAX_USER_DATA,
        ..Catalogue::default()
    })
}

struct TypeInLocation<'a> {
    server_type: &'a ServerType,
    availability: &'a Availability,
}

/// A type that Hetzner has dropped narrows the pool; it does not stop the others from being bought.
fn choose<'a>(
    all: &'a [ServerType],
    spec: &HetznerSpec,
    locations: &[String],
    warnings: &mut Vec<Problem>,
) -> Vec<TypeInLocation<'a>> {
    let mut chosen: Vec<TypeInLocation> = Vec::new();
    for (index, entry) in spec.server_types.iter().enumerate() {
        let matches = matcher(entry);
        let types: Vec<_> = all.iter().filter(|server_type| matches(&server_type.name)).collect();
        let here: Vec<_> =
            types.iter().flat_map(|server_type| in_locations(server_type, locations)).collect();
        if let Some((reason, message)) = problem_with(entry, all, &types, &here) {
            warnings.push(Problem::of(reason, field(&format!("serverTypes[{index}]")), message));
        }
        for choice in here.into_iter().filter(TypeInLocation::is_orderable) {
            if chosen.iter().all(|earlier| !std::ptr::eq(earlier.availability, choice.availability)) {
                chosen.push(choice);
            }
        }
    }
    chosen
}

/// In the pool's order of locations.
fn in_locations<'a>(server_type: &'a ServerType, locations: &[String]) -> Vec<TypeInLocation<'a>> {
    let availability =
        |name: &String| server_type.locations.iter().find(|availability| *availability.name == **name);
    locations
        .iter()
        .filter_map(availability)
        .map(|availability| TypeInLocation { server_type, availability })
        .collect()
}

/// What is wrong with one entry of `serverTypes`, which matches `types`, sold `here` in the pool's locations.
fn problem_with(
    entry: &str,
    all: &[ServerType],
    types: &[&ServerType],
    here: &[TypeInLocation],
) -> Option<(ReasonCode, String)> {
    let Some(first) = types.first() else {
        let fix = suggest(entry, all.iter().map(|server_type| &*server_type.name));
        return Some((ReasonCode::UnknownServerType, format!("Hetzner has no server type {entry:?}; {fix}")));
    };
    if here.is_empty() {
        let elsewhere: Vec<_> = first.locations.iter().map(|availability| &*availability.name).collect();
        let message = format!(
            "{entry:?} is not sold in the pool's locations; choose another type, or a location from [{}]",
            elsewhere.join(", ")
        );
        return Some((ReasonCode::ServerTypeNotInLocation, message));
    }
    // A pattern moves on to newer types by itself.
    if is_pattern(entry) && here.iter().any(|choice| choice.last_day().is_none()) {
        return None;
    }
    let (choice, last_day) = here.iter().find_map(|choice| Some((choice, choice.last_day()?)))?;
    let (name, location, day) =
        (&choice.server_type.name, &choice.availability.name, last_day.strftime("%F"));
    Some(if choice.is_orderable() {
        (
            ReasonCode::ServerTypeDeprecated,
            format!("Hetzner stops selling {name} in {location} on {day}; add a newer type"),
        )
    } else {
        (
            ReasonCode::ServerTypeRetired,
            format!("Hetzner stopped selling {name} in {location} on {day}; use a newer type"),
        )
    })
}

impl TypeInLocation<'_> {
    fn last_day(&self) -> Option<Timestamp> {
        self.availability.deprecation.as_ref()?.unavailable_after
    }

    fn is_orderable(&self) -> bool {
        self.last_day().is_none_or(|last| last > Timestamp::now())
    }

    fn offer(
        &self,
        architecture: &str,
        images: &[wire::Image],
        spec: &HetznerSpec,
        pricing: &Pricing,
    ) -> Result<Offer, Problem> {
        let (ServerType { name, cores, memory, disk, prices, .. }, location) =
            (self.server_type, &self.availability.name);
        let fitting = images.iter().filter(|image| image.disk_size <= *disk);
        let images: Vec<_> = fitting.map(Image::from).collect();
        if images.is_empty() {
            let message =
                format!("the image needs more than the {disk} GB disk of {name}; build it on a smaller type");
            return Err(Problem::of(ReasonCode::ImageTooLarge, field("image"), message));
        }
        Ok(Offer {
            id: OfferingId {
                cloud: KEY.into(),
                server_type: name.clone(),
                location: location.clone(),
                spot: false,
            },
            architecture: architecture.to_owned(),
            size: Resources {
                cpu_millis: (cores * 1000.0) as i64,
                memory_bytes: (memory * GIB) as i64,
                storage_bytes: (disk * GB) as i64,
                ..Resources::default()
            },
            price: pricing.of(prices, location, spec.public_ipv4 != Some(false)),
            in_stock: self.availability.available != Some(false),
            images,
            topology_labels: self.topology_labels(),
            expected_labels: self.expected_labels(spec),
            expected_taints: Vec::new(),
            volume_limits: [(CSI_DRIVER.into(), VOLUMES_PER_SERVER)].into(),
        })
    }

    fn topology_labels(&self) -> BTreeMap<String, String> {
        let location = &*self.availability.name;
        let zone =
            ZONES.into_iter().find(|zone| zone.split('-').next() == Some(location)).unwrap_or(location);
        let labels = [
            (INSTANCE_TYPE_LABEL, &*self.server_type.name),
            (REGION_LABEL, location),
            (ZONE_LABEL, zone),
            ("instance.hetzner.cloud/provided-by", "cloud"),
        ];
        owned(labels.into_iter())
    }

    fn expected_labels(&self, spec: &HetznerSpec) -> BTreeMap<String, String> {
        let location = &*self.availability.name;
        let as_upstream_predicts = spec.node_group.iter().flat_map(|group| {
            [
                (NODE_GROUP_LABEL, group.as_str()),
                ("beta.kubernetes.io/instance-type", &self.server_type.name),
                ("failure-domain.beta.kubernetes.io/region", location),
            ]
        });
        owned(as_upstream_predicts.chain([("csi.hetzner.cloud/location", location)]))
    }
}

fn owned<'a>(labels: impl Iterator<Item = (&'a str, &'a str)>) -> BTreeMap<String, String> {
    labels.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

impl From<&wire::Image> for Image {
    fn from(image: &wire::Image) -> Self {
        let created = Time(image.created.as_millisecond());
        Self { id: image.id.to_string().into(), created, labels: image.labels.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_that_is_newer_than_the_table_is_its_own_zone() {
        let server_type = serde_json::json!({
            "name": "cx23", "cores": 2, "memory": 4, "disk": 40, "architecture": "x86", "prices": [],
            "locations": [{"name": "new1"}],
        });
        let server_type: ServerType = serde_json::from_value(server_type).unwrap();
        let choice = TypeInLocation { server_type: &server_type, availability: &server_type.locations[0] };
        assert_eq!(choice.topology_labels()[ZONE_LABEL], "new1");
    }
}
