//! Command lines that were written for rocprofv3, and the files that scripts expect of them.

use crate::{find, json, list, number, row, run};
use e2e::Scratch;
use std::collections::BTreeMap;
use std::fs;

type Record = BTreeMap<String, String>;

const STATS: &str = "Name Calls TotalDurationNs AverageNs Percentage MinNs MaxNs StdDev";
const CALLS: &str = "Domain Function Process_Id Thread_Id Correlation_Id Start_Timestamp End_Timestamp";
const KERNELS: &str = "Kind Agent_Id Queue_Id Stream_Id Thread_Id Dispatch_Id Kernel_Id Kernel_Name Correlation_Id \
    Start_Timestamp End_Timestamp LDS_Block_Size Scratch_Size VGPR_Count Accum_VGPR_Count SGPR_Count \
    Workgroup_Size_X Workgroup_Size_Y Workgroup_Size_Z Grid_Size_X Grid_Size_Y Grid_Size_Z";
const COPIES: &str = "Kind Direction Stream_Id Source_Agent_Id Destination_Agent_Id Correlation_Id Start_Timestamp End_Timestamp";
const SCALE: &str = "void model::scale<float, 2>(float*)";

fn records(scratch: &Scratch, name: &str) -> Vec<Record> {
    let text = scratch.read(format!("out/job_{name}.csv"));
    csv::Reader::from_reader(text.as_bytes()).deserialize().collect::<Result<_, _>>().expect("valid CSV")
}

fn cells(record: &Record, columns: &str) -> String {
    columns.split_whitespace().map(|column| &*record[column]).collect::<Vec<_>>().join("|")
}

fn column(records: &[Record], name: &str) -> Vec<String> {
    records.iter().map(|record| record[name].clone()).collect()
}

fn total(records: &[Record], column: &str) -> u64 {
    records.iter().map(|record| record[column].parse::<u64>().expect("a number")).sum()
}

