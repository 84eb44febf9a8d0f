//! Text that the host formats: what a kernel prints, and the messages of its exceptions.

use super::{Binary, Builder, Op, Value, Values};
use crate::types::{Field, Ty, Types};
use std::rc::Rc;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Literal(Rc<str>),
    /// The next operand: its declared type, and what follows its index in a composite format, such as `,8:F2`.
    Value(Ty, Rc<str>),
    /// Not text, but an `ArgumentException`'s parameter name. Until it is known, it is the next operand.
    Parameter(Option<Rc<str>>),
    /// Not text, but a field of an exception, with its declared type. It is the next operand. Such parts come last.
    Field(Field, Ty),
    /// One whose value is known: a string, or the bits of a number in decimal.
    KnownField(Field, Rc<str>),
    /// The host's line ending, at the end of what `WriteLine` prints.
    NewLine,
    /// Not text, but the sign that what follows is for the host's trace listeners, and not for its console.
    ToListeners,
    /// Text that we do not know, such as one of .NET's resources.
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Message(pub Rc<[Part]>);

impl Message {
    pub fn new(parts: impl IntoIterator<Item = Part>) -> Message {
        Message(parts.into_iter().collect())
    }

    /// From a format in which each `{}` is a value of the next type.
    pub fn with_holes(format: &str, types: &[Ty]) -> Message {
        let hole = |index: usize| types.get(index).map(|&ty| Part::Value(ty, "".into()));
        Message::new(
            format
                .split("{}")
                .enumerate()
                .flat_map(|(index, text)| [Some(Part::Literal(text.into())), hole(index)])
                .flatten(),
        )
    }

    /// The declared type of each operand; `void` for a parameter name.
    pub fn value_types(&self) -> impl Iterator<Item = Ty> {
        self.0.iter().filter_map(|part| match part {
            Part::Value(ty, _) | Part::Field(_, ty) => Some(*ty),
            Part::Parameter(None) => Some(Ty::VOID),
            _ => None,
        })
    }

    /// Whether its text is the same at any later time. An object that it shows may change.
    fn is_settled(&self, types: &Types) -> bool {
        self.value_types().all(|ty| ty == types.string || !types.holds_pointers(types.repr(ty)))
    }

    /// Its text, and its fields.
    pub fn split(&self) -> (Message, Message) {
        let (fields, text): (Vec<_>, Vec<_>) =
            self.0.iter().cloned().partition(|part| matches!(part, Part::Field(..) | Part::KnownField(..)));
        (Message::new(text), Message::new(fields))
    }

    pub fn has_fields(&self) -> bool {
        matches!(self.0.last(), Some(Part::Field(..) | Part::KnownField(..)))
    }

    pub fn parameter(&self) -> Option<&Rc<str>> {
        self.0.iter().find_map(|part| if let Part::Parameter(name) = part { name.as_ref() } else { None })
    }

    /// As a .NET composite format; `None` if some of it is unknown.
    pub fn format(&self) -> Option<String> {
        let mut indices = 0..;
        let text = |part: &Part| match part {
            Part::Literal(text) => Some(text.replace('{', "{{").replace('}', "}}")),
            Part::Value(_, spec) => Some(format!("{{{}{spec}}}", indices.next()?)),
            Part::Parameter(_) | Part::Field(..) | Part::KnownField(..) | Part::ToListeners => Some(String::new()),
            Part::NewLine => Some("\n".into()),
            Part::Unknown => None,
        };
        self.0.iter().map(text).collect()
    }
}

impl Builder<'_> {
    /// The size of the image of a string with a `long` number of characters: a header, the length, and a final zero too.
    pub fn string_bytes(&mut self, length: Value) -> Value {
        let text = self.binary_with(Binary::Mul, length, 2);
        self.binary_with(Binary::Add, text, 8 + 4 + 2)
    }

    /// The same of a string that exists.
    pub fn bytes_of_string(&mut self, text: Value) -> Value {
        let address = self.field_address(text, Field { owner: self.types().image(self.types().string), index: 0 });
        let length = self.load(address);
        let length = self.convert(length, Ty::I64);
        self.string_bytes(length)
    }

    /// Takes into a message the constant strings, texts and boxes among its values. `None` if there are none.
    pub(super) fn flatten(&mut self, op: &Op, message: &Message, values: &[Value]) -> Option<(Message, Values)> {
        if message.value_types().all(|ty| ty != Ty::VOID && ty.primitive().is_some()) && !message.has_fields() {
            return None;
        }
        let (mut parts, mut kept) = (Vec::new(), Values::new());
        let mut values = values.iter().copied();
        for part in message.0.iter() {
            if *part == Part::Parameter(None) {
                let value = values.next()?;
                let name = self.module.string(self.func, value);
                kept.extend(name.is_none().then_some(value));
                parts.push(Part::Parameter(name.map(Rc::from)));
                continue;
            }
            if let &Part::Field(field, _) = part {
                let value = values.next()?;
                let bits = self.func.bits(value).map(|bits| (bits as i64).to_string());
                match self.module.string(self.func, value).or(bits) {
                    _ if self.func.bits(value) == Some(0) => {}
                    Some(text) => parts.push(Part::KnownField(field, text.into())),
                    None => {
                        parts.push(part.clone());
                        kept.push(value);
                    }
                }
                continue;
            }
            let Part::Value(declared, spec) = part else {
                parts.push(part.clone());
                continue;
            };
            let value = values.next()?;
            let (object, is_reference) = (self.func.uncast(value), self.types().is_reference(*declared));
            let exact = self.exact_type(value).filter(|&exact| is_reference && exact != *declared);
            // A literal cannot hold a lone surrogate, which a real string must keep.
            let is_exact = |text: &String| !matches!(op, Op::Text(_)) || !text.contains(char::REPLACEMENT_CHARACTER);
            match (&self.func[object].op, self.module.string(self.func, value).filter(is_exact), exact) {
                (_, Some(text), _) if spec.is_empty() && is_reference => parts.push(Part::Literal(text.into())),
                (Op::Const(0), ..) if spec.is_empty() && is_reference => {}
                (Op::Text(inner), ..) if spec.is_empty() && inner.is_settled(self.types()) => {
                    parts.extend(inner.0.iter().cloned());
                    kept.extend(self.func[object].args.iter().copied());
                }
                (.., Some(exact)) if exact == self.types().string => {
                    parts.push(Part::Value(exact, spec.clone()));
                    kept.push(self.convert(value, self.types().repr(exact)));
                }
                (.., Some(exact)) if !self.types().is_reference(exact) => {
                    let address = self.field_address(value, Field { owner: self.types().image(exact), index: 0 });
                    parts.push(Part::Value(exact, spec.clone()));
                    kept.push(self.load(address));
                }
                _ => {
                    parts.push(part.clone());
                    kept.push(value);
                }
            }
        }
        (parts != *message.0).then(|| (Message::new(parts), kept))
    }
}
