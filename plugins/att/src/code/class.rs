//! What an instruction looks like in a trace, told from its mnemonic.

use crate::decode::Category;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Emits no token.
    Silent,
    /// Bytes that the disassembler rejects. Their length is unknown, so nothing after them is sure.
    Undecodable,
    Smem,
    Salu,
    Vmem,
    Flat,
    Lds,
    Valu,
    ScaledMatrix,
    Bvh,
    Branch,
    Immediate,
    WaitCount,
    Message,
    Barrier,
    BarrierWait,
}

/// The first prefix that matches decides.
const PREFIXES: &[(Class, &[&str])] = &[
    (Class::ScaledMatrix, &["v_mfma_scale_"]),
    (Class::Valu, &["v_"]),
    (Class::Silent, &["s_delay", "s_wait_alu", "s_wait_dep", "s_set_vgpr", "buffer_nop"]),
    (Class::Branch, &["s_branch", "s_cbranch"]),
    (Class::WaitCount, &["s_waitcnt"]),
    (Class::BarrierWait, &["s_barrier_wait"]),
    (Class::Message, &["s_barrier_", "s_endpgm", "s_sendmsg"]),
    (Class::Barrier, &["s_barrier"]),
    (Class::Salu, &["s_setprio_inc"]),
    (Class::Immediate, &["s_wait", "s_nop", "s_sleep", "s_wakeup", "s_monitor", "s_clause", "s_version"]),
    (Class::Immediate, &["s_setprio", "s_set_inst", "s_setkill", "s_sethalt", "s_setvskip", "s_trap"]),
    (Class::Immediate, &["s_inst_prefetch", "s_icache_inv", "s_incperf", "s_decperf", "s_ttrace"]),
    (Class::Smem, &["s_load", "s_store", "s_buffer", "s_scratch", "s_atomic", "s_atc", "s_prefetch"]),
    (Class::Smem, &["s_dcache", "s_gl1_inv", "s_memtime", "s_memrealtime"]),
    (Class::Salu, &["s_"]),
    (Class::Bvh, &["image_bvh"]),
    (Class::Vmem, &["global_", "scratch_", "buffer_", "tbuffer_", "image_"]),
    (Class::Flat, &["flat_"]),
    (Class::Lds, &["ds_", "lds_"]),
];

impl Class {
    pub fn of(text: &str) -> Self {
        let matching =
            PREFIXES.iter().find(|(_, prefixes)| prefixes.iter().any(|prefix| text.starts_with(prefix)));
        matching.map_or(Class::Silent, |&(class, _)| class)
    }

    /// A bit for each category of record that pairs with the class with no further thought.
    #[inline(always)]
    pub fn usual_categories(self) -> u16 {
        const fn bit(category: Category) -> u16 {
            1 << category as u16
        }
        match self {
            Class::Smem => bit(Category::Smem),
            Class::Salu => bit(Category::Salu),
            Class::Vmem => bit(Category::Vmem) | bit(Category::Flat),
            Class::Flat => bit(Category::Flat),
            // gfx12 reports the LDS stack instructions of ray tracing as BVH.
            Class::Lds => bit(Category::Lds) | bit(Category::Bvh),
            Class::Valu => bit(Category::Valu),
            Class::Bvh => bit(Category::Bvh),
            Class::Branch => bit(Category::BranchNotTaken),
            Class::Immediate | Class::WaitCount | Class::Barrier => bit(Category::Immediate),
            Class::Message => bit(Category::Message),
            Class::Silent | Class::Undecodable | Class::ScaledMatrix | Class::BarrierWait => 0,
        }
    }

    /// The sequencer handles it, so it may appear as an immediate or as a message.
    pub fn is_immediate(self) -> bool {
        matches!(
            self,
            Class::Immediate | Class::WaitCount | Class::Message | Class::Barrier | Class::BarrierWait
        )
    }

    /// From gfx11 on, it appears as an immediate when it has nothing to do.
    pub fn can_be_skipped(self) -> bool {
        matches!(self, Class::Smem | Class::Vmem | Class::Flat | Class::Lds | Class::Valu)
    }
}
