//! Cuts pieces out of a function, for the schedules that run the parts of a loop's body in an order of their own.

use super::{Recomputer, clean_up};
use crate::analysis::{is_speculatable, summarize};
use crate::ir::{
    Binary, Block, Builder, Effects, ExitKind, FuncId, Function, Graph, Loc, Module, Op, Role, Value, verify,
};
use crate::types::{Ty, Types};
use indexmap::IndexSet;

/// The most numbers that one piece can hand to another: .NET's largest flat tuple.
pub const MAX_HANDED_VALUES: usize = 7;

/// A function that starts as a clone of another, so that it has the same values and blocks, but has no way into them yet.
pub struct Piece<'a> {
    module: &'a Module<'a>,
    pub func: Function,
    /// What the other's entry block has become.
    pub old_entry: Block,
}

impl<'a> Piece<'a> {
    /// `params` are values of `source`, for which the piece's first parameters stand.
    pub fn new(module: &'a Module<'a>, source: &Function, name: &str, params: &[Value]) -> Piece<'a> {
        let mut func = source.clone();
        (func.role, func.label) = (Role::Piece, Some(format!("{}_{name}", module.types.method_name(func.method))));
        let old_entry = func.add_block();
        func[old_entry] = std::mem::take(&mut func[Block::ENTRY]);
        func[old_entry].params.clear();
        let mut piece = Piece { module, func, old_entry };
        for &value in params {
            let param =
                piece.func.add_param(Block::ENTRY, source[value].ty, source[value].name.as_deref().map(Into::into));
            piece.func.replace(value, param);
        }
        piece
    }

    pub fn block(&self, block: Block) -> Block {
        if block == Block::ENTRY { self.old_entry } else { block }
    }

    /// Adds a parameter that holds these values, as [`pack`] makes it.
    pub fn receive(&mut self, name: &str, values: &[Value]) {
        let types: Vec<_> = values.iter().map(|&value| self.func[value].ty).collect();
        let whole = self.func.add_param(Block::ENTRY, packed_type(self.module.types, &types), Some(name.into()));
        let b = &mut Builder::new(self.module, &mut self.func, Block::ENTRY, Loc::NONE);
        for (&value, part) in values.iter().zip(unpack(b, whole, values.len())) {
            b.func.replace(value, part);
        }
    }

    /// Makes the piece start at a block, whose parameters have been given stand-ins or are not used.
    pub fn start_at(&mut self, block: Block) {
        let block = self.block(block);
        let unused = std::mem::take(&mut self.func[block].params);
        for param in unused {
            if self.func.resolve(param) == param {
                let zero = self.func.zero(self.func[param].ty);
                self.func.replace(param, zero);
            }
        }
        Builder::new(self.module, &mut self.func, Block::ENTRY, Loc::NONE).jump(block, &[]);
    }

    /// Makes a block go straight on to a later one, which has no parameters.
    pub fn skip(&mut self, from: Block, to: Block) {
        let (from, loc) = (self.block(from), self.func[to].exit.loc);
        Builder::new(self.module, &mut self.func, from, loc).jump(to, &[]);
    }

    /// Puts zeros in place of values on which the piece's result does not depend.
    pub fn forget(&mut self, values: &[Value]) {
        for &value in values {
            let zero = self.func.zero(self.func[value].ty);
            self.func.replace(value, zero);
        }
    }

    /// Makes the piece end with a block, and give these values.
    pub fn end_at(&mut self, block: Block, values: &[Value]) {
        let block = self.block(block);
        let loc = self.func[block].exit.loc;
        let b = &mut Builder::new(self.module, &mut self.func, block, loc);
        let result = pack(b, values);
        b.ret(result);
        self.func.result = self.func[result].ty;
    }

    /// Makes the piece give these values, and run only the instructions that they are computed by.
    pub fn end_at_start(&mut self, values: &[Value]) {
        let end = self.func.add_block();
        Builder::new(self.module, &mut self.func, Block::ENTRY, Loc::NONE).jump(end, &[]);
        self.end_at(end, values);
    }

    /// What the piece uses of the code that it skips is computed again at its start.
    pub fn finish(mut self) -> FuncId {
        self.func.apply_replacements();
        let source = self.func.clone();
        let (order, defining_blocks) = (Graph::new(&source).order, source.defining_blocks());
        let is_run: IndexSet<_> = order.iter().copied().collect();
        let is_available = |value: Value| defining_blocks[value.index()].is_none_or(|block| is_run.contains(&block));
        let mut recomputer = Recomputer::in_place(&source, is_available);
        let b = &mut Builder::new(self.module, &mut self.func, Block::ENTRY, Loc::NONE);
        for value in operands_in(&source, &order).filter(|&value| !is_available(value)) {
            let again = recomputer.value(b, value);
            b.func.replace(value, again);
        }
        self.func.apply_replacements();
        add_piece(self.module, self.func)
    }
}

