//! Whether a GPU can be traced with the user's options. The SDK accepts options that its packet builder then
//! rejects, at which point the program hangs or dies.

use std::fmt;

use anyhow::{Result, bail, ensure};

use crate::options::Options;

const PAGE: u64 = 4096;
const MIB: u64 = 1 << 20;
/// The packet builder sets a page aside for each of this many engines that is not traced.
const MOST_ENGINES: u64 = 64;
const LEAST_FOR_AN_ENGINE: u64 = 32 * PAGE;

#[derive(Clone, Copy)]
pub struct Gpu {
    pub agent: u64,
    pub shader_engines: u32,
    /// 10000 x major + 100 x minor + stepping.
    pub target: u32,
}

impl fmt::Display for Gpu {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "gfx{}{:x}{:x}", self.target / 10000, self.target / 100 % 100, self.target % 100)
    }
}

impl Gpu {
    fn traced_engines(&self, options: &Options) -> u64 {
        let present = 1u64.unbounded_shl(self.shader_engines).wrapping_sub(1);
        (options.shader_engine_mask & present).count_ones().into()
    }

    /// Fails for a GPU that has nothing to give, which need not keep others from being traced.
    pub fn check_use(&self, options: &Options) -> Result<()> {
        ensure!(
            matches!(self.target / 100, 900..1000 | 1100..=1200),
            "thread traces of {self} cannot be decoded, only those of gfx9, gfx11 and gfx120x; use `rocprofv3 --att`"
        );
        ensure!(
            self.traced_engines(options) > 0,
            "--att-shader-engine-mask {:#x} names none of the {} shader engines of {self}",
            options.shader_engine_mask,
            self.shader_engines
        );
        Ok(())
    }

    pub fn check_buffer(&self, options: &Options) -> Result<()> {
        let engines = self.traced_engines(options);
        let needed_for = |each: u64| engines * each + (MOST_ENGINES - engines) * PAGE;
        let too_much_for_an_engine = if self.target / 10000 == 11 { 512 * MIB } else { 16384 * MIB };
        let (least, most) = (needed_for(LEAST_FOR_AN_ENGINE), needed_for(too_much_for_an_engine) - 1);
        let (fault, bound, mebibytes) = match options.buffer_size {
            size if size < least => ("small", "least", least.div_ceil(MIB)),
            size if size > most => ("large", "most", most / MIB),
            _ => return Ok(()),
        };
        bail!(
            "--att-buffer-size is too {fault} for tracing {engines} of the shader engines of {self}: \
             give at {bound} {mebibytes}MiB"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaint(target: u32, shader_engine_mask: u64, buffer_size: u64) -> String {
        let gpu = Gpu { agent: 0, shader_engines: 32, target };
        let options = Options { shader_engine_mask, buffer_size, ..Options::default() };
        let outcome = gpu.check_use(&options).and_then(|()| gpu.check_buffer(&options));
        outcome.err().map(|error| error.to_string()).unwrap_or_default()
    }

    #[test]
    fn the_buffer_is_refused_exactly_where_the_packet_builder_would_throw() {
        let least = 4 * MIB + 32 * PAGE;
        assert_eq!(complaint(90402, 0xffff_ffff, least), "");
        assert!(complaint(90402, 0xffff_ffff, least - 1).ends_with("gfx942: give at least 5MiB"));
        let too_much = 512 * MIB + 63 * PAGE;
        assert_eq!(complaint(110000, 1, too_much - 1), "");
        assert!(complaint(110000, 1, too_much).ends_with("gfx1100: give at most 512MiB"));
        assert_eq!(complaint(120001, 1, too_much), "");
    }

    #[test]
    fn only_targets_that_can_be_decoded_are_traced() {
        for target in [90010, 90500, 110501, 120001] {
            assert_eq!(complaint(target, 1, MIB), "");
        }
        assert!(complaint(100306, 1, MIB).contains("gfx1036 cannot be decoded"));
        assert!(complaint(120500, 1, MIB).contains("gfx1250 cannot be decoded"));
    }
}
