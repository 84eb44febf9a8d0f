//! Leaves SSA: decides which values are written inside the expression that uses them, and which share a variable.

use super::describe::Describer;
use super::tree::Var;
use crate::ir::{Binary, Block, Effects, ExitKind, Function, Graph, Module, Name, NativeForm, Op, Value};
use crate::types::Ty;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// Past this many operations, an expression is broken up.
const MAX_TREE: u32 = 24;

pub struct Variable {
    pub ty: Ty,
    /// The author's. A variable that has one is never written into the expression that reads it.
    pub name: Option<Name>,
    /// What to call it if it has no name.
    pub description: String,
    /// For a slot: how many values of `ty` it holds.
    pub slot: Option<u32>,
}

pub struct Variables {
    /// Whether each value is computed where it is used.
    pub is_inline: Vec<bool>,
    pub uses: Vec<u32>,
    of_value: FxHashMap<Value, Var>,
    pub list: Vec<Variable>,
}

impl Variables {
    pub fn new(module: &Module, func: &Function, graph: &Graph) -> Variables {
        let uses = func.use_counts();
        let mut variables = Variables {
            is_inline: choose_inline(module, func, &uses),
            uses,
            of_value: FxHashMap::default(),
            list: Vec::new(),
        };
        let mut classes = Classes::new(func, graph, &variables);
        classes.coalesce(&variables);
        let mut members = indexmap::IndexMap::<Value, Vec<Value>>::new();
        let slots = func.operands().filter(|&value| matches!(func[value].op, Op::Slot(_)));
        for value in func.blocks.iter().flat_map(|block| block.params.iter().chain(&block.insts).copied()).chain(slots)
        {
            if variables.is_inline[value.index()]
                || variables.uses[value.index()] == 0 && !always_has_variable(&func[value])
            {
                continue;
            }
            members.entry(classes.leader(value)).or_default().push(value);
        }
        let describer = Describer::new(module, func);
        for (leader, values) in members {
            let (data, name) = (&func[leader], classes.name(leader));
            let description = if name.is_some() { String::new() } else { describer.describe(&values) };
            let (ty, slot) = match data.op {
                Op::Slot(count) => (module.types.pointee(data.ty).expect("a slot is an address"), Some(count)),
                _ => (data.ty, None),
            };
            let var = variables.add(Variable { ty, name, description, slot });
            variables.of_value.extend(values.into_iter().chain([leader]).map(|value| (value, var)));
        }
        variables
    }

    pub fn add(&mut self, variable: Variable) -> Var {
        self.list.push(variable);
        Var(self.list.len() as u32 - 1)
    }

    pub fn of(&self, value: Value) -> Option<Var> {
        self.of_value.get(&value).copied()
    }

    pub fn get(&self, var: Var) -> &Variable {
        &self.list[var.0 as usize]
    }
}

fn always_has_variable(data: &crate::ir::Inst) -> bool {
    data.op == Op::Param
        || matches!(&data.op, Op::Native(native) if native.form == NativeForm::Ptx && data.ty != Ty::VOID)
}

/// Addresses and the like, which read better repeated than named.
fn is_cheap(module: &Module, func: &Function, value: Value) -> bool {
    let data = &func[value];
    let is_recast =
        || data.ty.bits() == func[data.args[0]].ty.bits() && !data.ty.is_float() && !func[data.args[0]].ty.is_float();
    match data.op {
        Op::Lambda(_) => true,
        _ if data.name.is_some() && module.types.pointee(data.ty).is_none() => false,
        Op::Extract(_) | Op::Register(..) | Op::FieldAddress(_) | Op::Index => data.name.is_none(),
        Op::Convert => data.name.is_none() && is_recast(),
        Op::Aggregate => data.name.is_none() && data.args.iter().all(|&arg| func[arg].op.needs_no_block()),
        _ => false,
    }
}

/// Operations that C++ could evaluate in either order must not be able to tell.
fn conflict(a: Effects, b: Effects) -> bool {
    let ordered = Effects::OBSERVABLE | Effects::READS;
    a.any(Effects::OBSERVABLE) && b.any(ordered) || b.any(Effects::OBSERVABLE) && a.any(ordered)
}

