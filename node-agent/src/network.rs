//! Makes the private interface the node's own, now and after every reboot.
//!
//! Each step is safe to repeat, and the whole is repeated until the scaler has answered: a link that
//! comes late or flaps, and so loses its route, is simply set up again.

use std::fs;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use slipway_join::text::is_interface_name;
use slipway_join::{Addresses, BootFile, PrivateNetwork, encoding};

use crate::host::{Host, run};
use crate::metadata::{Attachment, Metadata};

const LINK_FILE: &str = "/etc/systemd/network/10-slipway-private.link";
const PROFILE_NAME: &str = "slipway-private";
const PROFILE_FILE: &str = "/etc/NetworkManager/system-connections/slipway-private.nmconnection";
/// systemd-networkd takes the first file that matches, and netplan's begin with 10.
const NETWORKD_FILE: &str = "/etc/systemd/network/05-slipway-private.network";
/// Keeps NetworkManager from replacing the pool's resolv.conf.
const DNS_FILE: &str = "/etc/NetworkManager/conf.d/90-slipway-dns.conf";

/// Sets the network up as the boot file asks, or says what is still missing.
pub async fn prepare(
    host: &Host,
    boot: &BootFile,
    metadata: &Metadata,
    needs_ipv6: bool,
) -> Result<Addresses> {
    set_nameservers(host, &boot.nameservers).await?;
    let Some(wanted) = &boot.private_network else {
        return Ok(Addresses { private: metadata.primary_private_ip().await?, ..Addresses::default() });
    };
    let attachment = metadata.attachment(&wanted.network).await?;
    let gateway = gateway(wanted, &attachment)?;
    let found = find_interface(host, &attachment.mac_address)?;
    let name = wanted.interface_name.as_deref().unwrap_or(&found);
    let has_new_profile = persist(host, &attachment.mac_address, name, gateway, needs_ipv6).await?;
    if name != found {
        run(&["ip", "link", "set", "dev", &found, "down"]).await?;
        run(&["ip", "link", "set", "dev", &found, "name", name]).await?;
    }
    if !is_up(host, name) {
        run(&["ip", "link", "set", "dev", name, "up"]).await?;
    }
    if has_new_profile {
        // It would otherwise take over only at the next flap. If it fails now, it still will then.
        let _ = run(&["nmcli", "--wait", "0", "connection", "up", "id", PROFILE_NAME]).await;
    }
    require_address(host, name, attachment.ip).await?;
    if let Some(gateway) = gateway {
        run(&["ip", "route", "replace", "default", "via", &gateway.to_string(), "dev", name, "onlink"])
            .await?;
    }
    Ok(Addresses {
        private: Some(attachment.ip.into()),
        private_interface: Some(name.to_owned()),
        public: None,
    })
}

/// Describes the private interface if it is ready, changing nothing.
pub async fn inspect(host: &Host, wanted: &PrivateNetwork, metadata: &Metadata) -> Result<String> {
    let attachment = metadata.attachment(&wanted.network).await?;
    let name = find_interface(host, &attachment.mac_address)?;
    require_address(host, &name, attachment.ip).await?;
    Ok(format!("{name} is up with {}", attachment.ip))
}

fn gateway(wanted: &PrivateNetwork, attachment: &Attachment) -> Result<Option<Ipv4Addr>> {
    let Some(route) = &wanted.default_route else { return Ok(None) };
    route.via.or(attachment.gateway).context("the metadata names no gateway; set one in the pool").map(Some)
}

/// Names vary with the server type and the order of attachment; the MAC address does not.
fn find_interface(host: &Host, mac: &str) -> Result<String> {
    let entries = fs::read_dir(host.path("/sys/class/net")).context("cannot list /sys/class/net")?;
    let names = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let matching = names
        .filter(|name| is_interface_name(name) && attribute(host, name, "address").eq_ignore_ascii_case(mac));
    matching.min().with_context(|| format!("no interface has the private network's MAC address {mac}"))
}

/// Empty if the interface has just gone.
fn attribute(host: &Host, interface: &str, attribute: &str) -> String {
    let path = host.path(&format!("/sys/class/net/{interface}/{attribute}"));
    encoding::decode(&fs::read(path).unwrap_or_default()).lossy().trim().to_owned()
}

fn is_up(host: &Host, interface: &str) -> bool {
    // Drivers that do not track their carrier say "unknown".
    matches!(attribute(host, interface, "operstate").as_str(), "up" | "unknown")
}

async fn require_address(host: &Host, interface: &str, ip: Ipv4Addr) -> Result<()> {
    ensure!(is_up(host, interface), "the private interface {interface} is down");
    let has_address = addresses_of(interface).await?.iter().any(|address| address.local == Some(ip.into()));
    ensure!(has_address, "DHCP has not given the private interface {interface} its address {ip}");
    Ok(())
}

