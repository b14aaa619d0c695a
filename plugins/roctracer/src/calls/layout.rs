//! Finds out, by reading HIP's machine code, what HIP does not announce.
//!
//! HIP hands the tracer an uninitialised structure, and afterwards calls two hooks that it reads from the
//! end of it. Their offset follows the largest argument list of the API, so any release can move them, and a
//! wrong guess makes HIP jump through garbage. So the code that follows one call of the callback is traced,
//! without running it, to see which words of the structure it calls.

use crate::runtime::libraries::code_around;
use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
    Register,
};
use std::collections::{HashSet, VecDeque};

const MAX_INSTRUCTIONS: usize = 20_000;
const MAX_STRUCTURE_BYTES: u64 = 1 << 16;
/// The id, the phase, and room for the longest argument list that is decoded.
const MIN_HOOKS_OFFSET: u64 = 16 + super::arguments::MAX_BYTES as u64;

/// The caller's state at a call of the callback, in the order that `callback::entry` pushes it.
#[repr(C)]
pub struct CallSite {
    padding: u64,
    preserved: [u64; 6],
    return_address: u64,
}

const PRESERVED: [Register; 6] =
    [Register::R15, Register::R14, Register::R13, Register::R12, Register::RBX, Register::RBP];

#[derive(Clone, Copy, PartialEq)]
enum Value {
    Unknown,
    Number(u64),
    /// What the structure holds at this offset.
    Word(u64),
}

#[derive(Clone)]
struct Machine {
    address: u64,
    registers: [Value; 16],
    structure: u64,
}

/// The offset of the entry hook, which the exit hook follows; if the code shows both, and reads the id at 0.
///
/// # Safety
/// `site` must lie on the stack of a call that is under way, from a library that stays loaded.
pub unsafe fn hooks_offset(site: &CallSite, structure: u64) -> Option<usize> {
    let mut start = Machine { address: site.return_address, registers: [Value::Unknown; 16], structure };
    for (register, value) in PRESERVED.into_iter().zip(site.preserved) {
        start.set(register, Value::Number(value));
    }
    start.set(Register::RSP, Value::Number(std::ptr::from_ref(site) as u64 + size_of::<CallSite>() as u64));
    // SAFETY: the caller's promise.
    let code = unsafe { code_around(start.address)? };

    let (mut paths, mut seen, mut info) =
        (VecDeque::from([start]), HashSet::new(), InstructionInfoFactory::new());
    let (mut reads_id, mut called) = (false, Vec::new());
    while let Some(mut machine) = paths.pop_front().filter(|_| seen.len() < MAX_INSTRUCTIONS) {
        let Some(instruction) = decode(code, machine.address).filter(|_| seen.insert(machine.address)) else {
            continue;
        };
        if let (FlowControl::IndirectCall, Value::Word(offset)) =
            (instruction.flow_control(), machine.operand(&instruction, 0))
        {
            called.push(offset);
        }
        machine.step(&instruction, &mut info);
        reads_id |= machine.registers.contains(&Value::Word(0));
        paths.extend(
            successors(&instruction)
                .into_iter()
                .flatten()
                .map(|address| Machine { address, ..machine.clone() }),
        );
    }
    called.sort_unstable();
    called.dedup();
    match called[..] {
        [enter, leave] if reads_id && enter >= MIN_HOOKS_OFFSET && leave == enter + 8 => Some(enter as usize),
        _ => None,
    }
}

/// The variable in which `hipRegisterTracerCallback`, at `function`, stores its argument.
///
/// # Safety
/// The function's library must stay loaded.
pub unsafe fn slot_address(function: u64) -> Option<u64> {
    let mut machine = Machine { address: function, registers: [Value::Unknown; 16], structure: 0 };
    machine.set(Register::RDI, Value::Word(0));
    // SAFETY: the caller's promise.
    let code = unsafe { code_around(function)? };
    loop {
        let instruction =
            decode(code, machine.address).filter(|next| next.flow_control() == FlowControl::Next)?;
        let is_store = matches!(instruction.mnemonic(), Mnemonic::Mov | Mnemonic::Xchg)
            && instruction.op0_kind() == OpKind::Memory;
        if is_store && machine.operand(&instruction, 1) == Value::Word(0) {
            return machine.memory_address(&instruction);
        }
        machine.step(&instruction, &mut InstructionInfoFactory::new());
        machine.address = instruction.next_ip();
    }
}

