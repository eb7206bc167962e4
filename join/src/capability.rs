//! What an agent can do. The scaler refuses a join that needs something the agent does not list,
//! so an old image never silently drops a setting.

pub const K3S: &str = "k3s";
pub const RKE2: &str = "rke2";
pub const K0S: &str = "k0s";
pub const PRIVATE_NETWORK: &str = "private-network";
pub const INTERFACE_NAME: &str = "interface-name";
pub const DEFAULT_ROUTE: &str = "default-route";
pub const NAMESERVERS: &str = "nameservers";
pub const EXTERNAL_IP: &str = "external-ip";
pub const TAILSCALE: &str = "tailscale";
pub const FILES: &str = "files";
pub const REGISTRIES: &str = "registries";
pub const SETTINGS: &str = "settings";

/// Everything that this release's agent can do.
pub const ALL: [&str; 12] = [
    K3S,
    RKE2,
    K0S,
    PRIVATE_NETWORK,
    INTERFACE_NAME,
    DEFAULT_ROUTE,
    NAMESERVERS,
    EXTERNAL_IP,
    TAILSCALE,
    FILES,
    REGISTRIES,
    SETTINGS,
];

pub(crate) fn those_used<const N: usize>(uses: [(&'static str, bool); N]) -> Vec<&'static str> {
    uses.into_iter().filter_map(|(capability, used)| used.then_some(capability)).collect()
}
