//! The viewer's listing, `code.json`, and its copies of the source files.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::viewer::{FORMAT_VERSION, write_json};
use super::{Cost, Sources, Totals};
use crate::code::{INLINED_AT, Listed};
use crate::raw::file_name;

pub fn write(folder: &Path, functions: &[Listed], totals: &Totals, sources: &Sources) -> Result<()> {
    let mut code = Vec::new();
    for listed in functions {
        let function = &listed.function;
        let mut push = |text: String, line, source, address| {
            let Cost { hits, latency, stall, idle } = totals.line(line);
            code.push((
                text,
                0,
                line,
                source,
                function.start.code_object,
                address,
                hits,
                latency,
                stall,
                idle,
            ));
        };
        push(
            format!("; {}", function.symbol),
            listed.first_line - 1,
            &function.demangled,
            function.start.address,
        );
        listed.lines().for_each(|(line, row)| push(row.text.clone(), line, &row.source, row.address));
    }
    let header = "ISA, _, LineNumber, Source, Codeobj, Vaddr, Hit, Latency, Stall, Idle";
    write_json(
        &folder.join("code.json"),
        &json!({ "version": FORMAT_VERSION, "header": header, "code": code }),
    )?;
    copy_sources(folder, functions, sources)
}

/// Writes `snapshots.json`, a tree of path components whose leaves name the copies.
fn copy_sources(folder: &Path, functions: &[Listed], sources: &Sources) -> Result<()> {
    let rows = functions.iter().flat_map(|listed| &listed.function.rows);
    let places = rows.flat_map(|row| row.source.split(INLINED_AT));
    let paths: BTreeSet<&str> = places.filter_map(|place| Some(place.rsplit_once(':')?.0)).collect();
    let readable = paths.into_iter().filter_map(|path| Some((path, sources.read(path)?)));

    let mut tree = Value::Object(Map::new());
    for (number, (path, text)) in readable.enumerate() {
        let copy = format!("source_{number}_{}", file_name(Path::new(path)));
        fs::write(folder.join(&copy), text)?;
        // The viewer joins the components again and must arrive at the same text, `.` and `..` included.
        let components = path
            .starts_with('/')
            .then_some("/")
            .into_iter()
            .chain(path.split('/').filter(|part| !part.is_empty()));
        *components.fold(&mut tree, |node, component| &mut node[component]) = copy.into();
    }
    if tree != json!({}) {
        write_json(&folder.join("snapshots.json"), &tree)?;
    }
    Ok(())
}