pub fn add_piece(module: &Module, mut func: Function) -> FuncId {
    clean_up(module, &mut func);
    while super::skip_idle_loops(module, &mut func) {
        clean_up(module, &mut func);
    }
    verify(module, &func, "outlining");
    let summary = summarize(module, &func);
    let id = module.add(func);
    module.set_summary(id, summary);
    id
}

/// A lambda that calls a piece with `bound` before its own arguments. What the piece does not use is left out.
pub fn bind(b: &mut Builder, piece: FuncId, bound: &[Value]) -> Value {
    let mut func = Function::clone(&b.module.function(piece));
    let (uses, params) = (func.use_counts(), func.params().to_vec());
    let (mut kept, args): (Vec<_>, Vec<_>) = params
        .iter()
        .zip(bound)
        .filter(|(param, _)| uses[param.index()] > 0)
        .map(|(&param, &arg)| (param, arg))
        .unzip();
    kept.extend(&params[bound.len()..]);
    func[Block::ENTRY].params = kept;
    b.ins(Op::Lambda(add_piece(b.module, func)), &args, Ty::DELEGATE)
}

pub fn operands_in<'f>(func: &'f Function, blocks: &'f [Block]) -> impl Iterator<Item = Value> + 'f {
    blocks.iter().flat_map(|&block| {
        func[block].insts.iter().flat_map(|&inst| func[inst].args.iter().copied()).chain(func[block].exit.operands())
    })
}

/// The numbers that some blocks need from the code before them, apart from what follows from the parameters. `None` if
/// they need more than a piece can hand over.
fn handed_to(func: &Function, blocks: &[Block]) -> Option<Vec<Value>> {
    let defined: IndexSet<_> =
        blocks.iter().flat_map(|&block| func[block].params.iter().chain(&func[block].insts)).collect();
    let (mut work, mut handed) =
        (operands_in(func, blocks).filter(|value| !defined.contains(value)).collect::<Vec<_>>(), IndexSet::new());
    while let Some(value) = work.pop() {
        match () {
            () if crate::analysis::is_computable(func, value, |value| func.params().contains(&value)) => {}
            () if func[value].ty.primitive().is_some() => _ = handed.insert(value),
            () if is_speculatable(func, value) => work.extend(&func[value].args),
            () => return None,
        }
    }
    (handed.len() <= MAX_HANDED_VALUES).then(|| handed.into_iter().collect())
}

/// A function, cut before the first thing that it does that shows.
pub struct Halves {
    pub func: Function,
    /// The last block of the first half, and the first of the second.
    pub before: Block,
    pub after: Block,
    handed: Vec<Value>,
}

impl Halves {
    /// `None` unless every path comes to that place once, with a few numbers to show for the first half.
    pub fn new(module: &Module, whole: &Function) -> Option<Halves> {
        let (mut func, graph) = (whole.clone(), Graph::new(whole));
        let is_seen = |&inst: &Value| {
            module.effects(&whole[inst].op).any(Effects::OBSERVABLE.without(Effects::FAULTS) | Effects::ALLOCATES)
        };
        let (before, position) =
            graph.order.iter().find_map(|&block| Some((block, whole[block].insts.iter().position(is_seen)?)))?;
        let mut returns = graph.order.iter().filter(|&&block| whole[block].exit.kind == ExitKind::Return);
        let has_locals = whole.operands().any(|value| matches!(whole[value].op, Op::Slot(_)));
        if !returns.all(|&end| graph.dominates(before, end)) || graph.is_on_cycle(before) || has_locals {
            return None;
        }
        let (after, graph) = (split_block(&mut func, before, position), Graph::new(&func));
        let later: Vec<_> = graph.order.iter().copied().filter(|&block| graph.dominates(after, block)).collect();
        let handed = handed_to(&func, &later).filter(|handed| !handed.is_empty())?;
        Some(Halves { func, before, after, handed })
    }

