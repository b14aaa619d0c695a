//! The decoder, on generated streams.

mod support;

use rocprof_rs_plugin_att::code::{Choice, Library, Listing};
use rocprof_rs_plugin_att::decode::{Category, Decoded, Pc, Realtime, State};
use support::generator::{Gpu::*, Op::*, *};
use support::recorded::{self, Recorded};

struct Outcome {
    recorded: Recorded,
    decoded: Decoded,
    /// For each wave, the mnemonic of each record without its suffixes, or `?`.
    mnemonics: Vec<String>,
    problems: String,
}

fn decode_with(trace: &[u8], library: &Library) -> Outcome {
    let listing = Listing::new(library);
    let (recorded, decoded) = recorded::record(trace, &listing).unwrap();
    let lines = recorded::lines(&listing);
    let mnemonic = |line: u32| match lines.get(line as usize) {
        Some(Some((_, text))) => text.split([' ', '_']).nth(1).unwrap().replace("waitcnt", "wait"),
        _ => "?".to_owned(),
    };
    let of_wave = |wave: &recorded::Wave| {
        Vec::from_iter(wave.instructions.iter().map(|record| mnemonic(record.line))).join(" ")
    };
    let problems = [decoded.health.problems(), listing.problems()].concat().join("\n");
    Outcome { mnemonics: recorded.waves.iter().map(of_wave).collect(), recorded, decoded, problems }
}

fn decode(gpu: Gpu, trace: &Trace) -> Outcome {
    decode_with(trace.bytes(), &library(gpu))
}

fn library(gpu: Gpu) -> Library {
    support::library(gpu.code_object()).unwrap()
}

/// Time, duration and stall of the first wave's records.
fn timing(outcome: &Outcome) -> Vec<(i64, u32, u32)> {
    outcome.recorded.waves[0]
        .instructions
        .iter()
        .map(|record| (record.time, record.duration, record.stall))
        .collect()
}

fn scale_mnemonics(rounds: usize) -> String {
    format!("load wait {}endpgm", "load wait add cbranch ".repeat(rounds))
}

#[test]
fn a_loop_has_the_times_and_states_that_the_tokens_give() {
    use State::*;
    for gpu in Gpu::ALL {
        let outcome = decode(gpu, Trace::new(gpu).kernel(SCALE).at(100).scale_wave(3, 1));
        assert_eq!((&outcome.mnemonics[0], &outcome.problems[..]), (&scale_mnemonics(1), ""), "{gpu:?}");
        let wave = &outcome.recorded.waves[0];
        assert_eq!((wave.slot.slot, wave.begin, wave.end), (3, 100, 308));
        assert_eq!(outcome.decoded.kernels, [Pc { code_object: OBJECT_ID, address: SCALE }]);
        let timeline: Vec<_> =
            wave.timeline.iter().map(|segment| (segment.state, segment.duration)).collect();
        if gpu == Gfx942 {
            let times = [
                (120, 4, 0),
                (124, 40, 40),
                (168, 4, 0),
                (172, 100, 100),
                (272, 16, 12),
                (292, 4, 0),
                (296, 16, 0),
            ];
            assert_eq!(timing(&outcome), times);
            let middle = [
                (Waiting, 40),
                (Executing, 8),
                (Waiting, 100),
                (Stalled, 12),
                (Executing, 12),
                (Waiting, 16),
            ];
            assert_eq!(timeline, [&[(Idle, 20), (Executing, 4)], &middle[..]].concat());
        } else {
            let times = [
                (120, 1, 0),
                (121, 40, 39),
                (168, 1, 0),
                (169, 100, 99),
                (272, 13, 12),
                (292, 1, 0),
                (293, 15, 0),
            ];
            assert_eq!(timing(&outcome), times, "{gpu:?}");
            let middle = [
                (Waiting, 40),
                (Executing, 8),
                (Waiting, 100),
                (Executing, 3),
                (Stalled, 12),
                (Executing, 24),
            ];
            assert_eq!(timeline, [&[(Idle, 20), (Executing, 1)], &middle[..]].concat(), "{gpu:?}");
        }
    }
}

#[test]
fn occupancy_covers_every_compute_unit_and_waves_that_predate_the_trace() {
    for gpu in Gpu::ALL {
        let outcome = decode(
            gpu,
            Trace::new(gpu).kernel(SCALE).at(40).start_on(2, 5, 0).at(60).end_on(3, 1).at(80).end_on(2, 5),
        );
        let events = outcome
            .recorded
            .occupancy
            .iter()
            .map(|event| (event.time, event.slot.cu, event.slot.slot, event.start));
        assert_eq!(
            Vec::from_iter(events),
            [(40, 2, 5, true), (0, 3, 1, true), (60, 3, 1, false), (80, 2, 5, false)]
        );
        assert!(outcome.recorded.waves.is_empty() && outcome.problems.is_empty());
    }
}

