//! An exception in its two forms: a fault, which is all that the host needs of most, and an object.
//!
//! An object keeps the site and the values of the fault that it stands for, so the host gets the same from either.

use super::{Builder, Cause, Fault, Message, Op, Part, Value};
use crate::types::{EXCEPTION_VALUES, Field, Method, Ty};
use std::rc::Rc;

/// Stands in an exception's field for a string that the device cannot make.
pub const UNKNOWN_TEXT: &str = "(text that a kernel cannot make)";

/// Where a thrown exception says that it comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    Here,
    /// Where it was thrown before, as after `throw;`.
    Kept,
}

impl Builder<'_> {
    /// `new SomeException(...)`, which becomes an object only if it is more than thrown to the host.
    pub fn new_exception(&mut self, constructor: Method, args: &[Value]) -> Value {
        let (types, class) = (self.types(), constructor.owner);
        let is_pure = types.is_library(class) && !types.is(class, "System.AggregateException");
        self.ins(Op::Exception { constructor, is_pure }, args, types.repr(class))
    }

    /// Whether the host gets all of an [`Op::Exception`] from its message and its parameter's name.
    pub fn is_only_text(&self, exception: Value) -> bool {
        let data = &self.func[exception];
        let is_inner = |&arg: &Value| self.types().is_exception(self.ty(arg)) && self.func.bits(arg).is_none();
        matches!(data.op, Op::Exception { is_pure: true, .. }) && !data.args.iter().any(is_inner)
    }

    /// Throws an [`Op::Exception`] whose constructor does not run: the host makes the exception, from its message.
    pub fn throw_as_text(&mut self, exception: Value) -> Value {
        let (Op::Exception { constructor, .. }, args) =
            (self.func[exception].op.clone(), self.func[exception].args.clone())
        else {
            unreachable!("not a new exception")
        };
        let (types, assembly) = (self.types(), self.types().assembly(constructor.def));
        let parameters = &types.signature(constructor).expect("it was called").parameters;
        let text_named = |wanted: &str| {
            let is_named = |at| assembly.parameter(constructor.def.row(), at).is_some_and(|row| row.name == wanted);
            (0..args.len()).find(|&at| parameters[at] == types.string && is_named(at)).map(|at| args[at])
        };
        let only_text = (*parameters == [types.string] && !types.is_library(constructor.owner)).then(|| args[0]);
        let (text, name) = (text_named("message").or(only_text), text_named("paramName"));
        let parts = [text.map_or(Part::Unknown, |_| Part::Value(types.string, "".into()))];
        let message = Message::new(parts.into_iter().chain(name.map(|_| Part::Parameter(None))));
        self.throw_fault(constructor.owner, message, &Vec::from_iter(text.into_iter().chain(name)))
    }

    /// The fault of a `throw` in the source.
    pub fn throw_fault(&mut self, class: Ty, message: Message, values: &[Value]) -> Value {
        let fault = Fault { is_written: true, ..Fault::new(Cause::Thrown, class, message) };
        let always = self.bool(true);
        self.ins(Op::Fault(Rc::new(fault)), &[&[always], values].concat(), Ty::VOID)
    }

    /// The address of a field that an exception's class, or one of its bases, has by this name.
    pub fn exception_field(&mut self, exception: Value, class: Ty, name: &str) -> Value {
        let fields = self.types().fields_of_exception(class);
        let is_it = |&field: &Field| *self.types().field(field).name == *name;
        self.field_address(exception, fields.into_iter().find(is_it).expect("every version of .NET has the field"))
    }

    /// Stores in a field of `Exception` itself.
    pub fn set_in_exception(&mut self, exception: Value, name: &str, value: Value) -> Value {
        let address = self.exception_field(exception, self.types().exception(), name);
        let value = self.convert(value, self.pointee(address));
        self.store(address, value)
    }

    pub fn text_literal(&mut self, text: &str) -> Value {
        self.global(self.module.string_literal(&Vec::from_iter(text.encode_utf16())))
    }

    /// Leaves in an object what the host needs to make its message. `values` are those of the message.
    pub fn keep_message_for_host(&mut self, exception: Value, class: Ty, message: &Message, values: &[Value]) {
        let types = self.types();
        let is_known = |ty: Ty| types.is_printable(ty) || ty == types.string && self.module.options.host.formats_text;
        let fits =
            values.len() <= EXCEPTION_VALUES && message.value_types().all(is_known) && message.format().is_some();
        let (message, values) = if fits { (message.clone(), values) } else { (Message::new([Part::Unknown]), &[][..]) };
        let site = self.ins(Op::Site(Rc::new(Fault::new(Cause::Thrown, class, message))), &[], Ty::I32);
        self.set_in_exception(exception, "site", site);
        for (position, &value) in values.iter().enumerate() {
            let word = self.exception_field(exception, types.exception(), &format!("value{position}"));
            let address = self.cast_pointer(word, self.ty(value));
            self.store(address, value);
        }
    }
}
