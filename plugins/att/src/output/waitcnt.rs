//! Which memory instructions each wait instruction waited for.
//!
//! A wave counts its outstanding operations in a few counters, and a wait holds it until a counter
//! is down to some number. Most operations return in order, so such a wait is for the oldest ones.

use std::collections::{BTreeSet, VecDeque};

use crate::decode::Generation;

/// A hardware counter holds no more; the wave stalls until the oldest operation is done.
const DEEPEST_COUNTER: usize = 64;

#[derive(Clone, Copy)]
enum Counter {
    Load,
    Store,
    Sample,
    Bvh,
    Lds,
    Scalar,
    Export,
}
use Counter::*;
const COUNTERS: [Counter; 7] = [Load, Store, Sample, Bvh, Lds, Scalar, Export];

/// Earlier generations have fewer counters, which several kinds of operation share.
fn counter_on(generation: Generation, counter: Counter) -> usize {
    (match (generation, counter) {
        (Generation::Gfx9, Store) | (Generation::Gfx9 | Generation::Gfx11, Sample | Bvh) => Load,
        (Generation::Gfx9 | Generation::Gfx11, Scalar) => Lds,
        _ => counter,
    }) as usize
}

/// How waits spell each counter.
const COUNTER_NAMES: [(&str, Counter); 10] = [
    ("vmcnt", Load),
    ("loadcnt", Load),
    ("vscnt", Store),
    ("storecnt", Store),
    ("samplecnt", Sample),
    ("bvhcnt", Bvh),
    ("lgkmcnt", Lds),
    ("dscnt", Lds),
    ("kmcnt", Scalar),
    ("expcnt", Export),
];

/// What an instruction does to the counters.
#[derive(Clone, Default)]
pub enum Effect {
    #[default]
    None,
    /// Adds one to each of these counters.
    Counts { counters: Vec<usize>, in_order: bool },
    /// Waits until each of these counters is down to its number.
    Waits(Vec<(usize, usize)>),
}

impl Effect {
    pub fn of(text: &str, generation: Generation) -> Self {
        let (mnemonic, operands) = text.split_once(' ').unwrap_or((text, ""));
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| mnemonic.starts_with(prefix));
        if starts(&["s_wait"]) {
            let levels = wait_levels(mnemonic, operands).into_iter();
            return Effect::Waits(
                levels.map(|(counter, level)| (counter_on(generation, counter), level)).collect(),
            );
        }
        // An atomic counts as a load only if it returns a value.
        let returns = operands.contains("glc")
            || operands.contains("TH_ATOMIC_RETURN")
            || operands.contains("_RT_RETURN");
        let writes =
            mnemonic.contains("store") || starts(&["global_wb"]) || mnemonic.contains("atomic") && !returns;
        let memory = if writes { Store } else { Load };
        let (counters, in_order): (&[Counter], _) = match () {
            _ if starts(&["s_load", "s_store", "s_buffer_", "s_atomic", "s_memtime", "s_memrealtime"]) => {
                (&[Scalar], false)
            }
            _ if starts(&["s_sendmsg_rtn"]) => (&[Scalar, Scalar], true),
            _ if starts(&["s_sendmsg"]) => (&[Scalar], true),
            _ if starts(&["ds_param_load", "ds_direct_load", "lds_"]) => (&[Export], true),
            _ if starts(&["ds_"]) => (&[Lds], true),
            _ if starts(&["flat_"]) => (&[memory, Lds], false),
            _ if starts(&["image_bvh"]) => (&[Bvh], true),
            _ if starts(&["image_sample", "image_gather"]) => (&[Sample], true),
            _ if starts(&["global_", "scratch_", "buffer_", "tbuffer_", "image_"]) => (&[memory], true),
            _ => return Effect::None,
        };
        Effect::Counts {
            counters: counters.iter().map(|&counter| counter_on(generation, counter)).collect(),
            in_order,
        }
    }
}

