//! Raw thread traces on disk, under the names that rocprofv3 gives them.
//!
//! | File | Holds |
//! |---|---|
//! | `<process>_<agent>_shader_engine_<engine>_<dispatch>.att` | a stream |
//! | `<process>_<target>_code_object_id_<id>.out` | a code object |
//! | `<process>_<target>_code_object_id_<id>.address` | where it was loaded, in decimal; our collector's addition |

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::code::{CodeObject, Library};
use crate::options::Options;

const STREAM_INFIX: &str = "_shader_engine_";
const OBJECT_INFIX: &str = "_code_object_id_";
pub const ADDRESS_EXTENSION: &str = "address";
/// An empty file, which says that a chosen kernel was launched while recording was off.
pub const MISSED_MARKER: &str = "launched-while-off";

pub fn stream_name(pid: u32, agent: u64, engine: i64, dispatch: u64) -> String {
    format!("{pid}_{agent}{STREAM_INFIX}{engine}_{dispatch}.att")
}

pub fn object_name(pid: u32, target: &str, id: u64) -> String {
    format!("{pid}_{target}{OBJECT_INFIX}{id}.out")
}

/// What a file's name says. `process` is a pid, or whatever `rocprofv3 -o` put in its place.
#[derive(Debug, PartialEq)]
pub enum RawName<'a> {
    Stream { process: &'a str, agent: u64, engine: u32, dispatch: u64 },
    Object { process: &'a str, target: &'a str, id: u64 },
}

impl<'a> RawName<'a> {
    pub fn parse(path: &'a Path) -> Option<Self> {
        let split = |head: &'a str| head.rsplit_once('_').unwrap_or(("", head));
        let name = path.file_name()?.to_str()?;
        if let Some(stem) = name.strip_suffix(".att") {
            let (head, tail) = stem.rsplit_once(STREAM_INFIX)?;
            let ((process, agent), (engine, dispatch)) = (split(head), tail.split_once('_')?);
            let (agent, engine, dispatch) =
                (agent.parse().ok()?, engine.parse().ok()?, dispatch.parse().ok()?);
            return Some(Self::Stream { process, agent, engine, dispatch });
        }
        let (head, id) = name.strip_suffix(".out")?.rsplit_once(OBJECT_INFIX)?;
        let (process, target) = split(head);
        Some(Self::Object { process, target, id: id.parse().ok()? })
    }
}

/// The `.att` files and code objects of `folder`; if it has no `.att` file, those of the folders in it.
pub fn find(folder: &Path) -> Result<Vec<PathBuf>> {
    let cannot_read = || format!("cannot read {}", folder.display());
    let (mut files, mut folders) = (Vec::new(), Vec::new());
    for entry in fs::read_dir(folder).with_context(cannot_read)? {
        let entry = entry.with_context(cannot_read)?;
        let path = entry.path();
        if entry.file_type().with_context(cannot_read)?.is_dir() {
            folders.push(path);
        } else if path.is_file() && (is_stream(&path) || RawName::parse(&path).is_some()) {
            files.push(path);
        }
    }
    if !files.iter().any(|file| is_stream(file)) {
        for folder in folders {
            files.extend(find(&folder)?);
        }
    }
    files.sort();
    Ok(files)
}

pub fn is_stream(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "att")
}

pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub struct StreamFile {
    pub engine: u32,
    pub path: PathBuf,
    pub bytes: u64,
}

/// One traced launch of a kernel.
pub struct Dispatch {
    pub agent: u64,
    pub id: u64,
    /// Which of [`RawTraces::libraries`] has its code.
    pub process: usize,
    /// Whether another process has a dispatch with the same agent and id.
    pub has_namesake: bool,
    pub process_name: String,
    pub streams: Vec<StreamFile>,
}

/// Tells dispatches apart, and orders them.
pub type DispatchKey = (u64, u64, usize);

impl Dispatch {
    pub fn key(&self) -> DispatchKey {
        (self.agent, self.id, self.process)
    }

    /// `agent 1 dispatch 2`, and the process where that is not enough.
    pub fn label(&self) -> String {
        let process =
            if self.has_namesake { format!(" process {}", self.process_name) } else { String::new() };
        format!("agent {} dispatch {}{process}", self.agent, self.id)
    }
}

