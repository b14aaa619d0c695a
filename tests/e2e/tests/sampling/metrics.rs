//! The counters of processes and of GPUs.

use crate::{at_stage, cases};
use e2e::{Cmd, Hip, Program, Running, Scratch, wait_until};
use std::collections::BTreeMap;

fn run(scratch: &Scratch) -> Cmd {
    std::fs::create_dir_all(scratch.path("sys")).unwrap();
    scratch
        .write("rocprof.toml", "[plugins.sampling]\nmode = \"off\"\ninterval = \"10ms\"\nsysfs = \"sys\"\n");
    scratch.rocprof(["run", "-d", "out", "--"])
}

/// Waits until the launcher has gone through its files another few times.
fn let_poll(running: &Running) {
    let_run(running, "sampling-metr");
}

fn let_run(running: &Running, thread: &str) {
    let reads = || {
        let tasks = std::fs::read_dir(format!("/proc/{}/task", running.pid())).unwrap().flatten();
        let file = |task: &std::fs::DirEntry, name| std::fs::read_to_string(task.path().join(name)).unwrap();
        let poller = tasks.into_iter().find(|task| file(task, "comm").starts_with(thread)).unwrap();
        let status = file(&poller, "status");
        let sleeps = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:")).unwrap();
        sleeps.trim().parse::<u64>().unwrap()
    };
    let before = reads();
    wait_until("the metrics have been read", || reads() > before + 20);
}

#[test]
fn a_descendants_counters_add_up_to_what_it_did() {
    assert_counters_add_up("waits");
}

#[test]
fn a_process_outlives_its_main_thread() {
    assert_counters_add_up("exits");
}

fn assert_counters_add_up(main_thread: &str) {
    let scratch = Scratch::new();
    let mut running = run(&scratch).arg(cases()).args(["metrics", main_thread]).spawn();
    at_stage(&scratch, &running, "ready", || let_poll(&running));
    at_stage(&scratch, &running, "done", || let_poll(&running));
    at_stage(&scratch, &running, "ended", || let_poll(&running));
    let output = running.wait();
    let pid = output.stdout.lines().next().unwrap();
    let rows = scratch.trace("out").query(&format!(
        "select name, sum(value * (next - ts)) / 1e9, max(value), max(value * (next is null)) from (select t.name, value, ts, lead(ts) over \
         (partition by track_id order by ts) as next from counter join process_counter_track t on t.id = track_id \
         join process using (upid) where pid = {pid}) group by name"
    ));
    let figure = |name: &str, column: usize| -> f64 {
        let row =
            rows.iter().find(|row| row[0].starts_with(name)).unwrap_or_else(|| panic!("{name}: {rows:?}"));
        row[column].parse().unwrap()
    };
    const MIB: f64 = 1048576.0;
    for (name, column, expected) in [
        ("CPU use", 1, 29.0..100.0),
        ("Minor page faults", 1, 16_300.0..17_500.0),
        ("Voluntary context switches", 1, 200.0..f64::MAX),
        ("I/O written", 1, 31.9 * MIB..32.2 * MIB),
        ("Resident memory", 3, 0.0..1.0),
        ("Resident memory", 2, 64.0 * MIB..80.0 * MIB),
    ] {
        assert!(expected.contains(&figure(name, column)), "{name} is not in {expected:?}: {rows:?}");
    }
    assert_eq!(rows.len(), 10, "{rows:?}");

    let parents_writes = scratch.trace("out").count(&format!(
        "select cast(sum(value * (next - ts)) / 1e9 as int) from (select value, ts, lead(ts) over (order by ts) as next \
         from counter join process_counter_track t on t.id = track_id join process using (upid) \
         where pid != {pid} and t.name glob 'I/O written*')"
    ));
    assert!(parents_writes < 1 << 20, "the parent wrote {parents_writes} bytes");
}

