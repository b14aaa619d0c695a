//! `[[window]]` tables.

use super::keys::advice_if_of_the_top;
use crate::suggest::hint;
use crate::window::{self, ClockWindow, RangeWindow, Window};
use anyhow::{Result, bail, ensure};
use toml::Value as Toml;

pub(super) const CLOCK_FIELDS: [&str; 4] = ["delay", "duration", "repeat", "clock"];
pub(super) const RANGE_FIELDS: [&str; 3] = ["range", "skip", "count"];

pub(super) fn parse_list(value: &Toml) -> Result<Vec<Window>> {
    let Toml::Array(tables) = value else { bail!("write [[window]], with two pairs of brackets") };
    let windows = tables.iter().map(parse).collect::<Result<Vec<_>>>()?;
    window::check(&windows)?;
    Ok(windows)
}

pub(super) fn check_field(name: &str) -> Result<()> {
    let known = CLOCK_FIELDS.iter().chain(&RANGE_FIELDS);
    ensure!(
        known.clone().any(|field| *field == name),
        "unknown key {name:?} in [[window]]{}",
        advice_if_of_the_top(name).unwrap_or_else(|| hint(name, known))
    );
    Ok(())
}

pub(super) fn parse(value: &Toml) -> Result<Window> {
    let Toml::Table(table) = value else { bail!("a window is a table, not {value}") };
    table.keys().try_for_each(|name| check_field(name))?;
    ensure!(!table.is_empty(), "the window is empty; give it a delay, a duration or a range");
    let text =
        |name| table.get(name).map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    let first_of = |fields: &[&'static str]| fields.iter().copied().find(|name| table.contains_key(*name));

    if let Some(range) = table.get("range") {
        let Toml::String(pattern) = range else {
            bail!("the range is a name or glob in quotes, not {range}")
        };
        if let Some(field) = first_of(&CLOCK_FIELDS) {
            bail!("a window that follows a range has no {field}");
        }
        return RangeWindow::from_fields(pattern, text("skip").as_deref(), text("count").as_deref())
            .map(Window::Range);
    }
    if let Some(field) = first_of(&RANGE_FIELDS) {
        bail!("the {field} needs a range");
    }
    let [delay, duration, repeat, clock] = CLOCK_FIELDS.map(text);
    ClockWindow::from_fields(delay.as_deref(), duration.as_deref(), repeat.as_deref(), clock.as_deref())
        .map(Window::Clock)
}
