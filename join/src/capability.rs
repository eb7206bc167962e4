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
pub const IP_FAMILIES: &str = "ip-families";
pub const PRE_PULL: &str = "pre-pull";
/// Writes the drop-ins for SELinux and the unit itself, and keeps flannel on the private network. For an agent
/// that does not, the scaler sends the same as files and settings.
pub const DROP_INS: &str = "drop-ins";

/// Raised whenever [`ALL`] grows. Images carry it as a label, so that the scaler knows before it buys.
pub const REVISION: u32 = 2;

/// Everything that this release's agent can do.
pub const ALL: [&str; 15] = [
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
    IP_FAMILIES,
    PRE_PULL,
    DROP_INS,
];

/// What the agents of a [`REVISION`] can do.
pub fn of_revision(revision: u32) -> &'static [&'static str] {
    if revision < 2 { &ALL[..12] } else { &ALL }
}

pub(crate) fn those_used<const N: usize>(uses: [(&'static str, bool); N]) -> Vec<&'static str> {
    uses.into_iter().filter_map(|(capability, used)| used.then_some(capability)).collect()
}
