//! The command unpacks the libraries that it carries, wherever it finds itself.

use e2e::{Hip, Program, Scratch};
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

fn bundle(command: e2e::Cmd) -> PathBuf {
    command.args(["config", "path"]).succeeds().stdout.trim().into()
}

fn files(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().map(Result::unwrap);
    let paths = entries.map(walkdir::DirEntry::into_path).filter(|path| path.is_file());
    paths.map(|path| (path.strip_prefix(folder).unwrap().to_owned(), fs::read(&path).unwrap())).collect()
}

#[test]
fn a_hundred_first_runs_at_once_all_succeed() {
    let (scratch, alone) = (Scratch::new(), Scratch::new());
    let start = |rank| scratch.rocprof(["run", "-d", &format!("out{rank}"), "-q", "--", "true"]).spawn();
    for mut running in (0..100).map(start).collect::<Vec<_>>() {
        let output = running.wait();
        assert!(output.status.success() && output.stderr.is_empty(), "{output}");
    }
    let folder = bundle(scratch.rocprof([""; 0]));
    assert!(files(&folder) == files(&bundle(alone.rocprof([""; 0]))));
    assert_eq!(folder.parent().unwrap().metadata().unwrap().mode() & 0o777, 0o700);
}

#[test]
fn a_deleted_or_truncated_file_is_unpacked_again() {
    let scratch = Scratch::new();
    let folder = bundle(scratch.rocprof([""; 0]));
    let before = files(&folder);
    fs::remove_file(folder.join("librocprof-rs.so")).unwrap();
    fs::write(folder.join("plugins/roctx.so"), "cut").unwrap();
    scratch.rocprof(["run", "--", "true"]).succeeds();
    assert!(files(&folder) == before);
}

#[test]
fn a_home_that_cannot_serve_is_passed_over() {
    let scratch = Scratch::new();
    let (temporary, shared) = (scratch.path("tmp"), scratch.path("shared/.cache/rocprof-rs"));
    fs::create_dir(&temporary).and_then(|()| fs::create_dir_all(&shared)).unwrap();
    fs::set_permissions(&shared, fs::Permissions::from_mode(0o777)).unwrap();
    // Not even root can write to /proc.
    for home in ["/proc".into(), scratch.path("my home"), scratch.path("shared"), "".into()] {
        let rocprof = || {
            scratch
                .rocprof([""; 0])
                .env("XDG_CACHE_HOME", home.join(".cache"))
                .env("HOME", "/proc")
                .env("TMPDIR", &temporary)
        };
        assert!(bundle(rocprof()).starts_with(&temporary), "{home:?}");
        assert_eq!(rocprof().args(["run", "-q", "--", "true"]).succeeds().stderr, "");
    }
}

#[test]
fn plugins_in_a_folder_with_spaces_are_preloaded() {
    let scratch = Scratch::new();
    let folder = bundle(scratch.rocprof([""; 0]));
    scratch.command("cp").arg("-r").arg(folder.join("plugins")).arg("my plugins").succeeds();
    let counts = Program::new("counts.hip").hip(Hip::V6).build();
    let run = scratch.rocprof(["run", "-d", "out", "--"]).arg(counts).arg("50").gpu(Hip::V6);
    let output = run.env("ROCPROF_RS_PLUGIN_PATH", "my plugins").succeeds();
    assert!(!output.stderr.contains("ld.so"), "{output}");
    assert_eq!(scratch.trace("out").count("select count(*) from slice where name glob 'alpha*'"), 50);
}
