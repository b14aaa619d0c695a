//! Under a size limit the report counts what was lost, and its shares are of the period that is whole.

use super::*;

#[test]
fn kernels_are_kept_or_counted_and_the_gpu_is_as_busy_as_it_was() {
    const KERNELS: u64 = 15_000;
    for (keep, lost) in [("first", "dropped_kernels"), ("latest", "discarded_kernels")] {
        let scratch = Scratch::new();
        let script = "push=all repeat=30 push=step repeat=500 a=200 end sync pop end pop";
        let summary =
            play(&scratch, &format!("-d out --size-limit 1MiB --keep {keep}"), script).succeeds().stderr;
        assert!(summary.contains("among them") && !summary.contains("device record"), "{summary}");
        assert!(scratch.capture_size("out") <= 1 << 20);
        let report = json(&scratch, "report out");
        let (run, device) = (&report["run"], &report["devices"][0]);
        let kept = number(&find(&report["tables"], "title", "Kernels")["count"]);
        assert!(kept > 500 && kept + number(&run[lost]) == KERNELS, "{kept} kept: {run}");
        assert_eq!(row(&report, "Ranges", "all")["count"], 1);

        // How fast the emulator is does not matter: all of that period is accounted for, and no more.
        let [begin, end] = [0, 1].map(|edge| number(&run["whole_period_ns"][edge]));
        let parts = ["before_first_work_ns", "busy_ns", "idle_ns", "after_last_work_ns"]
            .map(|key| number(&device[key]));
        assert_eq!((parts.iter().sum::<u64>(), number(&report["recorded_ns"])), (end - begin, end - begin));
        let share = device["busy_share"].as_f64().unwrap();
        assert!(
            parts[1] > 100 * MS && (share - parts[1] as f64 / (end - begin) as f64).abs() < 1e-6,
            "{device}"
        );
        assert!(keep == "latest" || parts[3] < (end - begin) / 2, "{device}");
        assert!(keep == "first" || parts[0] < (end - begin) / 2, "{device}");
    }
}
