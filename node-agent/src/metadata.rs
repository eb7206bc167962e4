//! Asks the cloud's metadata service who this server is.

use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Context, Result, anyhow, ensure};
use http::{Request, StatusCode, request};
use serde::Deserialize;
use slipway_join::Cloud;

use crate::client;

const MAX_ANSWER_BYTES: usize = 64 * 1024;

pub struct Metadata {
    cloud: Cloud,
    origin: String,
}

/// This server's place in one Hetzner network.
#[derive(Debug, Deserialize)]
pub struct Attachment {
    pub ip: Ipv4Addr,
    pub mac_address: String,
    pub gateway: Option<Ipv4Addr>,
    network_id: u64,
    network_name: Option<String>,
}

impl Metadata {
    pub fn new(cloud: Cloud, url: Option<&str>) -> Result<Self> {
        let url =
            url.context("no metadata service is named; pass --metadata-url or set SLIPWAY_METADATA_URL")?;
        ensure!(url.starts_with("http://"), "the metadata URL {url:?} is not of the form http://ADDRESS");
        Ok(Self { cloud, origin: url.to_owned() })
    }

    pub async fn instance_id(&self) -> Result<String> {
        self.get("instance-id").await?.context("the metadata service knows no instance-id")
    }

    pub async fn public_ip(&self) -> Result<Option<IpAddr>> {
        self.address("public-ipv4").await
    }

    /// The address that the cloud's own DHCP gives the first interface, where that is a private one.
    pub async fn primary_private_ip(&self) -> Result<Option<IpAddr>> {
        match self.cloud {
            Cloud::Hetzner => Ok(None),
            Cloud::Ec2 => self.address("local-ipv4").await,
        }
    }

    /// Fails until the network, given by name or ID, is attached, which may be after power-on.
    pub async fn attachment(&self, network: &str) -> Result<Attachment> {
        let listing = self.get("private-networks").await?;
        find_attachment(listing.as_deref().unwrap_or("[]"), network)
    }

    async fn address(&self, key: &str) -> Result<Option<IpAddr>> {
        let parse =
            |text: String| text.parse().with_context(|| format!("the metadata's {key} is not an address"));
        self.get(key).await?.map(parse).transpose()
    }

    async fn get(&self, key: &str) -> Result<Option<String>> {
        let request = match self.cloud {
            Cloud::Hetzner => Request::get(format!("/hetzner/v1/metadata/{key}")),
            Cloud::Ec2 => {
                let ask =
                    Request::put("/latest/api/token").header("X-aws-ec2-metadata-token-ttl-seconds", 60);
                let token = self.answer(ask.header("Content-Length", 0)).await;
                let token = token.context("cannot get an IMDSv2 token")?.context("IMDSv2 gave no token")?;
                Request::get(format!("/latest/meta-data/{key}")).header("X-aws-ec2-metadata-token", token)
            }
        };
        self.answer(request).await.with_context(|| format!("cannot read {key} from the metadata service"))
    }

    /// Clouds say "there is none" with a 404 or with an empty body.
    async fn answer(&self, request: request::Builder) -> Result<Option<String>> {
        let (status, body) =
            client::send(&self.origin, None, request.body(String::new())?, MAX_ANSWER_BYTES).await?;
        if status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        ensure!(status.is_success(), "it answered {status}");
        Ok(Some(str::from_utf8(&body)?.trim().to_owned()).filter(|text| !text.is_empty()))
    }
}

fn find_attachment(listing: &str, network: &str) -> Result<Attachment> {
    let attachments: Vec<Attachment> = serde_saphyr::from_str(listing)
        .map_err(|error| anyhow!("the metadata's private-networks is malformed: {error}"))?;
    // The scaler takes a name in any letter case, and attaches a server to one network only.
    let network = network.trim();
    let is_wanted = |each: &Attachment| {
        each.network_id.to_string() == network
            || each.network_name.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(network))
    };
    let found = attachments.into_iter().find(is_wanted);
    let found = found.with_context(|| format!("the server is not attached to network {network}"))?;
    // It is written into configuration files.
    let is_mac = found.mac_address.chars().all(|each| each.is_ascii_hexdigit() || each == ':');
    ensure!(is_mac && found.mac_address.len() == 17, "the metadata's mac_address is malformed");
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO_NETWORKS: &str = "\
- ip: 10.0.0.2
  alias_ips: [10.0.0.3]
  interface_num: 1
  mac_address: 86:00:00:2a:7d:e0
  network_id: 1234
  network_name: other
  gateway: 10.0.0.1
- ip: 192.168.0.2
  alias_ips: []
  mac_address: 86:00:00:12:34:56
  network_id: 4321
  network_name: 2024
  gateway: 192.168.0.1
";

    #[test]
    fn the_pools_network_is_found_among_others_by_name_or_id() {
        for network in ["4321", "2024"] {
            let found = find_attachment(TWO_NETWORKS, network).unwrap();
            assert_eq!(
                (found.ip, found.mac_address.as_str()),
                (Ipv4Addr::new(192, 168, 0, 2), "86:00:00:12:34:56")
            );
        }
    }

    #[test]
    fn a_name_is_found_in_any_spelling_that_the_scaler_takes() {
        assert_eq!(find_attachment(TWO_NETWORKS, " Other\n").unwrap().network_id, 1234);
    }

    #[test]
    fn a_network_that_is_not_attached_is_named() {
        let error = find_attachment(TWO_NETWORKS, "mine").unwrap_err();
        assert_eq!(error.to_string(), "the server is not attached to network mine");
    }

    #[test]
    fn a_mac_address_cannot_add_lines_to_a_link_file() {
        let listing = r#"[{ip: 10.0.0.2, network_id: 1, mac_address: "86:00\n[Link]\nName"}]"#;
        assert!(find_attachment(listing, "1").unwrap_err().to_string().contains("mac_address"));
    }

    #[test]
    fn an_alias_bomb_is_refused() {
        let mut listing = String::from("- ip: 10.0.0.2\n  a0: &a0 [x, x, x, x, x, x, x, x, x]\n");
        for level in 1..12 {
            listing +=
                &format!("  a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 9].join(", "));
        }
        listing += "  network_id: 1\n  mac_address: 86:00:00:12:34:56\n";
        assert!(find_attachment(&listing, "1").unwrap_err().to_string().contains("malformed"));
    }
}
