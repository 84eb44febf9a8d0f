//! Cuts a loop out of a program, as a nest of one point. What the code after it needs of it comes back through slots.

use super::headed;
use crate::analysis::{LoopId, Loops, Users, is_speculatable, outward_effects, reachable};
use crate::ir::{
    Binary, Block, BlockData, Builder, Dim, Edge, Effects, Exit, ExitKind, Function, Inst, Loc, Module, Op, Value,
};
use crate::nest::{self, Draft};
use crate::opt::{Copier, outline::operands_in};
use crate::report::Obstacle;
use crate::types::Ty;
use indexmap::{IndexMap, IndexSet};
use std::rc::Rc;

/// How far back the body repeats the arithmetic behind a value, so that the analyses see it.
const MAX_REPEATED_DEPTH: u32 = 12;

/// The loop is still in the program, but nothing leads to it.
pub struct Outlined {
    pub draft: Draft,
    pub loc: Loc,
    /// The block that led to the loop, and how it ended.
    pub before: Block,
    pub way_in: Exit,
    /// All ways out of the loop lead here. There is a slot for each of its parameters.
    after: Block,
    results: Vec<Value>,
    blocks: Vec<Block>,
}

impl Outlined {
    /// `None` for a loop that never ends, and for one that hands on a reference, which the host would then not know.
    pub fn new(module: &Module, func: &mut Function, header: Block) -> Option<Outlined> {
        let source = func.clone();
        let loops = Loops::new(&source);
        let id = headed(&loops, header);
        let (before, blocks, loc) = (loops.preheader(id)?, loops.blocks(id), loops.loc(id));
        let after = join_exits(func, &loops, id)?;
        if func[after].params.iter().any(|&param| module.types.holds_pointers(func[param].ty)) {
            return None;
        }
        let (joined, way_in) = (func.clone(), std::mem::take(&mut func[before].exit));
        let parent = &mut Builder::new(module, func, before, loc);
        let mut draft = one_point(parent);
        let mut imports = Imports { loops: &loops, id, users: Users::new(module, &source), known: IndexMap::new() };
        let is_from_before = |&value: &Value| joined[value].op.is_constant() || !loops.is_inside(value, id);
        let used = operands_in(&joined, &blocks).filter(is_from_before);
        let used: IndexSet<_> = used.chain(way_in.operands()).collect();
        let used: Vec<_> = used.into_iter().map(|value| (value, imports.get(parent, &mut draft, value, 0))).collect();
        let results: Vec<_> = joined[after].params.iter().map(|&param| result_slot(parent, param)).collect();
        let pointers: Vec<_> = results.iter().map(|&slot| draft.capture(parent, slot)).collect();

        let (mut copier, b) =
            (Copier::new(&joined, used.into_iter()), &mut Builder::new(module, &mut draft.body, Block::ENTRY, loc));
        blocks.iter().for_each(|&block| _ = copier.block(b, block));
        let end = copier.block(b, after);
        copier.exit(b, before);
        copier.bodies(b, &blocks);
        (b.block, b.loc) = (end, loc);
        pointers.into_iter().zip(b.func[end].params.clone()).for_each(|(pointer, value)| _ = b.store(pointer, value));
        b.exit(ExitKind::Return, None, &[]);
        nest::normalize(parent, &mut draft).then(|| draft.drop_unused_captures(module))?;
        Some(Outlined { draft, loc, before, way_in, after, results, blocks })
    }

    /// An author who throws from a loop may count on what it has and has not written by then, in a resident array.
    pub fn check_throws(&self, module: &Module) -> Result<(), Obstacle> {
        let (body, loops) = (&self.draft.body, Loops::new(&self.draft.body));
        let inside: Vec<_> = body.insts().filter(|&inst| loops.around(inst).next().is_some()).collect();
        let is_authors = |data: &Inst| {
            let is_written = matches!(&data.op, Op::Fault(fault) if fault.is_written);
            is_written && module.place(data.loc) == module.user_place(data.loc)
        };
        let has_one = |func: Rc<Function>| func.insts().any(|inst| is_authors(&func[inst]));
        let throws = |&inst: &Value| {
            let is_before_all =
                || self.draft.is_uniform(body[inst].args[0]) && loops.unconditional_from(inst, None).is_some();
            is_authors(&body[inst]) && !is_before_all()
                || reachable(module, body[inst].op.callees()).into_iter().map(|id| module.function(id)).any(has_one)
        };
        let writes = inside.iter().any(|&inst| outward_effects(module, body, inst).any(Effects::WRITES));
        inside
            .into_iter()
            .filter(|_| writes)
            .find(throws)
            .map_or(Ok(()), |inst| Err(Obstacle::throws(module, body, inst)))
    }

