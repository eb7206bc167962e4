//! What a node must know before it can reach the scaler.

use std::time::Duration;

use slipway_api::{AgentSpec, CloudSpec, HetznerSpec, NodePool, Problem};
use slipway_join::{BootFile, Cloud, DefaultRoute, PrivateNetwork, Secret};

use super::agent_spec::{agent_of, field};
use super::user_data::UserDataFormat;

/// The part of the boot file that the pool alone decides.
pub fn template(pool: &NodePool) -> Result<BootFile, Problem> {
    let agent = agent_of(pool);
    let address = |text: &String| {
        text.parse()
            .map_err(|_| Problem::invalid(field("nameservers"), format!("{text:?} is not an IP address")))
    };
    Ok(BootFile {
        version: BootFile::VERSION,
        machine: String::new(),
        ticket: Secret::masked(),
        scalers: Vec::new(),
        ca: String::new(),
        cloud: match pool.spec.cloud()? {
            CloudSpec::Hetzner(_) => Cloud::Hetzner,
            CloudSpec::Ec2(_) | CloudSpec::AutoScalingGroup(_) => Cloud::Ec2,
        },
        timeout_seconds: 0,
        private_network: private_network(pool, &agent)?,
        nameservers: agent.nameservers.iter().map(address).collect::<Result<_, _>>()?,
    })
}

fn private_network(pool: &NodePool, agent: &AgentSpec) -> Result<Option<PrivateNetwork>, Problem> {
    let Some(network) = pool.spec.hetzner.as_ref().and_then(|hetzner| hetzner.network.as_ref()) else {
        let needing =
            [("privateInterface", &agent.private_interface), ("defaultRoute", &agent.default_route)];
        return match needing.iter().find(|(_, value)| value.is_some()) {
            Some((name, _)) => {
                Err(Problem::invalid(field(name), "needs spec.hetzner.network; set that, or remove this"))
            }
            None => Ok(None),
        };
    };
    let has_public = pool.spec.hetzner.as_ref().is_some_and(HetznerSpec::has_public_interface);
    if has_public
        && agent.private_interface.as_deref() == Some("eth0")
        && UserDataFormat::of(pool)? == UserDataFormat::CloudInit
    {
        let message = "cloud-init gives the public interface that name; choose another, such as eth1";
        return Err(Problem::invalid(field("privateInterface"), message));
    }
    let route = |via: &str| match via.parse() {
        _ if via == "gateway" => Ok(DefaultRoute { via: None }),
        Ok(address) => Ok(DefaultRoute { via: Some(address) }),
        Err(_) => Err(Problem::invalid(
            field("defaultRoute"),
            format!("{via:?} is neither \"gateway\" nor an IPv4 address"),
        )),
    };
    Ok(Some(PrivateNetwork {
        network: network.to_string(),
        interface_name: agent.private_interface.clone(),
        default_route: agent.default_route.as_deref().map(route).transpose()?,
    }))
}

/// An outage moves the Machine's deadline, so the agent must outlast it. The scaler deletes a late server itself.
pub(super) const OUTAGE_ALLOWANCE: Duration = Duration::from_hours(12);
