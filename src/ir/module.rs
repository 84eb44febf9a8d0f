//! What the functions of one compilation share: each other, constant data and source locations.

use super::{Cause, Effects, Fault, Function, Handlers, Message, Op, Part, Provenance, Searched, Value};
use crate::diag::{Problem, Result, Span};
use crate::types::{Def, Interner, Memo, Method, Ty, TyList, Types};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FuncId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct GlobalId(pub u32);

/// A statement of a method, and the calls that it was inlined through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Loc(u32);

impl Loc {
    pub const NONE: Loc = Loc(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub method: Method,
    /// In the IL.
    pub offset: u32,
    pub inlined_at: Loc,
}

/// Constant data in the satellite.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Global {
    pub name: Rc<str>,
    pub ty: Ty,
    /// The number of elements, if it is an array.
    pub count: Option<u32>,
    /// A string's characters run on past the size of its type.
    pub bytes: Vec<u8>,
    /// The constants that stand at some offsets in place of the 8 bytes there.
    pub links: BTreeMap<u32, Op>,
    pub in_constant_memory: bool,
}

/// What a function does with the memory that the pointers in one value lead to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub reads: bool,
    pub writes: bool,
    /// Stores the pointers, or otherwise loses track of them.
    pub captures: bool,
    pub returns: bool,
    /// Hands the pointers to the threads of a parallel loop.
    pub shares: bool,
    /// Reads or writes through pointers that it loaded from that memory.
    pub reads_deep: bool,
    pub writes_deep: bool,
    /// Loses track of such a loaded pointer, or returns it.
    pub captures_deep: bool,
    /// Stores a pointer into that memory, at any depth.
    pub links: bool,
    /// The same, where null and constants count too.
    pub repoints: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub effects: Effects,
    pub params: Vec<Usage>,
    /// Whether it or a callee has a loop, parallel or not, or is recursive.
    pub loops: bool,
    /// Whether it or a callee may reach memory that the arguments do not lead to, or must see it in order.
    pub is_opaque: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Whether indices, null references, casts and divisors are checked.
    pub checked: bool,
    pub host: HostTraits,
    pub target: Target,
}

/// The kind of machine that loops are scheduled for. The CPU flavor can run either schedule, so tests need no GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Gpu,
    Cpu,
}

/// What the runtime library that will launch the kernels can do. `abi` knows the libraries; the rest asks only this.
#[derive(Clone, Copy, Debug)]
pub struct HostTraits {
    /// Otherwise a static field must be a constant, or a symbol that the host code sets.
    pub sends_statics: bool,
    pub sends_empty_as_null: bool,
    /// Whether it looks at the classes and delegates that a call passes, and can refuse them before the launch.
    pub inspects_arguments: bool,
    /// Whether an array that is marked `[Out]` is uploaded if the kernel reads it.
    pub uploads_what_is_read: bool,
    /// Otherwise the satellite itself formats what a kernel prints.
    pub formats_text: bool,
    /// Whether the override of an entry point is one too.
    pub inherits_entry_points: bool,
    /// Whether `AtomicExpr.apply` gives the new value, and not the old.
    pub atomic_apply_gives_new: bool,
    /// Completes a problem whose reason says what the library cannot do, with its name and a way round it.
    pub blame: fn(Problem) -> Problem,
}

#[derive(Clone, Default)]
struct Entry {
    method: Option<Method>,
    /// Those that the method is lifted for.
    handlers: Option<Rc<Handlers>>,
    body: Option<Rc<Function>>,
    summary: Option<Rc<Summary>>,
    /// Kept from when they are first asked for, since the call graph is walked after every pass.
    callees: Option<Rc<[FuncId]>>,
    /// Whether the body is newer than the summary.
    is_stale: bool,
}

pub struct Module<'a> {
    pub types: &'a Types<'a>,
    pub options: Options,
    pub provenance: Provenance,
    functions: RefCell<Vec<Entry>>,
    declared: Memo<Method, FuncId>,
    declared_under: Memo<(Method, Rc<Handlers>), FuncId>,
    clauses: Interner<Searched>,
    searches: Memo<Vec<Searched>, FuncId>,
    filters: Memo<Searched, (FuncId, Vec<Ty>)>,
    warnings: RefCell<Vec<(Loc, Problem)>>,
    globals: RefCell<Vec<Rc<Global>>>,
    literals: Memo<Global, GlobalId>,
    faults: Memo<(Cause, Ty, String, TyList), Rc<Fault>>,
    places: Interner<Place>,
    statements: Memo<Def, Rc<[(u32, Span)]>>,
}

