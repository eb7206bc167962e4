//! Host ports.

use super::Misfit;
use crate::HostPort;
use crate::trial::TrialNode;

pub(super) fn check<'a>(wanted: &[HostPort], node: &TrialNode) -> Result<(), Misfit<'a>> {
    let taken = || node.pods.iter().flat_map(|pod| &pod.shape.host_ports);
    match wanted.iter().find(|port| taken().any(|other| clash(port, other))) {
        Some(port) => Err(Misfit::HostPort(port.port)),
        None => Ok(()),
    }
}

fn clash(one: &HostPort, other: &HostPort) -> bool {
    one.port == other.port
        && one.protocol == other.protocol
        && (one.address.is_none() || other.address.is_none() || one.address == other.address)
}