#[derive(Default)]
pub struct RawTraces {
    /// One for each process.
    pub libraries: Vec<Library>,
    pub dispatches: Vec<Dispatch>,
    /// Code objects and load addresses that cannot be used.
    pub problems: Vec<String>,
}

impl RawTraces {
    pub fn open<'a>(folders: impl IntoIterator<Item = &'a Path>, options: &Options) -> Result<Self> {
        let mut files = Vec::new();
        for folder in folders.into_iter().filter(|folder| folder.exists()) {
            files.extend(find(folder)?);
        }
        let mut by_process: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (path, name) in files.iter().filter_map(|path| Some((path.as_path(), RawName::parse(path)?))) {
            let (RawName::Stream { process, .. } | RawName::Object { process, .. }) = name;
            by_process.entry((process, path.parent())).or_default().push((path, name));
        }
        let mut traces = Self::default();
        let ids = by_process.values().flatten().filter_map(|(_, name)| match name {
            RawName::Object { id, .. } => Some(*id),
            RawName::Stream { .. } => None,
        });
        let ids: BTreeSet<_> = ids.collect();
        for (id, _) in options.load_addresses()?.into_iter().filter(|(id, _)| !ids.contains(id)) {
            traces.problems.push(format!(
                "plugins.att.load_addresses.{id} is not used: there is no code object {id}, only {:?}",
                Vec::from_iter(&ids)
            ));
        }
        let mut name_uses = BTreeMap::new();
        for ((name, _), files) in by_process {
            // Processes on different machines can have the same pid.
            let name = match *name_uses.entry(name).and_modify(|uses| *uses += 1).or_insert(1) {
                1 => name.to_owned(),
                uses => format!("{name}-{uses}"),
            };
            traces.add_process(name, files, options)?;
        }
        traces.dispatches.sort_by_key(Dispatch::key);
        for same in traces.dispatches.chunk_by_mut(|a, b| (a.agent, a.id) == (b.agent, b.id)) {
            let has_namesake = same.len() > 1;
            same.iter_mut().for_each(|dispatch| dispatch.has_namesake = has_namesake);
        }
        Ok(traces)
    }

    fn add_process(&mut self, name: String, files: Vec<(&Path, RawName)>, options: &Options) -> Result<()> {
        let mut library = Library { disassembler: options.disassembler, ..Library::default() };
        let mut streams: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (path, name) in files {
            match name {
                RawName::Stream { agent, engine, dispatch, .. } => {
                    let file = StreamFile { engine, path: path.to_owned(), bytes: path.metadata()?.len() };
                    streams.entry((agent, dispatch)).or_default().push(file);
                }
                RawName::Object { target, id, .. } => {
                    match CodeObject::open(id, path, target) {
                        Ok(object) => drop(library.objects.insert(id, object)),
                        Err(error) => self.problems.push(format!("{}: {error:#}", file_name(path))),
                    }
                    let recorded = fs::read_to_string(path.with_extension(ADDRESS_EXTENSION)).ok();
                    library.load_addresses.extend(recorded.and_then(|text| Some((id, text.parse().ok()?))));
                }
            }
        }
        library.load_addresses.extend(options.load_addresses()?);
        for ((agent, id), mut streams) in streams {
            streams.sort_by_key(|stream| stream.engine);
            let (process, process_name) = (self.libraries.len(), name.clone());
            self.dispatches.push(Dispatch { agent, id, process, has_namesake: false, process_name, streams });
        }
        self.libraries.push(library);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_with_any_prefix() {
        let parse = |name| RawName::parse(Path::new(name));
        let stream = |process| Some(RawName::Stream { process, agent: 4711, engine: 12, dispatch: 3 });
        assert_eq!(parse("98_4711_shader_engine_12_3.att"), stream("98"));
        assert_eq!(parse("my_run_4711_shader_engine_12_3.att"), stream("my_run"));
        assert_eq!(parse("4711_shader_engine_12_3.att"), stream(""));
        assert_eq!(
            parse("98_gfx942_code_object_id_7.out"),
            Some(RawName::Object { process: "98", target: "gfx942", id: 7 })
        );
        assert_eq!(parse("trace.att"), None);
        assert_eq!(parse("a.out"), None);
    }
}