/// Lays out the emulator's GPU number `index`.
fn add_gpu(scratch: &Scratch, index: u32, sensors: &[(&str, &str)]) {
    let (node, minor) = (index + 1, 128 + index);
    let nodes = "sys/class/kfd/kfd/topology/nodes";
    scratch.write(format!("{nodes}/0/properties"), "location_id 0\ndomain 0\ndrm_render_minor 0\n");
    let properties = format!("location_id {}\ndomain 0\ndrm_render_minor {minor}\n", node << 8);
    scratch.write(format!("{nodes}/{node}/properties"), properties);
    for (file, text) in sensors {
        scratch.write(format!("sys/class/drm/renderD{minor}/device/{file}"), format!("{text}\n"));
    }
}

/// The distinct values of each counter of a GPU, by the names of the GPU and of the counter.
fn gpu_counters(scratch: &Scratch) -> BTreeMap<(String, String), String> {
    let rows = scratch.trace("out").query(
        "select gpu.name, t.name, group_concat(distinct value) from counter join track t on t.id = track_id \
         join track gpu on gpu.id = t.parent_id group by 1, 2",
    );
    rows.into_iter().map(|row| ((row[0].clone(), row[1].clone()), row[2].clone())).collect()
}

#[test]
fn sensors_lie_on_the_device_that_ran_the_kernels() {
    let scratch = Scratch::new();
    add_gpu(
        &scratch,
        0,
        &[
            ("gpu_busy_percent", "87"),
            ("mem_busy_percent", "12"),
            ("mem_info_vram_used", "1073741824"),
            ("hwmon/hwmon4/power1_input", "312500000"),
            ("hwmon/hwmon4/temp2_input", "61500"),
            ("hwmon/hwmon4/temp2_label", "junction"),
            ("hwmon/hwmon4/freq1_input", "2100000000"),
            ("hwmon/hwmon4/freq2_input", "1300000000"),
        ],
    );
    add_gpu(&scratch, 1, &[("gpu_busy_percent", "3")]);
    let program = Program::new("planted.hip").build();
    run(&scratch).arg(program).arg("1000000").gpu(Hip::V6).env("FAKE_GPU_COUNT", "2").succeeds();

    let device = scratch.trace("out").query(
        "select gpu.name from slice join track stream on stream.id = track_id join track gpu on gpu.id = stream.parent_id \
         where slice.name glob 'planted*'",
    );
    let (used, other): (Vec<_>, Vec<_>) =
        gpu_counters(&scratch).into_iter().partition(|((gpu, _), _)| *gpu == device[0][0]);
    let used: Vec<_> =
        used.iter().map(|((_, name), values)| (name.as_str(), values.parse::<f64>().unwrap())).collect();
    let expected = [
        ("GPU busy", 87.0),
        ("Memory busy", 12.0),
        ("Memory clock", 1300.0),
        ("Memory used", 1073741824.0),
        ("Power", 312.5),
        ("Shader clock", 2100.0),
        ("Temperature (junction)", 61.5),
    ];
    assert_eq!(used, expected);
    assert_eq!(other.iter().map(|(_, values)| values.parse::<f64>().unwrap()).collect::<Vec<_>>(), [3.0]);
}

/// The values of each GPU's counters, in the order of the GPUs' names, after a run that reads them a few times.
fn sensor_values(scratch: &Scratch) -> Vec<String> {
    let mut running = run(scratch).arg(cases()).arg("phases").spawn();
    for stage in ["first", "second"] {
        at_stage(scratch, &running, stage, || let_run(&running, "sampling-gpu"));
    }
    assert!(running.wait().status.success());
    gpu_counters(scratch).into_iter().map(|((_, name), values)| format!("{name} {values}")).collect()
}

#[test]
fn an_apus_memory_is_what_it_uses_of_the_systems() {
    for (own_bytes, expected) in [("512", "Memory used 9000.0"), ("65536", "Memory used 100.0")] {
        let scratch = Scratch::new();
        let files = [
            ("mem_info_vram_total", own_bytes),
            ("mem_info_vram_used", "100"),
            ("mem_info_gtt_used", "9000"),
        ];
        add_gpu(&scratch, 0, &files);
        scratch.write("sys/class/kfd/kfd/topology/nodes/1/mem_banks/0/properties", "size_in_bytes 65536\n");
        assert_eq!(sensor_values(&scratch), [expected]);
    }
}

