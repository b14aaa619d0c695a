//! `generate SHAPE COUNT DIR` writes a capture of about `COUNT` events, for timing what reads it.

use std::path::Path;
use synthetic::*;

const SHAPES: &str = "ranges, unique, distinct, deep, detached, kernels, long-names, threads, streams, ranks";

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [shape, count, output] = &arguments[..] else {
        panic!("usage: generate SHAPE COUNT DIR; shapes: {SHAPES}")
    };
    let (count, output): (u64, _) = (count.parse().expect("a count"), Path::new(output));
    if shape == "ranks" {
        for rank in 0..1024 {
            let run = Run::of_rank(output, rank, 1024);
            launches(
                &run.process(100, |identity| identity.machine.host = format!("node{}", rank / 8)),
                count / 1024,
                2,
                20,
            );
            run.exit();
        }
        return;
    }
    let run = Run::new(output);
    let process = run.program(100);
    let mut thread = process.thread();
    match shape.as_str() {
        "ranges" => ranges(&mut thread, count),
        "unique" => (0..count)
            .for_each(|n| thread.range(format!("aten::scaled_dot_product_attention, op_id = {n}"), |_| {})),
        "distinct" => (0..count).for_each(|n| thread.range(format!("function{n}"), |_| {})),
        "deep" => {
            (0..count).for_each(|_| thread.push("recursion"));
            (0..count).for_each(|_| thread.pop());
        }
        "detached" => (0..count).for_each(|id| {
            thread.emit(thread.range, named("request", Record { id: id + 100, ..event(Shape::START) }));
            thread.emit(thread.range, Record { id, ..event(Shape::STOP) });
        }),
        "kernels" => launches(&process, count, 4, 20),
        "long-names" => launches(&process, count, 4, 4000),
        "streams" => launches(&process, count, 4000, 20),
        "threads" => std::thread::scope(|scope| {
            for _ in 0..2000 {
                let mut thread = process.thread();
                scope.spawn(move || thread.range("worker", |thread| ranges(thread, count / 2000)));
            }
        }),
        _ => panic!("the shapes are {SHAPES}"),
    }
    drop((thread, process));
    run.exit();
}

fn ranges(thread: &mut Thread, count: u64) {
    for _ in 0..count / 4 {
        thread.range("step", |thread| ["load", "forward", "backward"].map(|name| thread.range(name, |_| {})));
    }
}

/// As HIP does, another thread delivers the kernels' records in batches.
fn launches(process: &Process, count: u64, streams: u64, name_length: usize) {
    let (mut thread, mut deliverer) = (process.thread(), process.thread());
    let queues: Vec<_> = (0..streams).map(|stream| process.queue(0x300, 0, stream)).collect();
    let names: Vec<_> =
        (0..100).map(|n| process.name(format!("kernel{n}{}", "x".repeat(name_length)))).collect();
    let keys = [
        Key::GRID_X,
        Key::GRID_Y,
        Key::GRID_Z,
        Key::BLOCK_X,
        Key::BLOCK_Y,
        Key::BLOCK_Z,
        Key::SHARED_BYTES,
        Key::STREAM,
    ];
    let fields = keys.map(|key| Field::new(key, 64u32));
    for step in 0..(count / 200).max(1) as usize {
        let launched = thread
            .range(format!("step {step}"), |thread| [(); 100].map(|()| (thread.launch(1, &fields), now())));
        for (n, (origin, time)) in launched.into_iter().enumerate() {
            deliverer.kernel(queues[(step * 100 + n) % queues.len()], names[n], origin, time + 5000, 50);
        }
    }
}
