//! Graph replays.

use crate::*;

const NAMES: &str = "select count(distinct name) from slice where category = 'kernel_dispatch'";

#[test]
fn every_node_of_every_replay_is_tied_to_its_launch_and_numbered() {
    for (hip, shape) in Hip::EVERY.into_iter().flat_map(|hip| [(hip, "chain"), (hip, "branches")]) {
        let scratch = Scratch::new();
        let command =
            profile(&scratch, hip, &[], &["hip_graph.hip", "96", "41", shape]).env("ONLY_THE_GRAPH", "1");
        let whole_replays = "select count(*) from (select 1 from flow join slice call on call.id = slice_out \
            join slice node on node.id = slice_in where call.name = 'hipGraphLaunch' group by call.id \
            having count(distinct extract_arg(node.arg_set_id, 'debug.graph_node')) = 96)";
        assert_eq!(
            complete(&scratch, command).1.counts([KERNELS, whole_replays]),
            [3936, 41],
            "{hip:?} {shape}"
        );
    }
}

#[test]
fn a_kernel_has_one_name_in_a_graph_and_out_and_copy_nodes_are_no_kernels() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        let (_, trace) =
            complete(&scratch, profile(&scratch, hip, &[], &["hip_graph.hip", "3", "2", "mixed"]));
        let with_registers = format!("{KERNELS} and {} > 0", arguments(&["vgprs"]));
        let named =
            |name| format!("select count(*) from slice where category = 'memory_copy' and name = '{name}'");
        let counts = trace.counts([
            KERNELS,
            NAMES,
            &with_registers,
            &named("FillBuffer"),
            &named("CopyDeviceToDevice"),
        ]);
        assert_eq!(counts, [7, 1, 7, 2, 2], "{hip:?}");
    }
}

#[test]
fn switching_a_thousand_times_keeps_whole_replays_and_neither_hangs_nor_leaks() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        let command = profile(&scratch, hip, &[], &["hip_graph.hip", "8", "1000", "switching"]);
        let (output, trace) = complete(&scratch, command);
        assert_eq!(trace.counts([KERNELS, LAUNCHED_KERNELS]), [500 * 8 + 1; 2], "{hip:?}");
        let grown_bytes: i64 = output.stdout.trim().parse().unwrap();
        assert!(grown_bytes < 4 << 20, "{output}");
    }
}

#[test]
fn every_node_has_its_own_length() {
    for (hip, nodes) in Hip::EVERY.into_iter().flat_map(|hip| [(hip, 2), (hip, 8), (hip, 96)]) {
        let scratch = Scratch::new();
        let command = profile(&scratch, hip, &[], &["hip_graph.hip", &nodes.to_string(), "100", "pairs"]);
        let command = command.env("FAKE_GPU_KERNELS", "other=5000").env("ONLY_THE_GRAPH", "1");
        let is_right = format!("{KERNELS} and abs(dur - iif(name = 'other()', 5000, 2000)) <= 1");
        let [all, right] = complete(&scratch, command).1.counts([KERNELS, &is_right]);
        assert_eq!(all, nodes * 100);
        assert_eq!(right, all, "{hip:?}");
    }
}

#[test]
fn a_graph_and_its_stream_may_be_destroyed_as_soon_as_it_has_been_waited_for() {
    for (hip, threads) in Hip::EVERY.into_iter().flat_map(|hip| [(hip, 1), (hip, 4)]) {
        let scratch = Scratch::new();
        let command = profile(&scratch, hip, &[], &["hip_lifetimes.hip", &threads.to_string(), "100", "3"]);
        let (_, trace) = complete(&scratch, command);
        assert_eq!(trace.counts([KERNELS, NAMES]), [threads * 300, 1], "{hip:?}");
    }
}

/// The tree of ranges: depth, name, device time and kernels.
fn tree(report: &Value) -> Vec<String> {
    let mut nodes = rows(&report["range_tree"], &["depth", "name", "gpu_ns", "kernels"]);
    nodes.retain(|node| !node.ends_with(" 0 0"));
    nodes.sort();
    nodes
}

#[test]
fn a_node_has_its_grid_and_queue_and_the_ranges_of_its_capture_and_its_replay() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        let options = ["-f", "csv", "pftrace", "-o", "app"];
        scene(&scratch, hip, &options, "layers 10").succeeds();
        assert_all_kernels(&scratch, 30);
        let first = scratch.read(KERNELS_CSV).lines().nth(1).unwrap().to_owned();
        assert!(
            first.starts_with("\"KERNEL_DISPATCH\",\"Agent 1\",1,1,") && first.ends_with(",8,4,2,32,12,4"),
            "{first}"
        );
        assert_eq!(
            tree(&report(&scratch, &[])),
            ["0 step 820000 30", "1 attention 300000 10", "1 feed forward 500000 10"]
        );
        let selected = report(&scratch, &["--range", "attention"]);
        assert_eq!(rows(&selected["devices"], &["kernels", "kernel_ns"]), ["10 300000"]);
    }
}

