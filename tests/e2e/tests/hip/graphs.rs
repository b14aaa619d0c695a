//! Graph replays.

use crate::*;

const NAMES: &str = "select count(distinct name) from slice where category = 'kernel_dispatch'";

#[test]
fn every_node_of_every_replay_is_tied_to_its_launch_and_numbered() {
    for (hip, shape) in Hip::ALL.into_iter().flat_map(|hip| [(hip, "chain"), (hip, "branches")]) {
        let scratch = Scratch::new();
        let command =
            profile(&scratch, hip, &[], &["hip_graph.hip", "96", "41", shape]).env("ONLY_THE_GRAPH", "1");
        let whole_replays = "select count(*) from (select 1 from flow join slice call on call.id = slice_out \
            join slice node on node.id = slice_in where call.name = 'hipGraphLaunch' group by call.id \
            having count(distinct extract_arg(node.arg_set_id, 'debug.part')) = 96)";
        assert_eq!(
            complete(&scratch, command).1.counts([KERNELS, whole_replays]),
            [3936, 41],
            "{hip:?} {shape}"
        );
    }
}

#[test]
fn a_kernel_has_one_name_in_a_graph_and_out_and_copy_nodes_are_no_kernels() {
    for hip in Hip::ALL {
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
    for hip in Hip::ALL {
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
    for (hip, nodes) in Hip::ALL.into_iter().flat_map(|hip| [(hip, 2), (hip, 8), (hip, 96)]) {
        let scratch = Scratch::new();
        let command = profile(&scratch, hip, &[], &["hip_graph.hip", &nodes.to_string(), "100", "pairs"]);
        let command = command.env("FAKE_GPU_KERNELS", "other=5000").env("ONLY_THE_GRAPH", "1");
        let is_right = format!("{KERNELS} and abs(dur - iif(name = 'other()', 5000, 2000)) <= 1");
        let [all, right] = complete(&scratch, command).1.counts([KERNELS, &is_right]);
        assert_eq!(all, nodes * 100);
        // HIP 6 mixes up many replays; the few whose times two threads read at once cannot be mended.
        assert!(right >= if hip == Hip::V6 { all * 95 / 100 } else { all }, "{hip:?}: {right} of {all}");
    }
}

#[test]
fn a_graph_and_its_stream_may_be_destroyed_as_soon_as_it_has_been_waited_for() {
    for (hip, threads) in Hip::ALL.into_iter().flat_map(|hip| [(hip, 1), (hip, 4)]) {
        let scratch = Scratch::new();
        let command = profile(&scratch, hip, &[], &["hip_lifetimes.hip", &threads.to_string(), "100", "3"]);
        let (_, trace) = complete(&scratch, command);
        assert_eq!(trace.counts([KERNELS, NAMES]), [threads * 300, 1], "{hip:?}");
    }
}
