//! Calls, kernels, copies and memory: their numbers, arguments, tracks and times.

use crate::*;

#[test]
fn ten_thousand_kernels_arrive_without_a_final_sync_in_twenty_runs_of_twenty() {
    for run in 0..20 {
        let scratch = Scratch::new();
        let (output, trace) = complete(
            &scratch,
            profile(&scratch, Hip::EVERY[run % 3], &[], &["counts.hip", "5000", "nosync"]),
        );
        let streams = "select count(distinct track_id) from slice where category = 'kernel_dispatch'";
        let chatty = "select count(*) from slice where name glob '__hip*' or name = 'hipStreamQuery'";
        assert_eq!(trace.counts([KERNELS, LAUNCHED_KERNELS, streams, chatty]), [10_000, 10_000, 2, 0]);
        assert!(output.stderr.contains("alpha(int*)"), "{output}");
    }
}

#[test]
fn every_kind_of_launch_has_its_arguments_resources_and_stream() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        let (output, trace) = complete(&scratch, profile(&scratch, hip, &[], &["hip_launches.hip"]));
        let shape =
            arguments(&["grid_x", "grid_y", "grid_z", "block_x", "block_y", "block_z", "shared_bytes"]);
        let of_kernels = "from slice s join track t on t.id = track_id where category = 'kernel_dispatch'";
        let [shapes, streams, resources, barriers] = trace.queries([
            &format!("select s.name, t.name, {shape} {of_kernels} order by s.name"),
            &format!("select distinct printf('0x%x', {}) {of_kernels} and s.name glob 'by_*'", arguments(&["stream"])),
            &format!("select {} {of_kernels} and s.name glob 'uses_*' order by s.name", arguments(&["lds_bytes", "scratch_bytes", "vgprs", "sgprs"])),
            "select call.name from flow join slice call on call.id = slice_out join slice barrier on barrier.id = slice_in \
             where barrier.category = 'barrier' and call.category = 'hip_api' order by call.ts",
        ]);
        let expected = [
            "by_chevrons(int*) Stream 2 2 3 4 8 4 2 100",
            "by_chevrons(int*) Stream 2 2 3 4 8 4 2 100",
            "by_ext_launch(int*) Stream 2 5 6 7 32 1 1 200",
            "by_ext_module(int*) Stream 2 10 2 1 64 2 1 400",
            "by_module(int*) Stream 2 8 9 10 16 2 1 300",
            "ncclDevKernel_Generic(int*) Stream 3 (per-thread) 1 1 1 64 1 1 0",
            "uses_lds(int*) Stream 1 1 1 1 64 1 1 0",
            "uses_scratch(int*) Null stream 1 1 1 64 1 1 0",
        ];
        assert_eq!(lines(shapes), expected);
        assert_eq!(streams, [[output.stdout.trim()]]);
        let numbers = |row: &Vec<String>| row.iter().map(|cell| cell.parse().unwrap()).collect::<Vec<u32>>();
        assert!(matches!(numbers(&resources[0])[..], [4096, 0, 4..=32, 16..=112]), "{resources:?}");
        assert!(matches!(numbers(&resources[1])[..], [0, 2000..=2048, 4..=32, 16..=112]), "{resources:?}");
        // HIP leaves a wait out where the work that it is for has ended.
        let mut barriers = barriers.concat();
        barriers.retain(|call| call != "hipStreamWaitEvent");
        assert_eq!(barriers, ["hipEventRecord", "hipLaunchHostFunc"], "{hip:?}");
        assert!(output.stderr.contains("Exposed comm."), "{output}");
    }
}

