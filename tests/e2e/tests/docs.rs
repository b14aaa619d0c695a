//! Runs what the README and the pages under `docs/` show.
//!
//! A page's `sh` blocks run in order, in one shell, on the emulator. In a block marked `sh norun` only the flags
//! of `rocprof-rs` are checked. A `toml` block must be a valid `rocprof.toml`, unless it is marked `toml other`.

use e2e::{Hip, Program, Scratch, checkout, python, rocprof_rs};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

fn pages() -> Vec<PathBuf> {
    let folders = ["docs", "docs/guides"].map(|folder| fs::read_dir(checkout().join(folder)).unwrap());
    let docs = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .chain([checkout().join("README.md")])
        .collect()
}

/// The text of each fenced block whose info string is `info`.
fn blocks(page: &Path, info: &str) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let fenced = text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    fenced.filter(|(found, _)| *found == info).map(|(_, body)| body.to_owned()).collect()
}

#[test]
fn the_commands_run() {
    let mut failures = Vec::new();
    for page in pages() {
        let script = blocks(&page, "sh").concat();
        if script.is_empty() {
            continue;
        }
        let scratch = Scratch::new();
        let bundle = PathBuf::from(scratch.rocprof(["config", "path"]).succeeds().stdout.trim());
        let app = Program::new("docs_app.hip").roctx().build();
        symlink(app, scratch.path("app")).unwrap();
        fs::copy(e2e::source("docs_train.py"), scratch.path("train.py")).unwrap();
        let folders = [rocprof_rs(), python()].map(|command| command.parent().unwrap().to_owned());
        let inherited = std::env::var_os("PATH").unwrap();
        let path =
            std::env::join_paths(folders.into_iter().chain(std::env::split_paths(&inherited))).unwrap();

        let shell =
            scratch.command("bash").args(["-euxc", &script]).with_rust().gpu(Hip::V6).env("PATH", path);
        let shell = shell
            .env("LD_LIBRARY_PATH", bundle.join("roctx/lib"))
            .env("OMPI_MCA_rmaps_base_oversubscribe", "1");
        let output =
            shell.env("OMPI_ALLOW_RUN_AS_ROOT", "1").env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1").run();
        failures.extend((!output.status.success()).then(|| format!("{}: {output}", page.display())));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn the_commands_that_cannot_run_here_have_valid_flags() {
    let scratch = Scratch::new();
    let mut checked = 0;
    for page in pages() {
        for line in blocks(&page, "sh norun").concat().replace("\\\n", " ").lines() {
            let words = shlex::split(line).unwrap_or_default();
            let is_command =
                |pair: &[String]| pair[0] == "rocprof-rs" && pair[1].starts_with(char::is_alphabetic);
            let Some(start) = words.windows(2).position(is_command) else { continue };
            let ends = |word: &&String| ["--", "|", "&", "&&", ">", ";"].contains(&word.as_str());
            // A wrong flag is an error even when `--help` follows it.
            scratch
                .rocprof(words[start + 1..].iter().take_while(|word| !ends(word)))
                .arg("--help")
                .succeeds();
            checked += 1;
        }
    }
    assert!(checked > 0);
}

#[test]
fn the_configurations_are_valid() {
    let scratch = Scratch::new();
    let examples: Vec<_> = pages().iter().flat_map(|page| blocks(page, "toml")).collect();
    assert!(!examples.is_empty());
    for text in examples {
        scratch.write("rocprof.toml", &text);
        let output = scratch.rocprof(["config", "show"]).run();
        assert!(output.status.success() && output.stderr.is_empty(), "{text}\n{output}");
    }
}