#[test]
fn a_long_wave_arrives_in_parts_with_nothing_lost_at_the_seams() {
    for gpu in Gpu::ALL {
        let outcome = decode(gpu, Trace::new(gpu).kernel(SCALE).scale_wave(0, 20_000));
        assert!(outcome.mnemonics == [scale_mnemonics(20_000)] && outcome.problems.is_empty(), "{gpu:?}");
        assert!(outcome.recorded.largest_part < 5000);
        let timeline = &outcome.recorded.waves[0].timeline;
        let stalled =
            timeline.iter().filter(|segment| segment.state == State::Stalled).map(|segment| segment.duration);
        assert_eq!(stalled.sum::<i64>(), 12 * 20_000);
    }
}

#[test]
fn calls_follow_the_addresses_that_arrive_later() {
    for gpu in Gpu::ALL {
        let mut trace = Trace::new(gpu);
        trace.kernel(CALLER).start(0).run(0, &[IndirectJump, Valu]).land(0, CALLEE);
        trace.run(0, &[IndirectJump]).land(0, CALLER + 4).run(0, &[Valu]).after(8).end(0);
        let outcome = decode(gpu, &trace);
        assert_eq!(
            (&outcome.mnemonics[0][..], &outcome.problems[..]),
            ("swappc mov setpc mov endpgm", ""),
            "{gpu:?}"
        );
    }
}

#[test]
fn a_trap_handler_is_one_record_and_the_kernel_resumes() {
    for gpu in Gpu::ALL {
        let mut trace = Trace::new(gpu);
        trace.kernel(SCALE).start(0).run(0, &[Smem, Trap, Valu, Valu, ReturnFromTrap]).land(0, SCALE + 8);
        let outcome =
            decode(gpu, trace.run(0, &[Immediate, Vmem, Immediate, Valu, NotTaken]).after(8).end(0));
        assert_eq!(
            (&outcome.mnemonics[0][..], &outcome.problems[..]),
            ("load ? wait load wait add cbranch endpgm", "")
        );
        let trap = outcome.recorded.waves[0].instructions[1];
        assert_eq!(
            (trap.category, trap.time, trap.duration),
            (Category::Trap, 16, if gpu == Gfx942 { 28 } else { 25 })
        );
    }
}

#[test]
fn a_wave_that_is_swapped_out_and_back_stays_one_wave() {
    for gpu in Gpu::ALL {
        let mut trace = Trace::new(gpu);
        trace.kernel(TWIN).start(0).at(8);
        match gpu {
            Gfx942 => trace.token(16, 6 << 13).start_on(0, 0, 66).end_on(0, 0).at(400).start_on(0, 0, 68),
            _ => trace.start_on(0, 0, 66).at(400).start_on(0, 0, 68),
        };
        let outcome =
            decode(gpu, trace.run(0, &[ReturnFromTrap]).land(0, TWIN).run(0, &[Valu]).after(8).end(0));
        assert_eq!(
            (&outcome.mnemonics[..], &outcome.problems[..]),
            (&["? mov endpgm".to_owned()][..], ""),
            "{gpu:?}"
        );
        assert!(outcome.recorded.waves[0].context_switches > 0 && timing(&outcome)[0].1 > 400);
    }
}

#[test]
fn barriers_are_paired_whatever_tokens_they_send() {
    let cases: [(Gpu, &[Op], &str); 4] = [
        (Gfx942, &[Message, Immediate, Immediate, Valu], "barrier barrier nop mov endpgm"),
        (Gfx1100, &[Immediate, Immediate, Valu], "barrier nop mov endpgm"),
        (Gfx1201, &[Message, Immediate, Immediate, Valu], "barrier barrier nop mov endpgm"),
        (Gfx1201, &[Message, Immediate, Valu], "barrier barrier nop mov endpgm"),
    ];
    for (gpu, ops, expected) in cases {
        let outcome = decode(gpu, Trace::new(gpu).kernel(MEET).start(0).run(0, ops).after(8).end(0));
        assert_eq!((&outcome.mnemonics[0][..], &outcome.problems[..]), (expected, ""), "{gpu:?} {ops:?}");
    }
}

