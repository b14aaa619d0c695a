//! `rocprof-rs config`

use crate::{bundle, console, settings};
use anyhow::{Context, Result, bail};
use clap::ArgMatches;
use rocprof_rs_host::config::{describe, schema};
use rocprof_rs_report::printable;
use std::fs::OpenOptions;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  rocprof-rs config init                  Write ./rocprof.toml, with every key explained
  rocprof-rs config show -P 2:1           What a run with these flags would use, and why
  rocprof-rs config schema > schema.json  For an editor, with `#:schema schema.json` atop the file";

/// Write, show and describe rocprof.toml
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print the settings in effect, and where each comes from
    Show {
        /// Include the options of plugins that are not selected
        #[arg(long)]
        all: bool,
    },
    /// Write a commented file with every key of the installed plugins
    Init {
        /// Where to write it; - is stdout
        #[arg(default_value = "rocprof.toml")]
        file: PathBuf,
        /// Replace the file if it exists
        #[arg(long)]
        force: bool,
    },
    /// Print a JSON Schema of rocprof.toml, for editors
    Schema,
    /// Print every key, domain, format and flag, as Markdown
    Reference,
    /// Print the folder of the files that come with rocprof-rs, such as plugins and headers
    Path,
}

impl Args {
    pub fn run(self, matches: &ArgMatches) -> Result<ExitCode> {
        let catalog = settings::catalog()?;
        let text = match self.action {
            Action::Show { all } => show(matches.subcommand().expect("an action").1, all)?,
            Action::Init { file, force } if file != Path::new("-") => {
                write_new(&file, &describe::template(catalog), force)?;
                console::tell(format!("wrote {}", file.display()));
                String::new()
            }
            Action::Init { .. } => describe::template(catalog),
            Action::Schema => format!("{:#}\n", schema::json_schema(catalog)),
            Action::Reference => describe::reference(catalog),
            Action::Path => format!("{}\n", bundle::dir()?.display()),
        };
        console::result(|stdout| text.lines().try_for_each(|line| writeln!(stdout, "{}", printable(line))))?;
        Ok(ExitCode::SUCCESS)
    }
}

fn show(matches: &ArgMatches, with_unselected: bool) -> Result<String> {
    let config = settings::resolve(matches, &[])?;
    config.warnings.iter().for_each(console::warn);
    let lines = describe::effective(settings::catalog()?, &config, with_unselected);
    let width =
        lines.iter().map(|(line, _)| line.chars().count()).filter(|&width| width < 64).max().unwrap_or(0);
    let files =
        config.settings.files.iter().map(|file| format!("# read {}\n", printable(&file.to_string_lossy())));
    Ok(files
        .chain(lines.iter().map(|(line, origin)| format!("{line:width$}  # {}\n", printable(origin))))
        .collect())
}

fn write_new(file: &Path, text: &str, may_replace: bool) -> Result<()> {
    let opened =
        OpenOptions::new().write(true).create(true).truncate(true).create_new(!may_replace).open(file);
    match opened.and_then(|mut file| file.write_all(text.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{} exists; give --force to replace it, or name another file", file.display())
        }
        written => written.with_context(|| format!("cannot write {}", file.display())),
    }
}
