//! How many waves of a kernel fit on a compute unit at once, and what keeps out more.

use rocprof_rs_plugin_api::view::{Catalog, Event};
use rocprof_rs_plugin_api::{Field, Key};
use serde::Serialize;

/// A CDNA compute unit has four SIMDs, and so has the pair of RDNA's that a block runs on.
const SIMDS: u64 = 4;
const SGPRS_BEFORE_RDNA: u64 = 800;
const SGPR_GRANULE: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Occupancy {
    /// Of the waves that a compute unit has room for.
    pub share: f64,
    /// `None` if it is full.
    pub limited_by: Option<Resource>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    Vgprs,
    Sgprs,
    Lds,
    BlockSize,
}

/// What a compute unit has.
#[derive(Clone, Copy)]
struct Unit {
    /// The GPU's `gfx_target_version`: 90402 for gfx942.
    target: u64,
    wave_size: u64,
    waves_per_simd: u64,
    lds_bytes: u64,
}

/// What a block takes.
#[derive(Clone, Copy, Default)]
struct Needs {
    threads: u64,
    vgprs: u64,
    agprs: u64,
    sgprs: u64,
    lds_bytes: u64,
}

impl Occupancy {
    /// `None` if the kernel's resources or its GPU are not known.
    pub fn of(kernel: &Event, block: [u32; 3], catalog: &Catalog) -> Option<Self> {
        let device = catalog.tracks.get(catalog.tracks[kernel.track as usize].device as usize)?;
        let property =
            |name| Field::find(&device.fields, catalog.key(name)?)?.as_u64().filter(|&value| value > 0);
        let unit = Unit {
            target: property("gfx_target_version")?,
            wave_size: property("wave_front_size")?,
            waves_per_simd: property("max_waves_per_simd")?.min(64),
            lds_bytes: property("lds_size_in_kb")?.checked_mul(1024)?,
        };
        let number = |key| kernel.field(key)?.as_u64().filter(|&value| value <= u32::MAX.into());
        let needs = Needs {
            threads: block.into_iter().try_fold(1u64, |threads, size| threads.checked_mul(size.into()))?,
            vgprs: number(Key::VGPRS)?,
            agprs: number(Key::AGPRS).unwrap_or(0),
            sgprs: number(Key::SGPRS).unwrap_or(0),
            lds_bytes: number(Key::LDS_BYTES).unwrap_or(0) + number(Key::SHARED_BYTES).unwrap_or(0),
        };
        unit.occupancy(needs)
    }
}

impl Unit {
    fn occupancy(self, needs: Needs) -> Option<Occupancy> {
        // The vector registers of each lane, the step in which they are handed out, and how many a wave takes.
        let (registers, granule, taken) = match self.target {
            90000..=90009 | 90012 => (256, 4, needs.vgprs.max(needs.agprs)),
            90010 | 90400..=90599 => (512, 8, needs.vgprs + needs.agprs),
            100100..=100199 => (1024, 8, needs.vgprs),
            110000 | 110001 | 110501 | 120000 | 120001 => (1536, 24, needs.vgprs),
            100300..=119999 => (1024, 16, needs.vgprs),
            _ => return None,
        };
        let units = if self.target >= 100000 { 2 } else { 1 };
        let (waves, slots) = (needs.threads.div_ceil(self.wave_size), self.waves_per_simd * SIMDS);
        let blocks_of = |waves_per_simd: u64| waves_per_simd * SIMDS / waves;
        let by_sgprs = SGPRS_BEFORE_RDNA / needs.sgprs.max(1).next_multiple_of(SGPR_GRANULE);
        // Each block of several waves takes one of 16 barriers.
        let by_barriers = if waves > 1 { 16 * units } else { slots };
        let limits = [
            (Resource::BlockSize, blocks_of(self.waves_per_simd).min(by_barriers)),
            (Resource::Vgprs, blocks_of(registers / taken.max(1).next_multiple_of(granule))),
            (
                Resource::Lds,
                self.lds_bytes.saturating_mul(units).checked_div(needs.lds_bytes).unwrap_or(slots),
            ),
            (Resource::Sgprs, if units == 1 { blocks_of(by_sgprs) } else { slots }),
        ];
        let (resource, blocks) = limits.into_iter().min_by_key(|&(_, blocks)| blocks)?;
        // A kernel that ran did fit, so otherwise the figures are not what they are taken for.
        (blocks > 0).then(|| Occupancy {
            share: (blocks * waves) as f64 / slots as f64,
            limited_by: (blocks * waves < slots).then_some(resource),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Resource::*;
    use super::*;

    #[test]
    fn the_scarcest_resource_decides() {
        let mi300 = Unit { target: 90402, wave_size: 64, waves_per_simd: 8, lds_bytes: 64 << 10 };
        let rdna3 = Unit { target: 110000, wave_size: 32, waves_per_simd: 16, lds_bytes: 64 << 10 };
        let light = Needs { threads: 256, vgprs: 32, sgprs: 32, ..Needs::default() };
        for (unit, needs, share, limited_by) in [
            (mi300, light, 1.0, None),
            (mi300, Needs { vgprs: 128, agprs: 128, ..light }, 0.25, Some(Vgprs)),
            (mi300, Needs { sgprs: 112, ..light }, 0.875, Some(Sgprs)),
            (mi300, Needs { lds_bytes: 20 << 10, ..light }, 0.375, Some(Lds)),
            (mi300, Needs { threads: 768, ..light }, 0.75, Some(BlockSize)),
            (rdna3, Needs { vgprs: 96, ..light }, 1.0, None),
            (rdna3, Needs { vgprs: 192, ..light }, 0.5, Some(Vgprs)),
        ] {
            assert_eq!(unit.occupancy(needs), Some(Occupancy { share, limited_by }));
        }
        assert_eq!(Unit { target: 130000, ..mi300 }.occupancy(light), None);
    }
}
