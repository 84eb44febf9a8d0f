//! One function: from its blocks to statements, and those to text.

use super::expr::Translator;
use super::namer::escape;
use super::scopes::{self, Need};
use super::structure::{Arm, Node, structure};
use super::tree::{Expr, Line, Stmt, Var};
use super::variables::{Variable, Variables};
use super::{Dialect, Unit, data, shared_addresses, tidy};
use crate::analysis::Users;
use crate::ir::{Access, Block, Edge, Effects, ExitKind, Function, Graph, Loc, Module, NativeForm, Op, Value};
use crate::program::FloatMode;
use crate::types::Ty;
use rustc_hash::FxHashMap;

pub struct Body {
    pub lines: Vec<Line>,
    pub variables: Variables,
    pub params: Vec<Var>,
    /// For each block, the macro that tells the C++ compiler about the loop that it heads.
    pub loop_hints: Vec<Option<&'static str>>,
    /// Whether it calls native code of the author's, which may be a macro.
    pub may_use_macros: bool,
}

pub fn translate(unit: &Unit, func: &Function, float_mode: FloatMode, dialect: Dialect) -> Body {
    let graph = Graph::new(func);
    let (variables, arrivals) =
        (Variables::new(unit.module, func, &graph), func.block_ids().map(|block| graph.preds(block).len()).collect());
    let narrowed = if dialect == Dialect::Nvrtc { shared_addresses::to_narrow(func) } else { Default::default() };
    let mut translator = Translator { unit, func, variables, arrivals, float_mode, narrowed };
    let nodes = func.block_ids().map(|block| translator.node(block)).collect();
    let (mut lines, has_backward_goto) = structure(func, nodes);
    let variables = translator.variables;
    let end = func.block_ids().filter(|&block| is_bare_return(func, block) && func.result == Ty::VOID).last();
    tidy::tidy(&mut lines, &variables, end);

    let params: Vec<_> = func.params().iter().filter_map(|&param| variables.of(param)).collect();
    let (users, mut scoped) = (Users::new(unit.module, func), FxHashMap::default());
    for slot in func.operands().filter(|&value| matches!(func[value].op, Op::Slot(_))) {
        scoped.entry(variables.of(slot)).or_insert_with(|| stays_in_sight(unit.module, func, &users, &variables, slot));
    }
    let need = |var: Var| match scoped.get(&Some(var)) {
        Some(true) => Need::ZerosUnlessAssigned,
        Some(false) => Need::Zeros,
        None if params.contains(&var) => Need::Declared,
        None => Need::Nothing,
    };
    scopes::declare(&mut lines, need, has_backward_goto);
    let is_sprawling = super::bulk::is_sprawling(unit.module.types, func);
    let hint = |block: Block| match func[block].loop_kind {
        crate::ir::LoopKind::Vector => Some("HYB_INDEPENDENT"),
        crate::ir::LoopKind::Unrolled => Some("HYB_UNROLL"),
        crate::ir::LoopKind::Rolled => Some("HYB_ROLLED"),
        _ => is_sprawling.then_some("HYB_ROLLED"),
    };
    let loop_hints = func.block_ids().map(hint).collect();
    let may_use_macros = func.has(|op| op.own_effects().any(Effects::FOREIGN));
    Body { lines, variables, params, loop_hints, may_use_macros }
}

fn is_bare_return(func: &Function, block: Block) -> bool {
    func[block].insts.is_empty() && func[block].exit.kind == ExitKind::Return
}

/// Whether an address is only used in expressions that name its slot, so that the slot's scope can be that of the name.
fn stays_in_sight(module: &Module, func: &Function, users: &Users, variables: &Variables, address: Value) -> bool {
    users.of(address).all(|user| match user.map(|(inst, position)| (inst, &func[inst].op, position)) {
        Some((_, Op::Load(_) | Op::Store(_) | Op::Clear, 0)) => true,
        Some((inst, Op::FieldAddress(_) | Op::Index | Op::Convert, 0)) => {
            variables.is_inline[inst.index()]
                && module.types.pointee(func[inst].ty).is_some()
                && stays_in_sight(module, func, users, variables, inst)
        }
        Some((_, Op::Call(callee), position)) => module
            .summary(*callee)
            .is_some_and(|summary| !summary.params[position].captures && !summary.params[position].returns),
        _ => false,
    })
}