#[test]
fn copies_have_their_size_and_true_direction_and_memory_is_counted() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        let (output, trace) = complete(&scratch, profile(&scratch, hip, &[], &["hip_memory.hip"]));
        let ends = arguments(&["bytes", "source_node", "destination_node"]);
        let [copies, allocations, first_address, in_use] = trace.queries([
            &format!("select name, {ends} from slice where category = 'memory_copy' order by 2"),
            &format!("select name, {} from slice where name glob 'hip*Malloc*' or name glob 'hip*Free' order by ts", arguments(&["bytes"])),
            &format!("select printf('0x%x', {}) from slice where name = 'hipMalloc' order by ts limit 1", arguments(&["address"])),
            "select cast(value as int) / 1024 from counter join counter_track t on t.id = track_id \
             where t.name = 'Device memory in use' order by ts",
        ]);
        let expected = [
            "CopyHostToDevice 16000 0 1",
            "CopyHostToDevice 100001 0 1",
            "CopyDeviceToHost 100002 1 0",
            "CopyDeviceToDevice 100003 1 1",
            "CopyHostToDevice 100004 0 1",
            "CopyDeviceToHost 100005 1 0",
            "CopyHostToDevice 100006 0 1",
            "CopyDeviceToHost 100007 1 0",
            "CopyHostToDevice 100008 0 1",
            "CopyDeviceToDevice 100009 1 2",
            "FillBuffer 100016",
        ];
        assert_eq!(lines(copies), expected);
        let expected = [
            "hipMalloc 1048576",
            "hipMalloc 2097152",
            "hipHostMalloc 3145728",
            "hipMallocPitch 16384",
            "hipMalloc",
            "hipMalloc 4194304",
            "hipFree -1048576",
            "hipFree -16384",
            "hipHostFree -3145728",
        ];
        assert_eq!(lines(allocations), expected);
        assert_eq!(first_address, [[output.stdout.trim()]]);
        assert_eq!(lines(in_use), ["1024", "3072", "3088", "4096", "2064", "2048"]);
    }
}

#[test]
fn threads_and_a_forked_child_lose_nothing() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        let (_, trace) = complete(&scratch, profile(&scratch, hip, &[], &["concurrent.hip"]));
        let streams = "select count(distinct track_id) from slice where category = 'kernel_dispatch'";
        assert_eq!(trace.counts([KERNELS, LAUNCHED_KERNELS, streams]), [20_010, 20_010, 5]);
    }
}

#[test]
fn the_program_computes_what_it_does_unprofiled_with_every_domain_on() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        let options = ["--set", "domains.hsa_api=true", "--set", "domains.hsa_copy=true"];
        let (output, trace) = complete(&scratch, profile(&scratch, hip, &options, &["smoke.hip"]));
        assert!(output.stdout.ends_with("ok\n"), "{output}");
        let implausible = "select count(*) from slice, trace_bounds where category = 'memory_copy' \
            and (dur <= 0 or ts < (select min(ts) from slice where category = 'hip_api'))";
        let has = |domain| format!("select count(*) > 0 from slice where category = '{domain}'");
        assert_eq!(trace.counts([KERNELS, implausible, &has("hsa_api"), &has("hsa_copy")]), [16, 0, 1, 1]);
    }
}

#[test]
fn kernels_that_tie_or_overlap_keep_their_length_and_do_not_nest() {
    for (hip, overlap) in
        Hip::EVERY.into_iter().flat_map(|hip| ["tie", "partial", "whole"].map(|mode| (hip, mode)))
    {
        let scratch = Scratch::new();
        let command = profile(&scratch, hip, &[], &["hip_queued.hip"]).env("FAKE_GPU_OVERLAP", overlap);
        let touching = "select count(*) >= 40 from (select ts, lag(ts + dur) over (order by ts) as before \
            from slice where category = 'kernel_dispatch') where ts <= before + 1";
        let whole = format!("{KERNELS} and dur between 2999 and 3001 and depth = 0");
        assert_eq!(
            complete(&scratch, command).1.counts([KERNELS, &whole, touching]),
            [101, 100, 1],
            "{overlap}"
        );
    }
}

#[test]
fn device_work_follows_its_call_where_boot_time_leads_by_days() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        let command =
            scratch.command("unshare").args(["-r", "-T", "--boottime", "864000"]).arg(e2e::rocprof_rs());
        let command =
            command.args(["run", "-d", "out", "--"]).arg(Program::new("smoke.hip").hip(hip).build());
        let seconds = "select (max(ts + dur) - min(ts)) / 1000000000 < 170 from slice";
        let early = "select count(*) from flow join slice call on call.id = slice_out \
            join slice work on work.id = slice_in where work.ts < call.ts - 1000000";
        assert_eq!(
            complete(&scratch, command.gpu(hip)).1.counts([LAUNCHED_KERNELS, seconds, early]),
            [16, 1, 0]
        );
    }
}