fn choose_inline(module: &Module, func: &Function, uses: &[u32]) -> Vec<bool> {
    let mut is_inline = vec![false; func.values.len()];
    let mut sizes = vec![0u32; func.values.len()];
    for block in &func.blocks {
        // Values with one use that has not come yet, with the effects of their whole trees.
        let (mut pure, mut pending) = (rustc_hash::FxHashSet::default(), Vec::<(Value, Effects)>::new());
        let take = |pure: &mut rustc_hash::FxHashSet<Value>,
                    pending: &mut Vec<(Value, Effects)>,
                    is_inline: &mut [bool],
                    arg: Value,
                    is_certain: bool| {
            let found = pending
                .iter()
                .rposition(|&(value, effects)| value == arg && (is_certain || !effects.any(Effects::OBSERVABLE)));
            let effects =
                found.map(|position| pending.remove(position).1).or(pure.remove(&arg).then_some(Effects::NONE));
            is_inline[arg.index()] |= effects.is_some();
            effects.unwrap_or_default()
        };
        for &inst in &block.insts {
            let (data, mut effects) =
                (&func[inst], module.effects(&func[inst].op).when(!matches!(func[inst].op, Op::Lambda(_))));
            let size = |is_inline: &[bool]| {
                1 + data.args.iter().filter(|arg| is_inline[arg.index()]).map(|arg| sizes[arg.index()]).sum::<u32>()
            };
            let is_repeated =
                is_cheap(module, func, inst) && (size(&is_inline) <= 6 || matches!(data.op, Op::Lambda(_)));
            let is_single = uses[inst.index()] == 1 && !matches!(data.op, Op::Lambda(_));
            // A repeated value takes no tree in, unless it turns out to have one use nearby.
            if is_repeated
                && !(is_single
                    && data.args.iter().any(|arg| pure.contains(arg) || pending.iter().any(|(value, _)| value == arg)))
            {
                (sizes[inst.index()], is_inline[inst.index()]) = (size(&is_inline), true);
                continue;
            }
            for (position, &arg) in data.args.iter().enumerate() {
                // g++ turns `(c ? array : p)[i]` into `c ? array[i] : p[i]`, and may compute part of `i` in only one arm.
                if data.op == Op::Index && position == 0 && func[func.uncast(arg)].op == Op::Select {
                    continue;
                }
                let is_conditional = match &data.op {
                    Op::Select | Op::Binary(Binary::And | Binary::Or) => {
                        position > 0 && (data.op == Op::Select || data.ty == Ty::BOOL)
                    }
                    Op::Native(native) => position > 0 && native.form == NativeForm::Guarded,
                    _ => false,
                };
                effects |= take(&mut pure, &mut pending, &mut is_inline, arg, !is_conditional);
            }
            sizes[inst.index()] = size(&is_inline);
            if effects.any(Effects::OBSERVABLE | Effects::READS) {
                pending.retain(|&(_, other)| !conflict(other, effects));
            }
            let is_statement = matches!(&data.op, Op::Native(native) if native.form == NativeForm::Ptx);
            match is_single && data.name.is_none() && sizes[inst.index()] <= MAX_TREE && !is_statement {
                true if effects.any(Effects::OBSERVABLE | Effects::READS) => pending.push((inst, effects)),
                true => _ = pure.insert(inst),
                false => {}
            }
        }
        let exit = &block.exit;
        exit.value.into_iter().for_each(|value| _ = take(&mut pure, &mut pending, &mut is_inline, value, true));
        for &arg in exit.edges.iter().flat_map(|edge| &edge.args) {
            take(&mut pure, &mut pending, &mut is_inline, arg, exit.kind == ExitKind::Jump);
        }
    }
    is_inline
}

/// Sets of values whose lifetimes do not overlap. A lifetime is a set of half-open ranges of a numbering of the code.
struct Classes<'a> {
    func: &'a Function,
    graph: &'a Graph,
    defining_blocks: Vec<Option<Block>>,
    spans: Vec<(u32, u32)>,
    starts: Vec<u32>,
    reads: Vec<Vec<(Block, u32)>>,
    parents: FxHashMap<Value, Value>,
    lifetimes: FxHashMap<Value, BTreeMap<u32, u32>>,
    names: FxHashMap<Value, Name>,
}