/// Reads `s_waitcnt vmcnt(1) lgkmcnt(0)`, `s_waitcnt_vscnt null, 0x2` or `s_wait_loadcnt_dscnt 0x100`.
fn wait_levels(mnemonic: &str, operands: &str) -> Vec<(Counter, usize)> {
    let number = |text: &str| crate::parse_number(text).map(|number| number as usize);
    let named = |name: &str| COUNTER_NAMES.iter().find(|known| known.0 == name).map(|known| known.1);
    if mnemonic == "s_wait_idle" {
        return COUNTERS.map(|counter| (counter, 0)).into();
    }
    if mnemonic == "s_waitcnt" {
        let level = |term: &str| {
            let (name, level) = term.strip_suffix(')')?.split_once('(')?;
            named(name).zip(number(level))
        };
        return operands.split_whitespace().filter_map(level).collect();
    }
    // The operand has a byte for each counter that the mnemonic names, the last one lowest.
    let Some(levels) = operands.rsplit(' ').next().and_then(number) else { return Vec::new() };
    let counters = mnemonic.rsplit('_').map_while(named);
    counters.zip(levels.to_le_bytes()).map(|(counter, level)| (counter, level.into())).collect()
}

#[derive(Default)]
struct Outstanding {
    /// The line of each operation, oldest first.
    lines: VecDeque<u32>,
    /// Some of them may overtake others, so only a wait for all says which are done.
    out_of_order: bool,
}

/// Follows one wave.
#[derive(Default)]
pub struct Dependencies {
    counters: [Outstanding; COUNTERS.len()],
    /// Pairs of a wait's line and a line that it waited for.
    pub found: BTreeSet<(u32, u32)>,
}

impl Dependencies {
    #[inline]
    pub fn execute(&mut self, line: u32, effect: &Effect) {
        match effect {
            Effect::None => {}
            Effect::Counts { counters, in_order } => {
                for &counter in counters {
                    let counter = &mut self.counters[counter];
                    if counter.lines.len() == DEEPEST_COUNTER {
                        counter.lines.pop_front();
                    }
                    counter.lines.push_back(line);
                    counter.out_of_order |= !in_order;
                }
            }
            Effect::Waits(levels) => {
                for &(counter, level) in levels {
                    let counter = &mut self.counters[counter];
                    counter.out_of_order &= level > 0;
                    if !counter.out_of_order {
                        let done = counter.lines.len().saturating_sub(level);
                        self.found.extend(counter.lines.drain(..done).map(|operation| (line, operation)));
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dependencies(generation: Generation, code: &[&str]) -> Vec<(u32, u32)> {
        let mut wave = Dependencies::default();
        (0..).zip(code).for_each(|(line, text)| wave.execute(line, &Effect::of(text, generation)));
        wave.found.into_iter().collect()
    }

    const LOAD: &str = "global_load_dword v1, v0, s[0:1]";
    const STORE: &str = "global_store_dword v0, v1, s[0:1]";

    #[test]
    fn a_wait_is_for_the_oldest_operations() {
        let code = [LOAD, LOAD, LOAD, "s_waitcnt vmcnt(2)", "s_waitcnt vmcnt(0)"];
        assert_eq!(dependencies(Generation::Gfx9, &code), [(3, 0), (4, 1), (4, 2)]);
    }

    #[test]
    fn stores_have_a_counter_of_their_own_from_gfx11_on() {
        let code = [STORE, LOAD, "s_waitcnt vmcnt(0)", "s_waitcnt_vscnt null, 0x0"];
        assert_eq!(dependencies(Generation::Gfx9, &code[..3]), [(2, 0), (2, 1)]);
        assert_eq!(dependencies(Generation::Gfx11, &code), [(2, 1), (3, 0)]);
    }

    #[test]
    fn scalar_loads_are_only_known_to_be_done_at_zero() {
        let code = [
            "ds_read_b32 v1, v0",
            "s_load_dword s0, s[0:1], 0x0",
            "s_waitcnt lgkmcnt(1)",
            "s_waitcnt lgkmcnt(0)",
        ];
        assert_eq!(dependencies(Generation::Gfx9, &code), [(3, 0), (3, 1)]);
    }

    #[test]
    fn a_combined_wait_of_gfx12_has_a_level_for_each_counter() {
        let lds = "ds_load_b32 v1, v0";
        let code = [
            LOAD,
            LOAD,
            lds,
            lds,
            "s_load_b32 s0, s[0:1], 0x0",
            "s_wait_loadcnt_dscnt 0x100",
            "s_wait_alu 0xfffe",
            "s_wait_idle",
        ];
        assert_eq!(dependencies(Generation::Gfx12, &code), [(5, 0), (5, 2), (5, 3), (7, 1), (7, 4)]);
    }
}