/// The lasting address of the interface that has the IPv6 default route.
pub async fn ipv6_address() -> Result<Ipv6Addr> {
    #[derive(Deserialize)]
    struct Route {
        dev: Option<String>,
    }
    let listing = run(&["ip", "-j", "-6", "route", "show", "default"]).await?;
    let routes: Vec<Route> =
        serde_json::from_str(&listing).context("cannot read the output of `ip -j route`")?;
    let interface = routes.into_iter().find_map(|route| route.dev);
    let interface =
        interface.context("the cluster's pods use IPv6, and the server has no IPv6 default route")?;
    let usable = |address: Address| match address.local? {
        IpAddr::V6(ip) if address.scope == "global" && !address.tentative && !address.temporary => Some(ip),
        _ => None,
    };
    let found = addresses_of(&interface).await?.into_iter().find_map(usable);
    found.with_context(|| format!("the cluster's pods use IPv6, and {interface} has no global IPv6 address"))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Address {
    local: Option<IpAddr>,
    scope: String,
    tentative: bool,
    temporary: bool,
}

async fn addresses_of(interface: &str) -> Result<Vec<Address>> {
    #[derive(Deserialize)]
    struct Link {
        #[serde(default)]
        addr_info: Vec<Address>,
    }
    let listing = run(&["ip", "-j", "addr", "show", "dev", interface]).await?;
    let links: Vec<Link> =
        serde_json::from_str(&listing).context("cannot read the output of `ip -j addr`")?;
    Ok(links.into_iter().flat_map(|link| link.addr_info).collect())
}

/// Writes what udev and the network daemon need to arrive at the same name and route without the agent.
/// Says whether a running NetworkManager was given a new profile.
async fn persist(
    host: &Host,
    mac: &str,
    name: &str,
    gateway: Option<Ipv4Addr>,
    needs_ipv6: bool,
) -> Result<bool> {
    update(host, LINK_FILE, 0o644, &format!("[Match]\nPermanentMACAddress={mac}\n\n[Link]\nName={name}\n"))?;
    if let Some(via) = gateway {
        let network = format!(
            "[Match]\nPermanentMACAddress={mac}\n\n[Network]\nDHCP=ipv4\n\n[DHCPv4]\nUseMTU=yes\n\n\
             [Route]\nGateway={via}\nGatewayOnLink=yes\n"
        );
        if update(host, NETWORKD_FILE, 0o644, &network)? && host.has("/run/systemd/netif/state") {
            make_known(host, NETWORKD_FILE, &["networkctl", "reload"]).await?;
        }
    }
    let route = gateway
        .map(|via| format!("route1=0.0.0.0/0,{via}\nroute1_options=onlink=true\n"))
        .unwrap_or_default();
    // In a dual-stack cluster, flannel does not start on an interface without any IPv6 address.
    let (ipv4, ipv6) = if needs_ipv6 { ("may-fail=false\n", "link-local") } else { ("", "disabled") };
    // It matches by MAC address, and outranks cloud-init's profile, which matches the old name.
    let profile = format!(
        "[connection]\nid={PROFILE_NAME}\ntype=ethernet\nautoconnect-priority=999\nautoconnect-retries=0\n\n\
         [ethernet]\nmac-address={mac}\n\n[ipv4]\nmethod=auto\n{ipv4}{route}\n[ipv6]\nmethod={ipv6}\n"
    );
    if !update(host, PROFILE_FILE, 0o600, &profile)? || !network_manager_runs(host) {
        return Ok(false);
    }
    make_known(host, PROFILE_FILE, &["nmcli", "connection", "load", PROFILE_FILE]).await?;
    Ok(gateway.is_some() || needs_ipv6)
}

async fn set_nameservers(host: &Host, nameservers: &[IpAddr]) -> Result<()> {
    if nameservers.is_empty() {
        return Ok(());
    }
    if update(host, DNS_FILE, 0o644, "[main]\ndns=none\n")? && network_manager_runs(host) {
        make_known(host, DNS_FILE, &["nmcli", "general", "reload", "conf"]).await?;
    }
    let lines: String = nameservers.iter().map(|address| format!("nameserver {address}\n")).collect();
    update(host, "/etc/resolv.conf", 0o644, &lines).map(drop)
}

/// Empties the file if the command fails, so that the next attempt finds a change and runs it again.
async fn make_known(host: &Host, file: &str, command: &[&str]) -> Result<()> {
    if let Err(error) = run(command).await {
        host.write(file, 0o600, "")?;
        return Err(error);
    }
    Ok(())
}

fn network_manager_runs(host: &Host) -> bool {
    host.has("/run/NetworkManager")
}

/// Writes the file unless it already has this content, and says whether it did.
fn update(host: &Host, path: &str, mode: u32, content: &str) -> Result<bool> {
    let differs = host.read(path)?.as_deref() != Some(content.as_bytes());
    if differs {
        host.write(path, mode, content)?;
    }
    Ok(differs)
}
