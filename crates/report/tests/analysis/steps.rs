use crate::script::{Rank, Script, US};
use rocprof_rs_plugin_api::Kind;
use rocprof_rs_report::Screen;
use rocprof_rs_report::analysis::StepSource::{self, *};

/// The source, count and median microseconds of the steps of ten turns of a millisecond.
fn found(turn: impl Fn(&mut Script, Rank, u64)) -> Option<(StepSource, u64, u64)> {
    let (mut script, rank) = Script::alone();
    (0..10).for_each(|index| turn(&mut script, rank, index * 1000));
    script.report().analysis.steps.map(|steps| (steps.source, steps.count, steps.median_ns / US))
}

fn layers(script: &mut Script, rank: Rank, at: u64) {
    for at in (0..4).map(|layer| at + layer * 200) {
        script.range(rank, "layer", at..at + 190, |script| script.kernel(rank, "k", at, at + 10..at + 180));
    }
}

#[test]
fn a_step_is_neither_the_epoch_around_it_nor_a_layer_inside() {
    let steps = found(|script, rank, at| {
        script.range(rank, "epoch", 3 * at..3 * at + 2999, |script| {
            for at in (0..3).map(|step| 3 * at + step * 1000) {
                script.range(rank, "iteration", at..at + 900, |script| layers(script, rank, at));
            }
        });
    });
    assert_eq!(steps, Some((Range, 30, 1000)));
}

#[test]
fn ranges_that_take_turns_are_one_step() {
    let steps = found(|script, rank, at| {
        for (name, at) in [("forward", at), ("backward", at + 300), ("update", at + 600)] {
            script.range(rank, name, at..at + 290, |script| script.kernel(rank, "k", at, at + 10..at + 280));
        }
    });
    assert_eq!(steps, Some((Range, 10, 1000)));
}

#[test]
fn an_optimizer_marks_the_steps_that_no_range_does() {
    let steps = found(|script, rank, at| {
        layers(script, rank, at);
        script.range(rank, "Optimizer.step#SGD.step", at + 900..at + 950, |_| {});
    });
    assert_eq!(steps, Some((Optimizer, 10, 1000)));
}

#[test]
fn two_graphs_that_run_side_by_side_are_one_step() {
    let steps = found(|script, rank, at| {
        for (queue, nodes) in [(0, 3), (1, 4)] {
            let replay = script.call(rank, Kind::LAUNCH, "replay", at + 5 * queue..at + 5 * queue + 5);
            for node in 0..nodes {
                // The later replay starts first in some turns.
                let at = at + 20 + 100 * u64::from(node) + 10 * ((queue + at / 1000) % 2);
                script
                    .work(replay.part(node), rank.queues[queue as usize], Kind::KERNEL, "k", at..at + 90)
                    .parts = nodes;
            }
        }
    });
    assert!(matches!(steps, Some((Graph, 10, 990..=1010))), "{steps:?}");
}

#[test]
fn the_layers_of_one_replay_are_no_steps() {
    let (mut script, rank) = Script::alone();
    let replay = script.call(rank, Kind::LAUNCH, "replay", 0..5);
    for node in 0..30 {
        let (name, at) = (["a", "b", "c"][node as usize % 3], 20 + 100 * u64::from(node));
        script.work(replay.part(node), rank.queues[0], Kind::KERNEL, name, at..at + 90).parts = 30;
    }
    assert_eq!(script.report().analysis.steps.map(|steps| steps.count), None);
}

#[test]
fn kernels_alone_give_steps_if_they_repeat() {
    let turn = |names: fn(u64) -> String| {
        found(move |script, rank, at| {
            (at..at + 1000)
                .step_by(200)
                .for_each(|at| script.kernel(rank, &names(at), at, at + 10..at + 150));
        })
    };
    assert_eq!(turn(|at| ["a", "b", "a", "b", "c"][at as usize / 200 % 5].into()), Some((Kernels, 10, 1000)));
    assert_eq!(turn(|at| at.to_string()), None);
    assert_eq!(turn(|at| (at / 3000).to_string()), None, "each phase has a kernel of its own");
}

#[test]
fn a_step_lasts_as_long_as_its_work_though_the_host_runs_ahead() {
    let (mut script, rank) = Script::alone();
    for step in 0..10 {
        let (at, runs) = (step * 10, 5000 + step * 1000);
        script.range(rank, "step", at..at + 9, |script| script.kernel(rank, "k", at, runs..runs + 800));
    }
    let summary = script.report().summary(&Screen::PLAIN);
    let expected = "10 steps (up to each \"step\"): median 1.00 ms, p99 1.00 ms, after 5.80 ms for the first\n\
                    A mean step: kernels 800 µs (80.0%), GPU idle 200 µs (20.0%)";
    assert!(summary.contains(expected), "{summary}");
}

#[test]
fn steps_are_found_after_a_start_up_that_fills_the_survey() {
    let (mut script, rank) = Script::alone();
    (0..270_000).for_each(|at| script.range(rank, "load", at..at + 1, |_| {}));
    for at in (0..20).map(|step| 300_000 + step * 50_000) {
        script.range(rank, "step", at..at + 40_000, |script| {
            script.kernel(rank, "k", at, at + 10..at + 30_000)
        });
    }
    let steps = script.report().analysis.steps.unwrap();
    assert_eq!((steps.name.as_deref(), steps.count, steps.before_first_ns), (Some("step"), 20, 300_000 * US));
}