impl<'a> Classes<'a> {
    fn new(func: &'a Function, graph: &'a Graph, variables: &Variables) -> Classes<'a> {
        let (mut spans, mut starts, mut reads) =
            (vec![(0, 0); func.blocks.len()], vec![0; func.values.len()], vec![Vec::new(); func.values.len()]);
        let mut time = 0;
        for &block in &graph.order {
            let mut read = |mut work: Vec<Value>, time: u32| {
                while let Some(value) = work.pop() {
                    if variables.is_inline[value.index()] {
                        work.extend(&func[value].args)
                    } else {
                        reads[value.index()].push((block, time))
                    }
                }
            };
            let start = time;
            func[block].params.iter().for_each(|param| starts[param.index()] = start);
            for &inst in func[block].insts.iter().filter(|inst| !variables.is_inline[inst.index()]) {
                time += 1;
                read(func[inst].args.to_vec(), time);
                // Inline PTX may write its result before it has read its operands.
                starts[inst.index()] =
                    time - u32::from(matches!(&func[inst].op, Op::Native(native) if native.form == NativeForm::Ptx));
            }
            time += 1;
            read(func[block].exit.operands().collect(), time);
            spans[block.index()] = (start, time);
        }
        let (parents, lifetimes, names) = Default::default();
        Classes {
            func,
            graph,
            defining_blocks: func.defining_blocks(),
            spans,
            starts,
            reads,
            parents,
            lifetimes,
            names,
        }
    }

    fn leader(&self, mut value: Value) -> Value {
        while let Some(&parent) = self.parents.get(&value) {
            value = parent;
        }
        value
    }

    fn name(&self, leader: Value) -> Option<Name> {
        self.names.get(&leader).or(self.func[leader].name.as_ref()).cloned()
    }

    fn take_lifetime(&mut self, value: Value) -> BTreeMap<u32, u32> {
        if let Some(known) = self.lifetimes.remove(&value) {
            return known;
        }
        let (home, start) = (self.defining_blocks[value.index()], self.starts[value.index()]);
        let (mut ranges, mut work) = (BTreeMap::from([(start, start + 1)]), self.reads[value.index()].clone());
        while let Some((block, end)) = work.pop() {
            let from = if Some(block) == home { start } else { self.spans[block.index()].0 };
            if !ranges.contains_key(&from) {
                work.extend(self.graph.preds(block).iter().map(|&pred| (pred, self.spans[pred.index()].1)));
            }
            ranges.entry(from).and_modify(|known| *known = end.max(*known)).or_insert(end);
        }
        ranges
    }

    fn try_merge(&mut self, a: Value, b: Value) {
        let (a, b) = (self.leader(a), self.leader(b));
        let (a_name, b_name) = (self.name(a), self.name(b));
        if a == b || self.func[a].ty != self.func[b].ty || a_name.is_some() && b_name.is_some() && a_name != b_name {
            return;
        }
        let mut pair = [a, b].map(|value| (value, self.take_lifetime(value)));
        pair.sort_by_key(|(_, ranges)| ranges.len());
        let [(small, few), (large, mut many)] = pair;
        if few
            .iter()
            .any(|(&start, &end)| many.range(..end).next_back().is_some_and(|(_, &other_end)| other_end > start))
        {
            self.lifetimes.insert(small, few);
        } else {
            many.extend(few);
            self.parents.insert(small, large);
            self.names.extend(a_name.or(b_name).map(|name| (large, name)));
        }
        self.lifetimes.insert(large, many);
    }

    /// Joins a parameter with its arguments, which saves the copies, and then the values of one source variable.
    fn coalesce(&mut self, variables: &Variables) {
        let func = self.func;
        let is_held = |value: Value| !variables.is_inline[value.index()] && !func[value].op.needs_no_block();
        for edge in func.blocks.iter().rev().flat_map(|block| &block.exit.edges) {
            edge.args
                .iter()
                .zip(&func[edge.to].params)
                .filter(|&(&arg, _)| is_held(arg))
                .for_each(|(&arg, &param)| self.try_merge(arg, param));
        }
        let mut firsts = FxHashMap::default();
        for value in func
            .blocks
            .iter()
            .flat_map(|block| block.params.iter().chain(&block.insts))
            .copied()
            .filter(|&value| is_held(value))
        {
            if let Some(name) = &func[value].name {
                self.try_merge(*firsts.entry(Name::as_ptr(name)).or_insert(value), value);
            }
        }
    }
}
