//! The statistics file, the viewer's directory and the summary, on generated streams.

mod support;

use std::fs;
use std::path::Path;

use rocprof_rs_plugin_att::options::{Format, Options};
use rocprof_rs_plugin_att::output::{self, Sources, Summary};
use rocprof_rs_plugin_att::raw::RawTraces;
use serde_json::{Value, json};
use support::generator::*;
use tempfile::TempDir;

const FOLDER: &str = "ui_output_agent_9_dispatch_1";

struct Written {
    directory: TempDir,
    summary: Summary,
    problems: Vec<String>,
}

fn write_from(raw: &Path, formats: &[Format]) -> anyhow::Result<Written> {
    let directory = TempDir::new()?;
    let traces = RawTraces::open([raw], &Options::default())?;
    let sources = Sources::new(env!("CARGO_MANIFEST_DIR").as_ref(), &[])?;
    let (summary, problems) =
        output::write(&traces, formats, &sources, directory.path(), &|done, total| assert!(done <= total))?;
    Ok(Written { directory, summary, problems })
}

fn write(trace: &Trace, formats: &[Format]) -> Written {
    let raw = TempDir::new().unwrap();
    trace.save(raw.path(), 1);
    write_from(raw.path(), formats).unwrap()
}

impl Written {
    fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.directory.path().join(FOLDER).join(name)).unwrap()).unwrap()
    }

    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.directory.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

/// `kernels.S:<line>`, with its folder, for the line that has `text`.
fn source_of(text: &str) -> String {
    let path = support_file("kernels.S");
    let line = fs::read_to_string(&path).unwrap().lines().position(|line| line.trim() == text).unwrap();
    format!("{}:{}", path.display(), line + 1)
}

