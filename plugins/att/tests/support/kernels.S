// Kernels for generated thread traces. Their addresses are those of `generator.rs`.

#if defined(__GFX9__)
#define LOAD_SCALAR s_load_dword
#define LOAD_GLOBAL global_load_dword
#else
#define LOAD_SCALAR s_load_b32
#define LOAD_GLOBAL global_load_b32
#endif

#if defined(__GFX12__)
#define WAIT_SCALAR s_wait_kmcnt 0
#define WAIT_GLOBAL s_wait_loadcnt 0
#else
#define WAIT_SCALAR s_waitcnt lgkmcnt(0)
#define WAIT_GLOBAL s_waitcnt vmcnt(0)
#endif

.macro function name, offset
    .text
    .org \offset
    .globl \name
    .protected \name
    .type \name, @function
\name:
.endm

.macro kernel name, offset
    .rodata
    .globl \name\().kd
\name\().kd:
    .zero 64
    function \name, \offset
.endm

kernel _Z5scalePfi, 0
    LOAD_SCALAR s2, s[0:1], 0x0
    WAIT_SCALAR
1:  LOAD_GLOBAL v1, v0, s[0:1]
    WAIT_GLOBAL
#if !defined(__GFX9__)
    s_delay_alu 0
#endif
    v_add_f32 v1, v1, v1
    s_cbranch_scc1 1b
    s_endpgm
.size _Z5scalePfi, . - _Z5scalePfi

kernel caller, 0x100
    s_swappc_b64 s[30:31], s[4:5]
    v_mov_b32 v2, 2
    s_endpgm
.size caller, . - caller

function callee, 0x200
    v_mov_b32 v1, 1
    s_setpc_b64 s[30:31]
.size callee, . - callee

kernel meet, 0x300
#if defined(__GFX12__)
    s_barrier_signal -1
    s_barrier_wait -1
#else
    s_barrier
#endif
    s_nop 0
    v_mov_b32 v1, 1
    s_endpgm
.size meet, . - meet

#if defined(__gfx950__)
kernel matrix, 0x400
    s_nop 0
    .long 0xd3ac0000, 0x00020101, 0xd3ad0800, 0x04020900 // v_mfma_scale_f32_16x16x128_f8f6f4
    s_endpgm
.size matrix, . - matrix
#endif

// At the same place in its page as the first kernel, so that an address alone does not tell them apart.
kernel twin, 0x1000
    v_mov_b32 v1, 1
    s_endpgm
.size twin, . - twin
