//! The check before a launch, and the lines of `rocprof-rs doctor`.

use anyhow::{Context, Result, bail};
use rocprof_rs_plugin_api::{self as api, Doctor, Launch, Preflight, Severity};

use super::sdk::{SONAMES, Sdk, Version};
use super::selection::Selection;
use crate::code::Disassembler;
use crate::options::Options;
use crate::rocm;

const INSTALL_SDK: &str = "install ROCm 7.0 or newer with rocprofiler-sdk, or set ROCM_PATH to where it is";
/// A GPU of each generation that is decoded, and the newest, which needs a recent disassembler.
const SAMPLE_TARGETS: [&str; 5] = ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"];

pub struct Checks;

impl Preflight for Checks {
    fn before_launch(launch: &mut Launch) -> Result<()> {
        let options: Options = api::options()?;
        options.load_addresses()?;
        Selection::new(&options)?;
        // With a tool named and no SDK to load, the program's runtime would abort.
        let Some((_, version)) = find_sdk()? else {
            bail!("thread trace needs rocprofiler-sdk, and {} was not found: {INSTALL_SDK}", SONAMES[0]);
        };
        version.data_abi()?;
        // The SDK drops whatever follows the last colon of a list.
        let mut entry = launch.request().library.clone();
        entry.push(":");
        launch.append_env("ROCP_TOOL_LIBRARIES", entry, ":");
        Ok(())
    }

    fn diagnose(doctor: &mut Doctor) -> Result<()> {
        match find_sdk().and_then(|found| {
            found.map(|(path, version)| version.data_abi().map(|_| (path, version))).transpose()
        }) {
            Ok(Some((path, version))) => {
                doctor.works(format!("rocprofiler-sdk {version} ({path}) can collect thread traces"))
            }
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

        let choice = api::options::<Options>()?.disassembler;
        let mut found = Vec::new();
        for target in SAMPLE_TARGETS {
            match Disassembler::for_target(target, choice) {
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

fn find_sdk() -> Result<Option<(String, Version)>> {
    for path in rocm::library_paths(&SONAMES) {
        match Sdk::open(&path) {
            Ok(sdk) => return Ok(Some((path, sdk.version()?))),
            Err(error) if path.contains('/') && std::path::Path::new(&path).exists() => {
                return Err(error).context("rocprofiler-sdk cannot be loaded");
            }
            Err(_) => {}
        }
    }
    Ok(None)
}
