//! Signature blobs (ECMA-335 II.23.2). Custom modifiers are dropped.

use super::Token;
use super::reader::Reader;
use crate::diag::Result;
use crate::refuse;

const MAX_DEPTH: u32 = 100;
const MAX_RANK: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Primitive {
    Void,
    Bool,
    Char,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
    NInt,
    NUInt,
}

impl Primitive {
    pub const ALL: [Primitive; 15] = {
        use Primitive::*;
        [Void, Bool, Char, I8, U8, I16, U16, I32, U32, I64, U64, F32, F64, NInt, NUInt]
    };

    pub(super) fn from_element(element: u8) -> Option<Primitive> {
        match element {
            0x01..=0x0D => Some(Primitive::ALL[usize::from(element) - 1]),
            0x18 => Some(Primitive::NInt),
            0x19 => Some(Primitive::NUInt),
            _ => None,
        }
    }

    pub fn size(self) -> u32 {
        [0, 1, 2, 1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 8, 8][self as usize]
    }
}

#[derive(Clone, Debug)]
pub enum Sig {
    Primitive(Primitive),
    /// A type of the `System` namespace that has an element code of its own.
    System(&'static str),
    Named(Token, Vec<Sig>),
    Pointer(Box<Sig>),
    ByRef(Box<Sig>),
    /// The element and the rank.
    Array(Box<Sig>, u32),
    TypeParameter(u32),
    MethodParameter(u32),
    Function(Box<MethodSig>),
}

#[derive(Clone, Debug)]
pub struct MethodSig {
    pub has_this: bool,
    /// False for `__arglist` and for unmanaged calling conventions.
    pub is_managed: bool,
    pub generic_count: u32,
    pub result: Sig,
    pub parameters: Vec<Sig>,
}

impl Sig {
    pub(super) fn parse(blob: &[u8]) -> Result<Sig> {
        read_type(&mut Reader::new(blob), 0)
    }

    /// Skips the byte that says which kind of signature this is.
    pub fn parse_field(blob: &[u8]) -> Result<Sig> {
        read_type(&mut Reader::at(blob, 1), 0)
    }

    /// The locals of a method, or the arguments of a generic one.
    pub(super) fn parse_list(blob: &[u8]) -> Result<Vec<Sig>> {
        read_list(&mut Reader::at(blob, 1), 0)
    }
}

impl MethodSig {
    pub fn parse(blob: &[u8]) -> Result<MethodSig> {
        read_method(&mut Reader::new(blob), 0)
    }
}

fn read_method(reader: &mut Reader, depth: u32) -> Result<MethodSig> {
    let flags = reader.u8()?;
    let generic_count = if flags & 0x10 != 0 { reader.compressed()? } else { 0 };
    let count = reader.count()?;
    let result = read_type(reader, depth)?;
    let parameters = (0..count).map(|_| read_type(reader, depth)).collect::<Result<_>>()?;
    Ok(MethodSig { has_this: flags & 0x20 != 0, is_managed: flags & 0x0F == 0, generic_count, result, parameters })
}

fn read_list(reader: &mut Reader, depth: u32) -> Result<Vec<Sig>> {
    (0..reader.count()?).map(|_| read_type(reader, depth)).collect()
}

fn read_token(reader: &mut Reader) -> Result<Token> {
    let coded = reader.compressed()?;
    let table = [Token::TYPE_DEF, Token::TYPE_REF, Token::TYPE_SPEC, 0][coded as usize & 3];
    Ok(Token::new(table, coded >> 2))
}

fn read_type(reader: &mut Reader, depth: u32) -> Result<Sig> {
    if depth > MAX_DEPTH {
        refuse!(Limit, "a signature nests more than {MAX_DEPTH} deep");
    }
    let inner = |reader: &mut Reader| read_type(reader, depth + 1);
    let element = reader.u8()?;
    if let Some(primitive) = Primitive::from_element(element) {
        return Ok(Sig::Primitive(primitive));
    }
    Ok(match element {
        0x0E => Sig::System("String"),
        0x16 => Sig::System("TypedReference"),
        0x1C => Sig::System("Object"),
        0x0F => Sig::Pointer(Box::new(inner(reader)?)),
        0x10 => Sig::ByRef(Box::new(inner(reader)?)),
        0x11 | 0x12 => Sig::Named(read_token(reader)?, Vec::new()),
        0x13 => Sig::TypeParameter(reader.compressed()?),
        0x1E => Sig::MethodParameter(reader.compressed()?),
        0x1D => Sig::Array(Box::new(inner(reader)?), 1),
        0x14 => {
            let element = inner(reader)?;
            let rank = reader.compressed()?;
            if !(1..=MAX_RANK).contains(&rank) {
                refuse!(Damaged, "an array has rank {rank}");
            }
            // Sizes, then lower bounds: they are not part of the type.
            for _ in 0..2 {
                for _ in 0..reader.count()? {
                    reader.compressed()?;
                }
            }
            Sig::Array(Box::new(element), rank)
        }
        0x15 => {
            reader.u8()?;
            Sig::Named(read_token(reader)?, read_list(reader, depth + 1)?)
        }
        0x1B => Sig::Function(Box::new(read_method(reader, depth + 1)?)),
        0x1F | 0x20 => {
            read_token(reader)?;
            inner(reader)?
        }
        // `pinned`, and the sentinel before variable arguments.
        0x41 | 0x45 => inner(reader)?,
        _ => refuse!(Damaged, "a signature has the unknown element {element:#04x}"),
    })
}
