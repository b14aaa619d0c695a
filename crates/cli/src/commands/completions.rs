//! `rocprof-rs completions`

use crate::console;
use anyhow::Result;
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  source <(rocprof-rs completions bash)
  rocprof-rs completions fish > ~/.config/fish/completions/rocprof-rs.fish";

/// Print a shell's completions, with the flags of the installed plugins
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    shell: clap_complete::Shell,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::command(), "rocprof-rs", &mut script);
        // clap_complete 4.6 spells a command with a hyphen in two ways, so that bash finds no subcommand.
        let script = String::from_utf8(script)?.replace("rocprof__subcmd__rs", "rocprof__rs");
        console::result(|stdout| stdout.write_all(script.as_bytes()))?;
        Ok(ExitCode::SUCCESS)
    }
}
