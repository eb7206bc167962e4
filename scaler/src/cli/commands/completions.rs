//! `slipway completions`.

use std::process::ExitCode;

use anyhow::Result;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  source <(slipway completions bash)
  slipway completions fish > ~/.config/fish/completions/slipway.fish")]
pub struct CompletionsArgs {
    shell: clap_complete::Shell,
}

impl CompletionsArgs {
    pub fn execute(self, mut program: clap::Command) -> Result<ExitCode> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut program, "slipway", &mut script);
        crate::cli::output::print(&String::from_utf8(script)?)
    }
}
