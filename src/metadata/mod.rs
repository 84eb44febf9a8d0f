//! Reads .NET assemblies and their portable PDBs. No other module sees dotnetdll.
//!
//! Input is untrusted. [`Token`]s from outside are checked with [`Assembly::check`], after which row accessors cannot
//! fail; a bad heap index reads as empty. Signatures and IL are decoded here, with bounded counts and depth.

mod assembly;
mod attribute;
mod il;
mod image;
mod loader;
mod pdb;
mod reader;
mod resources;
mod signature;

pub use assembly::{Assembly, FieldRow, MemberRefRow, MethodRow, ParamRow, TypeRow, TypeScope};
pub use attribute::{Argument, Attribute};
pub use il::{Body, Clause, ClauseKind, Condition, Il, Instruction, Operator, Overflow};
pub use image::is_guarding;
pub use loader::{AssemblyId, Loader};
pub use signature::{MethodSig, Primitive, Sig};

/// A table and a row in it. Rows start at 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Token(pub u32);

impl Token {
    pub const TYPE_REF: u8 = 0x01;
    pub const TYPE_DEF: u8 = 0x02;
    pub const FIELD: u8 = 0x04;
    pub const METHOD_DEF: u8 = 0x06;
    pub const PARAM: u8 = 0x08;
    pub const MEMBER_REF: u8 = 0x0A;
    pub const SIGNATURE: u8 = 0x11;
    pub const PROPERTY: u8 = 0x17;
    pub const TYPE_SPEC: u8 = 0x1B;
    pub const ASSEMBLY: u8 = 0x20;
    pub const METHOD_SPEC: u8 = 0x2B;

    /// A row too large for a token becomes 0, which no check accepts.
    pub fn new(table: u8, row: u32) -> Token {
        Token(u32::from(table) << 24 | if row >> 24 == 0 { row } else { 0 })
    }

    pub fn table(self) -> u8 {
        (self.0 >> 24) as u8
    }

    pub fn row(self) -> u32 {
        self.0 & 0x00FF_FFFF
    }
}