#[test]
fn a_replayed_load_is_no_instruction_but_a_stall_of_the_first_attempt() {
    let mut trace = Trace::new(Gfx942);
    trace.kernel(SCALE).start(0).run(0, &[Smem, Immediate, Vmem, Immediate, ReplayedLoad, Valu, NotTaken]);
    let outcome = decode(Gfx942, trace.after(8).end(0));
    assert_eq!(outcome.mnemonics, [scale_mnemonics(1)]);
    assert_eq!(timing(&outcome)[2], (24, 20, 16));
}

#[test]
fn a_scaled_matrix_instruction_includes_the_load_of_its_scales() {
    // The compiler is older than gfx950, so the ELF header is told afterwards.
    let mut elf = compile(&support_file("kernels.S"), "gfx942", &["-D__gfx950__"]);
    elf[48] = 0x4f;
    let mut trace = Trace::new(Gfx942);
    trace.kernel(MATRIX).start(0).run(0, &[Immediate]).at(40).issue(0, Valu).at(80).end(0);
    let outcome = decode_with(trace.bytes(), &support::library(&elf).unwrap());
    assert_eq!((&outcome.mnemonics[0][..], timing(&outcome)[1]), ("nop mfma endpgm", (36, 8, 0)));
}

#[test]
fn one_stream_may_hold_several_dispatches_and_code_objects() {
    for gpu in Gpu::ALL {
        let mut trace = Trace::new(gpu);
        trace.kernel(SCALE).scale_wave(0, 1).kernel(TWIN).start(0).run(0, &[Valu]).after(8).end(0);
        trace
            .announce(OBJECT_ID, LOAD_ADDRESS, false)
            .announce(8, LOAD_ADDRESS, true)
            .start(0)
            .run(0, &[Valu])
            .after(8)
            .end(0);
        let outcome = decode(gpu, &trace);
        assert_eq!(outcome.mnemonics, [&scale_mnemonics(1), "mov endpgm", "? ?"]);
        assert!(outcome.problems.contains("code object 8 is missing"), "{}", outcome.problems);
    }
}

#[test]
fn counters_and_realtime_marks_are_reported() {
    let mut trace = Trace::new(Gfx942);
    trace
        .user_data(2, 6 | 100_000 << 12)
        .at(40)
        .token(64, 14 | 2 << 6 | 1 << 10 | 11 << 12 | 22 << 25 | 33 << 38 | 44 << 51);
    // The low half wraps between the full reading and the exact one.
    trace.user_data(3, 5).user_data(3, 0xffff_fff0).user_data(3, 1).user_data(3, 0x10);
    let outcome = decode(Gfx942, &trace);
    let sample = outcome.recorded.counters[0];
    assert_eq!((sample.time, sample.values, sample.cu, sample.bank), (32, [11, 22, 33, 44], 2, 1));
    assert_eq!(outcome.recorded.realtime, [Realtime { shader_clock: 40, realtime_clock: 0x2_0000_0010 }]);
    assert_eq!(outcome.decoded.realtime_frequency, Some(100_000_000));

    for (gpu, bits, flag) in [(Gfx1100, 48, 1 << 9), (Gfx1201, 64, 1 << 7)] {
        let outcome = decode(gpu, Trace::new(gpu).at(40).token(bits, 1 | flag | 777 << 12));
        assert_eq!(outcome.recorded.realtime, [Realtime { shader_clock: 40, realtime_clock: 777 }]);
    }
}

#[test]
fn a_load_address_is_inferred_from_the_one_kernel_that_fits() {
    for gpu in Gpu::ALL {
        let scale = decode(gpu, Trace::unmarked(gpu).kernel(SCALE).scale_wave(0, 2));
        assert_eq!((scale.mnemonics, scale.problems), (vec![scale_mnemonics(2)], String::new()));
        let twin = decode(gpu, Trace::unmarked(gpu).kernel(TWIN).start(0).run(0, &[Valu]).after(8).end(0));
        assert_eq!(twin.mnemonics, ["mov endpgm"]);
    }
}

#[test]
fn an_ambiguous_load_address_is_asked_for_and_then_used() {
    let mut both = library(Gfx1100);
    both.objects.insert(
        8,
        library(Gfx1100)
            .objects
            .into_values()
            .next()
            .map(|mut copy| {
                copy.id = 8;
                copy
            })
            .unwrap(),
    );
    let trace = Trace::unmarked(Gfx1100).kernel(SCALE).scale_wave(0, 1).clone();
    let outcome = decode_with(trace.bytes(), &both);
    assert_eq!(outcome.mnemonics, ["? ? ? ? ? ? ?"]);
    assert!(
        outcome.problems.contains("--set plugins.att.load_addresses.8=0x7f1234560000"),
        "{}",
        outcome.problems
    );

    both.load_addresses.insert(8, LOAD_ADDRESS);
    assert_eq!(decode_with(trace.bytes(), &both).mnemonics, [scale_mnemonics(1)]);
}