#[test]
fn processes_that_each_see_device_0_have_a_gpu_each() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        let script = "for i in 0 1 2 3; do HIP_VISIBLE_DEVICES=$i \"$0\" 1 && ROCR_VISIBLE_DEVICES=$((i + 4)) \"$0\" 1; done";
        let command = profiler(&scratch, hip, &[]).args(["sh", "-c", script]).env("FAKE_GPU_COUNT", "8");
        let (_, trace) = complete(&scratch, command.arg(Program::new("counts.hip").hip(hip).build()));
        let per_gpu = "select gpu.name, count(*) from slice join track stream on stream.id = track_id \
            join track gpu on gpu.id = stream.parent_id where category = 'kernel_dispatch' group by 1 order by 1";
        let gpus = lines(trace.query(per_gpu));
        assert_eq!(gpus.len(), 8, "{gpus:?}");
        for (gpu, bus) in gpus.iter().zip(1..) {
            assert!(
                gpu.starts_with("GPU 0 ")
                    && gpu.contains(&format!("0000:0{bus}:00.0"))
                    && gpu.ends_with(" 2"),
                "{gpus:?}"
            );
        }
    }
}

#[test]
fn a_wait_is_tied_to_the_work_that_it_waits_for_on_any_stream_or_gpu() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        let (_, trace) = complete(&scratch, scene(&scratch, hip, &[], "waits"));
        let waits = "select work.name, extract_arg(work.arg_set_id, 'debug.grid_x'), substr(gpu.name, 1, 5), stream.name, \
            wait.ts + wait.dur >= work.ts + work.dur from flow join slice work on work.id = slice_out \
            join slice wait on wait.id = slice_in join track stream on stream.id = wait.track_id \
            join track gpu on gpu.id = stream.parent_id \
            where work.category = 'kernel_dispatch' and wait.category = 'barrier' order by work.ts";
        let expected =
            ["planted(unsigned long) 1 GPU 0 Stream 2 1", "planted(unsigned long) 2 GPU 1 Stream 3 1"];
        assert_eq!(lines(trace.query(waits)), expected, "{hip:?}");
    }
}

#[test]
fn a_wait_that_needed_no_barrier_is_not_given_a_later_one() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        let (_, trace) = complete(&scratch, scene(&scratch, hip, &[], "needless_wait"));
        let late = "select count(*) from slice where category = 'barrier' and ts > (select ts from slice where name glob 'planted*')";
        assert_eq!(trace.count(late), 0, "{hip:?}");
    }
}

#[test]
fn failed_calls_are_marked_and_an_ignored_error_hides_no_allocation() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        let program = Program::new("hip_scenes.hip").hip(hip).roctx().build();
        let unprofiled = scratch.command(program).arg("errors").gpu(hip).succeeds();
        let (output, trace) = complete(&scratch, scene(&scratch, hip, &[], "errors"));
        assert_eq!(output.stdout, unprofiled.stdout);
        let calls = format!(
            "select name, coalesce({}), {}, count(*) from slice where name in ('hipMalloc', 'hipMemcpy') group by 1, 2, 3",
            arguments(&["bytes", "requested_bytes"]),
            arguments(&["failed"])
        );
        let expected = [
            "hipMalloc 3000  4",
            "hipMalloc 1048576  1",
            "hipMalloc 1125899906842624 1 2",
            "hipMemcpy 100 1 2",
        ];
        assert_eq!(lines(trace.query(&calls)), expected, "{hip:?}");
    }
}

#[test]
fn each_copy_of_a_batch_has_its_own_size_and_direction() {
    let scratch = Scratch::new();
    let (_, trace) = complete(&scratch, scene(&scratch, Hip::V7, &[], "batch"));
    let copies = format!(
        "select s.name, {}, t.name from slice s join track t on t.id = track_id where category = 'memory_copy' order by ts",
        arguments(&["bytes"])
    );
    assert_eq!(
        lines(trace.query(&copies)),
        ["CopyHostToDevice 300000 Stream 2", "CopyDeviceToHost 400 Stream 2"]
    );
}

#[test]
fn the_report_and_the_trace_name_the_runtime_and_the_target() {
    for (hip, version) in Hip::EVERY.into_iter().zip(["HIP 6.3.", "HIP 6.4.", "HIP 7."]) {
        let scratch = Scratch::new();
        let (output, _) = complete(&scratch, scene(&scratch, hip, &[], "busy"));
        let [runtime] = &rows(&report(&scratch, &[])["devices"], &["runtime"])[..] else {
            panic!("{output}")
        };
        assert!(
            runtime.starts_with(version) && runtime.ends_with(&format!("({})", hip.library().display())),
            "{runtime}"
        );
        assert!(output.stderr.contains(&format!("gfx942, {runtime}")), "{output}");
        let trace =
            String::from_utf8_lossy(&std::fs::read(scratch.path("out/trace.pftrace")).unwrap()).into_owned();
        assert!(trace.contains("target: gfx942\n") && trace.contains(&format!("runtime: {runtime}\n")));
    }
}