#[test]
fn the_statistics_have_the_columns_quoting_and_sums_of_rocprofv3() {
    let written = write(&Trace::new(Gpu::Gfx1100).sample(), &[Format::Csv]);
    assert_eq!((written.names(), &written.problems), (vec![format!("stats_{FOLDER}.csv")], &vec![]));
    let text = fs::read_to_string(written.directory.path().join(&written.names()[0])).unwrap();
    let lines: Vec<_> = text.lines().collect();
    assert_eq!(lines[0], r#""CodeObj","Vaddr","Instruction","Hitcount","Latency","Stall","Idle","Source""#);
    assert_eq!(lines[1], r#"7,16384,"; _Z5scalePfi",0,0,0,0,"scale(float*, int)""#);
    assert_eq!(lines[6], format!(r#"7,16408,"s_delay_alu 0",0,0,0,0,"{}""#, source_of("s_delay_alu 0")));
    let add = source_of("v_add_f32 v1, v1, v1");
    assert_eq!(lines[7], format!(r#"7,16412,"v_add_f32_e32 v1, v1, v1",6,78,72,18,"{add}""#));
    assert_eq!(lines.len(), 10);
}

#[test]
fn the_directory_has_what_the_viewer_reads() {
    for gpu in Gpu::ALL {
        let written = write(&Trace::new(gpu).sample(), &[Format::Json]);
        assert_eq!(written.names(), [FOLDER]);
        let (gfxip, gfxv) = [(9, "vega"), (11, "navi"), (12, "navi")][gpu as usize];
        let waves =
            json!({"0": ["se0_sm0_sl2_wv0.json", 100, 572], "1": ["se0_sm0_sl2_wv1.json", 580, 1052]});
        assert_eq!(
            written.json("filenames.json"),
            json!({"version": "3.0.0", "gfxip": gfxip, "gfxv": gfxv, "global_begin_time": 0, "counter_names": [],
                   "wave_filenames": {"0": {"0": {"2": waves}}}})
        );
        let occupancy = written.json("occupancy.json");
        assert_eq!(occupancy["dispatches"], json!({"0": "0 / 0x0", "1": "_Z5scalePfi"}));
        assert_eq!(
            occupancy["0"].as_array().unwrap()[..3],
            [json!([100, 1, 0, 0, 1, 1]), json!([100, 0, 0, 2, 1, 1]), json!([572, 0, 0, 2, 0, 1])]
        );

        let code = written.json("code.json")["code"].take();
        assert_eq!(code[0], json!(["; _Z5scalePfi", 0, 0, "scale(float*, int)", 7, 16384, 0, 0, 0, 0]));
        let wave = written.json("se0_sm0_sl2_wv1.json");
        assert_eq!(
            (&wave["name"], &wave["duration"], &wave["num_insts"], &wave["num_stitched"]),
            (&json!("SE0"), &json!(472), &json!(15), &json!(15))
        );
        let wave = &wave["wave"];
        assert_eq!(
            ["id", "cu", "simd", "slot", "begin", "end"].map(|key| wave[key].as_i64().unwrap()),
            [1, 0, 0, 2, 580, 1052]
        );
        assert_eq!(wave["timeline"][0], json!([1, 20]));
        assert_eq!(wave["waitcnt"], json!([[2, [[1, 0]]], [4, [[3, 0]]]]));
        let (duration, line) = if gpu == Gpu::Gfx942 { (16, 5) } else { (13, 6) };
        assert_eq!(wave["instructions"][4], json!([752, 6, 12, duration, line]));
        assert_eq!(
            (&code[line][0], &code[line][2], &code[line][6]),
            (&json!("v_add_f32_e32 v1, v1, v1"), &json!(line), &json!(6))
        );

        let source = support_file("kernels.S");
        let snapshots = written.json("snapshots.json");
        let copy =
            source.iter().fold(&snapshots, |node, part| &node[part.to_str().unwrap()]).as_str().unwrap();
        assert_eq!(
            fs::read(written.directory.path().join(FOLDER).join(copy)).unwrap(),
            fs::read(source).unwrap()
        );
    }
}

#[test]
fn lists_that_outgrow_memory_come_out_whole() {
    let mut trace = Trace::new(Gpu::Gfx942);
    trace.user_data(2, 6 | 100_000 << 12).kernel(SCALE).scale_wave(0, 10_000);
    for _ in 0..10_000 {
        trace.after(4).start_on(1, 0, 0).end_on(1, 0).token(64, 14 | 9 << 12);
        trace.user_data(3, 5).user_data(3, 1).user_data(3, 0).user_data(3, 2);
    }
    let written = write(trace.end_on(2, 0), &[Format::Json]);
    let length = |value: &Value| value.as_array().unwrap().len();
    let wave = written.json("se0_sm0_sl0_wv0.json")["wave"].take();
    assert_eq!((length(&wave["instructions"]), length(&wave["timeline"])), (40_003, 30_005));
    let occupancy = written.json("occupancy.json");
    assert_eq!((length(&occupancy["0"]), &occupancy["0"][0]), (20_004, &json!([0, 2, 0, 0, 1, 0])));
    assert_eq!(length(&written.json("se0_perfcounter.json")["data"]), 10_000);
    let realtime = written.json("realtime.json");
    assert_eq!((length(&realtime["SE0"]), &realtime["metadata"]["frequency"]), (10_000, &json!(100_000_000)));
}

#[test]
fn the_summary_ranks_instructions_and_divides_wave_time() {
    let [time, instructions] = &write(&Trace::new(Gpu::Gfx1201).sample(), &[]).summary.tables()[..] else {
        panic!()
    };
    assert_eq!(
        time.rows,
        [["scale(float*, int)", "agent 9 dispatch 1", "3", "2", "944", "16.1%", "72.0%", "7.6%", "4.2%"]]
    );
    let source = source_of("WAIT_GLOBAL");
    assert_eq!(
        instructions.rows[0],
        ["s_wait_loadcnt 0x0", source.rsplit('/').next().unwrap(), "6", "600", "74.8%", "99.0%"]
    );
}

#[test]
fn a_bad_file_spoils_only_itself() {
    let raw = TempDir::new().unwrap();
    Trace::new(Gpu::Gfx942).sample().save(raw.path(), 1);
    fs::write(raw.path().join("42_9_shader_engine_1_1.att"), "").unwrap();
    fs::write(raw.path().join("42_9_shader_engine_0_2.att"), "not a trace").unwrap();
    fs::write(raw.path().join("42_gfx942_code_object_id_1.out"), "not ELF").unwrap();
    let written = write_from(raw.path(), &[Format::Csv, Format::Json]).unwrap();
    assert_eq!(written.names(), [format!("stats_{FOLDER}.csv"), FOLDER.to_owned()]);
    let expected = [
        "id_1.out: not a readable 64-bit ELF",
        "engine_1_1.att: the stream is empty",
        "engine_0_2.att: not a thread trace",
    ];
    assert_eq!(written.problems.len(), expected.len());
    written
        .problems
        .iter()
        .zip(expected)
        .for_each(|(problem, part)| assert!(problem.contains(part), "{problem}"));
}

#[test]
fn traces_without_a_wave_are_an_error() {
    let raw = TempDir::new().unwrap();
    Trace::new(Gpu::Gfx942).save(raw.path(), 1);
    let error = write_from(raw.path(), &[Format::Csv]).err().unwrap().to_string();
    assert!(error.contains("agent 9 dispatch 1: no wave started"), "{error}");
}

#[test]
fn processes_with_the_same_numbers_do_not_overwrite_each_other() {
    let raw = TempDir::new().unwrap();
    for machine in ["node1", "node2"] {
        Trace::new(Gpu::Gfx942).sample().save(&raw.path().join(machine), 1);
    }
    let names = write_from(raw.path(), &[Format::Json]).unwrap().names();
    assert_eq!(names, [format!("{FOLDER}_process_42"), format!("{FOLDER}_process_42-2")]);
}
