//! Follows pointers forwards, to learn what a function does with the memory behind them.

use crate::ir::{
    Binary, Block, Builtin, Effects, FuncId, Function, Graph, Module, Native, Op, Summary, Usage, Value, has_cycle,
};
use crate::types::Field;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq)]
enum User {
    /// The instruction, and which of its operands.
    Inst(Value, u32),
    /// A block parameter that the value is passed to.
    Param(Value),
    Return,
}

pub struct Users<'a> {
    module: &'a Module<'a>,
    func: &'a Function,
    users: Vec<SmallVec<[User; 2]>>,
}

#[derive(Default)]
pub struct Trace {
    pub usage: Usage,
    /// The block parameters that the pointers themselves flow into.
    pub params: Vec<Value>,
    /// Whether the pointers are stored into the memory that they point to. That does not count as a capture here.
    pub holds_itself: bool,
    /// An instruction that certainly reads, and one that certainly writes, through the pointers.
    pub read: Option<Value>,
    pub write: Option<Value>,
}

const ANYTHING: Usage = Usage {
    reads: true,
    writes: true,
    captures: true,
    returns: true,
    shares: true,
    reads_deep: true,
    writes_deep: true,
    captures_deep: true,
    links: true,
    repoints: true,
};

impl Trace {
    /// Whether the memory from one run of the instruction in `home` can still be in use at the next.
    pub fn is_carried(&self, graph: &Graph, defining_blocks: &[Option<Block>], home: Block) -> bool {
        self.params.iter().filter_map(|param| defining_blocks[param.index()]).any(|block| graph.dominates(block, home))
    }
}

impl Usage {
    pub fn may_read(self) -> bool {
        self.reads || self.captures
    }

    /// At any depth.
    pub fn may_write(self) -> bool {
        self.writes || self.captures || self.may_write_deep()
    }

    pub fn may_write_deep(self) -> bool {
        self.writes_deep || self.captures_deep || self.captures
    }

    /// Takes in what is done with one of our pointers, or if `deep`, with one that was loaded through them.
    fn add(&mut self, other: Usage, deep: bool) {
        let (reads, writes, captures) = match deep {
            true => (&mut self.reads_deep, &mut self.writes_deep, &mut self.captures_deep),
            false => (&mut self.reads, &mut self.writes, &mut self.captures),
        };
        *reads |= other.reads;
        *writes |= other.writes;
        *captures |= other.captures;
        self.reads_deep |= other.reads_deep;
        self.writes_deep |= other.writes_deep;
        self.captures_deep |= other.captures_deep;
        self.links |= other.links;
        self.repoints |= other.repoints;
        self.shares |= other.shares && !deep;
    }
}

