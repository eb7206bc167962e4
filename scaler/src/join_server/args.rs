//! The flags of the join server.

use std::net::SocketAddr;
use std::time::Duration;

use slipway_api::parse_duration;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Joining")]
pub struct JoinArgs {
    /// Where to listen for agents
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "0.0.0.0:9443")]
    pub join_listen: SocketAddr,
    /// How long a node's bootstrap token lasts if its Node never registers
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = token_lifetime)]
    pub join_token_lifetime: Duration,
    #[command(flatten)]
    pub address: JoinAddress,
}

#[derive(Debug, Clone, clap::Args)]
pub struct JoinAddress {
    /// Where new servers reach the join port, as https://HOST:PORT; repeat it for several
    /// [default: the addresses of the Service]
    #[arg(long, value_name = "URL", value_parser = https_origin)]
    pub join_url: Vec<String>,
    /// The Service in front of the join port, in the scaler's namespace
    #[arg(long, value_name = "NAME", default_value = "slipway-join")]
    pub join_service: String,
}

fn https_origin(url: &str) -> Result<String, String> {
    slipway_join::text::require_https_origin("", url)
        .map(|()| url.to_owned())
        .map_err(|invalid| invalid.problem)
}

fn token_lifetime(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_secs(10)..=Duration::from_hours(24);
    Some(parse_duration(text)?)
        .filter(|lifetime| allowed.contains(lifetime))
        .ok_or("must be from 10s to 24h".into())
}
