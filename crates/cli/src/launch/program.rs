//! The program to profile, checked before anything is written.

use super::{Environment, process};
use rocprof_rs_host::descendants::{Heritage, Start, Target};
use rocprof_rs_host::secrets;
use rustix::fs::Access;
use std::ffi::{CString, OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// What `execvp` searches when `PATH` is not set.
const DEFAULT_PATH: &str = "/bin:/usr/bin";
/// How much of a script's first line the kernel reads.
const LONGEST_SHEBANG: u64 = 256;

pub struct Program {
    command: Vec<OsString>,
    file: PathBuf,
}

/// The error for a program that cannot be executed.
#[derive(Debug, thiserror::Error)]
#[error("cannot run {name:?}: {why}")]
pub struct CannotRun {
    name: String,
    why: String,
    is_missing: bool,
}

impl CannotRun {
    pub fn new(program: &Program, error: &io::Error) -> Self {
        let is_missing = error.kind() == ErrorKind::NotFound;
        let why = if is_missing { "its interpreter or loader is missing".into() } else { error.to_string() };
        Self { name: secrets::command_line(&program.command[..1], false).concat(), why, is_missing }
    }

    /// The status that a shell would give.
    pub fn exit_code(&self) -> u8 {
        if self.is_missing { 127 } else { 126 }
    }
}

impl Program {
    /// Looks for the first word of `command`, which is not empty, as a shell does.
    pub fn find(command: Vec<OsString>) -> Result<Self, CannotRun> {
        let name = Path::new(&command[0]);
        let refuse = |is_missing, why: &str| {
            Err(CannotRun {
                name: secrets::command_line([name], false).concat(),
                why: why.to_owned(),
                is_missing,
            })
        };
        let file = if name.as_os_str().as_bytes().contains(&b'/') { Some(name.into()) } else { search(name) };
        let Some(file) = file else {
            return match name.is_file() {
                true => {
                    refuse(true, "it is not found in PATH; put ./ before it to run the file in this folder")
                }
                false => refuse(true, "it is not found in PATH"),
            };
        };
        match fs::metadata(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => refuse(true, "no such file"),
            Err(error) => refuse(false, &error.to_string()),
            Ok(found) if found.is_dir() => refuse(false, "it is a directory"),
            Ok(_) if !is_executable(&file) => refuse(false, "it is not executable (permission denied)"),
            Ok(_) => match interpreter(&file).filter(|interpreter| !interpreter.exists()) {
                Some(missing) => refuse(true, &format!("its interpreter {missing:?} does not exist")),
                None => Ok(Self { command, file }),
            },
        }
    }

    pub fn command(&self) -> &[OsString] {
        &self.command
    }

    /// Replaces this process, and returns only if that fails.
    pub fn exec(&self, environment: &Environment) -> io::Error {
        let mut command = Command::new(&self.file);
        process::exec(
            command.arg0(&self.command[0]).args(&self.command[1..]).envs(environment.iter().cloned()),
        )
    }

    /// Counts it in the session as the process `pid`, and tells whether our libraries can go into it.
    pub fn admit<'a>(&self, heritage: &'a Heritage, pid: u32) -> Start<'a> {
        let file = CString::new(self.file.as_os_str().as_bytes()).unwrap_or_default();
        heritage.admit(Target::File(&file), pid)
    }
}

fn is_executable(file: &Path) -> bool {
    rustix::fs::access(file, Access::EXEC_OK).is_ok()
}

/// The first executable file of this name in `PATH`, or else the first file.
fn search(name: &Path) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into());
    let places = || std::env::split_paths(&path).map(|folder| Path::new(".").join(folder).join(name));
    let files = || places().filter(|file| file.is_file());
    files().find(|file| is_executable(file)).or_else(|| files().next())
}

fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut line = Vec::new();
    BufReader::new(File::open(script).ok()?.take(LONGEST_SHEBANG)).read_until(b'\n', &mut line).ok()?;
    let mut words = line.strip_prefix(b"#!")?.split(|byte| b" \t\n".contains(byte));
    words.find(|word| !word.is_empty()).map(|word| OsStr::from_bytes(word).into())
}
