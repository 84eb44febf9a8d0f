//! Finds a `ref` parameter that is used as the start of several values, as by `MemoryMarshal.CreateSpan`. The runtime
//! can send only the one value, since nothing tells it what the reference points into.
//!
//! The pointer is followed forwards with its offset. A step of unknown size leaves the value, unless it is a step among
//! the parts of a struct, as in an inline array.

use super::Users;
use crate::ir::{Binary, Builtin, Compare, FuncId, Function, Loc, Module, Op, Value};
use rustc_hash::FxHashSet;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Pointer {
    value: Value,
    /// The field of `value` that is the pointer, as in a span.
    field: Option<u32>,
    /// In bytes. All that lie outside the referenced value count as its size.
    offset: i64,
}

struct Search<'a> {
    module: &'a Module<'a>,
    size: i64,
    is_scalar: bool,
    seen: FxHashSet<(FuncId, Pointer)>,
    /// Each with the calls that lead to it, innermost first.
    work: Vec<(FuncId, Pointer, Vec<Loc>)>,
}

/// An access beyond the value that a parameter refers to, and the calls that lead to it.
pub fn find_overrun(module: &Module, kernel: FuncId, param: Value) -> Option<Vec<Loc>> {
    let types = module.types;
    let referent = types.pointee(module.function(kernel)[param].ty)?;
    let (size, is_scalar) = (types.size(referent).into(), types.is_scalar(referent));
    let mut search = Search { module, size, is_scalar, seen: FxHashSet::default(), work: Vec::new() };
    search.work.push((kernel, Pointer { value: param, field: None, offset: 0 }, Vec::new()));
    while let Some((id, start, calls)) = search.work.pop() {
        if let Some(loc) = search.follow(id, start, &calls) {
            return Some([&[loc], &calls[..]].concat());
        }
    }
    None
}

impl Search<'_> {
    fn follow(&mut self, id: FuncId, start: Pointer, calls: &[Loc]) -> Option<Loc> {
        if self.seen.contains(&(id, start)) {
            return None;
        }
        let (module, func) = (self.module, self.module.function(id));
        let (users, mut pointers) = (Users::new(module, &func), vec![start]);
        while let Some(pointer) = pointers.pop() {
            if !self.seen.insert((id, pointer)) {
                continue;
            }
            pointers.extend(users.passed_to(pointer.value).map(|value| Pointer { value, ..pointer }));
            for (inst, position) in users.of(pointer.value).flatten() {
                if pointer.field.is_none() && pointer.offset + self.bytes_accessed(&func, inst, position) > self.size {
                    return Some(func[inst].loc);
                }
                pointers.extend(self.derived(&func, &users, pointer, inst, position));
                if let Some((callee, first_operand, first_param)) = func[inst].op.binding()
                    && let Some(index) = position.checked_sub(first_operand)
                {
                    let value = module.function(callee).params()[index + first_param];
                    self.work.push((callee, Pointer { value, ..pointer }, [&[func[inst].loc], calls].concat()));
                }
            }
        }
        None
    }

    /// How far an instruction reads or writes from one of its operands; 0 if it does not.
    fn bytes_accessed(&self, func: &Function, inst: Value, position: usize) -> i64 {
        let args = &func[inst].args;
        let pointee_size = |pointer: Value| {
            self.module.types.pointee(func[pointer].ty).map_or(0, |pointee| self.module.types.size(pointee).into())
        };
        match &func[inst].op {
            Op::Load(_) | Op::Store(_) if position == 0 => pointee_size(args[0]),
            Op::Native(native) if matches!(native.builtin, Some(Builtin::MoveBytes | Builtin::FillBytes)) => {
                let is_pointer = self.module.types.pointee(func[args[position]].ty).is_some();
                let unknown = self.unknown_step(pointee_size(func.uncast(args[position]))) + 1;
                args.last().and_then(|&count| func.bits(count)).map_or(unknown, |count| count.min(1 << 32) as i64)
                    * i64::from(is_pointer)
            }
            Op::Native(native) if matches!(native.builtin, Some(Builtin::Atomic(_))) && position == 0 => {
                pointee_size(args[0])
            }
            _ => 0,
        }
    }

    /// The pointer in an instruction's result, if there is one.
    fn derived(&self, func: &Function, users: &Users, from: Pointer, inst: Value, position: usize) -> Option<Pointer> {
        let (types, args) = (self.module.types, &func[inst].args);
        let same = Pointer { value: inst, ..from };
        let moved = |step: i64| {
            let offset = from.offset.saturating_add(step);
            let is_inside = from.offset < self.size && (0..self.size).contains(&offset);
            Pointer { offset: if is_inside { offset } else { self.size }, ..same }
        };
        let step = |count: Value, stride: i64| match largest_value(func, users, count) {
            Some(count) => count.saturating_mul(stride),
            None => self.unknown_step(stride),
        };
        Some(match (&func[inst].op, from.field) {
            (Op::Select, _) if position > 0 => same,
            (&Op::Extract(index), Some(field)) if index == field => Pointer { field: None, ..same },
            (_, Some(_)) => return None,
            (Op::Convert, _) => same,
            (&Op::FieldAddress(field), _) => moved(types.field(field).offset.into()),
            (Op::Index, _) if position == 0 => moved(step(args[1], types.size(types.pointee(func[inst].ty)?).into())),
            (Op::Binary(Binary::Add | Binary::AddExact), _) => moved(step(args[1 - position], 1)),
            (Op::Aggregate, _) if !self.is_span_that_fits(func, inst, from.offset) => {
                Pointer { field: Some(position as u32), ..same }
            }
            (&Op::Call(callee), _) if func[inst].ty == func[from.value].ty => {
                self.module.summary(callee)?.params[position].returns.then_some(same)?
            }
            _ => return None,
        })
    }

    fn unknown_step(&self, stride: i64) -> i64 {
        if self.is_scalar || stride >= self.size { self.size } else { 0 }
    }

    fn is_span_that_fits(&self, func: &Function, aggregate: Value, offset: i64) -> bool {
        let (types, data) = (self.module.types, &func[aggregate]);
        let is_span = ["System.Span`1", "System.ReadOnlySpan`1"].iter().any(|name| types.is(data.ty, name));
        let &[start, length] = &data.args[..] else { return false };
        let stride = types.pointee(func[start].ty).map(|element| i64::from(types.size(element)));
        is_span && stride.zip(func.bits(length)).is_some_and(|(stride, n)| offset + stride * n as i64 <= self.size)
    }
}

/// A constant, or the last value of a counter that is compared only with constants.
fn largest_value(func: &Function, users: &Users, mut value: Value) -> Option<i64> {
    while func[value].op == Op::Convert {
        value = func[value].args[0];
    }
    if let Some(bits) = func.bits(value) {
        return Some(bits as i64);
    }
    let limits = users.of(value).flatten().filter_map(|(inst, position)| match func[inst].op {
        Op::Compare(compare) => {
            let compare = if position == 0 { compare } else { compare.swapped() };
            let excludes_limit = matches!(compare, Compare::Lt | Compare::Ge);
            let limit = func.bits(func[inst].args[1 - position]).filter(|&limit| limit as i64 > 0);
            Some(limit.filter(|_| !compare.is_equality()).map(|limit| limit as i64 - i64::from(excludes_limit)))
        }
        _ => None,
    });
    limits.collect::<Option<Vec<_>>>()?.into_iter().max()
}
