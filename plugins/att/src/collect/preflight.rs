//! The check before a launch, and the lines of `rocprof-rs doctor`.

use std::ffi::OsStr;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use rocprof_rs_plugin_api::{self as api, Doctor, Launch, Preflight, Severity};

use super::gpu::Gpu;
use super::sdk::{SONAMES, Sdk, Version};
use super::selection::Selection;
use crate::code::Disassembler;
use crate::options::Options;
use crate::rocm;

const INSTALL_SDK: &str = "install ROCm 7.0 or newer with rocprofiler-sdk, or set ROCM_PATH to where it is";
const PACKET_BUILDER: &str = "libhsa-amd-aqlprofile64.so";
/// A GPU of each generation that is decoded, and the newest, which needs a recent disassembler.
const SAMPLE_TARGETS: [&str; 5] = ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"];

pub struct Checks;

impl Preflight for Checks {
    fn before_launch(launch: &mut Launch) -> Result<()> {
        let options: Options = api::options()?;
        options.load_addresses()?;
        Selection::new(&options)?;
        // With a tool named and no SDK to load, the program's runtime would abort.
        let Some(sdk) = find_sdk(launch.request().command.first().map(AsRef::as_ref))? else {
            bail!("thread trace needs rocprofiler-sdk, and {} was not found: {INSTALL_SDK}", SONAMES[0]);
        };
        let (_, file) = usable(&sdk, &options)?;
        make_up_for_missing_links(launch, file)?;
        // The SDK drops whatever follows the last colon of a list.
        let mut entry = launch.request().library.clone();
        entry.push(":");
        launch.append_env("ROCP_TOOL_LIBRARIES", entry, ":");
        Ok(())
    }

    fn diagnose(doctor: &mut Doctor) -> Result<()> {
        let options: Options = api::options()?;
        match find_sdk(None).and_then(|found| found.map(|sdk| usable(&sdk, &options)).transpose()) {
            Ok(Some((version, file))) => doctor
                .works(format!("rocprofiler-sdk {version} ({}) can collect thread traces", file.display())),
            Ok(None) => doctor.problem(
                Severity::Warning,
                "rocprofiler-sdk was not found: `run --att` will refuse, but `import att` works",
                INSTALL_SDK,
            ),
            Err(error) => doctor.problem(Severity::Warning, format!("{error:#}"), ""),
        }
        doctor.works(
            "thread-trace collection has not run on hardware; it is tested against a stand-in for the SDK",
        );

        let mut found = Vec::new();
        for target in SAMPLE_TARGETS {
            match Disassembler::for_target(target, options.disassembler) {
                Ok(disassembler) => found.push((disassembler.library.clone(), target)),
                Err(why) => {
                    let (finding, remedy) = why.split_once(": ").unwrap_or((&why, ""));
                    doctor.problem(
                        Severity::Warning,
                        format!("{finding}, so its thread traces give only occupancy and timing"),
                        remedy,
                    );
                }
            }
        }
        found.sort_by(|a, b| a.0.cmp(&b.0));
        for same in found.chunk_by(|a, b| a.0 == b.0) {
            let targets: Vec<_> = same.iter().map(|(_, target)| *target).collect();
            doctor.works(format!("{} disassembles {}", same[0].0, targets.join(", ")));
        }
        Ok(())
    }
}

/// Returns the SDK's version and file, if it can trace this machine's GPUs with these options.
fn usable(sdk: &Sdk, options: &Options) -> Result<(Version, PathBuf)> {
    let version = sdk.version()?;
    version.data_abi()?;
    check_gpus(&sdk.gpus()?, options)?;
    Ok((version, sdk.file()?))
}

/// A machine without GPUs passes, since the program may run on another. There they are checked again.
fn check_gpus(gpus: &[Gpu], options: &Options) -> Result<()> {
    let traced: Vec<_> = gpus.iter().filter(|gpu| gpu.check_use(options).is_ok()).collect();
    match gpus.first() {
        Some(first) if traced.is_empty() => first.check_use(options),
        _ => traced.iter().try_for_each(|gpu| gpu.check_buffer(options)),
    }
}

/// A wheel has no library names without a version. Older releases of ROCm open two libraries only by such names,
/// and abort the program if they fail.
fn make_up_for_missing_links(launch: &mut Launch, sdk: PathBuf) -> Result<()> {
    let packet_builder = sdk.with_file_name(format!("{PACKET_BUILDER}.1"));
    if packet_builder.exists() && !sdk.with_file_name(PACKET_BUILDER).exists() {
        launch.add_library_name(PACKET_BUILDER, packet_builder);
    }
    // Through a link in another folder, the SDK would not find the libraries beside it.
    if !sdk.with_file_name("librocprofiler-sdk.so").exists() {
        ensure!(
            !sdk.as_os_str().as_encoded_bytes().iter().any(|byte| b" :".contains(byte)),
            "{} has to be preloaded, but LD_PRELOAD cannot hold a path with a space or a colon",
            sdk.display()
        );
        launch.append_env("LD_PRELOAD", sdk, ":");
    }
    Ok(())
}

fn find_sdk(program: Option<&OsStr>) -> Result<Option<Sdk>> {
    for path in rocm::library_paths(&SONAMES, program) {
        match Sdk::open(&path) {
            Ok(sdk) => return Ok(Some(sdk)),
            Err(error) if path.components().count() > 1 && path.exists() => {
                return Err(error).context("rocprofiler-sdk cannot be loaded");
            }
            Err(_) => {}
        }
    }
    Ok(None)
}
