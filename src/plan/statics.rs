//! Static fields that the host supplies become parameters, of each kernel and of each function on the way to a use.

use super::Static;
use crate::analysis::{Users, reachable};
use crate::ir::{Block, Builder, FuncId, Function, Module, Op, Value};
use crate::opt;
use crate::types::{FieldRef, Ty, authors_name};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxHashMap, FxHashSet};

/// A function that leads to more statics takes a table of their addresses. Otherwise a chain of calls with one static
/// at each level would have a quadratic number of parameters. The table hides what is done with each static, so that
/// all of them count as written.
const MAX_PARAMETERS: usize = 100;

/// How a function gets the statics that it or its callees use.
enum Passing {
    Parameters(IndexSet<FieldRef>),
    Table,
}

struct StaticsPlan<'a> {
    module: &'a Module<'a>,
    /// The statics that each function uses itself.
    own: FxHashMap<FuncId, IndexSet<FieldRef>>,
    by_ref: FxHashMap<FieldRef, bool>,
    passing: FxHashMap<FuncId, Passing>,
    /// The statics in the table. Each caller that makes one fills in those that it has.
    table: IndexSet<FieldRef>,
    /// A function that native code calls takes what is bound to it first.
    bound: FxHashMap<FuncId, usize>,
}

/// Gives each root's new parameters.
pub fn pass_statics(module: &Module, roots: &[FuncId]) -> FxHashMap<FuncId, Vec<Static>> {
    let functions = reachable(module, roots);
    let (own, by_ref, passing, table, bound) = Default::default();
    let mut plan = StaticsPlan { module, own, by_ref, passing, table, bound };
    functions.iter().for_each(|&id| plan.note_uses(id));
    plan.choose_passing(roots, &functions);
    let affected = functions.iter().filter(|id| plan.passing.contains_key(id));
    affected.clone().for_each(|&id| module.edit(id, |func| plan.add_parameters(id, func)));
    affected.for_each(|&id| module.edit(id, |func| opt::clean_up(module, func)));
    let parameters = |root: &FuncId| match plan.passing.get(root)? {
        Passing::Parameters(fields) => {
            Some((*root, fields.iter().map(|&field| Static { field, by_ref: plan.by_ref[&field] }).collect()))
        }
        Passing::Table => unreachable!("the host makes no table"),
    };
    roots.iter().filter_map(parameters).collect()
}

fn callees(func: &Function) -> IndexSet<FuncId> {
    func.insts().flat_map(|inst| func[inst].op.callees()).copied().collect()
}