    /// Goes on, after the nest, as the loop did.
    pub fn leave(&self, b: &mut Builder) {
        let results: Vec<_> = self.results.iter().map(|&slot| b.load(slot)).collect();
        b.jump(self.after, &results);
    }

    pub fn remove_loop(&self, func: &mut Function) {
        self.blocks.iter().for_each(|&block| func[block] = BlockData::default());
    }
}

/// With no code yet.
pub fn one_point(parent: &mut Builder) -> Draft {
    let (mut draft, range) = (Draft::empty(parent.func.method), [parent.int(0), parent.int(1)]);
    draft.add_dim(parent, 0, Dim::free(parent.loc), range);
    draft
}

/// For a value like this one of the builder's function.
fn result_slot(b: &mut Builder, like: Value) -> Value {
    let slot = b.slot(b.ty(like));
    b.func[slot].name = b.func[like].name.as_deref().map(Into::into);
    slot
}

/// Leads all the ways out of a loop through one new block, whose parameters are all that the code after it gets from it.
/// `func` is a clone of the loops' function.
fn join_exits(func: &mut Function, loops: &Loops, id: LoopId) -> Option<Block> {
    let (source, found) = (loops.func, &loops[id]);
    let edges_of = |&from: &Block| source[from].exit.edges.iter().enumerate().map(move |(at, edge)| (from, at, edge));
    let exits: Vec<_> = found.blocks.iter().flat_map(edges_of).filter(|(.., edge)| !found.contains(edge.to)).collect();
    let targets: IndexSet<_> = exits.iter().map(|(.., edge)| edge.to).collect();
    let last_target = targets.len().checked_sub(1)?;
    let (after, mut passed) = (func.add_block(), vec![Vec::new(); exits.len()]);
    let mut params = IndexMap::new();
    // From what each exit has for it, if anything, a value that the new block has.
    let mut join = |func: &mut Function, values: Vec<Option<Value>>| {
        let first = values.iter().flatten().copied().next().expect("some exit has the value");
        let is_from_before = func[first].op.is_constant() || !loops.is_inside(first, id);
        if is_from_before && values.iter().flatten().all(|&value| value == first) {
            return first;
        }
        *params.entry(values.clone()).or_insert_with(|| {
            let (ty, name) = (func[first].ty, func[first].name.clone());
            passed.iter_mut().zip(values).for_each(|(args, value)| args.push(value.unwrap_or(func.zero(ty))));
            func.add_param(after, ty, name)
        })
    };
    let outside: Vec<_> = loops.graph.order.iter().copied().filter(|&block| !found.contains(block)).collect();
    let mut joined = IndexMap::new();
    for value in operands_in(source, &outside).filter(|&value| loops.is_inside(value, id)) {
        let home = loops.block_of(value).expect("it is in the loop");
        let values = exits.iter().map(|&(from, ..)| loops.graph.dominates(home, from).then_some(value));
        joined.insert(value, join(func, values.collect()));
    }
    outside.iter().for_each(|&block| func.substitute_in(block, |value| joined.get(&value).copied().unwrap_or(value)));
    let mut onward = Vec::new();
    for &to in &targets {
        let values = |at: usize| exits.iter().map(|(.., edge)| (edge.to == to).then(|| edge.args[at])).collect();
        onward.push(Edge { to, args: (0..source[to].params.len()).map(|at| join(func, values(at))).collect() });
    }
    let numbers = exits.iter().map(|(.., edge)| targets.get_index_of(&edge.to).map(|number| number as u64));
    let numbers = numbers.map(|number| number.map(|number| func.constant(Op::Const(number), Ty::I32))).collect();
    let (kind, value) = match last_target {
        0 => (ExitKind::Jump, None),
        _ => (ExitKind::Switch((0..last_target as u64).collect()), Some(join(func, numbers))),
    };
    func[after].exit = Exit { kind, value, edges: onward, loc: loops.loc(id) };
    exits.iter().zip(passed).for_each(|(&(from, at, _), args)| func[from].exit.edges[at] = Edge { to: after, args });
    Some(after)
}

/// What stands in the body for the values that the loop gets from the code before it.
struct Imports<'a> {
    loops: &'a Loops<'a>,
    id: LoopId,
    users: Users<'a>,
    known: IndexMap<Value, Value>,
}