fn decode(code: &[u8], address: u64) -> Option<Instruction> {
    let bytes = code.get(address.checked_sub(code.as_ptr() as u64)? as usize..)?;
    Some(Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode())
        .filter(|decoded| !decoded.is_invalid())
}

/// Calls are stepped over. One that never returns is followed by the next function, which starts by pushing.
fn successors(instruction: &Instruction) -> [Option<u64>; 2] {
    let (next, target) = (Some(instruction.next_ip()), Some(instruction.near_branch_target()));
    let saves_register =
        instruction.mnemonic() == Mnemonic::Push && instruction.op0_register() == Register::RBP;
    match instruction.flow_control() {
        _ if saves_register => [None, None],
        FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall => [next, None],
        FlowControl::ConditionalBranch => [next, target],
        FlowControl::UnconditionalBranch => [target, None],
        _ => [None, None],
    }
}

impl Machine {
    fn get(&self, register: Register) -> Value {
        if register.is_gpr64() { self.registers[register.number()] } else { Value::Unknown }
    }

    fn set(&mut self, register: Register, value: Value) {
        if register.is_gpr() {
            self.registers[register.full_register().number()] =
                if register.is_gpr64() { value } else { Value::Unknown };
        }
    }

    fn memory_address(&self, instruction: &Instruction) -> Option<u64> {
        let displacement = instruction.memory_displacement64();
        match self.get(instruction.memory_base()) {
            _ if instruction.memory_index() != Register::None || instruction.has_segment_prefix() => None,
            _ if instruction.is_ip_rel_memory_operand() => Some(displacement),
            Value::Number(base) => Some(base.wrapping_add(displacement)),
            _ => None,
        }
    }

    fn operand(&self, instruction: &Instruction, index: u32) -> Value {
        match instruction.op_kind(index) {
            OpKind::Register => self.get(instruction.op_register(index)),
            OpKind::Memory => {
                let offset =
                    self.memory_address(instruction).map(|address| address.wrapping_sub(self.structure));
                offset.filter(|&offset| offset < MAX_STRUCTURE_BYTES).map_or(Value::Unknown, Value::Word)
            }
            _ => Value::Unknown,
        }
    }

    /// Follows moves and address arithmetic. Whatever else an instruction writes becomes unknown.
    fn step(&mut self, instruction: &Instruction, info: &mut InstructionInfoFactory) {
        let target = instruction.op0_register();
        let number = |value: Option<u64>| value.map_or(Value::Unknown, Value::Number);
        let shifted = |by: u64| {
            if let Value::Number(old) = self.get(target) {
                Value::Number(old.wrapping_add(by))
            } else {
                Value::Unknown
            }
        };
        match (instruction.mnemonic(), instruction.try_immediate(1)) {
            (Mnemonic::Mov, _) => self.set(target, self.operand(instruction, 1)),
            (Mnemonic::Lea, _) => self.set(target, number(self.memory_address(instruction))),
            (Mnemonic::Add, Ok(amount)) => self.set(target, shifted(amount)),
            (Mnemonic::Sub, Ok(amount)) => self.set(target, shifted(amount.wrapping_neg())),
            (Mnemonic::Call, _) => {
                let scratch = Register::values()
                    .filter(|r| r.is_gpr64() && *r != Register::RSP && !PRESERVED.contains(r));
                scratch.for_each(|register| self.set(register, Value::Unknown));
            }
            _ => {
                let used = info.info(instruction).used_registers().iter();
                let written =
                    used.filter(|used| !matches!(used.access(), OpAccess::Read | OpAccess::CondRead));
                written.for_each(|used| self.set(used.register(), Value::Unknown));
            }
        }
    }
}