/// The CSV files of `out`, without `job_` and `.csv`.
fn files(scratch: &Scratch) -> String {
    let names = fs::read_dir(scratch.path("out"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> =
        names.filter_map(|name| Some(name.strip_prefix("job_")?.strip_suffix(".csv")?.to_owned())).collect();
    names.sort();
    names.join(" ")
}

#[test]
fn the_files_have_its_names_headers_and_values() {
    let scratch = Scratch::new();
    run(&scratch, "--runtime-trace --stats -f csv -d out -o job", "mixed").succeeds();
    let expected = "agent_info domain_stats hip_api_stats hip_api_trace kernel_stats kernel_trace marker_api_stats \
        marker_api_trace memory_allocation_stats memory_allocation_trace memory_copy_stats memory_copy_trace";
    assert_eq!(files(&scratch), expected);
    let headers = [
        ("kernel_trace", KERNELS),
        ("memory_copy_trace", COPIES),
        ("hip_api_trace", CALLS),
        ("domain_stats", STATS),
    ];
    for (name, headings) in headers {
        let header = format!("\"{}\"\n", headings.replace(' ', "\",\""));
        assert!(scratch.read(format!("out/job_{name}.csv")).starts_with(&header), "{name}");
    }
    let statistics = scratch.read("out/job_kernel_stats.csv");
    assert_eq!(
        statistics.lines().nth(1).unwrap(),
        format!("\"{SCALE}\",6,12000,2000.000000,50.00,2000,2000,0.00000000e+00")
    );

    let (kernels, calls) = (records(&scratch, "kernel_trace"), records(&scratch, "hip_api_trace"));
    let scale = kernels.iter().find(|kernel| kernel["Kernel_Name"] == SCALE).unwrap();
    let shape = "Kind Agent_Id Queue_Id Stream_Id LDS_Block_Size Scratch_Size Workgroup_Size_X Grid_Size_X Grid_Size_Y";
    assert_eq!(cells(scale, shape), "KERNEL_DISPATCH|Agent 1|1|1|0|0|64|256|1");
    for kernel in &kernels {
        let launch =
            calls.iter().find(|call| call["Correlation_Id"] == kernel["Correlation_Id"]).expect("its launch");
        let expected = format!("HIP_RUNTIME_API_EXT|hipLaunchKernel|{}", kernel["Thread_Id"]);
        assert_eq!(cells(launch, "Domain Function Thread_Id"), expected);
    }
    assert!(
        kernels.len() == 12
            && kernels.is_sorted_by_key(|kernel| kernel["Start_Timestamp"].parse::<u64>().unwrap())
    );

    let copy = &records(&scratch, "memory_copy_trace")[0];
    assert_eq!(
        cells(copy, "Direction Stream_Id Source_Agent_Id Destination_Agent_Id"),
        "MEMORY_COPY_HOST_TO_DEVICE|0|Agent 0|Agent 1"
    );
    let allocation = &records(&scratch, "memory_allocation_trace")[0];
    assert_eq!(
        cells(allocation, "Operation Agent_Id Allocation_Size"),
        "MEMORY_ALLOCATION_ALLOCATE|Agent 1|1048576"
    );
    assert_eq!(
        column(&records(&scratch, "marker_api_trace"), "Function"),
        ["startup", "step", "step", "step"]
    );
    let agents = records(&scratch, "agent_info");
    assert_eq!(
        (column(&agents, "Agent_Type"), agents[0].len()),
        (vec!["CPU".into(), "GPU".into(), "GPU".into()], 53)
    );
    let gpu = "Node_Id Cu_Count Num_Shader_Banks Cu_Per_Engine Max_Waves_Per_Cu Gfx_Target_Version Name";
    assert_eq!(cells(&agents[1], gpu), "1|16|2|8|32|90402|gfx942");
}

#[test]
fn totals_agree_between_report_csv_and_trace() {
    let scratch = Scratch::new();
    run(&scratch, "--stats -f csv pftrace -d out -o job", "mixed").succeeds();
    let report = json(&scratch, "report out");
    let pftrace = fs::read_dir(scratch.path("out")).unwrap().map(|entry| entry.unwrap().path());
    let trace = e2e::Trace::new(
        pftrace.into_iter().find(|path| path.extension() == Some("pftrace".as_ref())).unwrap(),
    );
    let slices = trace.query("select name, count(*), sum(dur) from slice group by name");
    for (title, stem) in
        [("Kernels", "kernel"), ("Copies", "memory_copy"), ("HIP calls", "hip_api"), ("Ranges", "marker_api")]
    {
        let table = find(&report["tables"], "title", title);
        let [rows, statistics] = ["trace", "stats"].map(|file| records(&scratch, &format!("{stem}_{file}")));
        let expected = (number(&table["count"]), number(&table["total_ns"]));
        assert_eq!(
            (rows.len() as u64, total(&rows, "End_Timestamp") - total(&rows, "Start_Timestamp")),
            expected
        );
        assert_eq!((total(&statistics, "Calls"), total(&statistics, "TotalDurationNs")), expected);
        for row in list(&table["rows"]) {
            let expected = vec![
                row["name"].as_str().unwrap().into(),
                row["count"].to_string(),
                row["total_ns"].to_string(),
            ];
            assert!(slices.contains(&expected), "{expected:?} is not in {slices:?}");
        }
    }
}

#[test]
fn each_tracing_flag_gives_its_own_files() {
    let everything = "agent_info hip_api_trace hsa_api_trace kernel_trace marker_api_trace memory_allocation_trace memory_copy_trace";
    for (flags, expected) in [
        ("--kernel-trace --stats --summary", "agent_info domain_stats kernel_stats kernel_trace"),
        ("--memory-copy-trace --marker-trace", "agent_info marker_api_trace memory_copy_trace"),
        ("--hip-runtime-trace --kernel-trace=false", "agent_info hip_api_trace memory_allocation_trace"),
        ("--hsa-trace -S", "agent_info hsa_api_trace"),
        ("--sys-trace", everything),
    ] {
        let scratch = Scratch::new();
        run(
            &scratch,
            &format!("{flags} --output-format csv --output-directory out --output-file job"),
            "mixed",
        )
        .succeeds();
        assert_eq!(files(&scratch), expected, "{flags}");
    }
}

#[test]
fn kernels_are_filtered_and_truncated() {
    let scratch = Scratch::new();
    let names = |flags: &str| {
        let summary =
            run(&scratch, &format!("--kernel-trace {flags} -f csv -d out -o job"), "mixed").succeeds().stderr;
        let mut names = column(&records(&scratch, "kernel_trace"), "Kernel_Name");
        names.sort();
        (names, summary)
    };
    let (truncated, summary) = names("--truncate-kernels --kernel-exclude-regex shift");
    assert!(truncated == ["scale"; 9] && summary.contains("\nscale  "), "{truncated:?}\n{summary}");
    assert_eq!(names("--kernel-include-regex scale.*2 --kernel-iteration-range [1,3-4]").0, [SCALE; 3]);
}

#[test]
fn regions_and_periods_choose_what_is_recorded() {
    let scratch = Scratch::new();
    run(&scratch, "--kernel-trace --selected-regions -f csv -d out -o job", "regions").succeeds();
    assert_eq!(
        column(&records(&scratch, "kernel_trace"), "Kernel_Name"),
        ["planted_backward(unsigned long)"]
    );
    let edges = &json(&scratch, "report out")["edges"];
    assert_eq!(
        list(edges).iter().map(|edge| edge["on"] == true).collect::<Vec<_>>(),
        [true, false],
        "{edges}"
    );
    run(&scratch, "--kernel-trace -P 0:3600:1 -f csv -d out -o job", "mixed").succeeds();
    assert_eq!(records(&scratch, "kernel_trace").len(), 12);
    let summary = run(&scratch, "--kernel-trace --collection-period 3600:1:1 -f csv -d out -o job", "mixed")
        .succeeds()
        .stderr;
    assert!(
        files(&scratch).is_empty() && summary.contains("No CSV files") && summary.contains("never on"),
        "{summary}"
    );
}

#[test]
fn files_are_named_by_host_and_pid_or_by_placeholders() {
    let scratch = Scratch::new();
    run(&scratch, "--marker-trace -f csv -d out", "mixed").succeeds();
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let folder =
        fs::read_dir(scratch.path("out").join(host.trim())).unwrap().map(|entry| entry.unwrap().path());
    let markers =
        folder.into_iter().find(|path| path.to_string_lossy().ends_with("_marker_api_trace.csv")).unwrap();
    let first: Record = csv::Reader::from_path(&markers).unwrap().deserialize().next().unwrap().unwrap();
    assert!(markers.ends_with(format!("{}_marker_api_trace.csv", first["Process_Id"])));

    run(&scratch, "--marker-trace -f csv -d %tag% -o %env{CASE}%/{arg1}", "mixed")
        .env("CASE", "small")
        .succeeds();
    assert!(scratch.path("workloads/small/mixed_marker_api_trace.csv").exists());
}

#[test]
fn each_process_fills_in_its_own_pid() {
    let scratch = Scratch::new();
    let two_children = r#"for _ in 1 2; do "$0" mixed & echo $!; wait; done"#;
    let run =
        scratch.rocprof("run --kernel-trace -f csv -d out -o job_%p -- sh -c".split(' ')).arg(two_children);
    let pids =
        run.arg(e2e::Program::new("workloads.hip").roctx().build()).gpu(e2e::Hip::V6).succeeds().stdout;
    let rows: Vec<_> =
        pids.lines().map(|pid| records(&scratch, &format!("{pid}_kernel_trace")).len()).collect();
    assert_eq!(rows, [12, 12]);
}

#[test]
fn a_flag_that_we_lack_is_refused_by_name_before_the_program_starts() {
    let scratch = Scratch::new();
    for (flags, name) in [
        ("--pmc SQ_WAVES GRBM_COUNT", "--pmc"),
        ("-i counters.txt", "-i"),
        ("-f otf2", "otf2"),
        ("--kfd-trace", "--kfd-trace"),
    ] {
        let output = scratch
            .rocprof(["run", "--kernel-trace"])
            .args(flags.split(' '))
            .args(["--", "touch", "ran"])
            .fails();
        assert!(output.stderr.contains(name) && !scratch.path("ran").exists(), "{output}");
    }
}

#[test]
fn labels_stay_text() {
    let scratch = Scratch::new();
    let summary = run(&scratch, "--marker-trace -f csv -d out -o job", "labels").succeeds().stderr;
    assert!(
        summary.contains(r"\x1b[2Jwiped") && summary.contains(r"two\nlines") && !summary.contains('\x1b'),
        "{summary}"
    );
    let expected = ["say \"hi\", twice", "two\nlines", "é日本", "'=1+1", r"\x1b[2Jwiped", r"bad\xffbyte"];
    assert_eq!(column(&records(&scratch, "marker_api_trace"), "Function"), expected);
    let report = json(&scratch, "report out");
    for name in ["say \"hi\", twice", "two\nlines", "=1+1", "\x1b[2Jwiped", r"bad\xffbyte"] {
        assert_eq!(row(&report, "Ranges", name)["count"], 1);
    }
}

#[test]
fn files_of_an_earlier_export_do_not_pass_for_those_of_a_cut() {
    let scratch = Scratch::new();
    run(&scratch, "--kernel-trace --stats -f csv -d out -o job", "mixed").succeeds();
    let export = |flags: &[&str]| {
        scratch
            .rocprof(["export", "out", "-q", "-f", "csv", "--regex", "scale"])
            .args(flags)
            .succeeds()
            .stderr
    };
    let warning = export(&[]);
    assert!(warning.contains("job_domain_stats.csv and 1 more are from an earlier export"), "{warning}");
    assert_eq!(export(&["--stats"]), "");
}
