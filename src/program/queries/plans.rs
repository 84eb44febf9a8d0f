//! Works out the parallel form of a query, from the call that consumes it back to its sources. It changes nothing.

use super::calls::{Family, QueryCall, boxed_array, is_sequence};
use super::overloads::Overloads;
use crate::ir::{Demand, Function, Module, Value};
use crate::types::{Method, Ty};

/// A range of this length stands for one with no end, of which only the start is read.
const MIN_ENDLESS_COUNT: i128 = 1 << 30;

/// An expression over the function's values.
pub enum Part {
    Value(Value),
    Null(Ty),
    Call(Method, Vec<Part>),
    /// An array that one thread fills from a sequence, whose items have this type.
    Enumerated(Value, Ty),
}

pub struct Typed {
    pub part: Part,
    pub ty: Ty,
    /// Whether taking its first items runs the author's code for later ones too, which .NET would not.
    looks_ahead: bool,
    is_endless: bool,
}

/// What planning has learnt of a query.
pub struct Planner<'a> {
    module: &'a Module<'a>,
    overloads: &'a Overloads<'a>,
    func: &'a Function,
    pub demand: Demand,
    pub has_plinq: bool,
    /// Whether it sorts or groups.
    pub is_blocking: bool,
    /// The arrays, lists and other sequences that it reads.
    pub sources: Vec<Value>,
}

