//! Host ports.

use super::failure::FilterFailure;
use crate::model::HostPort;
use crate::scheduling::node::SimulatedNode;

pub(crate) fn check<'a>(wanted: &[HostPort], node: &SimulatedNode) -> Result<(), FilterFailure<'a>> {
    let taken = || node.pods.iter().flat_map(|pod| &pod.shape.host_ports);
    match wanted.iter().find(|port| taken().any(|other| clash(port, other))) {
        Some(port) => Err(FilterFailure::HostPort(port.port)),
        None => Ok(()),
    }
}

fn clash(one: &HostPort, other: &HostPort) -> bool {
    one.port == other.port
        && one.protocol == other.protocol
        && (one.address.is_none() || other.address.is_none() || one.address == other.address)
}
