//! Checked mode's tests on arrays of references, since a `Circle[]` may be held as a `Shape[]`.
//!
//! Such an array ends in one more field: 0 if its elements are of the type that it is held as, and otherwise the id of
//! their narrower type, or [`UNKNOWN`]. So only conversions write the field, and most tests end at the 0.

use super::{Binary, Builder, Builtin, Compare, Effects, Native, Op, Value};
use crate::diag::Result;
use crate::problem;
use crate::types::{Category, Ty, Types};

/// For a narrower type that has no id. It passes every test. The runtime has the same number.
const UNKNOWN: u64 = i32::MAX as u64;

/// The type that a representation of a reference stands for.
fn declared(types: &Types, ty: Ty) -> Ty {
    match types.as_array(ty) {
        Some((element, rank)) => types.array(declared(types, element), rank),
        None => types.class_of(ty).unwrap_or(ty),
    }
}

fn is_upcast(types: &Types, from: Ty, to: Ty) -> bool {
    types.is_assignable(declared(types, from), declared(types, to)) == Ok(true)
}

impl Builder<'_> {
    /// An array from its data and its lengths.
    pub fn array_of(&mut self, ty: Ty, fields: &[Value]) -> Value {
        let narrower = self.types().narrower_type_field(ty).map(|_| self.zero(Ty::I64));
        self.ins(Op::Aggregate, &[fields, narrower.as_slice()].concat(), ty)
    }

    /// An array as one of its generic interfaces, whose argument tells the element's declared type.
    pub fn box_array(&mut self, array: Value, interface: Ty) -> Option<Value> {
        let types = self.types();
        types.as_array(self.ty(array))?;
        let element =
            *types.arguments(interface).first().filter(|_| types.category(interface) == Some(Category::Interface))?;
        let derived = types.as_array(self.ty(array)).and_then(|(own, _)| types.class_of(own));
        let declared =
            [element].into_iter().chain(derived).map(|element| types.array(element, 1)).find(|&declared| {
                types.repr(declared) == self.ty(array) && types.is_assignable(declared, interface) == Ok(true)
            })?;
        Some(self.box_unless_null(array, declared))
    }

    /// Even a null array gets a box, so that the result is plainly that box or null.
    pub fn box_unless_null(&mut self, array: Value, declared: Ty) -> Value {
        let (is_set, object) = (self.is_set(array), self.types().object_pointer());
        let boxed = self.boxed(array, declared).unwrap_or_else(|problem| self.unsupported(problem, object));
        let (boxed, null) = (self.convert(boxed, object), self.zero(object));
        self.select(is_set, boxed, null)
    }

    fn narrower_type(&mut self, array: Value) -> Option<Value> {
        self.types().narrower_type_field(self.ty(array)).map(|field| self.extract(array, field))
    }

    fn with_narrower_type(&mut self, array: Value, id: Value) -> Value {
        let Some(last) = self.types().narrower_type_field(self.ty(array)) else { return array };
        let mut fields: Vec<_> = (0..last).map(|field| self.extract(array, field)).collect();
        fields.push(id);
        self.ins(Op::Aggregate, &fields, self.ty(array))
    }

    /// Gives a copy of an array the original's type.
    pub fn typed_like(&mut self, copy: Value, original: Value) -> Value {
        self.narrower_type(original).map_or(copy, |id| self.with_narrower_type(copy, id))
    }

    fn element_class(&self, array: Ty) -> Option<Ty> {
        self.types().class_of(self.types().as_array(array)?.0)
    }

    /// The same array, held as another type whose elements have the same size.
    pub fn convert_array(&mut self, array: Value, to: Ty) -> Value {
        let (types, from) = (self.types(), self.ty(array));
        let (element, rank) = types.as_array(to).expect("an array type");
        let mut fields: Vec<_> = (0..=rank).map(|field| self.extract(array, field)).collect();
        fields[0] = self.cast_pointer(fields[0], element);
        let converted = self.array_of(to, &fields);
        let Some(narrower) = self.narrower_type(array) else { return converted };
        let own = match self.element_class(from) {
            Some(class) => self.type_id(class),
            None => self.constant(Ty::I64, UNKNOWN),
        };
        let is_narrower = self.is_set(narrower);
        let mut id = self.select(is_narrower, narrower, own);
        if let Some(class) = self.element_class(to).filter(|_| !is_upcast(types, from, to)) {
            let (wanted, zero) = (self.type_id(class), self.zero(Ty::I64));
            let is_exact = self.compare(Compare::Eq, id, wanted);
            id = self.select(is_exact, zero, id);
        }
        self.with_narrower_type(converted, id)
    }

    /// For an array that may have become a wider type without a conversion, inside a box or another array.
    pub fn forget_exact_type(&mut self, array: Value, when: Value) -> Value {
        let Some(narrower) = self.narrower_type(array) else { return array };
        let (is_exact, unknown) = (self.compare_with(Compare::Eq, narrower, 0), self.constant(Ty::I64, UNKNOWN));
        let forgets = self.binary(Binary::And, is_exact, when);
        let id = self.select(forgets, unknown, narrower);
        self.with_narrower_type(array, id)
    }

    /// What was loaded from an array, with its own type in doubt if that of the array is.
    pub fn as_element_of(&mut self, element: Value, array: Value) -> Value {
        let Some(narrower) = self.narrower_type(array) else { return element };
        let is_narrower = self.is_set(narrower);
        self.forget_exact_type(element, is_narrower)
    }

    /// Whether the elements are known to be of a narrower type, and the id of that. `None` if the array cannot tell.
    pub fn has_narrower_type(&mut self, array: Value) -> Option<(Value, Value)> {
        let id = self.narrower_type(array)?;
        let (is_narrower, is_known) = (self.is_set(id), self.compare_with(Compare::Ne, id, UNKNOWN));
        Some((self.binary(Binary::And, is_narrower, is_known), id))
    }

    fn is_subtype(&mut self, id: Value, of: Value) -> Value {
        let native = Native { builtin: Some(Builtin::IsSubtype), ..Native::new("is_subtype", Effects::NONE) };
        self.ins(Op::Native(native.into()), &[id, of], Ty::BOOL)
    }

    /// Before `(T[])array`, where `to` represents `T[]`.
    pub fn check_array_cast(&mut self, array: Value, to: Ty) -> Result<()> {
        let Some(id) = self.narrower_type(array).filter(|_| !is_upcast(self.types(), self.ty(array), to)) else {
            return Ok(());
        };
        let mut fits = self.compare_with(Compare::Eq, id, UNKNOWN);
        if let Some(class) = self.element_class(to) {
            let wanted = self.type_id(class);
            let is_subtype = self.is_subtype(id, wanted);
            fits = self.binary(Binary::Or, fits, is_subtype);
        }
        let (is_set, misfits) = (self.is_set(array), self.not(fits));
        let fails = self.binary(Binary::And, is_set, misfits);
        let text = format!("The array cannot be cast to {}.", self.types().display(declared(self.types(), to)));
        self.fault_if(fails, "InvalidCastException", &text, &[])
    }

    /// In unchecked mode no array knows a narrower type, so not even a handler can bring this check back.
    fn warn_if_caught_unchecked(&self, array: Value, exception: &str) {
        let (types, Some(handlers)) = (self.types(), &self.handlers) else { return };
        let may_be_narrower = self.element_class(self.ty(array)).is_some_and(|class| !types.is_sealed(class));
        let is_caught = types.system(exception, &[]).is_ok_and(|class| handlers.keeps_check(types, class));
        if is_caught
            && may_be_narrower
            && self.func[array].op != Op::Aggregate
            && !types.is_library(self.func.method.owner)
        {
            let problem = problem!(
                UncheckedHandler,
                "a handler around this would catch an {exception}, but unchecked mode does not test the array's type";
                "catch a narrower class, or build with --checked"
            );
            self.module.warn_if_reached(self.loc, problem);
        }
    }

    /// Before a value becomes an element of an array.
    pub fn check_array_store(&mut self, array: Value, value: Value, exception: &str) -> Result<()> {
        self.warn_if_caught_unchecked(array, exception);
        let Some((is_narrower, id)) = self.has_narrower_type(array) else { return Ok(()) };
        if self.types().class_of(self.ty(value)).is_none() {
            return Ok(());
        }
        let is_set = self.is_set(value);
        let must_test = self.binary(Binary::And, is_narrower, is_set);
        let test = |b: &mut Builder| {
            let class = b.type_of(value);
            let fits = b.is_subtype(class, id);
            let misfits = b.not(fits);
            b.fault_if(misfits, exception, "The array's elements are of a narrower type than this object.", &[])?;
            Ok(b.nothing())
        };
        self.conditional(must_test, test, |b| Ok(b.nothing())).map(drop)
    }

    /// Before a `ref` or a span is made, through which any object could be stored.
    pub fn check_exact_array(&mut self, array: Value) -> Result<()> {
        let Some((is_narrower, _)) = self.has_narrower_type(array) else { return Ok(()) };
        let text = "The array's elements are of a narrower type, so it can give no ref or Span<T> of this one.";
        self.fault_if(is_narrower, "ArrayTypeMismatchException", text, &[])
    }
}
