//! Reads each card from a thread of its own, because the sensors of one that hangs may never answer.

use super::gpu::{Card, Gpu, PATIENCE};
use super::{Schedule, counter, sleep_until};
use crate::worker::Worker;
use rocprof_rs_plugin_api::{Field, Key, Severity, TrackSpec, note};
use std::cell::LazyCell;
use std::time::Instant;

pub struct GpuCounters {
    node: u32,
    /// When the read that is under way began. The host is called only under this lock, so never after the end.
    worker: Worker<Option<Instant>>,
}

impl GpuCounters {
    pub fn start(card: Card, interval: u64) -> std::io::Result<Self> {
        let node = card.node();
        let worker = Worker::run("sampling-gpu", None, move |worker| _ = poll(&card, interval, &worker))?;
        Ok(Self { node, worker })
    }

    pub fn finish(&self) {
        if self.worker.finish().flatten().is_some_and(|began| began.elapsed() > PATIENCE) {
            let text =
                format!("the metrics of the GPU of node {} end early: a sensor did not answer", self.node);
            note(Severity::Warning, &text);
        }
    }
}

/// Returns once the worker is finished.
fn poll(card: &Card, interval: u64, worker: &Worker<Option<Instant>>) -> Option<()> {
    let sensors = card.sensors();
    let counters: Vec<_> = worker
        .with(|_| sensors.iter().map(|sensor| counter("gpu_metrics", &sensor.name, sensor.unit)).collect())?;
    // A GPU gets its track with its first value.
    let track =
        |gpu: &Gpu| TrackSpec::device(gpu.address).with_fields(&[Field::new(Key::NODE, gpu.node)]).define();
    let tracks = LazyCell::new(|| card.gpus.iter().map(track).collect::<Vec<_>>());
    let mut reading = Schedule { interval, due: 0 };
    loop {
        reading.run_if_due(|| {
            for (sensor, counter) in sensors.iter().zip(&counters) {
                let begin =
                    |began: &mut Option<_>| counter.is_wanted().then(|| *began = Some(Instant::now()));
                if worker.with(begin).flatten().is_some() {
                    let value = sensor.read();
                    worker.with(|began| {
                        *began = None;
                        if let Some(value) = value {
                            tracks.iter().for_each(|&track| counter.event().on(track).counter(value));
                        }
                    });
                }
            }
        });
        sleep_until(worker.with(|_| reading.due)?);
    }
}
