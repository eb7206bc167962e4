//! The parts of the lab that run as programs.

mod demo;

use std::net::Ipv4Addr;

use anyhow::Result;
use clap::Parser;
use serde_json::json;
use slipway_lab::faults::Rule;
use slipway_lab::hetzner::Hetzner;
use slipway_lab::host::{Disk, programs};

#[derive(Parser)]
enum Command {
    /// Show Slipway at work in the lab, then clean up
    Demo {
        /// Leave the lab running afterwards, until interrupted
        #[arg(long)]
        keep: bool,
    },
    /// Serve the simulated Hetzner API on loopback until interrupted
    ///
    /// Prints JSON lines: first the endpoint and token, then each call. Every server's public address is
    /// 127.0.0.1.
    Hetzner {
        #[arg(long, default_value_t = 0)]
        port: u16,
    },
}

fn main() -> Result<()> {
    // On a simulated server, this program is `ip`, `systemctl` and the rest.
    if let Some(root) = std::env::var_os(programs::ROOT_VARIABLE) {
        let mut command: Vec<_> = std::env::args().collect();
        command[0] = command[0].rsplit('/').next().unwrap_or_default().to_owned();
        print!("{}", programs::run(&Disk(root.into()), &command)?);
        return Ok(());
    }
    run()
}

#[tokio::main]
async fn run() -> Result<()> {
    match Command::parse() {
        Command::Demo { keep } => demo::run(keep).await,
        Command::Hetzner { port } => serve_hetzner(port).await,
    }
}

async fn serve_hetzner(port: u16) -> Result<()> {
    let hetzner = Hetzner::start_with(port, tokio::sync::mpsc::unbounded_channel().0)?;
    hetzner.configure(|settings| settings.public_ip = Some(Ipv4Addr::LOCALHOST));
    hetzner.traffic().inject(Rule::on("*").before(|call| {
        println!(
            "{}",
            json!({"method": call.method, "path": call.path, "query": call.query, "body": call.json()})
        );
    }));
    println!("{}", json!({"endpoint": hetzner.endpoint(), "token": hetzner.token()}));
    Ok(tokio::signal::ctrl_c().await?)
}
