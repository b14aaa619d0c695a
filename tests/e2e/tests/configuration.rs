//! `rocprof.toml`, the commands about it, and files that should be plugins and are not.

use e2e::{Cmd, Hip, Scratch, checkout, python};
use std::fs;

/// The line of `config show` for `key`, with its runs of spaces shortened.
#[track_caller]
fn shown(show: Cmd, key: &str) -> String {
    let text = show.succeeds().stdout;
    let line = text.lines().find(|line| line.starts_with(&format!("{key} =")));
    line.unwrap_or_else(|| panic!("{key} is not in {text}")).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// One message that names the cause, and neither a program nor its output directory.
#[track_caller]
fn assert_refused(scratch: &Scratch, options: &[&str], plugin_path: &str, message: &str) {
    let run = scratch.rocprof(["run", "-d", "out"]).args(options).args(["--", "touch", "ran"]);
    let output = run.env("ROCPROF_RS_PLUGIN_PATH", plugin_path).fails();
    assert!(output.stderr.contains(message) && output.stderr.lines().count() == 1, "{message}: {output}");
    assert!(!scratch.path("ran").exists() && !scratch.path("out").exists());
}

#[test]
fn each_layer_outranks_those_before_it() {
    let scratch = Scratch::new();
    let limit = |size: u32| format!("[capture]\nlimit = \"{size}GiB\"\n");
    let show = || scratch.rocprof(["config", "show"]).env("ROCPROF_RS_SYSTEM_CONFIG", "system.toml");
    scratch.write("system.toml", format!("paused = true\n{}", limit(1)));
    assert_eq!(shown(show(), "capture.limit"), "capture.limit = \"1GiB\" # system.toml:3");
    scratch.write(scratch.home().join(".config/rocprof-rs/rocprof.toml"), limit(2));
    assert!(shown(show(), "capture.limit").starts_with("capture.limit = \"2GiB\""));
    scratch.write("rocprof.toml", limit(3));
    assert_eq!(shown(show(), "capture.limit"), "capture.limit = \"3GiB\" # rocprof.toml:2");
    scratch.write("other.toml", limit(4));
    assert_eq!(
        shown(show().args(["-c", "other.toml"]), "capture.limit"),
        "capture.limit = \"4GiB\" # other.toml:2"
    );
    let show = || show().env("ROCPROF_RS_CAPTURE_LIMIT", "5GiB");
    assert_eq!(shown(show(), "capture.limit"), "capture.limit = \"5GiB\" # ROCPROF_RS_CAPTURE_LIMIT");
    assert_eq!(
        shown(show().args(["--size-limit", "6GiB"]), "capture.limit"),
        "capture.limit = \"6GiB\" # --size-limit"
    );
    assert_eq!(shown(show(), "paused"), "paused = true # system.toml:1");
}

#[test]
fn a_bad_file_is_refused_with_its_line() {
    let scratch = Scratch::new();
    for (text, message) in [
        ("paused = true\n[plugins.roctx\n", "rocprof.toml:2: "),
        ("\n\npased = true", "rocprof.toml:3: unknown key \"pased\"; did you mean \"paused\"?"),
        (
            "[plugins.sampling]\nfrequncy = 9",
            "rocprof.toml:2: unknown key \"frequncy\" in [plugins.sampling]; did you mean \"frequency\"?",
        ),
        (
            "[plugins.sampling]\nfrequency = \"high\"",
            "rocprof.toml:2: plugins.sampling.frequency: expected a",
        ),
        ("[plugins.samplng]", "rocprof.toml:1: unknown plugin \"samplng\"; did you mean \"sampling\"?"),
        ("[plugins.zebra]", "install the package rocprof-rs-plugin-zebra"),
        ("[domains]\nhip = true", "rocprof.toml:2: unknown domain \"hip\"; did you mean \"hip_api\"?"),
        (
            "[domains]\nhip_api.include = [\"hipMemcopy\"]",
            "no operation \"hipMemcopy\"; did you mean \"hipMemcpy\"?",
        ),
        ("[[window]]\ndelay = \"-1s\"", "rocprof.toml:2: the delay \"-1s\" is negative"),
    ] {
        scratch.write("rocprof.toml", text);
        assert_refused(&scratch, &[], "", message);
    }
    scratch.write("rocprof.toml", b"[[window]]\nrange = \"caf\xe9\"");
    assert_refused(&scratch, &[], "", "rocprof.toml:2: the value is not UTF-8");
}

#[test]
fn bad_flags_are_refused_by_name() {
    let scratch = Scratch::new();
    for (options, message) in [
        (&["-c", "missing.toml"][..], "cannot read missing.toml"),
        (&["-c", "/dev/zero"], "larger than 4 MiB"),
        (&["--set", "paused"], "is not KEY=VALUE"),
        (&["--set", "paused=maybe"], "expected true or false"),
        (&["-f", "otf2"], "the format \"otf2\""),
        (&["-f", "none,csv"], "cannot go with others"),
        (&["-P", "1::2"], "the duration is empty"),
        (&["-P", "-1:2"], "the delay \"-1\" is negative"),
        (&["--kernel-include-regex", "("], "is not a regular expression"),
        (&["--pmc", "SQ_WAVES", "GRBM_COUNT"], "--pmc"),
    ] {
        assert_refused(&scratch, options, "", message);
    }
}

#[test]
fn files_work_as_editors_save_them() {
    let scratch = Scratch::new();
    let text = "# für später\n[plugins.sampling]\nfrequency = 77\n";
    let utf16: Vec<_> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1: Vec<_> = text.chars().map(|c| c as u8).collect();
    for bytes in [format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(), utf16, latin1] {
        scratch.write("rocprof.toml", bytes);
        let line = shown(scratch.rocprof(["config", "show"]), "plugins.sampling.frequency");
        assert_eq!(line, "plugins.sampling.frequency = 77 # rocprof.toml:3");
    }
}

#[test]
fn another_users_file_is_read_only_when_named() {
    let scratch = Scratch::new();
    let file = scratch.write("rocprof.toml", "paused = true");
    // Root can give the file away. Anyone else sees root's files as a stranger's from within a user namespace.
    let show = match std::os::unix::fs::chown(&file, Some(12345), None) {
        Ok(()) => scratch.rocprof(["config", "show"]),
        Err(_) => {
            fs::remove_file(&file).and_then(|()| std::os::unix::fs::symlink("/etc/passwd", &file)).unwrap();
            scratch.command("unshare").arg("-r").arg(e2e::rocprof_rs()).args(["config", "show"])
        }
    };
    let output = show.succeeds();
    assert!(output.stderr.contains("ignored rocprof.toml, which another user owns"), "{output}");
    assert!(output.stdout.contains("paused = false"));
    let named = scratch.rocprof(["config", "show", "-c", "rocprof.toml"]).run();
    assert!((named.stdout + &named.stderr).contains("rocprof.toml:1"));
}

#[test]
fn a_broken_plugin_stops_only_the_commands_that_select_it() {
    let scratch = Scratch::new();
    let bundle = scratch.rocprof(["config", "path"]).succeeds().stdout;
    let read = |name: &str| fs::read(format!("{}/{name}", bundle.trim())).unwrap();
    let good = read("plugins/perfetto-out.so");
    let patched = |at: usize, byte: u8| [&good[..at], &[byte], &good[at + 1..]].concat();
    let manifest = good.windows(16).position(|bytes| bytes == b"abi = 1\nversion ").unwrap();
    let mut cases = vec![
        (Vec::new(), "it is empty"),
        (b"#!/bin/sh\n".to_vec(), "it is not a shared library"),
        (read("librocprof-rs.so"), "it is not a rocprof-rs plugin"),
        (patched(18, 183), "it was built for another kind of processor"),
        (patched(manifest + 6, b'2'), "it was built for plugin ABI 2"),
    ];
    cases.extend(
        [20, 100, 5000, good.len() / 2, good.len() - 1]
            .map(|length| (good[..length].to_vec(), "it is truncated")),
    );

    assert_refused(&scratch, &["--set", "plugins.mine=true"], "more/mine.so", "mine.so: it cannot be opened");
    for (bytes, reason) in cases {
        scratch.write("more/mine.so", bytes);
        let reason = format!("more/mine.so: {reason}");
        assert_refused(&scratch, &["--set", "plugins.mine=true"], "more", &reason);
        let rocprof =
            |arguments: &[&str]| scratch.rocprof(arguments).env("ROCPROF_RS_PLUGIN_PATH", "more").succeeds();
        assert!(rocprof(&["plugin", "list"]).stdout.contains(&reason));
        assert!(rocprof(&["run", "-d", "fine", "--", "true"]).stderr.contains(&reason));
    }
}

#[test]
fn the_committed_example_and_reference_match_the_manifests() {
    let scratch = Scratch::new();
    for (file, action) in [("rocprof.toml", &["init", "-"][..]), ("docs/options.md", &["reference"])] {
        let made = scratch.rocprof(["config"]).args(action).succeeds().stdout;
        if std::env::var_os("ROCPROF_RS_REFRESH").is_some() {
            fs::write(checkout().join(file), &made).unwrap();
        }
        assert!(
            made == fs::read_to_string(checkout().join(file)).unwrap(),
            "{file} is stale: run scripts/refresh"
        );
    }
}

#[test]
fn a_new_file_changes_no_default_and_replaces_none() {
    let scratch = Scratch::new();
    let values = || {
        let text = scratch.rocprof(["config", "show", "--all"]).succeeds().stdout;
        text.lines().filter_map(|line| Some(line.split_once("  # ")?.0.to_owned())).collect::<Vec<_>>()
    };
    let defaults = values();
    scratch.rocprof(["config", "init"]).succeeds();
    assert!(defaults.len() > 20 && values() == defaults);
    assert!(scratch.rocprof(["config", "init"]).fails().stderr.contains("--force"));
}

#[test]
fn the_schema_accepts_what_the_tool_accepts() {
    let scratch = Scratch::new();
    scratch.write("schema.json", scratch.rocprof(["config", "schema"]).succeeds().stdout);
    let validate = |text: &str| {
        let script = "import json, jsonschema, sys, tomllib\n\
                      jsonschema.validate(tomllib.loads(sys.stdin.read()), json.load(open('schema.json')))";
        scratch.command(python()).args(["-c", script]).stdin(text)
    };
    let all = scratch.rocprof(["config", "show", "--all", "-P", "1:2:3", "--range-window", "step *"]);
    validate(&all.args(["--set", "domains.hip_api.exclude=hipFree"]).succeeds().stdout).succeeds();
    validate("[domains]\nhsa_api = true").succeeds();
    for wrong in
        ["pased = true", "plugins.sampling.frequency = 'high'", "formats = ['otf2']", "[[window]]\nskip = 1"]
    {
        assert!(validate(wrong).fails().stderr.contains("ValidationError"), "{wrong}");
    }
}

#[test]
fn doctor_traces_a_kernel_and_colours_only_on_request() {
    let scratch = Scratch::new();
    let doctor = || scratch.rocprof(["doctor"]).gpu(Hip::V6).env("LD_LIBRARY_PATH", Hip::V6.library_dir());
    let output = doctor().run();
    assert!(output.stdout.contains("ok    roctracer: the self-test traced"), "{output}");
    let output = doctor().env("FAKE_GPU_ZERO_TIMES", "1").fails();
    assert!(output.stdout.contains("its times could not be taken from its queue"), "{output}");
    assert!(doctor().env("CLICOLOR_FORCE", "1").run().stdout.contains('\x1b'));
    assert!(!doctor().env("CLICOLOR_FORCE", "1").env("NO_COLOR", "1").run().stdout.contains('\x1b'));
    assert!(!doctor().arg("--quiet").run().stdout.contains("ok  "));

    scratch.write("rocprof.toml", "pased = true");
    assert!(doctor().fails().stdout.contains("FAIL  configuration: rocprof.toml:1: unknown key"));
}

#[test]
fn completions_and_manual_pages_have_the_plugins_flags() {
    let scratch = Scratch::new();
    scratch.write("completions", scratch.rocprof(["completions", "bash"]).succeeds().stdout);
    let script = "source ./completions; COMP_WORDS=(rocprof-rs run --kernel-tr); COMP_CWORD=2
                  $(complete -p rocprof-rs | sed 's/.*-F \\([^ ]*\\).*/\\1/') rocprof-rs --kernel-tr run; echo $COMPREPLY";
    assert_eq!(scratch.command("bash").args(["-c", script]).succeeds().stdout, "--kernel-trace\n");
    scratch.rocprof(["man", "-d", "pages"]).succeeds();
    assert!(scratch.read("pages/rocprof-rs-run.1").contains("kernel\\-trace"));
}