impl<'a> Planner<'a> {
    pub fn new(module: &'a Module<'a>, overloads: &'a Overloads<'a>, func: &'a Function) -> Planner<'a> {
        Planner {
            module,
            overloads,
            func,
            demand: Demand::Nothing,
            has_plinq: false,
            is_blocking: false,
            sources: Vec::new(),
        }
    }

    /// `None` if an operator has no parallel form, or a source has no positions.
    pub fn call(&mut self, call: &QueryCall) -> Option<Typed> {
        let mut operands = Vec::new();
        for (position, &(value, ty)) in call.operands.iter().enumerate() {
            operands.push(match position < call.source_count() {
                true => self.source_of(call, value, ty)?,
                false => Typed::new(Part::Value(value), ty),
            });
        }
        let looks_ahead = operands.iter().any(|operand| operand.looks_ahead);
        self.note(call, looks_ahead);
        let name = &*call.name;
        // The call as written stays, and checks its argument.
        if name.starts_with("As") || name.starts_with("With") {
            return operands.into_iter().next();
        }
        // A selector of groups runs for all of them at once.
        let is_on_groups = operands.first().is_some_and(|source| self.is_grouped(source.ty));
        let filters = matches!(name, "Where" | "Distinct" | "DistinctBy") || name == "Select" && is_on_groups;
        let is_endless = match name {
            "Range" | "Repeat" => self.func.range(call.operands[1].0).0 >= MIN_ENDLESS_COUNT,
            "Take" => false,
            _ => operands.iter().take(call.source_count()).all(|source| source.is_endless),
        };
        let stores = |source: &Typed| source.is_endless && self.stores_source(call, source.looks_ahead);
        (!operands.iter().any(stores)).then_some(())?;
        let result = self.operator(call.family, name, operands)?;
        let looks_ahead = filters || looks_ahead && !call.is_blocking() && name != "Reverse";
        Some(Typed { looks_ahead, is_endless, ..result })
    }

    /// Whether its parallel form stores all of a source that .NET reads only as far as it must.
    fn stores_source(&self, call: &QueryCall, has_gaps: bool) -> bool {
        match &*call.name {
            "Distinct" | "DistinctBy" => true,
            "Skip" | "Zip" => has_gaps,
            "Select" | "Where" => has_gaps && self.module.types.is(call.operands[1].1, "System.Func`3"),
            _ => false,
        }
    }

    /// All the items of a query, as an array.
    pub fn gather(&mut self, query: &QueryCall) -> Option<Typed> {
        let items = self.call(query)?;
        self.operator(Family::Linq, "ToArray", vec![items])
    }

    fn note(&mut self, call: &QueryCall, looks_ahead: bool) {
        let name = &*call.name;
        self.has_plinq |= call.family == Family::Plinq;
        self.is_blocking |= call.is_blocking() || call.family == Family::Sort;
        self.sources.extend(call.operands.first().filter(|_| call.family == Family::Sort).map(|&(keys, _)| keys));
        self.demand = self.demand.max(match (call.family, name) {
            // An author who asks for one thread may count on it.
            (Family::Plinq, "WithDegreeOfParallelism") if self.func.range(call.operands[1].0).0 < 2 => Demand::Pure,
            (Family::Plinq, _) | (_, "Range" | "Repeat" | "AsEnumerable" | "ToArray" | "ToList") => Demand::Nothing,
            (_, "Any" | "All") => Demand::Harmless,
            (_, "Take" | "Zip") if looks_ahead => Demand::Harmless,
            _ => Demand::Pure,
        });
    }

    fn is_grouped(&self, query: Ty) -> bool {
        let types = self.module.types;
        types
            .arguments(query)
            .first()
            .is_some_and(|&stage| types.is(stage, &format!("{}.Groups`2", crate::ir::QUERIES)))
    }

    fn source_of(&mut self, reader: &QueryCall, sequence: Value, declared: Ty) -> Option<Typed> {
        let item =
            *self.module.types.arguments(declared).first().filter(|_| is_sequence(self.module.types, declared))?;
        // The items of a covariant sequence have another type than its reader takes them for.
        let fits = |source: &Typed| self.module.types.arguments(source.ty).last() == Some(&item);
        let known = (self.demand, self.sources.len());
        if let Some(source) = self.sequence(sequence).filter(fits) {
            return Some(source);
        }
        (reader.name == "AsParallel" || reader.name.starts_with("Order")).then_some(())?;
        self.demand = known.0;
        self.sources.splice(known.1.., [sequence]);
        let array = Typed::new(Part::Enumerated(sequence, item), self.module.types.array(item, 1));
        self.apply(Family::Linq, "From", vec![array]).ok()
    }

    fn sequence(&mut self, sequence: Value) -> Option<Typed> {
        let (module, value) = (self.module, self.func.uncast(sequence));
        if let Some(call) = QueryCall::at(module, self.func, value).filter(|call| call.is_deferred(module, self.func)) {
            return self.call(&call);
        }
        let object = || Some((value, module.types.class_of(self.func[value].ty)?));
        let (source, ty) = boxed_array(module, self.func, value).or_else(object)?;
        self.sources.push(source);
        self.apply(Family::Linq, "From", vec![Typed::new(Part::Value(source), ty)]).ok()
    }

    fn operator(&self, family: Family, name: &str, operands: Vec<Typed>) -> Option<Typed> {
        // An ordering is sorted by the first operator that does not take it as it is.
        let sorted = |operand| self.apply(Family::Linq, "From", vec![operand]).unwrap_or_else(|mut it| it.remove(0));
        let is_ordering = |it: &Typed| self.module.types.is(it.ty, &format!("{}.Ordering`3", crate::ir::QUERIES));
        let outcome = self.apply(family, name, operands).or_else(|operands| {
            self.apply(
                family,
                name,
                operands.into_iter().map(|it| if is_ordering(&it) { sorted(it) } else { it }).collect(),
            )
        });
        let operands = match outcome {
            Ok(result) => return Some(result),
            Err(operands) => operands,
        };
        let inner = match name {
            "Sum" | "Average" | "Min" | "Max" => "Select",
            "Count" | "LongCount" | "Any" => "Where",
            _ => return None,
        };
        self.apply(family, name, vec![self.apply(family, inner, operands).ok()?]).ok()
    }

    /// Gives the operands back if no overload takes them.
    fn apply(&self, family: Family, name: &str, operands: Vec<Typed>) -> Result<Typed, Vec<Typed>> {
        let declared: Vec<_> = operands.iter().map(|operand| operand.ty).collect();
        let found = self.overloads.find(family, name, &declared);
        let Some((method, signature)) = found.and_then(|it| Some((it, self.module.types.signature(it).ok()?))) else {
            return Err(operands);
        };
        let nulls = signature.parameters[declared.len()..].iter().map(|&ty| Part::Null(ty));
        let parts = operands.into_iter().map(|operand| operand.part).chain(nulls).collect();
        Ok(Typed::new(Part::Call(method, parts), signature.result))
    }
}

impl Typed {
    fn new(part: Part, ty: Ty) -> Typed {
        Typed { part, ty, looks_ahead: false, is_endless: false }
    }
}
