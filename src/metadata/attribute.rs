//! Custom attribute values (ECMA-335 II.23.3).

use super::reader::Reader;
use super::signature::{MethodSig, Primitive, Sig};
use super::{Assembly, Token};
use crate::diag::Result;
use crate::refuse;

#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    Null,
    /// The bits of any primitive or enum.
    Number(u64),
    /// A string, or the name of a type.
    Text(String),
    List(Vec<Argument>),
}

#[derive(Clone, Debug, Default)]
pub struct Attribute {
    pub positional: Vec<Argument>,
    pub named: Vec<(String, Argument)>,
}

impl Attribute {
    /// A setting that can be given by name or as the constructor's argument at `position`.
    pub fn get(&self, name: &str, position: usize) -> Option<&Argument> {
        self.property(name).or(self.positional.get(position))
    }

    pub fn property(&self, name: &str) -> Option<&Argument> {
        self.named.iter().find(|(found, _)| found == name).map(|(_, value)| value)
    }

    pub fn text(&self, name: &str, position: usize) -> Option<&str> {
        self.get(name, position)?.text()
    }

    pub fn number(&self, name: &str, position: usize) -> Option<u64> {
        match self.get(name, position)? {
            Argument::Number(number) => Some(*number),
            _ => None,
        }
    }

    pub(super) fn parse(assembly: &Assembly, constructor: &MethodSig, blob: &[u8]) -> Result<Attribute> {
        let mut reader = Reader::at(blob, 2);
        let mut attribute = Attribute::default();
        for parameter in &constructor.parameters {
            attribute.positional.push(read_value(&mut reader, &shape_of(assembly, parameter)?, 0)?);
        }
        for _ in 0..reader.u16()? {
            reader.u8()?;
            let shape = read_shape(&mut reader, 0)?;
            let name = read_text(&mut reader)?.text().unwrap_or_default().to_owned();
            attribute.named.push((name, read_value(&mut reader, &shape, 0)?));
        }
        Ok(attribute)
    }
}

impl Argument {
    pub fn text(&self) -> Option<&str> {
        match self {
            Argument::Text(text) => Some(text),
            _ => None,
        }
    }
}

enum Shape {
    Number(u32),
    Text,
    Boxed,
    List(Box<Shape>),
}

/// Every enum in the attributes that we read is an `int`, which saves loading the assembly that defines it.
const ENUM: Shape = Shape::Number(4);

fn shape_of(assembly: &Assembly, sig: &Sig) -> Result<Shape> {
    let is_type = |token: Token| assembly.type_name(token) == ("System", "Type");
    Ok(match sig {
        Sig::Primitive(primitive) if *primitive != Primitive::Void => Shape::Number(primitive.size()),
        Sig::System("String") => Shape::Text,
        Sig::System(_) => Shape::Boxed,
        Sig::Named(token, _) if is_type(*token) => Shape::Text,
        Sig::Named(..) => ENUM,
        Sig::Array(element, _) => Shape::List(Box::new(shape_of(assembly, element)?)),
        _ => refuse!(Damaged, "an attribute has an argument of an impossible type"),
    })
}

fn read_shape(reader: &mut Reader, depth: u32) -> Result<Shape> {
    let element = reader.u8()?;
    Ok(match (element, Primitive::from_element(element)) {
        (0x02..=0x0D, Some(primitive)) => Shape::Number(primitive.size()),
        (0x0E | 0x50, _) => Shape::Text,
        (0x51, _) => Shape::Boxed,
        (0x1D, _) if depth == 0 => Shape::List(Box::new(read_shape(reader, 1)?)),
        (0x55, _) => read_text(reader).map(|_| ENUM)?,
        _ => refuse!(Damaged, "an attribute has an argument of an impossible type"),
    })
}

fn read_text(reader: &mut Reader) -> Result<Argument> {
    if reader.rest().first() == Some(&0xFF) {
        return reader.u8().map(|_| Argument::Null);
    }
    Ok(Argument::Text(String::from_utf8_lossy(reader.blob()?).into_owned()))
}

fn read_value(reader: &mut Reader, shape: &Shape, depth: u32) -> Result<Argument> {
    if depth > 16 {
        refuse!(Damaged, "an attribute's argument nests too deep");
    }
    match shape {
        Shape::Number(size) => reader.uint(*size as usize).map(Argument::Number),
        Shape::Text => read_text(reader),
        Shape::Boxed => read_shape(reader, 0).and_then(|shape| read_value(reader, &shape, depth + 1)),
        Shape::List(element) => match reader.u32()? {
            u32::MAX => Ok(Argument::Null),
            count => {
                (0..count).map(|_| read_value(reader, element, depth + 1)).collect::<Result<_>>().map(Argument::List)
            }
        },
    }
}
