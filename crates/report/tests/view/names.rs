use crate::*;
use std::collections::{BTreeMap, BTreeSet};

/// How many events each group has.
fn groups(view: &CaptureView) -> BTreeMap<String, usize> {
    let (mut counts, mut names) = (BTreeMap::<_, usize>::new(), Vec::new());
    view.scan(&mut |batch| {
        batch.events.iter().for_each(|event| *counts.entry(event.group).or_default() += 1);
        if names.len() < 100 {
            names.clear();
        }
        names.extend(batch.groups[names.len()..].iter().map(ToString::to_string));
        true
    })
    .unwrap();
    counts.into_iter().map(|(group, count)| (names[group as usize].clone(), count)).collect()
}

#[test]
fn counters_are_grouped_in_ranges_but_not_in_kernels() {
    let output = capture(|process, thread| {
        for name in ["step 1", "step 1", "step 2", "epoch 7", "epoch 7", "conv2d", "conv3d"] {
            thread.range(name, |_| {});
        }
        let queue = process.queue(0x300, 0, 1);
        for name in ["gemm<128>", "gemm<256>"] {
            thread.kernel(queue, process.name(name), 0, now(), 5);
        }
    });
    let expected =
        [("step *", 3), ("epoch 7", 2), ("conv2d", 1), ("conv3d", 1), ("gemm<128>", 1), ("gemm<256>", 1)];
    assert_eq!(groups(&open(&output)), expected.map(|(name, count)| (name.to_owned(), count)).into());
    let ungrouped = groups(&select(&output, Selection { ungrouped: true, ..Selection::default() }));
    assert_eq!((ungrouped["step 1"], ungrouped["step 2"]), (2, 1));
}

#[test]
fn a_number_is_a_counter_only_if_it_behaves_like_one() {
    let output = capture(|_, thread| {
        for turn in 0..20u64 {
            let id = turn.wrapping_mul(0x9e37_79b9) % 100_000;
            for name in ["gemm 4096", "gemm 128", "layer 0 of 3", "layer 1 of 3", "layer 2 of 3"] {
                thread.range(name, |_| {});
            }
            thread.range(format!("mm, seq = {}, op_id = {}", turn / 2, 7 + 31 * turn), |_| {});
            thread.range(format!("request {id}"), |_| {});
            thread.range(format!("axpy,{},0x7f00{turn:x}0", [100, 5000][turn as usize % 2]), |_| {});
        }
        [64, 128, 256].into_iter().for_each(|size| thread.range(format!("fft {size}"), |_| {}));
    });
    let expected = [
        "axpy,100,*",
        "axpy,5000,*",
        "fft 128",
        "fft 256",
        "fft 64",
        "gemm 128",
        "gemm 4096",
        "layer * of 3",
        "mm, seq = *, op_id = *",
        "request *",
    ];
    assert_eq!(Vec::from_iter(groups(&open(&output)).into_keys()), expected);
}

#[test]
fn unique_names_stay_whole_and_leave_numbers_for_others() {
    let output = capture(|_, thread| {
        (0..MANY).for_each(|n| thread.range(format!("aten::mm, op_id = {n}"), |_| {}));
        thread.range("late", |_| {});
    });
    let view = open(&output);
    let all = events(&view);
    assert!((0..MANY).all(|n| all[n].name == format!("aten::mm, op_id = {n}")));
    let ids: BTreeSet<_> = all.iter().map(|event| event.name_id).collect();
    assert!(ids.len() < 2000 && only(&all, "late").name_id != NONE);
    assert_eq!(groups(&view)["aten::mm, op_id = *"], MANY);
}

#[test]
fn too_many_distinct_names_share_one_group() {
    let output = capture(|_, thread| (0..300_000).for_each(|n| thread.range(format!("function{n}"), |_| {})));
    let groups = groups(&open(&output));
    assert_eq!(groups["(other names)"], 300_000 - (groups.len() - 1));
}

#[test]
fn any_text_is_a_name() {
    let long = "é".repeat(20_000);
    let output = capture(|_, thread| {
        for name in [&b""[..], b"bad \xff\xfe", b"_Z5alphaPf", long.as_bytes()] {
            thread.range(name, |_| {});
        }
    });
    let all = events(&open(&output));
    assert_eq!(names_of(&all), ["", "bad \\xff\\xfe", "_Z5alphaPf", &long]);
    assert_eq!((&all[3].path, &*all[3].fields), (&long, ""));
}

#[test]
fn kernels_can_be_truncated() {
    let output = capture(|process, thread| {
        let queue = process.queue(0x300, 0, 1);
        for name in ["_Z5scaleIfEvPT_", "_Z5scaleIdEvPT_"] {
            thread.kernel(queue, process.name(name), 0, now(), 5);
        }
    });
    assert_eq!(
        names_of(&events(&open(&output))),
        ["void scale<float>(float*)", "void scale<double>(double*)"]
    );
    let truncated = events(&select(&output, Selection { truncate_kernels: true, ..Selection::default() }));
    assert_eq!((names_of(&truncated), truncated[0].name_id), (vec!["scale"; 2], truncated[1].name_id));
}

#[test]
fn the_program_names_its_tracks() {
    let output = capture(|process, thread| {
        process.label(Key::STREAM, 1, "copies");
        thread.kernel(process.queue(0x300, 2, 1), Name::NONE, 0, now(), 5);
        thread.kernel(process.queue(0x400, 3, 2), Name::NONE, 0, now(), 5);
        process.label(Key::DEVICE_ORDINAL, 3, "fast one");
        process.track(TrackSpec::process(100).named("trainer"));
    });
    let view = open(&output);
    let device = |event: &Seen| view.catalog().tracks[event.track as usize].device;
    let names: Vec<_> = events(&view)
        .iter()
        .map(|event| [event.track, device(event)].map(|track| track_name(&view, track)))
        .collect();
    assert_eq!(names, [["copies", "GPU 2"], ["Stream 2", "fast one"]]);
    assert_eq!(view.catalog().processes[0].name, "trainer");
}
