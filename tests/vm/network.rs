//! One server's links, with DHCP as Hetzner gives it. They end in this namespace, which has no route out.

use std::cell::Cell;
use std::process::Command;

use anyhow::{Context, Result};
use slipway_lab::guest::{forward, shell};
use slipway_lab::hardware::{Hardware, Interface};
use slipway_lab::http::{Listener, Task};
use slipway_lab::process::Process;
use slipway_lab::scratch;

pub const METADATA: &str = "http://10.0.0.2:8080";
pub const MIRROR: &str = "http://10.0.0.2:8081";
pub const GATEWAY: &str = "10.0.0.1";
const PUBLIC_GATEWAY: &str = "198.19.255.254";

pub struct Network {
    _dhcp: Process,
    metadata: Cell<Option<(Listener, Task)>>,
}

pub fn tap(interface: &Interface) -> &'static str {
    if interface.private { "private" } else { "public" }
}

pub fn private_interface(server: &Hardware) -> Result<&Interface> {
    server.interfaces.iter().find(|interface| interface.private).context("the server has no private network")
}

/// Makes the links, which serve one machine after another.
pub async fn create_taps() -> Result<()> {
    for (name, address) in [("private", format!("{GATEWAY}/16")), ("public", format!("{PUBLIC_GATEWAY}/15"))]
    {
        shell(&format!(
            "ip tuntap add {name} mode tap; ip address add {address} dev {name}; ip link set {name} up"
        ))
        .await?;
    }
    Ok(())
}

impl Network {
    pub async fn serve(server: &Hardware) -> Result<Self> {
        let flags = format!(
            "--keep-in-foreground --conf-file= --pid-file= --log-facility=- --user=root --group=root --leasefile-ro
            --no-resolv --no-hosts --no-ping --dhcp-authoritative --interface=private,public
            --dhcp-option=option:netmask,255.255.255.255
            --dhcp-range=set:public,198.18.0.0,static,255.254.0.0
            --dhcp-option=tag:public,option:classless-static-route,{PUBLIC_GATEWAY}/32,0.0.0.0,0.0.0.0/0,{PUBLIC_GATEWAY}
            --dhcp-range=set:private,10.0.0.0,static,255.255.0.0
            --dhcp-option=tag:private,option:classless-static-route,{GATEWAY}/32,0.0.0.0,10.0.0.0/16,{GATEWAY}
            --dhcp-option=tag:private,option:mtu,1450
            --dhcp-option=tag:private,option:router --dhcp-option=tag:private,option:dns-server"
        );
        let mut dnsmasq = Command::new("dnsmasq");
        dnsmasq.args(flags.split_whitespace());
        dnsmasq.args(server.interfaces.iter().map(|it| format!("--dhcp-host={},{}", it.mac, it.address)));
        let dhcp = Process::spawn(dnsmasq, &scratch::directory("dnsmasq")?.join("log"))?;
        shell("ip neighbour flush all").await?;

        let answer = server.metadata.clone();
        let service = Listener::start(0, None, move |call| std::future::ready(Ok(answer(&call))))?;
        let forwarding = forward(METADATA, service.url()).await?;
        Ok(Self { _dhcp: dhcp, metadata: Cell::new(Some((service, forwarding))) })
    }

    pub fn stop_metadata(&self) {
        self.metadata.set(None);
    }
}
