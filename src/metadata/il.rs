//! Method bodies (ECMA-335 II.25.4 and partition III), with short forms and opcode families folded together.

use super::Token;
use super::reader::Reader;
use super::signature::Primitive;
use crate::diag::Result;
use crate::refuse;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    DivUnsigned,
    Rem,
    RemUnsigned,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    ShrUnsigned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Eq,
    Ge,
    Gt,
    Le,
    Lt,
}

/// Whether an instruction checks for overflow, and how it then reads its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overflow {
    Wrap,
    Signed,
    Unsigned,
}

/// Branch targets are offsets in the body. `un` means unsigned, or for floats true if unordered; `Eq` with `un` is
/// `bne.un`. A missing `Primitive` stands for an object reference.
#[derive(Clone, Debug, PartialEq)]
pub enum Il {
    Nop,
    LoadArgument(u32),
    ArgumentAddress(u32),
    StoreArgument(u32),
    LoadLocal(u32),
    LocalAddress(u32),
    StoreLocal(u32),
    Null,
    Constant(Primitive, u64),
    String(Token),
    Dup,
    Pop,
    Call(Token),
    CallVirtual(Token),
    CallIndirect(Token),
    NewObject(Token),
    MethodAddress(Token),
    VirtualMethodAddress(Token),
    Return,
    Jump(u32),
    BranchIf {
        truth: bool,
        target: u32,
    },
    BranchCompare {
        condition: Condition,
        un: bool,
        target: u32,
    },
    Switch(Box<[u32]>),
    Leave(u32),
    EndFinally,
    EndFilter,
    Throw,
    Rethrow,
    Binary(Operator, Overflow),
    Compare {
        condition: Condition,
        un: bool,
    },
    Negate,
    Not,
    Convert(Primitive, Overflow),
    ConvertUnsignedToFloat,
    CheckFinite,
    LoadIndirect(Option<Primitive>),
    StoreIndirect(Option<Primitive>),
    LoadObject(Token),
    StoreObject(Token),
    CopyObject(Token),
    InitObject(Token),
    CopyBlock,
    InitBlock,
    LocalAllocate,
    LoadField(Token),
    FieldAddress(Token),
    StoreField(Token),
    LoadStatic(Token),
    StaticAddress(Token),
    StoreStatic(Token),
    NewArray(Token),
    Length,
    LoadElement(Option<Primitive>),
    StoreElement(Option<Primitive>),
    LoadElementOf(Token),
    StoreElementOf(Token),
    ElementAddress(Token),
    Box(Token),
    Unbox(Token),
    UnboxAny(Token),
    CastClass(Token),
    IsInstance(Token),
    LoadToken(Token),
    SizeOf(Token),
    /// Valid, but with no meaning on the device. Holds the construct's name.
    Unsupported(&'static str),
}

#[derive(Clone, Debug)]
pub struct Instruction {
    pub offset: u32,
    pub il: Il,
    pub constrained: Option<Token>,
    pub volatile: bool,
    pub unaligned: bool,
    pub tail: bool,
    /// Of an element's address: nothing is stored through it.
    pub readonly: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClauseKind {
    /// Of this type.
    Catch(Token),
    /// A `catch` whose filter starts at this offset.
    Filter(u32),
    Finally,
    Fault,
}

#[derive(Clone, Debug)]
pub struct Clause {
    pub kind: ClauseKind,
    pub protected: std::ops::Range<u32>,
    pub handler: std::ops::Range<u32>,
}

impl Clause {
    /// The code of its filter, which is empty if it has none.
    pub fn filter(&self) -> std::ops::Range<u32> {
        if let ClauseKind::Filter(start) = self.kind { start..self.handler.start } else { 0..0 }
    }
}

#[derive(Debug)]
pub struct Body {
    pub instructions: Vec<Instruction>,
    /// Inner clauses come first.
    pub clauses: Vec<Clause>,
    pub locals: Option<Token>,
}

impl Body {
    pub(super) fn parse(bytes: &[u8]) -> Result<Body> {
        let mut reader = Reader::new(bytes);
        let first = reader.u8()?;
        let (size, locals, has_sections) = match first & 3 {
            2 => (u32::from(first >> 2), 0, false),
            3 => {
                reader.take(3)?;
                (reader.u32()?, reader.u32()?, first & 8 != 0)
            }
            _ => refuse!(InvalidIl, "the method header is malformed"),
        };
        let mut code = Reader::new(reader.take(size as usize)?);
        let mut instructions = Vec::new();
        while !code.is_empty() {
            instructions.push(read_instruction(&mut code)?);
        }
        let clauses = if has_sections { read_clauses(&mut reader)? } else { Vec::new() };
        Ok(Body { instructions, clauses, locals: (locals != 0).then_some(Token(locals)) })
    }
}

fn read_clauses(reader: &mut Reader) -> Result<Vec<Clause>> {
    reader.position = reader.position.next_multiple_of(4);
    let header = reader.u32()?;
    let fat = header & 0x40 != 0;
    let (count, offset_size, length_size) =
        if fat { ((header >> 8) / 24, 4, 4) } else { ((header >> 8 & 255) / 12, 2, 1) };
    let read = |reader: &mut Reader| {
        let flags = reader.uint(offset_size)?;
        let mut range = || {
            let start = reader.uint(offset_size)? as u32;
            Result::Ok(start..start.saturating_add(reader.uint(length_size)? as u32))
        };
        let (protected, handler) = (range()?, range()?);
        let kind = match (flags, reader.u32()?) {
            (1, start) => ClauseKind::Filter(start),
            (2, _) => ClauseKind::Finally,
            (4, _) => ClauseKind::Fault,
            (_, class) => ClauseKind::Catch(Token(class)),
        };
        Ok(Clause { kind, protected, handler })
    };
    (0..count).map(|_| read(reader)).collect()
}

fn read_instruction(code: &mut Reader) -> Result<Instruction> {
    let offset = code.position as u32;
    let mut instruction = Instruction {
        offset,
        il: Il::Nop,
        constrained: None,
        volatile: false,
        unaligned: false,
        tail: false,
        readonly: false,
    };
    loop {
        let first = code.u8()?;
        let opcode = if first == 0xFE { 0x100 + usize::from(code.u8()?) } else { usize::from(first) };
        match opcode {
            0x112 => instruction.unaligned = code.u8().map(|_| true)?,
            0x113 => instruction.volatile = true,
            0x114 => instruction.tail = true,
            0x116 => instruction.constrained = Some(Token(code.u32()?)),
            0x11E => instruction.readonly = true,
            // `no.` only permits optimisations.
            0x119 => code.u8().map(drop)?,
            _ => return Ok(Instruction { il: read_operation(code, opcode)?, ..instruction }),
        }
    }
}

fn read_operation(code: &mut Reader, opcode: usize) -> Result<Il> {
    use Operator::*;
    use Primitive::*;
    const LOADS: [Primitive; 10] = [I8, U8, I16, U16, I32, U32, I64, NInt, F32, F64];
    const STORES: [Primitive; 6] = [I8, I16, I32, I64, F32, F64];
    const OPERATORS: [Operator; 13] =
        [Add, Sub, Mul, Div, DivUnsigned, Rem, RemUnsigned, And, Or, Xor, Shl, Shr, ShrUnsigned];
    const VARIABLES: [fn(u32) -> Il; 6] =
        [Il::LoadArgument, Il::ArgumentAddress, Il::StoreArgument, Il::LoadLocal, Il::LocalAddress, Il::StoreLocal];
    const FIELDS: [fn(Token) -> Il; 7] = [
        Il::LoadField,
        Il::FieldAddress,
        Il::StoreField,
        Il::LoadStatic,
        Il::StaticAddress,
        Il::StoreStatic,
        Il::StoreObject,
    ];
    let mut token = || code.u32().map(Token);
    Ok(match opcode {
        0x00 | 0x01 => Il::Nop,
        0x02..=0x05 => Il::LoadArgument(opcode as u32 - 0x02),
        0x06..=0x09 => Il::LoadLocal(opcode as u32 - 0x06),
        0x0A..=0x0D => Il::StoreLocal(opcode as u32 - 0x0A),
        0x0E..=0x13 => VARIABLES[opcode - 0x0E](code.u8()?.into()),
        0x109..=0x10E => VARIABLES[opcode - 0x109](code.u16()?.into()),
        0x14 => Il::Null,
        0x15..=0x1E => Il::Constant(I32, (opcode as u64).wrapping_sub(0x16)),
        0x1F => Il::Constant(I32, code.u8()? as i8 as u64),
        0x20 => Il::Constant(I32, code.u32()? as i32 as u64),
        0x21 => Il::Constant(I64, code.uint(8)?),
        0x22 => Il::Constant(F32, code.uint(4)?),
        0x23 => Il::Constant(F64, code.uint(8)?),
        0x25 => Il::Dup,
        0x26 => Il::Pop,
        0x27 => token().map(|_| Il::Unsupported("jmp"))?,
        0x28 => Il::Call(token()?),
        0x29 => Il::CallIndirect(token()?),
        0x2A => Il::Return,
        0x2B..=0x37 => branch(opcode - 0x2B, read_target(code, 1)?),
        0x38..=0x44 => branch(opcode - 0x38, read_target(code, 4)?),
        0x45 => {
            let count = code.u32()? as usize;
            let (steps, _) = code.take(count.saturating_mul(4))?.as_chunks();
            Il::Switch(
                steps.iter().map(|&step| (code.position as u32).wrapping_add(u32::from_le_bytes(step))).collect(),
            )
        }
        0x46..=0x50 => Il::LoadIndirect(LOADS.get(opcode - 0x46).copied()),
        0x51 => Il::StoreIndirect(None),
        0x52..=0x57 => Il::StoreIndirect(Some(STORES[opcode - 0x52])),
        0xDF => Il::StoreIndirect(Some(NInt)),
        0x58..=0x64 => Il::Binary(OPERATORS[opcode - 0x58], Overflow::Wrap),
        0xD6..=0xDB => {
            Il::Binary([Add, Mul, Sub][(opcode - 0xD6) / 2], [Overflow::Signed, Overflow::Unsigned][opcode % 2])
        }
        0x65 => Il::Negate,
        0x66 => Il::Not,
        0x67..=0x6E => Il::Convert([I8, I16, I32, I64, F32, F64, U32, U64][opcode - 0x67], Overflow::Wrap),
        0xD1..=0xD3 => Il::Convert([U16, U8, NInt][opcode - 0xD1], Overflow::Wrap),
        0xE0 => Il::Convert(NUInt, Overflow::Wrap),
        0xB3..=0xBA => Il::Convert([I8, U8, I16, U16, I32, U32, I64, U64][opcode - 0xB3], Overflow::Signed),
        0xD4 | 0xD5 => Il::Convert([NInt, NUInt][opcode - 0xD4], Overflow::Signed),
        0x82..=0x8B => {
            Il::Convert([I8, I16, I32, I64, U8, U16, U32, U64, NInt, NUInt][opcode - 0x82], Overflow::Unsigned)
        }
        0x76 => Il::ConvertUnsignedToFloat,
        0x6F => Il::CallVirtual(token()?),
        0x70 => Il::CopyObject(token()?),
        0x71 => Il::LoadObject(token()?),
        0x72 => Il::String(token()?),
        0x73 => Il::NewObject(token()?),
        0x74 => Il::CastClass(token()?),
        0x75 => Il::IsInstance(token()?),
        0x79 => Il::Unbox(token()?),
        0x7A => Il::Throw,
        0x7B..=0x81 => FIELDS[opcode - 0x7B](token()?),
        0x8C => Il::Box(token()?),
        0x8D => Il::NewArray(token()?),
        0x8E => Il::Length,
        0x8F => Il::ElementAddress(token()?),
        0x90..=0x9A => Il::LoadElement(LOADS.get(opcode - 0x90).copied()),
        0x9B => Il::StoreElement(Some(NInt)),
        0x9C..=0xA2 => Il::StoreElement(STORES.get(opcode - 0x9C).copied()),
        0xA3 => Il::LoadElementOf(token()?),
        0xA4 => Il::StoreElementOf(token()?),
        0xA5 => Il::UnboxAny(token()?),
        0xC2 | 0xC6 => token().map(|_| Il::Unsupported("TypedReference"))?,
        0xC3 => Il::CheckFinite,
        0xD0 => Il::LoadToken(token()?),
        0xDC => Il::EndFinally,
        0xDD => Il::Leave(read_target(code, 4)?),
        0xDE => Il::Leave(read_target(code, 1)?),
        0x100 => Il::Unsupported("__arglist"),
        0x101 => Il::Compare { condition: Condition::Eq, un: false },
        0x102 | 0x103 => Il::Compare { condition: Condition::Gt, un: opcode == 0x103 },
        0x104 | 0x105 => Il::Compare { condition: Condition::Lt, un: opcode == 0x105 },
        0x106 => Il::MethodAddress(token()?),
        0x107 => Il::VirtualMethodAddress(token()?),
        0x10F => Il::LocalAllocate,
        0x111 => Il::EndFilter,
        0x11A => Il::Rethrow,
        0x115 => Il::InitObject(token()?),
        0x117 => Il::CopyBlock,
        0x118 => Il::InitBlock,
        0x11C => Il::SizeOf(token()?),
        0x11D => Il::Unsupported("TypedReference"),
        _ => refuse!(InvalidIl, "unknown opcode {opcode:#04x}"),
    })
}

fn read_target(code: &mut Reader, size: usize) -> Result<u32> {
    let step = if size == 1 { code.u8()? as i8 as u32 } else { code.u32()? };
    Ok((code.position as u32).wrapping_add(step))
}

/// The short and the long branches come in the same order.
fn branch(index: usize, target: u32) -> Il {
    use Condition::*;
    match index {
        0 => Il::Jump(target),
        1 | 2 => Il::BranchIf { truth: index == 2, target },
        _ => Il::BranchCompare { condition: [Eq, Ge, Gt, Le, Lt][(index - 3) % 5], un: index >= 8, target },
    }
}

impl Il {
    /// Where a branch can go, apart from the next instruction.
    pub fn targets(&self) -> &[u32] {
        match self {
            Il::Jump(target) | Il::Leave(target) | Il::BranchIf { target, .. } | Il::BranchCompare { target, .. } => {
                std::slice::from_ref(target)
            }
            Il::Switch(targets) => targets,
            _ => &[],
        }
    }
}
