//! The flags that configure a run, those of the plugins included, and the configuration that they give.

use crate::{bundle, clashes};
use anyhow::{Context, Result};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use rocprof_rs_host::config::flags::{self, PluginFlag, Takes};
use rocprof_rs_host::config::{Assignment, Config, Origin, Request};
use rocprof_rs_host::discovery::Catalog;
use rocprof_rs_host::manifest::{Flag, Input, Manifest, Role};
use rocprof_rs_host::window::{RangeWindow, Window};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{LazyLock, OnceLock};

/// Which flags a command takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// All.
    Record,
    /// Those that bear on what is made of a capture.
    Export,
}

#[derive(Args)]
#[command(next_help_heading = "Configuration")]
struct Common {
    /// Read this file in place of ./rocprof.toml
    #[arg(short = 'c', long = "config", value_name = "FILE")]
    config_file: Option<PathBuf>,
    /// Set a key of rocprof.toml, such as plugins.NAME.OPTION=VALUE
    #[arg(long = "set", value_name = "KEY=VALUE")]
    assignments: Vec<String>,
    #[arg(
        short = 'f',
        long = "output-format",
        alias = "format",
        value_name = "FORMAT",
        value_delimiter = ','
    )]
    formats: Vec<String>,
}

#[derive(Args)]
#[command(next_help_heading = "When to record")]
struct Recording {
    /// Record during DELAY[:DURATION[:REPEAT[:CLOCK]]], such as 2:500ms:3; several follow one another
    #[arg(short = 'P', long = "collection-period", value_name = "SPEC", allow_negative_numbers = true)]
    periods: Vec<String>,
    /// The unit of those times in -P that have none
    #[arg(long, value_name = "UNIT", value_parser = ["hour", "min", "sec", "msec", "usec", "nsec"])]
    collection_period_unit: Option<String>,
    /// Record only during ranges of this name, such as 'step *'
    #[arg(long, value_name = "GLOB")]
    range_window: Option<String>,
    /// Let this many of those ranges pass first
    #[arg(long, value_name = "N", requires = "range_window", allow_negative_numbers = true)]
    range_skip: Option<String>,
    /// Record this many of those ranges
    #[arg(long, value_name = "N", requires = "range_window", allow_negative_numbers = true)]
    range_count: Option<String>,
    /// Record nothing until `ctl start`, or until the program resumes
    #[arg(long)]
    paused: bool,
    /// Bound the capture of each launcher, such as 2GiB
    #[arg(long, value_name = "SIZE")]
    size_limit: Option<String>,
    /// Which events to keep once that limit is reached [default: first]
    #[arg(long, value_name = "first|latest")]
    keep: Option<String>,
    /// Store and show whole command lines, secrets included
    #[arg(long)]
    whole_command: bool,
}

/// The installed plugins.
pub fn catalog() -> Result<&'static Catalog> {
    static CATALOG: OnceLock<Catalog> = OnceLock::new();
    let (prefix, bundle) = (bundle::prefix_dir()?, bundle::dir()?);
    Ok(CATALOG.get_or_init(|| {
        let mut catalog = Catalog::discover([prefix.join("plugins"), bundle.join("plugins")]);
        catalog.absent = bundle::absent_stock_plugins(|name| catalog.get(name).is_some());
        catalog.stock = bundle::stock_plugins();
        catalog.bundle = bundle.to_owned();
        catalog
    }))
}

/// Without a catalog there are none; `resolve` then says why.
static PLUGIN_FLAGS: LazyLock<Vec<PluginFlag>> =
    LazyLock::new(|| catalog().map(flags::all).unwrap_or_default());

