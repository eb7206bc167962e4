//! The flags that shape the log.

use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Logging")]
pub struct LogArgs {
    #[arg(long, value_enum, default_value_t)]
    log_format: Format,
    /// error, warn, info or debug, or a filter such as info,slipway::cloud=debug
    #[arg(long, env = "SLIPWAY_LOG", value_name = "LEVEL", default_value = "info")]
    log_level: String,
    /// klog's verbosity: from 5 on, the same as --log-level=debug
    #[arg(long = "v", value_name = "N", default_value_t = 0)]
    verbosity: u32,
}

#[derive(Debug, Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

impl LogArgs {
    pub fn start(&self) -> anyhow::Result<()> {
        let level = if self.verbosity >= 5 { "info,slipway=debug" } else { &self.log_level };
        let filter = EnvFilter::try_new(level).map_err(|error| anyhow::anyhow!("--log-level: {error}"))?;
        let log =
            tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
        match self.log_format {
            Format::Text => log.with_ansi(std::io::stderr().is_terminal()).init(),
            Format::Json => log.json().flatten_event(true).init(),
        }
        Ok(())
    }
}
