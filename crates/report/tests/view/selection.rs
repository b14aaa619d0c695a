use crate::*;
use rocprof_rs_report::view::Regex;

/// Three steps, each of which launches `alpha` on GPU 0 and `beta` on GPU 1. They run long after.
fn steps() -> TempDir {
    capture(|process, thread| {
        let work = [
            (process.queue(0x300, 0, 1), process.name("alpha")),
            (process.queue(0x400, 1, 1), process.name("beta")),
        ];
        thread.range("epoch", |thread| {
            for step in 0..3 {
                let origin = thread.range(format!("step {step}"), |thread| thread.launch(2, &[]));
                fill_chunks(thread);
                for (queue, name) in work {
                    thread.kernel(queue, name, origin, now() + 100_000_000_000, 1000);
                }
            }
        });
    })
}

#[test]
fn a_range_brings_the_work_that_it_launched() {
    let output = steps();
    let view = select(&output, Selection { range: Some("st*p 1".into()), ..Selection::default() });
    let all = events(&view);
    assert_eq!(names_of(&all), ["step 1", "launch", "alpha", "beta"]);
    assert_eq!((view.catalog().begin, view.catalog().end), (all[0].begin, all[3].end));
}

#[test]
fn a_period_cuts_spans_and_keeps_the_launches_of_its_work() {
    let output = steps();
    let whole = open(&output);
    let (all, start) = (events(&whole), whole.facts().run_begin);
    let period = |from: u64, to: u64| {
        select(&output, Selection { from: Some(from - start), to: Some(to - start), ..Selection::default() })
    };

    let step = only(&all, "step 1");
    let cut = events(&period(step.begin, step.end));
    assert_eq!(names_of(&cut), ["epoch", "step 1", "launch"]);
    assert_eq!((cut[0].begin, cut[0].end, cut[2].parts), (step.begin, step.end, 0));

    let kernel = all_named(&all, "alpha")[1];
    let view = period(kernel.begin + 1, kernel.begin + 2);
    let cut = events(&view);
    assert_eq!((&*cut[0].name, cut[0].end - cut[0].begin, &*cut[0].path), ("alpha", 1, "epoch/step *"));
    assert_eq!(
        cut[0].launch.map(|(begin, _, is_shown)| (begin, is_shown)),
        Some((kernel.launch.unwrap().0, false))
    );
    assert_eq!(view.catalog().end - view.catalog().begin, 1);
    assert!(view.facts().missing_work.is_empty());
}

#[test]
fn a_device_or_a_regex_renumbers_the_parts() {
    let output = steps();
    let of_device = events(&select(&output, Selection { devices: vec![1], ..Selection::default() }));
    let matching = events(&select(
        &output,
        Selection { regex: Regex::new("^(bet|launch|step 2)").ok(), ..Selection::default() },
    ));
    assert_eq!(names_of(&matching), ["launch", "launch", "step 2", "launch", "beta", "beta", "beta"]);
    for all in [of_device, matching] {
        assert!(
            all_named(&all, "alpha").is_empty()
                && all_named(&all, "launch").iter().all(|launch| launch.parts == 1)
        );
        assert!(
            all_named(&all, "beta")
                .iter()
                .all(|kernel| kernel.launch.unwrap().1 == 0 && kernel.path == "epoch/step *")
        );
    }
}

#[test]
fn what_is_not_there_cannot_be_selected() {
    let output = steps();
    let error = |selection| try_select(&output, selection).err().unwrap().to_string();
    assert!(error(Selection { range: Some("stop".into()), ..Selection::default() }).contains("\"stop\""));
    assert!(error(Selection { devices: vec![2], ..Selection::default() }).contains("no GPU 2"));
    assert!(error(Selection { ranks: vec![0], ..Selection::default() }).contains("ranks"));
    assert!(
        error(Selection { from: Some(u64::MAX), ..Selection::default() }).contains("after the run's end")
    );
    assert!(error(Selection { from: Some(2), to: Some(1), ..Selection::default() }).contains("ends before"));
}

#[test]
fn work_that_is_left_out_between_selected_work_is_known_to_be() {
    let output = capture(|process, thread| {
        let queue = process.queue(0x300, 0, 1);
        for name in ["before", "step", "between", "step", "after"] {
            let origin = thread.range(name, |thread| thread.launch(1, &[]));
            thread.kernel(queue, process.name(name), origin, now(), 1);
        }
        for (name, queue) in [("last", queue), ("elsewhere", process.queue(0x400, 1, 1)), ("last", queue)] {
            let origin = thread.range(name, |thread| thread.launch(1, &[]));
            thread.kernel(queue, process.name(name), origin, now(), 1);
        }
    });
    let omits_work = |selection| select(&output, selection).facts().omits.work;
    let range = |glob: &str| omits_work(Selection { range: Some(glob.into()), ..Selection::default() });
    let regex = |text| omits_work(Selection { regex: Regex::new(text).ok(), ..Selection::default() });
    assert_eq!(
        [range("step"), range("last"), range("*"), regex("step"), regex(".")],
        [true, false, false, true, false]
    );
}
