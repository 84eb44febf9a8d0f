//! Turns slots into SSA values, whole or in pieces (Cytron et al., with parameters only where a value can be live).
//!
//! A slot qualifies if its address is only loaded from and stored to, at constant offsets. Pieces are found by offset,
//! whatever types the code views the slot as, so `Unsafe.As` and unions are promoted too.

use crate::ir::{Block, Builder, Function, Graph, Module, Name, Op, Value};
use crate::types::{Storage, Ty, TyKind, Types, authors_name};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

const MAX_PIECES: usize = 128;
/// A variable is costly if it would need over this many arguments on edges, and over as many for each of its uses...
const MAX_ARGUMENTS: usize = 256;
const MAX_ARGUMENTS_PER_USE: usize = 32;
/// ...and over this many costly ones stay in their slots.
const MAX_COSTLY: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Load,
    Store,
    /// A store of zeros, which suits any division into pieces.
    Zero,
}

#[derive(Clone, Copy)]
struct Use {
    inst: Value,
    slot: Value,
    kind: Kind,
    offset: u32,
    size: u32,
    ty: Ty,
}

struct Variable {
    ty: Ty,
    name: Option<Name>,
}

/// A slot's variables by offset.
struct Split {
    is_whole: bool,
    pieces: BTreeMap<u32, usize>,
}

/// What becomes of a struct that the author fills in field by field.
#[derive(Clone, Copy, PartialEq)]
enum Structs {
    /// It reads best that way, and nvcc takes it apart itself.
    Kept,
    Split,
}

pub fn promote_slots(module: &Module, func: &mut Function) -> bool {
    promote(module, func, Structs::Kept)
}

/// For the loop analyses, to which `force.X += dx` must be a sum like any other.
pub fn promote_structs(module: &Module, func: &mut Function) {
    if promote(module, func, Structs::Split) {
        super::clean_up(module, func);
    }
}

fn promote(module: &Module, func: &mut Function, structs: Structs) -> bool {
    let (mut variables, mut plans, mut uses) = (Vec::new(), FxHashMap::default(), FxHashMap::default());
    let mut slots = find_uses(module.types, func);
    leave_out_costly(func, &mut slots);
    for (slot, its_uses) in slots {
        if let Some(plan) = plan(module.types, func, slot, &its_uses, structs, &mut variables) {
            plans.insert(slot, plan);
            uses.extend(its_uses.into_iter().map(|found| (found.inst, found)));
        }
    }
    if plans.is_empty() {
        return false;
    }
    let graph = Graph::new(func);
    let current = variables.iter().map(|variable| func.zero(variable.ty)).collect();
    let mut promoter = Promoter { types: module.types, variables, plans, uses, current, undo: Vec::new() };
    let params = promoter.place_params(func, &graph);
    promoter.rename(module, func, &graph, &params);
    func.apply_replacements();
    true
}

/// Where many paths join, each carries an argument for every variable that any of them sets: a `switch` with a local
/// for each case has a quadratic number. Such numbers stay in memory, and the C++ compiler promotes them.
fn leave_out_costly(func: &Function, slots: &mut BTreeMap<Value, Vec<Use>>) {
    if slots.len() <= MAX_COSTLY || func.blocks.len() <= MAX_ARGUMENTS / 2 {
        return;
    }
    let graph = Graph::new(func);
    let frontiers = graph.frontiers();
    let blocks = graph.order.iter().flat_map(|&block| func[block].insts.iter().map(move |&inst| (inst, block)));
    let block_of: FxHashMap<_, _> = blocks.collect();
    let is_costly = |uses: &[Use]| {
        let (mut arguments, limit) = (0, MAX_ARGUMENTS.max(MAX_ARGUMENTS_PER_USE * uses.len()));
        let stores = uses.iter().filter(|found| found.kind != Kind::Load);
        let mut work: Vec<_> = stores.filter_map(|found| block_of.get(&found.inst).copied()).collect();
        let mut joins = FxHashSet::default();
        while let Some(block) = work.pop().filter(|_| arguments <= limit) {
            for &join in frontiers[block.index()].iter().filter(|&&join| joins.insert(join)) {
                arguments += graph.preds(join).len();
                work.push(join);
            }
        }
        arguments > limit
    };
    let crosses_blocks =
        |uses: &[Use]| uses.iter().any(|found| block_of.get(&found.inst) != block_of.get(&uses[0].inst));
    let is_number = |uses: &[Use]| uses.iter().all(|found| found.ty.primitive().is_some());
    let costly = slots.iter().filter(|(_, uses)| is_number(uses) && crosses_blocks(uses) && is_costly(uses));
    let costly: Vec<_> = costly.map(|(&slot, _)| slot).collect();
    if costly.len() > MAX_COSTLY {
        costly.iter().for_each(|slot| _ = slots.remove(slot));
    }
}

