//! The flags that shape the log.

use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;

/// A filter names modules. These are the names that users know, and the modules that log in their place.
const TARGET_ALIASES: [(&str, &str); 11] = [
    ("slipway::cli::run", "slipway::cli::commands::run"),
    ("slipway::cloud", "slipway_providers"),
    ("slipway::cluster::intake", "slipway::state::cluster::ingest"),
    ("slipway::cluster", "slipway::state::cluster"),
    ("slipway::controller", "slipway::leader"),
    ("slipway::events", "slipway::support::events"),
    ("slipway::join::keyring", "slipway::join_server::key_store"),
    ("slipway::join", "slipway::join_server"),
    ("slipway::lease", "slipway::support::lease"),
    ("slipway::upstream", "slipway::compat"),
    ("slipway::world", "slipway::state::snapshot"),
];

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Logging")]
pub struct LogArgs {
    #[arg(long, value_enum, default_value_t)]
    log_format: LogFormat,
    /// error, warn, info or debug, or a filter such as info,slipway::cloud=debug
    #[arg(long, env = "SLIPWAY_LOG", value_name = "LEVEL", default_value = "info")]
    log_level: String,
    /// klog's verbosity: from 5 on, the same as --log-level=debug
    #[arg(long = "v", value_name = "N", default_value_t = 0)]
    verbosity: u32,
}

#[derive(Debug, Clone, Copy, Default, clap::ValueEnum)]
enum LogFormat {
    #[default]
    Text,
    Json,
}

impl LogArgs {
    pub fn start(&self) -> anyhow::Result<()> {
        let level = if self.verbosity >= 5 { "info,slipway=debug" } else { &self.log_level };
        let filter = EnvFilter::try_new(with_current_targets(level))
            .map_err(|error| anyhow::anyhow!("--log-level: {error}"))?;
        let log =
            tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
        match self.log_format {
            LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).init(),
            LogFormat::Json => log.json().flatten_event(true).init(),
        }
        Ok(())
    }
}

fn with_current_targets(filter: &str) -> String {
    let translate = |directive: &str| {
        let translated = TARGET_ALIASES.iter().find_map(|(alias, module)| {
            let tail = directive.trim_start().strip_prefix(alias)?;
            (tail.is_empty() || tail.starts_with([':', '=', '['])).then(|| format!("{module}{tail}"))
        });
        translated.unwrap_or_else(|| directive.to_owned())
    };
    filter.split(',').map(translate).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_may_name_modules_as_the_first_release_did() {
        assert_eq!(
            with_current_targets("info,slipway::cloud::aws=debug,slipway::join,slipway::join_server=off"),
            "info,slipway_providers::aws=debug,slipway::join_server,slipway::join_server=off"
        );
    }
}