#[test]
fn each_partition_has_the_sensors_of_its_card_even_if_the_first_is_hidden() {
    for partitions in [0..3, 2..3] {
        let scratch = Scratch::new();
        let card = scratch.path("sys/bus/pci/devices/0001:c5:00.0");
        scratch.write(card.join("current_compute_partition"), "CPX\n");
        scratch.write(card.join("hwmon/hwmon2/power1_input"), "500000000\n");
        for partition in partitions.clone() {
            let (node, minor, location) = (1 + partition, 128 + partition, 0xc500 + partition);
            let properties = format!("location_id {location}\ndomain 1\ndrm_render_minor {minor}\n");
            scratch.write(format!("sys/class/kfd/kfd/topology/nodes/{node}/properties"), properties);
            let platform = scratch.path(format!("sys/devices/platform/amdgpu_xcp_{partition}"));
            scratch.write(platform.join("uevent"), "");
            let link =
                scratch.write(format!("sys/class/drm/renderD{minor}/dev"), "").with_file_name("device");
            std::os::unix::fs::symlink(if partition == 0 { &card } else { &platform }, link).unwrap();
        }
        assert_eq!(sensor_values(&scratch), vec!["Power, whole card 500.0"; partitions.len()]);
    }
}

#[test]
fn a_failing_sensor_is_a_missing_sample() {
    let scratch = Scratch::new();
    add_gpu(
        &scratch,
        0,
        &[("gpu_busy_percent", "40"), ("mem_busy_percent/unreadable", ""), ("mem_info_vram_used", "n/a")],
    );
    let busy = "sys/class/drm/renderD128/device/gpu_busy_percent";
    let mut running = run(&scratch).arg(cases()).arg("phases").spawn();
    at_stage(&scratch, &running, "first", || {
        let_run(&running, "sampling-gpu");
        std::fs::remove_file(scratch.path(busy)).unwrap();
        let_run(&running, "sampling-gpu");
    });
    at_stage(&scratch, &running, "second", || {
        scratch.write(busy, "60\n");
        let_run(&running, "sampling-gpu");
    });
    assert!(running.wait().status.success());
    let counters: Vec<_> =
        gpu_counters(&scratch).into_iter().map(|((_, name), values)| format!("{name} {values}")).collect();
    assert_eq!(counters, ["GPU busy 40.0,60.0"]);
}

#[test]
fn a_sensor_that_hangs_holds_up_nothing_else() {
    let scratch = Scratch::new();
    add_gpu(&scratch, 0, &[("hwmon/hwmon0/name", "amdgpu")]);
    add_gpu(&scratch, 1, &[("gpu_busy_percent", "3")]);
    scratch.command("mkfifo").arg("sys/class/drm/renderD128/device/hwmon/hwmon0/power1_average").succeeds();
    let mut running = run(&scratch).arg(cases()).arg("phases").spawn();
    at_stage(&scratch, &running, "first", || let_poll(&running));
    // This takes as long as a sensor is waited for.
    let doctor = scratch.rocprof(["doctor"]).run();
    assert!(doctor.to_string().contains("node 1 does not answer"), "{doctor}");
    at_stage(&scratch, &running, "second", || let_poll(&running));
    let output = running.wait();
    assert!(output.status.success() && output.stderr.contains("node 1 end early"), "{output}");
    assert_eq!(gpu_counters(&scratch).into_values().collect::<Vec<_>>(), ["3.0"]);
    assert!(scratch.trace("out").count("select count(*) from process_counter_track") > 0);
}

#[test]
fn a_sysfs_that_does_not_exist_stops_the_run() {
    let scratch = Scratch::new();
    let output =
        scratch.rocprof(["run", "--set", "plugins.sampling.sysfs=nope", "--", "touch", "ran"]).fails();
    assert!(output.stderr.contains("nope is not a folder"), "{output}");
    assert!(!scratch.path("ran").exists());
}