fn slot_size(types: &Types, func: &Function, slot: Value) -> u32 {
    let Op::Slot(count) = func[slot].op else { unreachable!("not a slot") };
    types.pointee(func[slot].ty).map_or(0, |ty| types.size(ty) * count)
}

/// The slots that qualify, with their uses.
fn find_uses(types: &Types, func: &Function) -> BTreeMap<Value, Vec<Use>> {
    let slot_of = |value: Value| Some(func.base(value)).filter(|&base| matches!(func[base].op, Op::Slot(_)));
    let mut lost: FxHashSet<Value> =
        func.blocks.iter().flat_map(|block| block.exit.operands()).filter_map(slot_of).collect();
    let mut found: BTreeMap<Value, Vec<Use>> = BTreeMap::new();
    for inst in func.insts() {
        let data = &func[inst];
        for (position, slot) in
            data.args.iter().enumerate().filter_map(|(position, &arg)| Some((position, slot_of(arg)?)))
        {
            let (kind, ty) = match (&data.op, position) {
                (Op::Convert | Op::FieldAddress(_) | Op::Index, 0) if types.pointee(data.ty).is_some() => continue,
                (Op::Load(_), _) => (Kind::Load, data.ty),
                (Op::Store(_), 0) => {
                    (if func.bits(data.args[1]) == Some(0) { Kind::Zero } else { Kind::Store }, func[data.args[1]].ty)
                }
                (Op::Clear, _) => (Kind::Zero, Ty::VOID),
                _ => {
                    lost.insert(slot);
                    continue;
                }
            };
            let whole = slot_size(types, func, slot);
            let size = if data.op == Op::Clear { whole } else { types.size(ty) };
            match func
                .constant_offset(types, data.args[0])
                .filter(|&(_, offset)| offset >= 0 && offset <= i64::from(whole) - i64::from(size))
            {
                Some((_, offset)) => {
                    found.entry(slot).or_default().push(Use { inst, slot, kind, offset: offset as u32, size, ty })
                }
                None => _ = lost.insert(slot),
            }
        }
    }
    found.retain(|slot, _| !lost.contains(slot));
    found
}

fn plan(
    types: &Types,
    func: &Function,
    slot: Value,
    uses: &[Use],
    structs: Structs,
    variables: &mut Vec<Variable>,
) -> Option<Split> {
    let (ty, size, name) = (types.pointee(func[slot].ty)?, slot_size(types, func, slot), &func[slot].name);
    let suits_whole = |found: &Use| match found.kind {
        Kind::Load => path_to(types, ty, found.offset, found.ty).is_some(),
        Kind::Store => found.ty == ty,
        Kind::Zero => found.size == size,
    };
    if func[slot].op == Op::Slot(1) && types.class_of_image(ty).is_none() && uses.iter().all(suits_whole) {
        variables.push(Variable { ty, name: name.clone() });
        return Some(Split { is_whole: true, pieces: [(0, variables.len() - 1)].into() });
    }
    if structs == Structs::Kept
        && name.is_some()
        && matches!(types.kind(ty), TyKind::Named(..))
        && !types.is_library(ty)
        && !types.holds_pointers(ty)
        && !types.is_generated(ty)
    {
        return None;
    }
    let mut pieces = BTreeMap::new();
    for found in uses.iter().filter(|found| found.kind != Kind::Zero) {
        for (offset, leaf) in leaves(types, found.ty, found.offset) {
            let other = *pieces.entry(offset).or_insert(leaf);
            if other != leaf && !(types.is_scalar(leaf) && types.is_scalar(other) && leaf.bits() == other.bits()) {
                return None;
            }
        }
    }
    let cuts = |at: u32| pieces.range(..at).next_back().is_some_and(|(&start, &ty)| start + types.size(ty) > at);
    if pieces.len() > MAX_PIECES
        || pieces.keys().any(|&offset| cuts(offset))
        || uses.iter().any(|found| cuts(found.offset) || cuts(found.offset + found.size))
    {
        return None;
    }
    let variable = |(offset, leaf): (u32, Ty)| {
        variables.push(Variable { ty: leaf, name: piece_name(types, name.as_deref(), ty, offset) });
        (offset, variables.len() - 1)
    };
    Some(Split { is_whole: false, pieces: pieces.into_iter().map(variable).collect() })
}

