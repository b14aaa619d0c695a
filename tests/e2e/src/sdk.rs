//! The stand-ins for rocprofiler-sdk and rocprofiler-register, which are `tests/programs/stand_in_*.c`.

use crate::{Cmd, Program, Scratch, source};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

const SDK: &str = "librocprofiler-sdk.so.1";
const REGISTER: &str = "librocprofiler-register.so.0";
const PACKET_BUILDER: &str = "libhsa-amd-aqlprofile64.so.1";
const FINDS_NEIGHBOURS: &str = "-Wl,-rpath,$ORIGIN";
const REGISTRATION: &str = "libregistration.so";

/// The stand-ins, installed in a folder.
pub struct Sdk(PathBuf);

impl Sdk {
    /// The SDK alone. `ROCPROF_RS_SDK_INCLUDE` may name a real ROCm's `include` folder, to build with its headers.
    pub fn library() -> PathBuf {
        let headers = std::env::var("ROCPROF_RS_SDK_INCLUDE").ok();
        let flags =
            headers.iter().flat_map(|folder| ["-DSDK_HEADERS", "-D__HIP_PLATFORM_AMD__", "-I", folder]);
        Program::new("stand_in_sdk.c")
            .flags([source("stand_in_sdk_queues.c")])
            .flags(flags.chain([FINDS_NEIGHBOURS]))
            .shared(SDK)
            .build()
    }

    /// As ROCm's packages lay them out, under `rocm` in the scratch directory.
    pub fn install(scratch: &Scratch) -> Self {
        let sdk = Self::install_as_wheel(&scratch.path("rocm"));
        for name in [SDK, PACKET_BUILDER] {
            symlink(name, sdk.0.join("lib").join(name).with_extension("")).expect("a link");
        }
        sdk
    }

    /// A wheel has no links, so each library has only its name with a version.
    pub fn install_as_wheel(root: &Path) -> Self {
        let register = Program::new("stand_in_register.c").shared(REGISTER).build();
        let registration = Program::new("stand_in_registration.c").shared(REGISTRATION);
        let registration = registration.flags([&register]).flags([FINDS_NEIGHBOURS]).build();
        let packet_builder = Program::new("stand_in_aqlprofile.c").shared(PACKET_BUILDER).build();
        fs::create_dir_all(root.join("lib")).expect("a folder");
        for (name, built) in [
            (SDK, Self::library()),
            (REGISTER, register),
            (REGISTRATION, registration),
            (PACKET_BUILDER, packet_builder),
        ] {
            fs::copy(built, root.join("lib").join(name)).expect("a copy");
        }
        Self(root.to_owned())
    }

    /// What `ROCM_PATH` would name.
    pub fn root(&self) -> &Path {
        &self.0
    }
}

impl Cmd {
    /// Makes HSA offer its table to this installation, as AMD's builds do. The SDK starts only if it has a tool.
    pub fn registers_with(self, sdk: &Sdk) -> Self {
        self.env("HSA_TOOLS_LIB", sdk.0.join("lib").join(REGISTRATION))
    }

    /// Gives the SDK a tool like PyTorch's, whose kernels [`Scratch::dispatches`] then finds under this prefix.
    pub fn sdk_times_kernels(self, prefix: &str) -> Self {
        self.env("ROCPROFILER_REGISTER_FORCE_LOAD", "1").env("STAND_IN_TIMES", prefix)
    }
}
