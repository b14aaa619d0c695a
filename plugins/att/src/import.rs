//! `rocprof-rs import att`: copies rocprofv3's raw files into a capture.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use rocprof_rs_plugin_api::{self as api, Import, Importer, Severity};

use crate::options::Options;
use crate::raw::{self, RawName};

const EXPECTED_NAME: &str = "<pid>_<agent>_shader_engine_<engine>_<dispatch>.att";

pub struct RawFiles;

impl Importer for RawFiles {
    fn import(job: &Import) -> Result<()> {
        api::options::<Options>()?.load_addresses()?;
        let input = job.input();
        ensure!(
            !input.is_file(),
            "{} is a file; give the folder that has the .att and .out files",
            input.display()
        );
        let mut files = raw::find(input)?;
        // An earlier import into the same folder has left copies there.
        let is_original = |file: &PathBuf| !file.ancestors().any(|above| above.ends_with("files/att"));
        if files.iter().any(|file| raw::is_stream(file) && is_original(file)) {
            files.retain(is_original);
        }
        let (files, misnamed): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|file| RawName::parse(file).is_some());
        let misnamed = misnamed.first().map(|first| {
            format!(
                "{} of the .att files, such as {}, lack a name like {EXPECTED_NAME}",
                misnamed.len(),
                raw::file_name(first)
            )
        });
        match (files.iter().any(|file| raw::is_stream(file)), misnamed) {
            (false, None) => bail!("{} has no thread trace (files named {EXPECTED_NAME})", input.display()),
            (false, Some(misnamed)) => bail!(misnamed),
            (true, Some(misnamed)) => api::note(Severity::Warning, &format!("{misnamed}, and were left out")),
            (true, None) => {}
        }
        let attachments = api::attachment_dir()?;
        for file in files {
            let copy = attachments.join(file.strip_prefix(input)?);
            fs::create_dir_all(copy.parent().unwrap_or(&attachments))?;
            fs::copy(&file, &copy)
                .with_context(|| format!("cannot copy {} into the capture", file.display()))?;
            let address = file.with_extension(raw::ADDRESS_EXTENSION);
            if address.is_file() {
                fs::copy(address, copy.with_extension(raw::ADDRESS_EXTENSION))?;
            }
        }
        Ok(())
    }
}
