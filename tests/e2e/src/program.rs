//! Compiles the programs of `tests/programs`, and caches them by content.

use crate::cargo::profile_dir;
use crate::{Hip, checkout, installed};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

const HIP_FLAGS: [&str; 5] =
    ["-nogpuinc", "-no-hip-rt", "-nogpulib", "--offload-arch=gfx942", "-fhip-new-launch-api"];
/// With less optimisation, LLVM 19 crashes while it links the device's code.
const OPENMP_FLAGS: [&str; 4] =
    ["-fopenmp", "--offload-arch=gfx942", "-Wl,-rpath,/usr/lib/llvm-19/lib", "-O2"];

/// A file of `tests/programs`, such as a Python script. An absolute path stays as it is.
pub fn source(name: impl AsRef<Path>) -> PathBuf {
    checkout().join("tests/programs").join(name)
}

/// A C (`.c`), C++ (`.cpp`) or HIP (`.hip`) program. It may include the files of `tests/programs/include`.
#[derive(Hash)]
pub struct Program {
    source: PathBuf,
    name: OsString,
    hip: Option<Hip>,
    offloads_openmp: bool,
    compiler: Option<&'static str>,
    flags: Vec<OsString>,
}

impl Program {
    /// A HIP program is linked with [`Hip::V6`] unless [`Program::hip`] says otherwise.
    pub fn new(file: impl AsRef<Path>) -> Self {
        let source = source(file);
        let hip = (source.extension() == Some("hip".as_ref())).then_some(Hip::V6);
        Self {
            name: source.file_stem().expect("a file name").into(),
            source,
            hip,
            offloads_openmp: false,
            compiler: None,
            flags: Vec::new(),
        }
    }

    /// Links with this runtime.
    pub fn hip(self, hip: Hip) -> Self {
        Self { hip: Some(hip), ..self }
    }

    /// Compiles a C program's OpenMP target regions for the GPU. This needs `scripts/setup apps`.
    pub fn openmp(self) -> Self {
        Self { offloads_openmp: true, ..self }
    }

    /// Compiles with this command, in place of the usual one for the language.
    pub fn compiled_by(self, compiler: &'static str) -> Self {
        Self { compiler: Some(compiler), ..self }
    }

    /// Adds compiler or linker flags, which follow the source file and the default `-O1 -g -pthread`.
    pub fn flags(mut self, flags: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.flags.extend(flags.into_iter().map(|flag| flag.as_ref().into()));
        self
    }

    /// Links with a shared library, which is then found at run time too.
    pub fn link(self, library: impl AsRef<Path>) -> Self {
        let library = library.as_ref();
        self.flags([library.as_os_str(), &rpath(library.parent().expect("a folder"))])
    }

    /// Makes a shared library with this file name and soname, in place of an executable.
    pub fn shared(self, name: &str) -> Self {
        Self { name: name.into(), ..self }.flags(["-shared", "-fPIC", &format!("-Wl,-soname,{name}")])
    }

    /// Returns the built file, which has a folder to itself and the source's name without its extension.
    pub fn build(&self) -> PathBuf {
        let folder = profile_dir().join("test-programs").join(format!("{:016x}", self.fingerprint()));
        fs::create_dir_all(&folder).expect("a folder for the program");
        let lock = File::create(folder.join(".lock")).expect("a lock file");
        lock.lock().expect("the lock");
        let (partial, built) = (folder.join(".partial"), folder.join(&self.name));
        if !built.exists() {
            let mut compiler = self.compiler();
            let output = compiler.arg("-o").arg(&partial).output();
            let output = output.unwrap_or_else(|error| panic!("{compiler:?}: {error}; run scripts/setup"));
            assert!(output.status.success(), "{compiler:?}:\n{}", String::from_utf8_lossy(&output.stderr));
            fs::rename(partial, &built).expect("the built program");
        }
        built
    }

    fn compiler(&self) -> Command {
        let (compiler, language_flags): (_, &[_]) = match self.source.extension().and_then(OsStr::to_str) {
            Some("c") if self.offloads_openmp => ("clang-19", &OPENMP_FLAGS),
            Some("c") => ("gcc", &[]),
            Some("cpp") => ("g++", &[]),
            Some("hip") => ("clang++-19", &HIP_FLAGS),
            _ => panic!("{} is not a C, C++ or HIP file", self.source.display()),
        };
        let mut command = Command::new(self.compiler.unwrap_or(compiler));
        command.args(["-O1", "-g", "-pthread"]).args(language_flags);
        if self.offloads_openmp {
            // The flag for this does not reach the compiler that the linker starts.
            command.env("HIP_DEVICE_LIB_PATH", installed("device-libraries/lib/amdgcn/bitcode"));
        }
        command.arg(&self.source).args(&self.flags).arg("-I").arg(source("include"));
        if let Some(hip) = self.hip {
            // The runtime's own dependencies are newer than the system's, and found only at run time.
            command.arg(hip.library()).arg(rpath(&hip.library_dir()));
            command.args(["-Wl,--disable-new-dtags", "-Wl,--allow-shlib-undefined"]);
            command.args(hip.loader().map(|loader| format!("-Wl,--dynamic-linker={}", loader.display())));
        }
        command
    }

    /// Covers the command, the source, the shared headers and any file that a flag names.
    fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self, format!("{:?}", self.compiler())).hash(&mut hasher);
        let mut inputs: Vec<_> =
            fs::read_dir(source("include")).expect("headers").flatten().map(|file| file.path()).collect();
        inputs.sort();
        inputs.extend(self.flags.iter().map(PathBuf::from).chain([self.source.clone()]));
        inputs.iter().for_each(|input| fs::read(input).ok().hash(&mut hasher));
        hasher.finish()
    }
}

fn rpath(folder: &Path) -> OsString {
    format!("-Wl,-rpath,{}", folder.display()).into()
}
