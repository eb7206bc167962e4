//! `slipway completions`.

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  source <(slipway completions bash)
  slipway completions fish > ~/.config/fish/completions/slipway.fish")]
pub struct CompletionsArgs {
    shell: clap_complete::Shell,
}

impl CompletionsArgs {
    pub fn execute(self) -> Result<ExitCode> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::Cli::command(), "slipway", &mut script);
        super::print(&String::from_utf8(script)?)
    }
}
