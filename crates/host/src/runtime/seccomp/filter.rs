//! Works out what a seccomp filter would do with a system call, some of whose arguments are unknown.

use libc::sock_filter;
use std::ffi::c_long;

const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;
/// A filter has at most 4,096 instructions, but unknown arguments multiply the ways through them.
const MOST_STEPS: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Allowed,
    /// The call fails with an error.
    Refused,
    /// The process or the thread is killed, or gets SIGSYS.
    Fatal,
}

/// A register or a word of memory; `None` if it depends on what is unknown.
type Word = Option<u32>;

#[derive(Clone, Copy, Default)]
struct State {
    next: usize,
    a: Word,
    x: Word,
    memory: [Word; 16],
}

/// The worst that can come of the call.
pub fn worst_outcome(filter: &[sock_filter], call: c_long, arguments: [Option<u64>; 6]) -> Outcome {
    // The words of the kernel's `seccomp_data`.
    let data = |offset: u32| match offset / 4 {
        0 => Some(call as u32),
        1 => Some(AUDIT_ARCH_X86_64),
        word @ 4..16 => arguments[word as usize / 2 - 2].map(|argument| (argument >> (word % 2 * 32)) as u32),
        _ => None,
    };
    let (mut ways, mut worst) = (vec![State::default()], Outcome::Allowed);
    for _ in 0..MOST_STEPS {
        let Some(mut state) = ways.pop() else { return worst };
        let Some(&sock_filter { code, jt, jf, k }) = filter.get(state.next) else { break };
        let (code, slot) = (u32::from(code), k as usize % 16);
        let operand = if code & libc::BPF_X != 0 { state.x } else { Some(k) };
        let loaded = match code & 0xe0 {
            libc::BPF_IMM => Some(k),
            libc::BPF_ABS => data(k),
            libc::BPF_MEM => state.memory[slot],
            _ => None,
        };
        state.next += 1;
        match code & 7 {
            libc::BPF_LD => state.a = loaded,
            libc::BPF_LDX => state.x = loaded,
            libc::BPF_ST => state.memory[slot] = state.a,
            libc::BPF_STX => state.memory[slot] = state.x,
            libc::BPF_ALU => state.a = state.a.zip(operand).and_then(|(a, b)| calculate(code & 0xf0, a, b)),
            libc::BPF_MISC if code & 0x80 == 0 => state.x = state.a,
            libc::BPF_MISC => state.a = state.x,
            libc::BPF_JMP if code & 0xf0 == libc::BPF_JA => state.next += k as usize,
            libc::BPF_JMP => {
                let holds = state.a.zip(operand).map(|(a, b)| compare(code & 0xf0, a, b));
                if holds.is_none() {
                    ways.push(State { next: state.next + usize::from(jt), ..state });
                }
                state.next += usize::from(if holds == Some(true) { jt } else { jf });
            }
            _ => {
                worst = worst.max(outcome_of(if code & 0x10 != 0 { state.a } else { Some(k) }));
                continue;
            }
        }
        ways.push(state);
    }
    Outcome::Fatal
}

fn calculate(operation: u32, a: u32, b: u32) -> Word {
    match operation {
        libc::BPF_ADD => Some(a.wrapping_add(b)),
        libc::BPF_SUB => Some(a.wrapping_sub(b)),
        libc::BPF_AND => Some(a & b),
        libc::BPF_OR => Some(a | b),
        libc::BPF_XOR => Some(a ^ b),
        libc::BPF_LSH => a.checked_shl(b),
        libc::BPF_RSH => a.checked_shr(b),
        _ => None,
    }
}

fn compare(test: u32, a: u32, b: u32) -> bool {
    match test {
        libc::BPF_JEQ => a == b,
        libc::BPF_JGT => a > b,
        libc::BPF_JGE => a >= b,
        _ => a & b != 0,
    }
}

fn outcome_of(result: Word) -> Outcome {
    match result.map(|result| result & libc::SECCOMP_RET_ACTION_FULL) {
        Some(libc::SECCOMP_RET_ALLOW | libc::SECCOMP_RET_LOG) => Outcome::Allowed,
        Some(libc::SECCOMP_RET_ERRNO | libc::SECCOMP_RET_TRACE | libc::SECCOMP_RET_USER_NOTIF) => {
            Outcome::Refused
        }
        _ => Outcome::Fatal,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use libc::*;

    fn step(code: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
        sock_filter { code: code as u16, jt, jf, k }
    }

    #[test]
    fn an_unknown_argument_takes_the_worse_way() {
        // It refuses `openat`, and kills for executable memory.
        let filter = [
            step(BPF_LD | BPF_ABS, 0, 0, 0),
            step(BPF_JMP | BPF_JEQ, SYS_openat as u32, 6, 0),
            step(BPF_JMP | BPF_JEQ, SYS_mmap as u32, 0, 4),
            step(BPF_LD | BPF_ABS, 32, 0, 0),
            step(BPF_ALU | BPF_AND, PROT_EXEC as u32, 0, 0),
            step(BPF_JMP | BPF_JEQ, 0, 1, 0),
            step(BPF_RET, SECCOMP_RET_TRAP, 0, 0),
            step(BPF_RET, SECCOMP_RET_ALLOW, 0, 0),
            step(BPF_RET, SECCOMP_RET_ERRNO | EPERM as u32, 0, 0),
        ];
        let outcome = |call, third| worst_outcome(&filter, call, [None, None, third, None, None, None]);
        assert_eq!(outcome(SYS_read, None), Outcome::Allowed);
        assert_eq!(outcome(SYS_openat, None), Outcome::Refused);
        assert_eq!(outcome(SYS_mmap, Some(PROT_READ as u64)), Outcome::Allowed);
        assert_eq!(outcome(SYS_mmap, Some(PROT_EXEC as u64)), Outcome::Fatal);
        assert_eq!(outcome(SYS_mmap, None), Outcome::Fatal);
    }
}