/// Adds the flags to `command`. A plugin's flag yields to one that the command already has.
pub fn with_flags(command: Command, scope: Scope) -> Command {
    // rocprofv3 lets several words follow a flag. Only a `--` shows where they end and the program begins.
    let is_greedy = std::env::args_os().any(|argument| argument == "--");
    let several = |arg: Arg| if is_greedy { arg.num_args(1..) } else { arg };

    let (about, long_about) = (command.get_about().cloned(), command.get_long_about().cloned());
    let mut command =
        Common::augment_args(command).mut_arg("formats", |arg| several(arg).help(formats_help()));
    if scope == Scope::Record {
        // Taken as a value, `-P -1:2` gets a message about its delay, not about an unknown flag.
        let arguments: Vec<_> = std::env::args_os().take_while(|argument| argument != "--").collect();
        let is_negative = |pair: &[OsString]| {
            pair[0] == "-P" && matches!(pair[1].as_bytes(), [b'-', b'0'..=b'9' | b'.', ..])
        };
        command = Recording::augment_args(command).mut_arg("periods", |arg| {
            match arguments.windows(2).any(is_negative) {
                true => arg.allow_hyphen_values(true),
                false => several(arg),
            }
        });
        let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        command = command.after_help(format!("{}\n{examples}", plugins_help()));
    }
    let is_in_scope =
        |flag: &&PluginFlag| flag.declarations.iter().any(|(manifest, own)| scope.takes(manifest, own));
    for flag in PLUGIN_FLAGS.iter().filter(is_in_scope) {
        if let Some(arg) = named(flag, &command) {
            command = command.arg(match flag.takes {
                _ if flag.refusal().is_some() => {
                    arg.num_args(0..=if is_greedy { usize::MAX } else { 1 }).hide(true)
                }
                Takes::Switch => arg
                    .num_args(0..=1)
                    .default_missing_value("true")
                    .require_equals(!is_greedy)
                    .value_name("BOOL"),
                Takes::One => arg.allow_negative_numbers(true),
                Takes::Many => several(arg),
            });
        }
    }
    command
        .about(about.unwrap_or_default())
        .long_about(long_about.map_or(clap::builder::Resettable::Reset, Into::into))
}

fn formats_help() -> String {
    let formats =
        catalog().into_iter().flat_map(Catalog::manifests).flat_map(|manifest| manifest.formats.keys());
    let names: Vec<_> = formats.map(String::as_str).chain(["none"]).collect();
    format!("What to write, in place of the default: {}", names.join(", "))
}

/// What the flags do not show: the keys for `--set`.
fn plugins_help() -> String {
    let mut text = "Plugins (`rocprof-rs plugin info NAME` tells more):\n".to_owned();
    for manifest in catalog().into_iter().flat_map(Catalog::manifests) {
        let state = if manifest.default { "on" } else { "off" };
        text += &format!("  {} ({state}): {}\n", manifest.name, manifest.description);
        let options: Vec<_> = manifest.options.keys().map(String::as_str).collect();
        let domains: Vec<_> = manifest.domains.keys().map(String::as_str).collect();
        for (label, names) in [("options", options), ("domains", domains)] {
            text.extend((!names.is_empty()).then(|| format!("      {label}: {}\n", names.join(", "))));
        }
    }
    text
}

impl Scope {
    /// Whether such a command takes a flag that the plugin declares.
    pub fn takes(self, manifest: &Manifest, flag: &Flag) -> bool {
        let works_afterwards =
            [Role::Exporter, Role::Resolver, Role::Importer].iter().any(|role| manifest.has(*role));
        self == Self::Record || (works_afterwards && (flag.selects || !manifest.has(Role::Collector)))
    }
}

/// Whether one of `arguments` has this name, given with its dashes, or every command has it.
pub fn is_taken<'a>(name: &str, mut arguments: impl Iterator<Item = &'a Arg>) -> bool {
    let has_name = |arg: &Arg| match name.strip_prefix("--") {
        Some(long) => {
            arg.get_long() == Some(long) || arg.get_all_aliases().is_some_and(|all| all.contains(&long))
        }
        None => arg.get_short() == name.chars().nth(1),
    };
    ["-h", "--help", "-q", "--quiet"].contains(&name) || arguments.any(has_name)
}

pub fn is_of_a_plugin(arg: &Arg) -> bool {
    arg.get_help_heading().is_some_and(|heading| heading.starts_with("Plugin"))
}