#[test]
fn the_wrong_code_is_reported_and_gets_no_cost() {
    for gpu in Gpu::ALL {
        let outcome =
            decode(gpu, Trace::new(gpu).kernel(SCALE).start(0).run(0, &[Valu, Valu]).after(8).end(0));
        assert_eq!(outcome.mnemonics, ["? ? ?"]);
        assert!(outcome.problems.contains("departs from the disassembly"), "{}", outcome.problems);
    }
}

#[test]
fn an_instruction_without_a_record_is_passed_over_and_reported() {
    let outcome = decode(Gfx1100, Trace::new(Gfx1100).kernel(TWIN).start(0).run(0, &[Message]).end(0));
    assert!(outcome.mnemonics == ["endpgm"] && outcome.problems.contains("departs"), "{}", outcome.problems);
}

#[test]
fn without_a_disassembler_the_timing_remains() {
    let trace = Trace::new(Gfx1201).kernel(SCALE).scale_wave(0, 1).clone();
    let mut from_the_future = Gfx1201.code_object().to_vec();
    from_the_future[48] = 0xfe;
    let switched_off = Library { disassembler: Choice::None, ..library(Gfx1201) };
    let unknown = support::library(&from_the_future).unwrap();
    for (library, advice) in [(switched_off, "no disassembler for gfx1201"), (unknown, "gfx9999: install")] {
        let outcome = decode_with(trace.bytes(), &library);
        assert_eq!(timing(&outcome), timing(&decode(Gfx1201, &trace)));
        assert!(
            outcome.mnemonics == ["? ? ? ? ? ? ?"] && outcome.problems.contains(advice),
            "{}",
            outcome.problems
        );
    }
}

#[test]
fn every_cut_of_a_wave_gives_the_records_before_it_and_says_so() {
    for gpu in Gpu::ALL {
        let library = library(gpu);
        let started = Trace::new(gpu).kernel(SCALE).start(0).bytes().len();
        let trace = Trace::new(gpu).kernel(SCALE).scale_wave(0, 3).clone();
        let mut records = 0;
        for length in started..trace.bytes().len() {
            let outcome = decode_with(&trace.bytes()[..length], &library);
            assert!(
                outcome.problems.contains("truncated") && !outcome.problems.contains('\n'),
                "{}",
                outcome.problems
            );
            assert!(scale_mnemonics(3).starts_with(outcome.mnemonics[0].trim_end_matches('?')));
            records = outcome.recorded.waves[0].instructions.len();
        }
        assert!(records >= 14, "{gpu:?}");
    }
}

#[test]
fn damage_and_loss_are_named() {
    for gpu in Gpu::ALL {
        let whole = Trace::new(gpu).kernel(SCALE).scale_wave(0, 1).clone();
        let ended_twice = decode(gpu, whole.clone().end_on(0, 0));
        assert!(ended_twice.problems.contains("damaged from about byte"), "{}", ended_twice.problems);
        let (bits, token) = [(16, 2 << 13), (48, 1 | 1 << 8), (64, 1 | 1 << 8)][gpu as usize];
        let lossy = decode(gpu, whole.clone().token(bits, token));
        assert!(lossy.problems.contains("dropped trace data") && lossy.mnemonics == [scale_mnemonics(1)]);
    }
}

#[test]
fn streams_that_cannot_be_decoded_say_why() {
    let gfx10 = (0x11_u64 | 2 << 7).to_le_bytes();
    let cases: [(&[u8], _); 5] = [
        (b"", "empty"),
        (b"abc", "after 3 bytes"),
        (&[0; 64], "not a thread trace"),
        (b"plain text", "not a thread trace"),
        (&gfx10, "gfx10"),
    ];
    for (bytes, reason) in cases {
        let error = recorded::record(bytes, &Listing::new(&Library::default())).err().unwrap().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn inlined_code_names_its_callers_and_a_short_name_is_not_demangled() {
    let source = support_file("inlined.cl");
    let library = support::library(&compile(&source, "gfx1100", &[])).unwrap();
    let position = Listing::new(&library).position(Pc { code_object: OBJECT_ID, address: SCALE }).unwrap();
    let multiply = position.function.rows.iter().find(|row| row.text.starts_with("v_mul_f32")).unwrap();
    assert_eq!(multiply.source, format!("{0}:2 -> {0}:6", source.display()));
    assert_eq!(position.function.demangled, "f");
}
