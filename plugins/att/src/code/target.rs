//! GPU targets, as a code object's ELF header names them.

/// `EF_AMDGPU_MACH`, name, and the first LLVM release whose disassembler handles it.
const TARGETS: &[(u32, &str, u32)] = &[
    (0x2c, "gfx900", 14),
    (0x2d, "gfx902", 14),
    (0x2e, "gfx904", 14),
    (0x2f, "gfx906", 14),
    (0x30, "gfx908", 14),
    (0x31, "gfx909", 14),
    (0x32, "gfx90c", 14),
    (0x3f, "gfx90a", 14),
    (0x4c, "gfx942", 17),
    (0x4f, "gfx950", 20),
    (0x41, "gfx1100", 16),
    (0x46, "gfx1101", 16),
    (0x47, "gfx1102", 16),
    (0x44, "gfx1103", 16),
    (0x43, "gfx1150", 18),
    (0x4a, "gfx1151", 18),
    (0x55, "gfx1152", 19),
    (0x58, "gfx1153", 20),
    (0x48, "gfx1200", 19),
    (0x4e, "gfx1201", 19),
    (0x51, "gfx9-generic", 19),
    (0x5f, "gfx9-4-generic", 20),
    (0x54, "gfx11-generic", 19),
    (0x59, "gfx12-generic", 19),
];

pub fn name(elf_flags: u32) -> Option<&'static str> {
    TARGETS.iter().find(|target| target.0 == elf_flags & 0xff).map(|target| target.1)
}

/// LLVM aborts the process on a target that it does not know, so it is only given those listed here.
pub fn first_llvm(name: &str) -> Option<u32> {
    TARGETS.iter().find(|target| target.1 == name).map(|target| target.2)
}
