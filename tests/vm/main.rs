//! The virtual-machine tier: a Debian disk made by the image's scripts boots in QEMU when the scaler buys a
//! server. `run.sh` starts this as root in a network with no route out.

mod bench;
mod disk;
mod machine;
mod network;
mod scenario;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, Subcommand, ValueEnum};
use slipway_lab::guest::{Cluster, Real, static_agent};

#[derive(Parser)]
struct Arguments {
    /// The directory that base-root.sh printed
    #[arg(long)]
    base: PathBuf,
    /// Another static agent than the one in dist/, such as that of an earlier release
    #[arg(long, global = true)]
    agent: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Join, run a pod, reboot without the scaler, drain and delete
    Test {
        variant: Variant,
        /// After a failure, leave the machine running until interrupted
        #[arg(long)]
        keep: bool,
    },
    /// Time the way from a create call to a running pod
    Bench {
        #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
        runs: u8,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Variant {
    /// The Debian image as it is shipped
    Networkd,
    /// With MicroOS's network manager
    NetworkManager,
    /// With that, and with SELinux enforcing Debian's policy and the image's module
    Selinux,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Arguments { base, agent, command } = Arguments::parse();
    let real = [Real::K0S, Real::K3S].into_iter().find(|real| real.program().is_ok());
    let mut cluster = Cluster::start(real.as_ref()).await?;
    let kind = if real.is_some() { "real" } else { "stand-in" };
    println!("The {kind} {} {} is running.", cluster.distribution, cluster.release);

    let agent = agent.map_or_else(|| static_agent("amd64"), Ok)?;
    let program = real.map(|real| real.program()).transpose()?;
    let factory = disk::Factory::new(&cluster, base, agent, program).await?;
    match command {
        Command::Test { variant, keep } => scenario::run(&mut cluster, &factory, variant, keep).await,
        Command::Bench { runs } => bench::run(&mut cluster, &factory, runs).await,
    }
}
