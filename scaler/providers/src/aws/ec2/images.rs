//! Which AMIs a pool can boot.

use std::cmp::Reverse;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use slipway_api::{Ec2Image, Ec2Spec, Problem};
use slipway_planner::{ReasonCode, Time};

use super::spec::field;
use crate::aws::client::Api;
use crate::aws::params::Params;
use crate::aws::region::Region;
use crate::aws::wire::{self, BlockDevice, Set, Tag};
use crate::catalogue::{CatalogueError, Image};
use crate::syncs::SyncCache;

const DEFAULT_ROOT_GIB: u32 = 40;

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ami {
    pub image_id: String,
    #[serde(default)]
    architecture: String,
    creation_date: Timestamp,
    #[serde(default)]
    pub root_device_name: String,
    #[serde(default)]
    block_device_mapping: Set<BlockDevice>,
    #[serde(default)]
    tag_set: Set<Tag>,
}

impl Ami {
    pub fn is_for(&self, architecture: &str) -> bool {
        wire::architecture(&self.architecture) == Some(architecture)
    }

    pub fn size_gib(&self) -> u32 {
        let root =
            self.block_device_mapping.items.iter().find(|device| device.device_name == self.root_device_name);
        root.and_then(BlockDevice::size_gib).unwrap_or(0)
    }

    /// The root volume that the pool gives an instance of this AMI.
    pub fn root_gib(&self, spec: &Ec2Spec) -> u32 {
        spec.root_volume.size_gib.unwrap_or(self.size_gib().max(DEFAULT_ROOT_GIB))
    }
}

impl From<&Ami> for Image {
    fn from(ami: &Ami) -> Self {
        let created = Time(ami.creation_date.as_millisecond());
        Self { id: ami.image_id.as_str().into(), created, labels: ami.tag_set.to_map() }
    }
}

pub struct AmiCache {
    region: Arc<Region>,
    found: SyncCache<Vec<Ami>>,
}

impl AmiCache {
    pub fn new(region: Arc<Region>) -> Self {
        Self { region, found: SyncCache::default() }
    }

    /// Of both architectures, newest first.
    pub async fn matching(
        &self,
        spec: &Ec2Image,
        lifetime: u64,
        complete: impl Fn(&Vec<Ami>) -> bool,
    ) -> Result<Arc<Vec<Ami>>, CatalogueError> {
        let params = query(spec)?;
        let ask = async {
            let mut found: Vec<Ami> = self.region.client.all(Api::Ec2, &params).await?;
            found.sort_by_key(|ami| Reverse((ami.creation_date, ami.image_id.clone())));
            Ok(found)
        };
        Ok(self.found.get_with(&params.key(), self.region.syncs.within(lifetime), complete, ask).await?)
    }
}

fn query(spec: &Ec2Image) -> Result<Params, Problem> {
    let params = Params::new("DescribeImages").filter("state", ["available"]);
    // Another owner's AMI is hidden once it is deprecated, though it still boots. A search should move on.
    let is_pinned = spec.id.is_some() || spec.name.as_deref().is_some_and(|name| !name.contains(['*', '?']));
    let params = params.set_if("IncludeDeprecated", is_pinned.then_some(true));
    if let Some(id) = &spec.id {
        return Ok(params.filter("image-id", [id.trim()]));
    }
    if spec.name.is_none() && spec.tags.is_empty() {
        return Err(Problem::invalid(
            field("image"),
            "set id, name or tags, such as tags: {slipway.dev/image: node}",
        ));
    }
    let params = spec.name.iter().fold(params, |params, name| params.filter("name", [name]));
    let params =
        spec.tags.iter().fold(params, |params, (key, value)| params.filter(&format!("tag:{key}"), [value]));
    Ok(params.list("Owner", owners(spec)))
}

fn owners(spec: &Ec2Image) -> Vec<String> {
    // An account ID written without quotes has lost its leading zeros.
    let padded = |owner: &str| owner.parse::<u64>().map_or(owner.to_owned(), |id| format!("{id:012}"));
    match &spec.owners[..] {
        [] => vec!["self".to_owned()],
        owners => owners.iter().map(|owner| padded(&owner.0)).collect(),
    }
}

pub fn lack(spec: &Ec2Image, architecture: &str) -> Problem {
    let message = match &spec.id {
        Some(id) => format!(
            "{id} is no available {architecture} AMI in this region; tags can find one for each architecture"
        ),
        None => format!(
            "no {architecture} AMI owned by {} matches in this region; build or copy one, or correct this field",
            owners(spec).join(" or ")
        ),
    };
    Problem::of(ReasonCode::UnknownImage, field("image"), message)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_pinned_ami_is_looked_for_among_the_deprecated() {
        let includes = |image| {
            query(&serde_json::from_value(image).unwrap()).unwrap().key().contains("IncludeDeprecated=true")
        };
        let images = [
            json!({"id": "ami-1"}),
            json!({"name": "a-1"}),
            json!({"name": "a-*"}),
            json!({"tags": {"a": "b"}}),
        ];
        assert_eq!(images.map(includes), [true, true, false, false]);
    }
}
