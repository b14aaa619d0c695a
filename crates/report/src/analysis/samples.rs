//! Sampled functions by self and total time.

use foldhash::HashMap;
use rocprof_rs_plugin_api::Stack;
use rocprof_rs_plugin_api::view::{Catalog, Event};
use serde::Serialize;

/// What the call-stack samples say.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Profile {
    pub samples: u64,
    /// The time that they stand for.
    pub total_ns: u64,
    /// The greatest self time first.
    pub functions: Vec<Function>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Function {
    pub name: String,
    pub module: String,
    /// In the function itself.
    pub self_ns: u64,
    /// In it and all that it calls. Recursion counts once.
    pub total_ns: u64,
}

pub struct Samples {
    count: u64,
    ns_by_stack: Vec<u64>,
    /// For each frame, the first frame of the same function.
    functions: Vec<u32>,
}

impl Samples {
    pub fn new(catalog: &Catalog) -> Self {
        let mut firsts = HashMap::default();
        let frames = catalog.frames.iter().zip(0..);
        let functions = frames
            .map(|(frame, index)| *firsts.entry((frame.function, frame.module)).or_insert(index))
            .collect();
        Self { count: 0, ns_by_stack: vec![0; catalog.frames.len().max(1)], functions }
    }

    /// Returns a frame that stands for the function in which the sample fell.
    pub fn add(&mut self, sample: &Event) -> Option<u32> {
        self.count += 1;
        let ns = self.ns_by_stack.get_mut(sample.stack.0 as usize)?;
        *ns = ns.saturating_add(sample.value as u64);
        (sample.stack != Stack::ROOT).then(|| self.functions[sample.stack.0 as usize])
    }

    pub fn finish(self, catalog: &Catalog) -> Profile {
        #[derive(Clone, Default)]
        struct Times {
            own: u64,
            total: u64,
            counted_for: usize,
        }
        let mut times = vec![Times::default(); catalog.frames.len()];
        for (leaf, &ns) in self.ns_by_stack.iter().enumerate().skip(1).filter(|&(_, &ns)| ns > 0) {
            let own = &mut times[self.functions[leaf] as usize].own;
            *own = own.saturating_add(ns);
            let mut frame = leaf;
            while frame != 0 {
                let function = &mut times[self.functions[frame] as usize];
                if std::mem::replace(&mut function.counted_for, leaf) != leaf {
                    function.total = function.total.saturating_add(ns);
                }
                frame = catalog.frames[frame].caller.0 as usize;
            }
        }
        let sampled = times.iter().zip(catalog.frames.iter()).filter(|(times, _)| times.total > 0);
        let mut functions: Vec<_> = sampled
            .map(|(times, frame)| Function {
                name: frame.function.into(),
                module: frame.module.into(),
                self_ns: times.own,
                total_ns: times.total,
            })
            .collect();
        functions.sort_by_key(|function| std::cmp::Reverse((function.self_ns, function.total_ns)));
        Profile { samples: self.count, total_ns: super::sum(self.ns_by_stack), functions }
    }
}