fn can_split(types: &Types, ty: Ty) -> bool {
    matches!(types.kind(ty), TyKind::Named(..)) && types.layout_or_opaque(ty).storage == Storage::Fields
}

fn leaves(types: &Types, ty: Ty, offset: u32) -> Vec<(u32, Ty)> {
    if !can_split(types, ty) {
        return vec![(offset, ty)];
    }
    types.layout_or_opaque(ty).fields.iter().flat_map(|field| leaves(types, field.ty, offset + field.offset)).collect()
}

/// The fields to extract from a `whole`, one after another, to reach a `part` at an offset.
fn path_to(types: &Types, whole: Ty, offset: u32, part: Ty) -> Option<Vec<u32>> {
    if whole == part && offset == 0 {
        return Some(Vec::new());
    }
    let layout = Some(types.layout_or_opaque(whole)).filter(|layout| layout.storage != Storage::Bytes)?;
    let index = layout.fields.iter().rposition(|field| field.offset <= offset)?;
    let field = Some(&layout.fields[index]).filter(|field| field.count.is_none())?;
    Some([vec![index as u32], path_to(types, field.ty, offset - field.offset, part)?].concat())
}

/// `point_X`; a captured variable keeps its own name.
fn piece_name(types: &Types, prefix: Option<&str>, ty: Ty, offset: u32) -> Option<Name> {
    // The fields of a LINQ chain would tell the reader nothing, and would keep a lambda's parameter from naming the value.
    if types.is_substitute(types.class_of_image(ty).unwrap_or(ty)) {
        return None;
    }
    let layout = types.layout_or_opaque(ty);
    let is_generated = types.is_generated(types.class_of_image(ty).unwrap_or(ty));
    let Some(field) = layout
        .fields
        .iter()
        .rfind(|field| field.offset <= offset)
        .filter(|_| can_split(types, ty) || layout.base.is_some())
    else {
        return match layout.base {
            Some(base) => piece_name(types, prefix, base, offset),
            None => prefix.map(Name::from),
        };
    };
    let own = authors_name(&field.name).trim_start_matches('_');
    let name = if is_generated { own.to_owned() } else { format!("{}_{own}", prefix?) };
    piece_name(types, Some(&name), field.ty, offset - field.offset)
}

struct Promoter<'a> {
    types: &'a Types<'a>,
    variables: Vec<Variable>,
    plans: FxHashMap<Value, Split>,
    uses: FxHashMap<Value, Use>,
    current: Vec<Value>,
    /// The earlier values of the variables set on the way down the dominator tree.
    undo: Vec<(usize, Value)>,
}

