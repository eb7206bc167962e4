//! Network interfaces, as `/sys/class/net` and `ip` show them.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::Disk;
use crate::hardware::Interface;

const LINKS: &str = "/sys/class/net";
/// Nothing in the lab dials it, so every server can have the same.
pub const IPV6_ADDRESS: &str = "2001:db8::1";

/// How a server's private interface comes up.
#[derive(Clone, Copy, Debug, Default)]
pub enum PrivateLink {
    #[default]
    Steady,
    /// It appears only after this long.
    Late(Duration),
    /// For this long it keeps losing its carrier and its address.
    Flapping(Duration),
}

/// Adds an interface, under the name that a `.link` file gives its MAC address, if one does.
pub fn plug(disk: &Disk, interface: &Interface) -> Result<()> {
    let rules = disk.list("/etc/systemd/network").into_iter().filter(|path| path.ends_with(".link"));
    let renamed = rules.filter_map(|path| disk.read(&path).ok()).find_map(|rule| {
        let setting = |key| rule.lines().find_map(|line| line.strip_prefix(key));
        let mac = setting("MACAddress=").or(setting("PermanentMACAddress="))?;
        setting("Name=").filter(|_| mac == interface.mac).map(str::to_owned)
    });
    let name = renamed.as_ref().unwrap_or(&interface.name);
    set(disk, name, "lease", &interface.address.to_string())?;
    set(disk, name, "carrier", "1")?;
    set(disk, name, "operstate", "up")?;
    set(disk, name, "address", &interface.mac)
}

pub async fn bring_up(disk: &Disk, interface: &Interface, how: PrivateLink) -> Result<()> {
    const BLINK: Duration = Duration::from_millis(250);
    if let PrivateLink::Late(delay) = how {
        tokio::time::sleep(delay).await;
    }
    plug(disk, interface)?;
    if let PrivateLink::Flapping(span) = how {
        for _ in 0..span.div_duration_f32(BLINK * 2) as u32 {
            for (carrier, state) in [("0", "down"), ("1", "up")] {
                let name = find(disk, "address", &interface.mac).context("the interface is gone")?;
                set(disk, &name, "carrier", carrier)?;
                set(disk, &name, "operstate", state)?;
                tokio::time::sleep(BLINK).await;
            }
        }
    }
    Ok(())
}

/// The name of the interface whose `attribute`, such as `address` or `lease`, has this value.
pub fn find(disk: &Disk, attribute: &str, value: &str) -> Option<String> {
    let mut names = disk.list(LINKS).into_iter().filter_map(|path| Some(path.rsplit_once('/')?.1.to_owned()));
    names.find(|name| get(disk, name, attribute).is_ok_and(|found| found == value))
}

/// Gives the first interface a global IPv6 address and the default route.
pub fn add_ipv6(disk: &Disk, interface: &Interface) -> Result<()> {
    set(disk, &interface.name, "lease6", IPV6_ADDRESS)
}

fn with_ipv6(disk: &Disk) -> Option<String> {
    find(disk, "lease6", IPV6_ADDRESS)
}

pub fn is_up(disk: &Disk, name: &str) -> bool {
    get(disk, name, "operstate").is_ok_and(|state| state == "up")
}

pub fn ip(disk: &Disk, arguments: &[&str]) -> Result<String> {
    match *arguments {
        ["-j", "addr", "show", "dev", name] => return show(disk, name),
        ["-j", "-6", "route", "show", "default"] => {
            let routes =
                with_ipv6(disk).map(|name| json!({"dst": "default", "gateway": "fe80::1", "dev": name}));
            return Ok(json!(Vec::from_iter(routes)).to_string());
        }
        ["link", "set", "dev", name, state @ ("up" | "down")] => {
            let carrier = get(disk, name, "carrier")? == "1";
            set(disk, name, "operstate", if carrier { state } else { "down" })?;
        }
        ["link", "set", "dev", name, "name", new_name] => {
            ensure!(!is_up(disk, name), "RTNETLINK answers: Device or resource busy");
            ensure!(get(disk, new_name, "address").is_err(), "RTNETLINK answers: File exists");
            fs::rename(disk.path(LINKS).join(name), disk.path(LINKS).join(new_name))?;
        }
        ["route", "replace", "default", "via", _, "dev", name, "onlink"] => {
            ensure!(is_up(disk, name), "Error: Nexthop device is not up.");
        }
        _ => bail!("ip: unknown arguments {arguments:?}"),
    }
    Ok(String::new())
}

fn show(disk: &Disk, name: &str) -> Result<String> {
    let (mac, up) = (get(disk, name, "address")?, is_up(disk, name));
    let lease =
        json!({"family": "inet", "local": get(disk, name, "lease")?, "prefixlen": 32, "scope": "global"});
    let link_local =
        json!({"family": "inet6", "local": "fe80::8400:ff:fe00:1", "prefixlen": 64, "scope": "link"});
    let global = get(disk, name, "lease6")
        .map(|ip| json!({"family": "inet6", "local": ip, "prefixlen": 64, "scope": "global"}));
    let all: Vec<_> = [lease, link_local].into_iter().chain(global).collect();
    let (flags, state, addresses) = match up {
        true => (json!(["BROADCAST", "MULTICAST", "UP", "LOWER_UP"]), "UP", json!(all)),
        false => (json!(["BROADCAST", "MULTICAST"]), "DOWN", json!([])),
    };
    let link = json!({"ifname": name, "flags": flags, "mtu": 1450, "operstate": state, "address": mac, "addr_info": addresses});
    Ok(format!("[{link}]\n"))
}

fn get(disk: &Disk, name: &str, attribute: &str) -> Result<String> {
    let value = disk.read(&format!("{LINKS}/{name}/{attribute}"));
    Ok(value.with_context(|| format!("Cannot find device {name:?}"))?.trim().to_owned())
}

fn set(disk: &Disk, name: &str, attribute: &str, value: &str) -> Result<()> {
    disk.write(&format!("{LINKS}/{name}/{attribute}"), format!("{value}\n"), 0o644)
}