impl<'a> Users<'a> {
    pub fn new(module: &'a Module<'a>, func: &'a Function) -> Users<'a> {
        let mut users: Vec<_> = func.values.iter().map(|_| SmallVec::new()).collect();
        for block in &func.blocks {
            for &inst in &block.insts {
                func[inst]
                    .args
                    .iter()
                    .zip(0..)
                    .for_each(|(arg, position)| users[arg.index()].push(User::Inst(inst, position)));
            }
            block
                .exit
                .value
                .iter()
                .filter(|_| block.exit.edges.is_empty())
                .for_each(|value| users[value.index()].push(User::Return));
            for edge in &block.exit.edges {
                edge.args
                    .iter()
                    .zip(&func[edge.to].params)
                    .for_each(|(arg, &param)| users[arg.index()].push(User::Param(param)));
            }
        }
        Users { module, func, users }
    }

    /// The instructions that use a value, each with the operand's position; `None` for a use by an exit.
    pub fn of(&self, value: Value) -> impl Iterator<Item = Option<(Value, usize)>> {
        self.users[value.index()]
            .iter()
            .map(|user| if let User::Inst(inst, position) = *user { Some((inst, position as usize)) } else { None })
    }

    /// The block parameters that a value is passed to.
    pub fn passed_to(&self, value: Value) -> impl Iterator<Item = Value> {
        self.users[value.index()]
            .iter()
            .filter_map(|user| if let User::Param(param) = *user { Some(param) } else { None })
    }

    pub fn trace(&self, root: Value) -> Trace {
        let (mut trace, mut seen) = (Trace::default(), FxHashSet::default());
        let mut work = vec![(root, false)];
        while let Some((value, deep)) = work.pop() {
            if !self.module.types.holds_pointers(self.func[value].ty) || !seen.insert((value, deep)) {
                continue;
            }
            for &user in &self.users[value.index()] {
                match user {
                    User::Return if deep => trace.usage.captures_deep = true,
                    User::Return => trace.usage.returns = true,
                    User::Param(param) => {
                        trace.params.extend((!deep).then_some(param));
                        work.push((param, deep));
                    }
                    User::Inst(inst, 1)
                        if !deep
                            && matches!(self.func[inst].op, Op::Store(_))
                            && self.func.base(self.func[inst].args[0]) == root
                            && self.func[root].op == Op::Allocate =>
                    {
                        trace.holds_itself = true;
                    }
                    User::Inst(inst, position) => {
                        let usage = self.usage_by(inst, position as usize);
                        trace.usage.add(usage, deep);
                        if !deep && usage != ANYTHING {
                            trace.read = trace.read.or(usage.reads.then_some(inst));
                            trace.write = trace.write.or(usage.writes.then_some(inst));
                        }
                        work.extend(usage.returns.then_some((inst, deep)));
                        work.extend(matches!(self.func[inst].op, Op::Load(_)).then_some((inst, true)));
                    }
                }
            }
        }
        trace
    }

    /// What an instruction does with one operand; `returns` if its result may hold the same pointers.
    pub fn usage_by(&self, inst: Value, position: usize) -> Usage {
        let (types, data, none) = (self.module.types, &self.func[inst], Usage::default());
        if let Some((callee, first_operand, first_param)) = data.op.binding() {
            let usage = self
                .module
                .summary(callee)
                .and_then(|summary| summary.params.get(position - first_operand + first_param).copied());
            let usage = usage.unwrap_or(ANYTHING);
            return Usage { shares: usage.shares || matches!(data.op, Op::Parallel(_)), ..usage };
        }
        match &data.op {
            Op::Convert if types.pointee(data.ty).is_none() && self.only_measures(inst) => none,
            Op::Convert if types.pointee(data.ty).is_none() => Usage { captures: true, ..none },
            Op::Convert | Op::FieldAddress(_) | Op::Index | Op::Select | Op::Aggregate | Op::Extract(_) => {
                Usage { returns: true, ..none }
            }
            Op::Compare(_) => none,
            Op::Describe(_) if position == 0 => Usage { writes: true, links: true, repoints: true, ..none },
            // The host reads the string in an exception's field.
            Op::Fault(fault) if fault.message.has_fields() => Usage { reads: true, captures: true, ..none },
            Op::Load(_) | Op::IsInstance(_) | Op::Fault(_) | Op::Record(_) | Op::Print(_) | Op::Text(_) => {
                Usage { reads: true, ..none }
            }
            Op::Store(_) if position == 1 => Usage { captures: true, ..none },
            Op::Store(_) => {
                let stored = &self.func[data.args[1]];
                let repoints = types.holds_pointers(stored.ty);
                Usage { writes: true, links: repoints && !stored.op.is_constant(), repoints, ..none }
            }
            Op::Clear => Usage { writes: true, ..none },
            Op::Native(native) if !native.effects.any(Effects::FOREIGN) => {
                self.usage_by_native(native, data.args[position], position)
            }
            // Even the author's native code stores no reference in a number.
            Op::Native(_) if self.is_field_with_number(data.args[position]) => Usage { links: false, ..ANYTHING },
            _ => ANYTHING,
        }
    }

    fn is_field_with_number(&self, address: Value) -> bool {
        matches!(self.func[address].op, Op::FieldAddress(field) if self.module.types.field(field).ty.primitive().is_some())
    }

    /// Whether an address as a number is only compared, so that no pointer can be made from it.
    fn only_measures(&self, number: Value) -> bool {
        let measures = |(inst, _): (Value, usize)| match self.func[inst].op {
            Op::Binary(Binary::Add | Binary::Sub | Binary::Rem) => self.only_measures(inst),
            ref op => matches!(op, Op::Compare(_)),
        };
        self.of(number).all(|user| user.is_some_and(measures))
    }

    fn usage_by_native(&self, native: &Native, operand: Value, position: usize) -> Usage {
        let types = self.module.types;
        let (reads, writes) = match native.builtin {
            // As if the lock lay in the object, so that threads do not each get a copy of that.
            Some(Builtin::Lock(_)) => return Usage { reads: true, writes: true, ..Usage::default() },
            Some(Builtin::MoveBytes | Builtin::FillBytes) => (position == 1, position == 0),
            _ => (native.effects.any(Effects::READS), native.effects.any(Effects::WRITES)),
        };
        let moves_pointers =
            types.pointee(self.func[self.func.uncast(operand)].ty).is_none_or(|pointee| types.holds_pointers(pointee));
        Usage {
            reads,
            writes,
            returns: true,
            captures_deep: moves_pointers,
            links: moves_pointers && writes,
            repoints: moves_pointers && writes,
            ..Usage::default()
        }
    }
}

impl Summary {
    /// Whether each reference that the function is given a way to is still the same when it ends.
    pub fn keeps_references(&self) -> bool {
        self.params.iter().all(|usage| !usage.repoints && !usage.captures)
    }
}

/// An instruction's effects, less those on the function's own stack.
pub fn outward_effects(module: &Module, func: &Function, inst: Value) -> Effects {
    let data = &func[inst];
    let is_local = |position: usize| matches!(func[func.base(data.args[position])].op, Op::Slot(_));
    match (&data.op, data.op.builtin()) {
        (Op::Load(_) | Op::Store(_) | Op::Clear, _) | (_, Some(Builtin::FillBytes)) if is_local(0) => Effects::NONE,
        (_, Some(Builtin::MoveBytes)) if is_local(0) => Effects::READS.when(!is_local(1)),
        (op, _) => module.effects(op),
    }
}

pub fn summarize(module: &Module, func: &Function) -> Summary {
    let effects = func.insts().fold(Effects::NONE, |effects, inst| effects | outward_effects(module, func, inst));
    let users = Users::new(module, func);
    // What we cannot compile drops its operands, and so hides what the host would do with them.
    let is_whole = !func.has(|op| matches!(op, Op::Unsupported(_) | Op::Unrepresentable(_)));
    let usage = |&param: &Value| if is_whole { users.trace(param).usage } else { ANYTHING };
    let callee_loops = |&callee: &FuncId| module.summary(callee).is_none_or(|summary| summary.loops);
    let loops =
        func.has(|op| matches!(op, Op::Parallel(_)) || op.callees().iter().any(callee_loops)) || has_cycle(func);
    Summary {
        effects,
        params: func.params().iter().map(usage).collect(),
        loops,
        is_opaque: super::is_opaque(module, func),
    }
}

/// The fields of classes that a function, or what it calls directly, may assign. `None` if it calls something unknown.
pub fn written_fields(module: &Module, root: &Function) -> Option<FxHashSet<Field>> {
    let (mut fields, mut seen, mut work) = (FxHashSet::default(), FxHashSet::default(), Vec::<FuncId>::new());
    let mut visit = |func: &Function, work: &mut Vec<FuncId>| {
        let users = Users::new(module, func);
        for inst in func.insts() {
            match func[inst].op {
                Op::CallVirtual(_) | Op::CallDelegate => return None,
                Op::FieldAddress(field) if module.types.class_of_image(field.owner).is_some() => {
                    let usage = users.trace(inst).usage;
                    fields.extend((usage.writes || usage.captures || usage.returns).then_some(field));
                }
                ref op => work.extend(op.callees()),
            }
        }
        Some(())
    };
    visit(root, &mut work)?;
    while let Some(id) = work.pop() {
        let func = module.body(id)?;
        // One that only reads can at most return a field's address.
        let may_assign = module.effects_of(id).any(Effects::WRITES) || module.types.holds_pointers(func.result);
        if may_assign && seen.insert(id) {
            visit(&func, &mut work)?;
        }
    }
    Some(fields)
}