impl StaticsPlan<'_> {
    fn note_uses(&mut self, id: FuncId) {
        let func = self.module.function(id);
        let users = std::cell::LazyCell::new(|| Users::new(self.module, &func));
        for address in func.operands() {
            if let Op::Static(field) = func[address].op
                && self.own.entry(id).or_default().insert(field)
            {
                let usage = users.trace(address).usage;
                *self.by_ref.entry(field).or_default() |=
                    usage.writes || usage.captures || usage.returns || usage.shares;
            }
        }
        for inst in func.insts() {
            if let Op::Lambda(callee) = func[inst].op {
                self.bound.insert(callee, func[inst].args.len());
            }
        }
    }

    /// `functions` are in the order of callees first.
    fn choose_passing(&mut self, roots: &[FuncId], functions: &[FuncId]) {
        let module = self.module;
        // These sets stop growing just above the limit.
        let mut needs = self.own.clone();
        let mut changed = !needs.is_empty();
        while std::mem::take(&mut changed) {
            for &id in functions {
                let inherited: Vec<_> = callees(&module.function(id))
                    .iter()
                    .filter_map(|callee| needs.get(callee))
                    .flatten()
                    .copied()
                    .collect();
                for field in inherited {
                    let fields = needs.entry(id).or_default();
                    changed |= fields.len() <= MAX_PARAMETERS && fields.insert(field);
                }
            }
        }
        // A table is on one thread's stack, so what other threads or the host start must do without.
        let mut started: FxHashSet<_> = roots.iter().copied().collect();
        for func in functions.iter().filter(|id| needs.contains_key(id)).map(|&id| module.function(id)) {
            let ops = func.insts().map(|inst| &func[inst].op);
            started.extend(ops.filter(|op| !matches!(op, Op::Call(_))).flat_map(Op::callees));
        }
        let used_from = |roots: &[FuncId]| {
            reachable(module, roots).iter().rev().filter_map(|id| self.own.get(id)).flatten().copied().collect()
        };
        let mut with_table = Vec::new();
        for &id in functions {
            let passing = match needs.remove(&id) {
                None => continue,
                Some(fields) if fields.len() <= MAX_PARAMETERS => Passing::Parameters(fields),
                Some(_) if started.contains(&id) => Passing::Parameters(used_from(&[id])),
                Some(_) => {
                    with_table.push(id);
                    Passing::Table
                }
            };
            self.passing.insert(id, passing);
        }
        self.table = used_from(&with_table);
    }

    fn add_parameters(&self, id: FuncId, func: &mut Function) {
        let (types, loc) = (self.module.types, self.module.start_of(func.method));
        let position = self.bound.get(&id).copied().unwrap_or(func.params().len());
        let rest = func[Block::ENTRY].params.split_off(position);
        let callees: Vec<_> = callees(func).iter().filter_map(|callee| self.passing.get(callee)).collect();
        let (supplied, table): (IndexMap<_, _>, _) =
            Builder::insert(self.module, func, Block::ENTRY, 0, loc, |b| match &self.passing[&id] {
                Passing::Parameters(fields) => {
                    let needs_table = callees.iter().any(|passing| matches!(passing, Passing::Table));
                    let is_addressed = |field| needs_table || self.own.get(&id).is_some_and(|own| own.contains(&field));
                    let supplied = fields
                        .iter()
                        .map(|&field| (field, self.take_parameter(b, field, is_addressed(field))))
                        .collect();
                    let table = needs_table.then(|| self.make_table(b, &supplied));
                    (supplied, table)
                }
                Passing::Table => {
                    let table =
                        b.func.add_param(Block::ENTRY, types.pointer(types.pointer(Ty::U8)), Some("statics".into()));
                    let passed = callees.iter().filter_map(|passing| {
                        if let Passing::Parameters(fields) = passing { Some(fields) } else { None }
                    });
                    let fields: IndexSet<_> = self.own.get(&id).into_iter().chain(passed).flatten().copied().collect();
                    (
                        fields.into_iter().map(|field| (field, self.take_from_table(b, table, field))).collect(),
                        Some(table),
                    )
                }
            });
        func[Block::ENTRY].params.extend(rest);
        for &field in self.own.get(&id).into_iter().flatten() {
            let old = func.constant(Op::Static(field), types.pointer(self.type_of(field)));
            func.replace(old, supplied[&field].address.expect("a static that is used has one"));
        }
        for inst in func.insts().collect::<Vec<_>>() {
            match func[inst].op.binding().and_then(|(callee, ..)| self.passing.get(&callee)) {
                Some(Passing::Parameters(fields)) => {
                    func[inst].args.extend(fields.iter().map(|field| supplied[field].argument))
                }
                Some(Passing::Table) => func[inst].args.push(table.expect("its caller has one")),
                None => {}
            }
        }
        func.apply_replacements();
    }

    fn type_of(&self, field: FieldRef) -> Ty {
        self.module.types.repr(self.module.types.field_type(field).expect("it was lifted"))
    }

    fn take_parameter(&self, b: &mut Builder, field: FieldRef, needs_address: bool) -> Supplied {
        let (types, ty, by_ref) = (b.types(), self.type_of(field), self.by_ref[&field]);
        let name = authors_name(&types.field_name(field)).into();
        let argument = b.func.add_param(Block::ENTRY, if by_ref { types.pointer(ty) } else { ty }, Some(name));
        Supplied { argument, address: if by_ref { Some(argument) } else { needs_address.then(|| b.spill(argument)) } }
    }

    fn table_entry(&self, b: &mut Builder, table: Value, field: FieldRef) -> Value {
        let position = b.int(self.table.get_index_of(&field).expect("the table has it") as i32);
        b.index(table, position)
    }

    fn make_table(&self, b: &mut Builder, supplied: &IndexMap<FieldRef, Supplied>) -> Value {
        let entry_type = b.types().pointer(Ty::U8);
        let table = b.ins(Op::Slot(self.table.len() as u32), &[], b.types().pointer(entry_type));
        b.func[table].name = Some("statics".into());
        for (&field, found) in supplied.iter().filter(|(field, _)| self.table.contains(*field)) {
            let entry = self.table_entry(b, table, field);
            let address = b.convert(found.address.expect("it was asked for"), entry_type);
            b.store(entry, address);
        }
        table
    }

    fn take_from_table(&self, b: &mut Builder, table: Value, field: FieldRef) -> Supplied {
        let entry = self.table_entry(b, table, field);
        let address = b.load(entry);
        let address = b.cast_pointer(address, self.type_of(field));
        Supplied { argument: if self.by_ref[&field] { address } else { b.load(address) }, address: Some(address) }
    }
}

/// A static field inside one function.
struct Supplied {
    /// What a callee gets: the value, or its address if any function may change it.
    argument: Value,
    address: Option<Value>,
}