/// The flag under those of its names that are free.
fn named(flag: &PluginFlag, command: &Command) -> Option<Arg> {
    let is_free = |name: &&String| !is_taken(name, command.get_arguments());
    let (manifest, declared) = &flag.declarations[0];
    let default = flag.value.as_ref().and_then(|spec| spec.default.as_ref());
    let choices = flag.value.iter().flat_map(|spec| &spec.choices).map(String::as_str).collect::<Vec<_>>();
    let mut help = declared.help.clone();
    help.extend((!choices.is_empty()).then(|| format!(" [values: {}]", choices.join(", "))));
    help.extend(default.map(|default| format!(" [default: {default}]")));
    let value_name = declared
        .value_name
        .clone()
        .or(flag.value.as_ref().map(|spec| spec.scalar_type().name().to_uppercase()));

    let mut arg = Arg::new(flag.names[0].clone()).action(ArgAction::Append).help(help);
    arg = arg
        .help_heading(format!("Plugin {}", manifest.name))
        .value_name(value_name.unwrap_or("VALUE".into()));
    let mut names = flag.names.iter().filter(is_free).peekable();
    names.peek()?;
    Some(names.fold(arg, |arg, name| match (name.strip_prefix("--"), name.chars().nth(1)) {
        (Some(long), _) if arg.get_long().is_none() => arg.long(long.to_owned()),
        (Some(long), _) => arg.visible_alias(long.to_owned()),
        (None, short) if arg.get_short().is_none() => arg.short(short),
        (None, short) => arg.visible_short_alias(short),
    }))
}

/// The configuration of a command that has [`with_flags`]. `also_select` counts as on by default.
pub fn resolve(matches: &ArgMatches, also_select: &[String]) -> Result<Config> {
    let catalog = catalog()?;
    let words =
        |flag: &PluginFlag| Some(matches.try_get_many::<String>(&flag.names[0]).ok()??.cloned().collect());
    let mut given: Vec<_> = PLUGIN_FLAGS.iter().filter_map(|flag| Some((flag, words(flag)?))).collect();
    given.sort_by_key(|(flag, _)| matches.index_of(&flag.names[0]));

    let common = Common::from_arg_matches(matches)?;
    let mut request = Request {
        file: common.config_file,
        assignments: flags::assignments(catalog, &PLUGIN_FLAGS, &given)?,
        windows: Vec::new(),
        also_select: also_select.to_vec(),
    };
    let formats = (!common.formats.is_empty()).then(|| common.formats.join(",").to_lowercase());
    let mut values = vec![("-f", "formats", formats)];
    if matches.try_get_raw("paused").is_ok_and(|value| value.is_some()) {
        let recording = Recording::from_arg_matches(matches)?;
        request.windows = recording.windows()?;
        values.push(("--paused", "paused", recording.paused.then(|| "true".into())));
        values.push(("--size-limit", "capture.limit", recording.size_limit));
        values.push(("--keep", "capture.keep", recording.keep));
        values.push((
            "--whole-command",
            "capture.whole_command",
            recording.whole_command.then(|| "true".into()),
        ));
    }
    for (flag, key, text) in values {
        request
            .assignments
            .extend(text.map(|text| Assignment::new(key, Input::Text(text), Origin::flag(flag))));
    }
    for text in &common.assignments {
        request.assignments.push(Assignment::parse(text)?);
    }
    let mut config = Config::load(catalog, request)?;
    for plugin in config.plan.plugins.iter().filter(|plugin| !catalog.stock.contains(&plugin.name)) {
        let found = clashes::of(config.manifest(&plugin.name))?;
        config.warnings.extend(found.iter().map(|clash| format!("{}: {clash}", plugin.name)));
    }
    Ok(config)
}

impl Recording {
    fn windows(&self) -> Result<Vec<Window>> {
        let mut windows = Vec::new();
        for spec in &self.periods {
            let unit = self.collection_period_unit.as_deref().unwrap_or_default();
            let fields = spec.split(':').enumerate().map(|(position, field)| {
                let is_bare_time = position < 2 && field.parse::<f64>().is_ok();
                format!("{field}{}", if is_bare_time { unit } else { "" })
            });
            let window = fields.collect::<Vec<_>>().join(":").parse();
            windows.push(Window::Clock(window.with_context(|| format!("-P {}", spec.escape_debug()))?));
        }
        if let Some(pattern) = &self.range_window {
            let window =
                RangeWindow::from_fields(pattern, self.range_skip.as_deref(), self.range_count.as_deref());
            windows.push(Window::Range(window.context("--range-window")?));
        }
        Ok(windows)
    }
}
