//! An instance as tests see it, and as seen from inside: its hardware and IMDSv2.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::Result;
use base64::prelude::*;

use super::REGION;
use super::moto::Moto;
use super::xml::Xml;
use crate::hardware::{Hardware, Interface, Metadata};
use crate::http::reply;

#[derive(Clone, Debug)]
pub struct Instance {
    pub id: String,
    pub instance_type: String,
    pub zone: String,
    pub image: String,
    pub private_ip: String,
    pub spot: bool,
    pub tags: BTreeMap<String, String>,
}

impl Instance {
    /// Those that have not been terminated.
    pub(super) async fn all(moto: &Moto) -> Result<Vec<Self>> {
        let listing = moto.call("ec2", "DescribeInstances", &[]).await?;
        let running = listing
            .all("instancesSet/item")
            .into_iter()
            .filter(|xml| xml.text("instanceState/name") == "running");
        let read = |xml: Xml| Self {
            id: xml.text("instanceId"),
            instance_type: xml.text("instanceType"),
            zone: xml.text("placement/availabilityZone"),
            image: xml.text("imageId"),
            private_ip: xml.text("privateIpAddress"),
            spot: xml.text("instanceLifecycle") == "spot",
            tags: xml.all("tagSet/item").iter().map(|tag| (tag.text("key"), tag.text("value"))).collect(),
        };
        Ok(running.map(read).collect())
    }

    pub fn provider_id(&self) -> String {
        format!("aws:///{}/{}", self.zone, self.id)
    }

    pub fn hostname(&self) -> String {
        format!("ip-{}", self.private_ip.replace('.', "-"))
    }

    pub(super) async fn hardware(&self, moto: &Moto) -> Result<Hardware> {
        let kind =
            moto.call("ec2", "DescribeInstanceTypes", &[("InstanceType.1", &self.instance_type)]).await?;
        let attached = [("Filter.1.Name", "attachment.instance-id"), ("Filter.1.Value.1", &self.id)];
        let volume = moto.call("ec2", "DescribeVolumes", &attached).await?;
        let attribute = [("InstanceId", self.id.as_str()), ("Attribute", "userData")];
        let user_data =
            moto.call("ec2", "DescribeInstanceAttribute", &attribute).await?.text("userData/value");
        let topology = [
            ("node.kubernetes.io/instance-type", self.instance_type.as_str()),
            ("topology.kubernetes.io/region", REGION),
            ("topology.kubernetes.io/zone", &self.zone),
        ];
        let (mac, address) = ("02:00:00:00:00:01".into(), self.private_ip.parse()?);
        Ok(Hardware {
            provider_id: self.provider_id(),
            hostname: self.hostname(),
            architecture: if kind.text("supportedArchitectures/item") == "arm64" { "arm64" } else { "amd64" },
            cores: kind.text("defaultVCpus").parse()?,
            memory_bytes: kind.text("memoryInfo/sizeInMiB").parse::<u64>()? << 20,
            disk_bytes: volume.text("size").parse::<u64>()? << 30,
            image: self.image.clone(),
            user_data: BASE64_STANDARD.decode(user_data)?,
            interfaces: vec![Interface { name: "ens5".into(), mac, address, private: false }],
            topology: topology.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
            metadata: metadata_service([
                ("instance-id", self.id.clone()),
                ("instance-type", self.instance_type.clone()),
                ("local-ipv4", self.private_ip.clone()),
                ("placement/availability-zone", self.zone.clone()),
            ]),
        })
    }
}

/// Version 2 only: every read needs a token, and asking for one needs a lifetime.
pub(super) fn metadata_service<const N: usize>(pages: [(&'static str, String); N]) -> Metadata {
    let (token, pages) = (hex::encode(rand::random::<[u8; 16]>()), HashMap::from(pages));
    Arc::new(move |call| {
        let lifetime = call.header("x-aws-ec2-metadata-token-ttl-seconds").and_then(|text| text.parse().ok());
        let page = call.path.strip_prefix("/latest/meta-data/").and_then(|key| pages.get(key));
        let (status, body) = match (call.method.as_str(), call.path.as_str(), lifetime, page) {
            ("PUT", "/latest/api/token", Some(1..=21_600), _) => (200, token.clone()),
            ("PUT", ..) => (400, String::new()),
            _ if call.header("x-aws-ec2-metadata-token") != Some(&token) => (401, String::new()),
            ("GET", _, _, Some(page)) => (200, page.clone()),
            _ => (404, String::new()),
        };
        reply(status, "text/plain", body)
    })
}