#[test]
fn a_replay_is_a_span_around_its_nodes_and_a_captured_call_is_marked() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        let (output, trace) = complete(&scratch, scene(&scratch, hip, &[], "layers 10"));
        let [replays, captured, shared] = trace.queries([
            "select replay.name, track.name, count(*), min(node.ts) = replay.ts, max(node.ts + node.dur) = replay.ts + replay.dur \
             from slice replay join track on track.id = replay.track_id join slice node on node.category = 'kernel_dispatch' \
             and node.ts between replay.ts and replay.ts + replay.dur where replay.category = 'graph' group by replay.id",
            &format!("select name, count(*) from slice where {} group by 1", arguments(&["captured"])),
            &format!("select distinct {} from slice where category = 'kernel_dispatch' order by 2", arguments(&["graph", "graph_node", "shared_bytes"])),
        ]);
        assert_eq!(lines(replays), ["Graph 1 Graph replays 3 1 1"; 10]);
        assert_eq!(lines(captured), ["hipLaunchKernel 3"]);
        assert_eq!(lines(shared), ["1 0 96", "1 1 0", "1 2 0"]);
        assert!(output.stderr.contains("Graph replays"), "{output}");
    }
}

#[test]
fn the_nodes_of_branches_keep_their_numbers_and_get_only_ranges_that_are_certain() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        let (_, trace) = complete(&scratch, scene(&scratch, hip, &[], "branches 200"));
        let numbers = format!(
            "select {}, name, count(*), count(distinct dur / 1000) from slice where category = 'kernel_dispatch' group by 1, 2",
            arguments(&["graph_node"])
        );
        let name = |node| {
            if matches!(node, 5 | 6) {
                "planted(unsigned long)".into()
            } else {
                format!("void node<{node}>()")
            }
        };
        let expected: Vec<_> = (0..8).map(|node| format!("{node} {} 200 1", name(node))).collect();
        assert_eq!(lines(trace.query(&numbers)), expected, "{hip:?}");
        assert_eq!(tree(&report(&scratch, &[])), ["0 step 8400000 1600", "1 experts 6000000 400"]);
    }
}

#[test]
fn copies_and_fills_in_a_graph_have_their_size_direction_and_ranges() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        let (_, trace) = complete(&scratch, scene(&scratch, hip, &[], "transfers_in_a_graph 5"));
        let copies = format!(
            "select {}, name, count(*) from slice where category = 'memory_copy' group by 1, 2, 3",
            arguments(&["graph_node", "bytes"])
        );
        assert_eq!(
            lines(trace.query(&copies)),
            [
                "0 4096 FillBuffer 5",
                "1 1000 CopyHostToDevice 5",
                "2 2000 CopyDeviceToDevice 5",
                "4 500000 CopyDeviceToHost 5"
            ],
            "{hip:?}"
        );
        assert!(
            rows(&report(&scratch, &[])["range_tree"], &["depth", "name", "copies"])
                .contains(&"1 upload 5".into())
        );
    }
}

#[test]
fn an_updated_graph_keeps_its_number_and_takes_the_new_captures_ranges() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        let (_, trace) = complete(&scratch, scene(&scratch, hip, &[], "update 3"));
        let kernels = format!(
            "select {}, count(*) from slice where category = 'kernel_dispatch' group by 1, 2",
            arguments(&["graph", "grid_x"])
        );
        assert_eq!(lines(trace.query(&kernels)), ["1 1 3", "1 2 3", "2 1 3"]);
        assert_eq!(tree(&report(&scratch, &[])), ["0 step 12000 9", "1 new 3000 3", "1 old 3000 3"]);
    }
}

#[test]
fn four_thousand_tokens_lose_no_replay() {
    let scratch = Scratch::new();
    let command = scene(&scratch, Hip::V64, &["-f", "none"], "decode 4000");
    complete(&scratch, command.env("FAKE_GPU_KERNEL_NS", "10"));
    assert_eq!(rows(&report(&scratch, &[])["devices"], &["kernels", "copies"]), ["668000 4000"]);
}

#[test]
fn a_graph_may_have_more_nodes_than_its_queue_has_slots() {
    for hip in Hip::EVERY {
        let scratch = Scratch::new();
        complete(&scratch, scene(&scratch, hip, &TO_CSV, "large_graph 17000"));
        assert_all_kernels(&scratch, 34_000);
    }
}