impl Translator<'_> {
    fn node(&mut self, block: Block) -> Node {
        let (func, exit) = (self.func, &self.func[block].exit);
        let insts = func[block].insts.iter().filter(|inst| !self.variables.is_inline[inst.index()]);
        let lines = insts.map(|&inst| self.statement(inst).at(func[inst].loc)).collect();
        let mut node = Node { lines, loc: exit.loc, ..Node::default() };
        match &exit.kind {
            ExitKind::Return => node.lines.push(Stmt::Return(exit.value.map(|value| self.value(value))).at(exit.loc)),
            ExitKind::Unreachable => node.lines.push(Stmt::Unreachable.at(exit.loc)),
            ExitKind::Switch(cases) => {
                let (ty, default) = (exit.value.map_or(Ty::I32, |value| func[value].ty), &exit.edges[cases.len()]);
                let mut groups = indexmap::IndexMap::<_, (&Edge, Vec<String>)>::new();
                for (&case, edge) in cases.iter().zip(&exit.edges).filter(|&(_, edge)| edge != default) {
                    groups
                        .entry((edge.to, &edge.args))
                        .or_insert((edge, Vec::new()))
                        .1
                        .push(data::integer_text(ty, case));
                }
                let (arms, labels) = groups
                    .into_values()
                    .chain([(default, Vec::new())])
                    .map(|(edge, labels)| (self.arm(edge, exit.loc), labels))
                    .unzip();
                (node.arms, node.cases) = (arms, Some(labels));
            }
            _ => node.arms = exit.edges.iter().map(|edge| self.arm(edge, exit.loc)).collect(),
        }
        node.test = exit.value.filter(|_| !exit.edges.is_empty()).map(|value| self.value(value));
        node
    }

    fn arm(&mut self, edge: &Edge, loc: Loc) -> Arm {
        let (func, target) = (self.func, &self.func[edge.to]);
        // Debug builds send every `return` through one block.
        let is_shared = self.arrivals[edge.to.index()] > 1;
        if let Some(result) =
            target.exit.value.filter(|_| is_shared && is_bare_return(func, edge.to) && edge.args.len() <= 1)
        {
            let result = if target.params == [result] { edge.args[0] } else { result };
            return Arm { lines: vec![Stmt::Return(Some(self.value(result))).at(loc)], to: None };
        }
        let copies = target
            .params
            .iter()
            .zip(&edge.args)
            .filter_map(|(&param, &arg)| Some((self.variables.of(param)?, self.value(arg))));
        let mut copies: Vec<_> = copies.filter(|(var, value)| *value != Expr::Var(*var)).collect();
        // They all happen at once: each waits until no other needs the old value, and a cycle is broken by a temporary.
        let mut lines = Vec::new();
        while !copies.is_empty() {
            let is_free = |position: usize| {
                copies
                    .iter()
                    .enumerate()
                    .all(|(other, (_, value))| other == position || !value.mentions(copies[position].0))
            };
            let (var, value) = match (0..copies.len()).find(|&position| is_free(position)) {
                Some(position) => copies.remove(position),
                None => {
                    let old = copies[0].0;
                    let saved = self.variables.add(Variable {
                        ty: self.variables.get(old).ty,
                        name: Some("saved".into()),
                        description: String::new(),
                        slot: None,
                    });
                    copies.iter_mut().for_each(|(_, value)| value.substitute(old, &Expr::Var(saved)));
                    (saved, Expr::Var(old))
                }
            };
            lines.push(Stmt::Assign(Expr::Var(var), value).at(loc));
        }
        Arm { lines, to: Some(edge.to) }
    }

    fn statement(&self, inst: Value) -> Stmt {
        let (data, result) = (&self.func[inst], self.variables.of(inst).map(Expr::Var));
        match (&data.op, &data.args[..]) {
            (Op::Store(Access::Plain), &[address, value]) => Stmt::Assign(self.place(address, true), self.value(value)),
            (Op::Clear, &[slot]) => {
                Stmt::Assign(Expr::Var(self.variables.of(slot).expect("a slot has a variable")), Expr::atom("{}"))
            }
            (Op::Native(native), [condition, args @ ..]) if native.form == NativeForm::Guarded => {
                let call = Stmt::Expr(
                    self.native(native, args.iter().map(|&arg| self.value(arg)).collect(), data.ty),
                    native.note.clone(),
                );
                if self.func.bits(*condition).is_some() {
                    call
                } else {
                    Stmt::If(self.value(*condition), vec![call.at(data.loc)], Vec::new())
                }
            }
            (Op::Native(native), args) if native.form == NativeForm::Ptx => self.inline_ptx(&native.name, inst, args),
            (op, _) => match result {
                Some(var) => Stmt::Assign(var, self.definition(inst)),
                None => Stmt::Expr(
                    self.definition(inst).converted().clone(),
                    if let Op::Native(native) = op { native.note.clone() } else { None },
                ),
            },
        }
    }

    fn inline_ptx(&self, code: &str, inst: Value, args: &[Value]) -> Stmt {
        let constraint = |ty: Ty| match (ty, ty.bits()) {
            (Ty::F32, _) => 'f',
            (Ty::F64, _) => 'd',
            (_, 16) => 'h',
            (_, 32) => 'r',
            _ => 'l',
        };
        let ty = self.func[inst].ty;
        let inputs = args
            .iter()
            .map(|&arg| Expr::call(&format!("\"{}\"", constraint(self.func[arg].ty)), vec![self.value(arg)]));
        let output =
            self.variables.of(inst).map(|var| Expr::call(&format!("\"={}\"", constraint(ty)), vec![Expr::Var(var)]));
        let operands =
            Expr::binary(":", Expr::list("", Vec::from_iter(output), ""), Expr::list("", inputs.collect(), ""));
        let open = format!("asm volatile(\"{}\" : ", escape(code));
        Stmt::Expr(
            Expr::List {
                open,
                items: vec![Expr::list("", vec![operands], "")],
                close: " : \"memory\")".into(),
                has_effects: true,
            },
            None,
        )
    }
}
