//! Which names and addresses are safe to put in a file or on a command line.

use crate::{Invalid, require};

/// Whether Linux takes this as an interface's name, and no command takes it for an option.
pub fn is_interface_name(name: &str) -> bool {
    name.len() <= 15 && name.starts_with(|first: char| first.is_ascii_alphabetic()) && consists_of(name, "-_")
}

/// Whether `text` is not empty and holds only ASCII letters, digits and the given marks.
pub(crate) fn consists_of(text: &str, marks: &str) -> bool {
    !text.is_empty() && text.chars().all(|each| each.is_ascii_alphanumeric() || marks.contains(each))
}

/// Accepts `https://HOST[:PORT]` and nothing more.
pub fn require_https_origin(field: &str, url: &str) -> Result<(), Invalid> {
    let authority = url.strip_prefix("https://").map(|rest| rest.strip_suffix('/').unwrap_or(rest));
    require(authority.is_some_and(is_authority), field, || {
        format!("{url:?} is not of the form https://HOST:PORT")
    })
}

/// Whether this is a host name, an IPv4 address or a bracketed IPv6 address, with or without a port.
pub(crate) fn is_authority(authority: &str) -> bool {
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => (host, Some(port)),
        _ => (authority, None),
    };
    let host_fits = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => host.starts_with(|first: char| first.is_ascii_alphanumeric()) && consists_of(host, ".-_"),
    };
    host_fits && port.is_none_or(|port| consists_of(port, "") && port.parse::<std::num::NonZeroU16>().is_ok())
}