impl Imports<'_> {
    fn get(&mut self, parent: &mut Builder, draft: &mut Draft, value: Value, depth: u32) -> Value {
        if let Some(&known) = self.known.get(&value) {
            return known;
        }
        let (data, module) = (parent.func[value].clone(), parent.module);
        let in_body = |draft: &mut Draft, op: Op, args: &[Value]| {
            let copy = Builder::new(module, &mut draft.body, Block::ENTRY, data.loc).ins(op, args, data.ty);
            draft.body.suggest_name(copy, data.name.as_deref().map(Into::into));
            copy
        };
        let copy = if data.op.is_constant() || matches!(data.op, Op::Slot(_)) && self.is_private(value) {
            in_body(draft, data.op.clone(), &[])
        } else if let Some(array) = as_array(parent, value) {
            let array = draft.capture(parent, array);
            in_body(draft, Op::Extract(0), &[array])
        } else if is_worth_repeating(parent, value) && (depth < MAX_REPEATED_DEPTH || data.ty.primitive().is_none()) {
            let args: Vec<_> = data.args.iter().map(|&arg| self.get(parent, draft, arg, depth + 1)).collect();
            in_body(draft, data.op.clone(), &args)
        } else {
            draft.capture(parent, value)
        };
        *self.known.entry(value).or_insert(copy)
    }

    /// Whether only the loop uses a slot, and each run of the loop finds it zeroed or zeroes it.
    fn is_private(&self, slot: Value) -> bool {
        let (loops, func) = (self.loops, self.loops.func);
        let (mut work, mut is_zeroed) = (vec![slot], loops.parent(self.id).is_none());
        while let Some(value) = work.pop() {
            for user in self.users.of(value) {
                let Some((user, _)) = user else { return false };
                match func[user].op {
                    Op::Clear => is_zeroed |= loops.is_inside(user, self.id) || self.runs_just_before(user),
                    _ if loops.is_inside(user, self.id) => {}
                    _ if moves_address(&func[user].op) && is_speculatable(func, user) => work.push(user),
                    _ => return false,
                }
            }
        }
        is_zeroed && !self.users.trace(slot).usage.captures
    }

    /// Whether an instruction runs before each run of the loop.
    fn runs_just_before(&self, inst: Value) -> bool {
        let (loops, header) = (self.loops, self.loops[self.id].header);
        loops.around(inst).next() == loops.parent(self.id)
            && loops.block_of(inst).is_some_and(|block| loops.graph.dominates(block, header))
    }
}

fn moves_address(op: &Op) -> bool {
    matches!(op, Op::Convert | Op::Index | Op::FieldAddress(_) | Op::Aggregate)
}

/// Integers and addresses, but not a part of a struct, which could be large.
fn is_worth_repeating(b: &Builder, value: Value) -> bool {
    let data = &b.func[value];
    let has_floats = data.args.iter().chain([&value]).any(|&value| b.ty(value).is_float());
    match data.op {
        Op::Extract(_) => b.types().as_array(b.ty(data.args[0])).is_some(),
        Op::Load(_) => false,
        ref op => is_speculatable(b.func, value) && (!has_floats || *op == Op::Aggregate),
    }
}

/// The memory that the program has made for itself, as an array. The analyses know nothing of a bare pointer's extent.
fn as_array(b: &mut Builder, pointer: Value) -> Option<Value> {
    let element = b.types().pointee(b.ty(pointer)).filter(|&ty| b.types().class_of_image(ty).is_none())?;
    let lengths = match b.func[pointer].op {
        Op::Slot(count) => vec![b.int(count as i32)],
        Op::Allocate => {
            factors(b.func, b.func[pointer].args[0])?.into_iter().map(|at| b.convert(at, Ty::I32)).collect()
        }
        _ => return None,
    };
    let array = b.array_of(b.types().array(element, lengths.len() as u32), &[&[pointer], &lengths[..]].concat());
    b.func[array].name = b.func[pointer].name.as_deref().map(Into::into);
    Some(array)
}

/// The lengths that an allocation's number of elements is the product of, if each fits an `int`.
fn factors(func: &Function, count: Value) -> Option<Vec<Value>> {
    match (&func[count].op, &func[count].args[..]) {
        _ if func[count].ty.bits() <= 32 || func.range(count).1 <= i32::MAX.into() => Some(vec![count]),
        (Op::Convert, &[narrower]) => factors(func, narrower),
        (Op::Binary(Binary::Mul), &[one, other]) => Some([factors(func, one)?, factors(func, other)?].concat()),
        _ => None,
    }
}