impl Promoter<'_> {
    fn touched(&self, found: &Use) -> Vec<usize> {
        let plan = &self.plans[&found.slot];
        let range = if plan.is_whole { 0..1 } else { found.offset..found.offset + found.size };
        plan.pieces.range(range).map(|(_, &variable)| variable).collect()
    }

    /// Adds the block parameters, and gives the variables that each block's new ones stand for.
    fn place_params(&self, func: &mut Function, graph: &Graph) -> Vec<Vec<usize>> {
        let mut definitions: Vec<Vec<Block>> = vec![Vec::new(); self.variables.len()];
        let mut crosses_blocks = vec![false; self.variables.len()];
        for &block in &graph.order {
            for found in func[block].insts.iter().filter_map(|inst| self.uses.get(inst)) {
                for variable in self.touched(found) {
                    match found.kind {
                        _ if definitions[variable].last() == Some(&block) => {}
                        Kind::Load => crosses_blocks[variable] = true,
                        _ => definitions[variable].push(block),
                    }
                }
            }
        }
        let (frontiers, mut params) = (graph.frontiers(), vec![Vec::new(); func.blocks.len()]);
        for (variable, mut work) in
            definitions.into_iter().enumerate().filter(|&(variable, _)| crosses_blocks[variable])
        {
            while let Some(block) = work.pop() {
                for &join in &frontiers[block.index()] {
                    if params[join.index()].last() != Some(&variable) {
                        params[join.index()].push(variable);
                        func.add_param(join, self.variables[variable].ty, self.variables[variable].name.clone());
                        work.push(join);
                    }
                }
            }
        }
        params
    }

    fn set(&mut self, variable: usize, value: Value) {
        self.undo.push((variable, std::mem::replace(&mut self.current[variable], value)));
    }

    fn rename(&mut self, module: &Module, func: &mut Function, graph: &Graph, params: &[Vec<usize>]) {
        let mut marks = Vec::new();
        for (block, is_leaving) in graph.walk() {
            if is_leaving {
                let mark = marks.pop().unwrap_or(0);
                self.undo.drain(mark..).rev().for_each(|(variable, value)| self.current[variable] = value);
                continue;
            }
            marks.push(self.undo.len());
            for (&variable, &param) in params[block.index()].iter().rev().zip(func[block].params.iter().rev()) {
                self.set(variable, param);
            }
            for inst in func.take_insts(block) {
                func.resolve_args(inst);
                match self.uses.get(&inst).copied() {
                    Some(found) => {
                        let loc = func[inst].loc;
                        self.replace(&mut Builder::new(module, func, block, loc), found);
                    }
                    None => func[block].insts.push(inst),
                }
            }
            for edge in &mut func[block].exit.edges {
                edge.args.extend(params[edge.to.index()].iter().map(|&variable| self.current[variable]));
            }
        }
    }

    fn replace(&mut self, b: &mut Builder, found: Use) {
        match found.kind {
            Kind::Load => {
                let value = self.read(b, found.slot, found.offset, found.ty);
                b.func.replace(found.inst, value);
            }
            Kind::Store => self.write(b, found.slot, found.offset, b.func[found.inst].args[1]),
            Kind::Zero => self
                .touched(&found)
                .into_iter()
                .for_each(|variable| self.set(variable, b.zero(self.variables[variable].ty))),
        }
    }

    fn read(&self, b: &mut Builder, slot: Value, offset: u32, ty: Ty) -> Value {
        let plan = &self.plans[&slot];
        if plan.is_whole {
            let whole = self.current[plan.pieces[&0]];
            let path = path_to(self.types, b.ty(whole), offset, ty).expect("the plan found a path");
            path.into_iter().fold(whole, |value, field| b.extract(value, field))
        } else if can_split(self.types, ty) {
            let fields: Vec<_> = self
                .types
                .layout_or_opaque(ty)
                .fields
                .iter()
                .map(|field| self.read(b, slot, offset + field.offset, field.ty))
                .collect();
            b.ins(Op::Aggregate, &fields, ty)
        } else {
            b.reinterpret(self.current[plan.pieces[&offset]], ty)
        }
    }

    fn write(&mut self, b: &mut Builder, slot: Value, offset: u32, value: Value) {
        if !self.plans[&slot].is_whole && can_split(self.types, b.ty(value)) {
            for (field, index) in self.types.layout_or_opaque(b.ty(value)).fields.iter().zip(0..) {
                let part = b.extract(value, index);
                self.write(b, slot, offset + field.offset, part);
            }
            return;
        }
        let variable = self.plans[&slot].pieces[&offset];
        let value = b.reinterpret(value, self.variables[variable].ty);
        if self.plans[&slot].is_whole || !matches!(b.func[value].op, Op::Extract(_) | Op::Slot(_)) {
            b.func.suggest_name(value, self.variables[variable].name.clone());
        }
        self.set(variable, value);
    }
}