impl<'a> Module<'a> {
    pub fn new(types: &'a Types<'a>, options: Options) -> Module<'a> {
        let (provenance, functions, declared, globals, literals, faults, places, statements) = Default::default();
        let (declared_under, clauses, searches, filters, warnings) = Default::default();
        Module {
            types,
            options,
            provenance,
            functions,
            declared,
            declared_under,
            clauses,
            searches,
            filters,
            warnings,
            globals,
            literals,
            faults,
            places,
            statements,
        }
    }

    fn add_entry(&self, entry: Entry) -> FuncId {
        let mut functions = self.functions.borrow_mut();
        functions.push(entry);
        FuncId(functions.len() as u32 - 1)
    }

    /// The function for a method, which need not have a body yet.
    pub fn declare(&self, method: Method) -> FuncId {
        self.declared.get(method, || self.add_entry(Entry { method: Some(method), ..Entry::default() }))
    }

    /// The function for a method that is called under handlers.
    pub fn declare_under(&self, method: Method, handlers: &Rc<Handlers>) -> FuncId {
        if handlers.is_empty() {
            return self.declare(method);
        }
        let entry = || Entry { method: Some(method), handlers: Some(handlers.clone()), ..Entry::default() };
        self.declared_under.get((method, handlers.clone()), || self.add_entry(entry()))
    }

    pub fn handlers(&self, id: FuncId) -> Rc<Handlers> {
        thread_local!(static NONE: Rc<Handlers> = Rc::default());
        self.functions.borrow()[id.0 as usize].handlers.clone().unwrap_or_else(|| NONE.with(Rc::clone))
    }

    /// What tells a clause from the others at run time. It is not 0.
    pub fn clause_number(&self, clause: Searched) -> u32 {
        self.clauses.intern(clause) + 1
    }

    /// The function that runs the filters among these clauses.
    pub fn search_among(&self, clauses: &[Searched], build: impl FnOnce() -> FuncId) -> FuncId {
        self.searches.get(clauses.to_vec(), build)
    }

    /// The function that is only this clause's filter, and the types of its parameters.
    pub fn filter_of(&self, clause: Searched, lift: impl FnOnce() -> Function) -> (FuncId, Vec<Ty>) {
        self.filters.get(clause, || {
            let func = lift();
            let parameters = func.params().iter().map(|&param| func[param].ty).collect();
            (self.add(func), parameters)
        })
    }

    /// Keeps a warning about a statement, for if a kernel turns out to have some of that.
    pub fn warn_if_reached(&self, loc: Loc, problem: Problem) {
        self.warnings.borrow_mut().push((loc, problem));
    }

    pub fn take_warnings(&self) -> Vec<(Loc, Problem)> {
        self.warnings.take()
    }

    /// Adds a function that is no method's own.
    pub fn add(&self, function: Function) -> FuncId {
        self.add_entry(Entry { body: Some(Rc::new(function)), is_stale: true, ..Entry::default() })
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = FuncId> + use<> {
        (0..self.functions.borrow().len() as u32).map(FuncId)
    }

    pub fn method(&self, id: FuncId) -> Option<Method> {
        self.functions.borrow()[id.0 as usize].method
    }

    pub fn body(&self, id: FuncId) -> Option<Rc<Function>> {
        self.functions.borrow()[id.0 as usize].body.clone()
    }

    /// A function of the closed world, all of which have bodies.
    pub fn function(&self, id: FuncId) -> Rc<Function> {
        self.body(id).expect("a reachable function has a body")
    }

    pub fn define(&self, id: FuncId, function: Function) {
        let entry = &mut self.functions.borrow_mut()[id.0 as usize];
        (entry.body, entry.callees, entry.is_stale) = (Some(Rc::new(function)), None, true);
    }

    /// What a function's instructions call, in their order.
    pub fn callees(&self, id: FuncId) -> Rc<[FuncId]> {
        let Entry { body, callees, .. } = &mut self.functions.borrow_mut()[id.0 as usize];
        let find = || {
            let func = body.as_ref().expect("a reachable function has a body");
            func.insts().flat_map(|inst| func[inst].op.callees()).copied().collect()
        };
        callees.get_or_insert_with(find).clone()
    }

    /// Changes a copy of a function, so that the old one can be read meanwhile. Its summary is renewed after the pass.
    pub fn edit<T>(&self, id: FuncId, change: impl FnOnce(&mut Function) -> T) -> T {
        let mut function = Function::clone(&self.function(id));
        let result = change(&mut function);
        self.define(id, function);
        result
    }

    pub fn summary(&self, id: FuncId) -> Option<Rc<Summary>> {
        self.functions.borrow()[id.0 as usize].summary.clone()
    }

    pub fn set_summary(&self, id: FuncId, summary: Summary) {
        self.functions.borrow_mut()[id.0 as usize].summary = Some(Rc::new(summary));
    }

    /// Whether a function has been defined or edited since this was last asked.
    pub fn take_stale(&self, id: FuncId) -> bool {
        std::mem::take(&mut self.functions.borrow_mut()[id.0 as usize].is_stale)
    }

    pub fn effects_of(&self, id: FuncId) -> Effects {
        self.summary(id).map_or(Effects::UNKNOWN, |summary| summary.effects)
    }

    pub fn effects(&self, op: &Op) -> Effects {
        op.callees().iter().fold(op.own_effects(), |effects, &callee| effects | self.effects_of(callee))
    }

    /// Adds data that has an identity of its own.
    pub fn add_global(&self, global: Global) -> GlobalId {
        let mut globals = self.globals.borrow_mut();
        globals.push(Rc::new(global));
        GlobalId(globals.len() as u32 - 1)
    }

    /// Adds data that can be shared with its equals.
    pub fn literal(&self, global: Global) -> GlobalId {
        self.literals.get(global.clone(), || self.add_global(global))
    }

    pub fn global(&self, id: GlobalId) -> Rc<Global> {
        self.globals.borrow()[id.0 as usize].clone()
    }

    /// An object whose fields start with these bytes and are zero after them.
    pub fn object_literal(&self, name: &str, class: Ty, fields: &[u8]) -> GlobalId {
        let ty = self.types.image(class);
        let mut bytes = [&[0; 8], fields].concat();
        bytes.resize(bytes.len().max(self.types.size(ty) as usize), 0);
        let links = [(0, Op::TypeId(class))].into();
        self.literal(Global { name: name.into(), ty, count: None, bytes, links, in_constant_memory: false })
    }

    pub fn string_literal(&self, units: &[u16]) -> GlobalId {
        let text = units.iter().chain(&[0]).flat_map(|unit| unit.to_le_bytes());
        let fields: Vec<u8> = (units.len() as u32).to_le_bytes().into_iter().chain(text).collect();
        self.object_literal("text", self.types.string, &fields)
    }

    /// The text of a value that is a constant string.
    pub fn string(&self, func: &Function, value: Value) -> Option<String> {
        let Op::Global(id) = func[func.uncast(value)].op else { return None };
        self.string_units(id).map(|units| String::from_utf16_lossy(&units))
    }

    pub fn string_units(&self, id: GlobalId) -> Option<Vec<u16>> {
        let global = self.global(id);
        (self.types.class_of_image(global.ty) == Some(self.types.string)).then(|| {
            let length = super::eval::from_bytes(Ty::U32, &global.bytes[8..]) as usize;
            global.bytes[12..].as_chunks().0.iter().take(length).map(|&unit| u16::from_le_bytes(unit)).collect()
        })
    }

    /// A `System.<exception>` whose text has a `{}` for each value. Checked code has the same few at every access.
    pub fn fault(&self, cause: Cause, exception: &str, text: &str, value_types: &[Ty]) -> Result<Rc<Fault>> {
        let exception = self.types.system(exception, &[])?;
        Ok(self.faults.get((cause, exception, text.into(), self.types.list(value_types)), || {
            let message =
                if text.is_empty() { Message::new([Part::Unknown]) } else { Message::with_holes(text, value_types) };
            // None of our checks stands for one of .NET's with this class.
            let can_be_caught = !self.types.is(exception, "System.NotSupportedException");
            Rc::new(Fault { can_be_caught, ..Fault::new(cause, exception, message) })
        }))
    }

    pub fn loc(&self, place: Place) -> Loc {
        Loc(self.places.intern(place) + 1)
    }

    pub fn place(&self, loc: Loc) -> Option<Place> {
        loc.0.checked_sub(1).map(|id| self.places.get(id))
    }

    /// From the innermost method outwards.
    pub fn places(&self, loc: Loc) -> impl Iterator<Item = Place> {
        std::iter::successors(self.place(loc), |place| self.place(place.inlined_at))
    }

    /// Where each statement of a method starts in its IL, in order; empty without a PDB.
    pub fn statements(&self, method: Def) -> Rc<[(u32, Span)]> {
        let read = || self.types.assembly(method).pdb.as_ref().map(|pdb| pdb.sequence_points(method.row()));
        self.statements.get(method, || read().unwrap_or_default().into())
    }

    pub fn span(&self, place: Place) -> Option<Span> {
        let statements = self.statements(place.method.def);
        let after = statements.partition_point(|(offset, _)| *offset <= place.offset);
        statements.get(after.saturating_sub(1)).map(|(_, span)| span.clone())
    }

    /// The innermost place that is in the user's own code.
    pub fn user_place(&self, loc: Loc) -> Option<Place> {
        let written =
            |place: &Place| !self.types.is_library(place.method.owner) && !self.is_compiler_helper(place.method);
        self.places(loc).find(written)
    }

    /// A method that the C# compiler adds to assemblies, as part of its own library.
    pub fn is_compiler_helper(&self, method: Method) -> bool {
        self.types.is(method.owner, "<PrivateImplementationDetails>")
    }

    pub fn start_of(&self, method: Method) -> Loc {
        self.loc(Place { method, offset: 0, inlined_at: Loc::NONE })
    }
}