    /// Cut as soon as the loads are made that can come before all stores. The first half may be empty.
    pub fn after_loads(module: &Module, whole: &Function) -> Halves {
        let graph = Graph::new(whole);
        let ends: Vec<_> = graph.order.iter().filter(|&&block| whole[block].exit.kind == ExitKind::Return).collect();
        // The second half may get zeros after a failed check, so it must not divide by what the first has checked.
        let can_fail = whole.has(|op| matches!(op, Op::Fault(_)));
        let needs_check = |&inst: &Value| {
            can_fail && matches!(whole[inst].op, Op::Binary(Binary::Div | Binary::Rem)) && !is_speculatable(whole, inst)
        };
        let (mut place, mut has_loaded) = ((Block::ENTRY, 0), false);
        'blocks: for &block in &graph.order {
            let is_always_run = ends.iter().all(|&&end| graph.dominates(block, end)) && !graph.is_on_cycle(block);
            for position in 0..=whole[block].insts.len() {
                if is_always_run && std::mem::take(&mut has_loaded) {
                    place = (block, position);
                }
                let effects =
                    whole[block].insts.get(position).map_or(Effects::NONE, |&inst| module.effects(&whole[inst].op));
                if effects.any(Effects::OBSERVABLE.without(Effects::FAULTS)) {
                    break 'blocks;
                }
                has_loaded |= effects.any(Effects::READS) || whole[block].insts.get(position).is_some_and(needs_check);
            }
        }
        Halves::at(whole, place)
    }

    /// Cut where the first load's result is first needed, so that the loads that depend on it are in the second half.
    pub fn before_gathers(whole: &Function) -> Halves {
        let is_loaded = |arg: &Value| matches!(whole[*arg].op, Op::Load(_));
        let first_use = whole[Block::ENTRY].insts.iter().position(|&inst| whole[inst].args.iter().any(is_loaded));
        Halves::at(whole, (Block::ENTRY, first_use.unwrap_or(0)))
    }

    /// The first half is empty if it would have too much to hand over.
    fn at(whole: &Function, place: (Block, usize)) -> Halves {
        let cut = |(before, position)| {
            let mut func = whole.clone();
            let (after, graph) = (split_block(&mut func, before, position), Graph::new(&func));
            let later: Vec<_> = graph.order.iter().copied().filter(|&block| graph.dominates(after, block)).collect();
            let mut handed = handed_to(&func, &later)?;
            if handed.is_empty() {
                // C++ has no array of nothing.
                handed.push(func.add(Op::Const(0), &[], Ty::BOOL, Loc::NONE));
            }
            Some(Halves { func, before, after, handed })
        };
        cut(place).or_else(|| cut((Block::ENTRY, 0))).expect("an empty half has nothing to hand over")
    }

    /// The first takes what the function takes, and only reads. The second takes the same, and then what the first gave.
    pub fn pieces(&self, module: &Module) -> [FuncId; 2] {
        let mut compute = Piece::new(module, &self.func, "compute", self.func.params());
        compute.start_at(Block::ENTRY);
        compute.end_at(self.before, &self.handed);
        let mut store = Piece::new(module, &self.func, "store", self.func.params());
        store.receive("computed", &self.handed);
        store.start_at(self.after);
        [compute.finish(), store.finish()]
    }
}

/// Moves a block's instructions from a position on, and its exit, to a new block.
pub fn split_block(func: &mut Function, block: Block, position: usize) -> Block {
    let rest = func.add_block();
    func[rest].insts = func[block].insts.split_off(position);
    let jump = crate::ir::Exit::jump(rest, Vec::new(), func[block].exit.loc);
    func[rest].exit = std::mem::replace(&mut func[block].exit, jump);
    rest
}

/// Nothing, the one number, or a `ValueTuple` of several.
pub fn packed_type(types: &Types, parts: &[Ty]) -> Ty {
    match *parts {
        [] => Ty::VOID,
        [only] => only,
        _ => types.system(&format!("ValueTuple`{}", parts.len()), parts).expect(".NET has tuples of up to seven"),
    }
}

/// For each field of a tuple, which item it is. .NET orders them by size.
fn items(types: &Types, tuple: Ty) -> Vec<usize> {
    let layout = types.layout(tuple).expect("a tuple of numbers has a layout");
    let item = |name: &str| {
        (0..MAX_HANDED_VALUES).find(|item| name == format!("Item{}", item + 1)).expect("a tuple has only items")
    };
    layout.fields.iter().map(|field| item(&field.name)).collect()
}

pub fn pack(b: &mut Builder, values: &[Value]) -> Value {
    let ty = packed_type(b.types(), &values.iter().map(|&value| b.ty(value)).collect::<Vec<_>>());
    match *values {
        [] => b.nothing(),
        [only] => only,
        _ => b.ins(Op::Aggregate, &items(b.types(), ty).into_iter().map(|item| values[item]).collect::<Vec<_>>(), ty),
    }
}

pub fn unpack(b: &mut Builder, whole: Value, count: usize) -> Vec<Value> {
    if count == 1 {
        return vec![whole];
    }
    let mut fields: Vec<_> = items(b.types(), b.ty(whole)).into_iter().zip(0..).collect();
    fields.sort_unstable();
    fields.into_iter().map(|(_, field)| b.extract(whole, field)).collect()
}
