//! Saves a launch in each turn of a loop that ends by a decision. The step that decides also runs the sequential code that
//! comes next if the loop goes on, such as the `changed = false` at its top.
//!
//! Legality: only computations without effects lie between the two, and nothing else uses what that code computes.

use super::places::{Place, Places};
use super::{FixedLoads, plan_op};
use crate::analysis::{Users, is_computable};
use crate::ir::{Binary, Block, Builder, ExitKind, FuncId, Function, Graph, Loop, Module, Op, PlanOp, Role, Value};
use crate::nest::add_function;
use crate::opt::{Copier, Recomputer};
use crate::types::Ty;
use indexmap::IndexSet;

/// The blocks that follow a decision while its loop goes on, up to the first that launches something.
struct Path {
    /// Each with the position of the edge by which it is left.
    blocks: Vec<(Block, usize)>,
    end: Block,
    /// What `end` runs first, with the pure instructions that depend on that.
    code: IndexSet<Value>,
}

/// Gives the functions that it has made.
pub fn merge_into_decisions(module: &Module, func: &mut Function, fixed: &FixedLoads) -> Vec<FuncId> {
    let decisions: Vec<_> = func.insts().filter(|&inst| plan_op(&func[inst].op) == Some(PlanOp::Decide)).collect();
    decisions.into_iter().filter_map(|decide| merge(module, func, fixed, decide)).collect()
}

fn merge(module: &Module, func: &mut Function, fixed: &FixedLoads, decide: Value) -> Option<FuncId> {
    let source = func.clone();
    let (graph, homes) = (Graph::new(&source), source.defining_blocks());
    let start = homes[decide.index()]?;
    let around = graph.loops().into_iter().rfind(|found| found.contains(start))?;
    let path = Path::find(module, &source, &graph, &Places::new(&source, fixed), &around, start)?;
    let operands = path.code.iter().flat_map(|&inst| &source[inst].args).copied();
    let inputs: IndexSet<_> = operands.filter(|it| !path.code.contains(it) && !source[*it].op.is_constant()).collect();
    let latch = path.blocks.iter().copied().find(|&(block, at)| source[block].exit.edges[at].to == around.header);

    let mut changed = source.clone();
    let after = source[start].insts.iter().position(|&inst| inst == decide)? + 1;
    let part = Builder::insert(module, &mut changed, start, after, source[decide].loc, |b| {
        let args = path.operands_ahead(b, &source, &around, source[decide].args[0], &inputs)?;
        let part = outline(module, &source, &path.code, &inputs);
        b.ins(Op::Call(part), &args, Ty::VOID);
        Some(part)
    })?;
    *func = changed;

    let last = func[path.end].insts.iter().rposition(|inst| path.code.contains(inst)).expect("the code is there");
    func[path.end].insts.retain(|inst| !path.code.contains(inst));
    // The first turn has no decision before it.
    if let Some(latch) = latch {
        let is_due = func.add_param(around.header, Ty::BOOL, Some("is_first".into()));
        for block in graph.preds(around.header).iter().copied().collect::<IndexSet<_>>() {
            for at in (0..source[block].exit.edges.len()).filter(|&at| source[block].exit.edges[at].to == around.header)
            {
                let flag = func.constant(Op::Const(u64::from((block, at) != latch)), Ty::BOOL);
                func[block].exit.edges[at].args.push(flag);
            }
        }
        Builder::insert(module, func, path.end, last + 1 - path.code.len(), source[path.code[0]].loc, |b| {
            let args: Vec<_> = [b.bool(true)].into_iter().chain(inputs).collect();
            b.when(is_due, |b| _ = b.ins(Op::Call(part), &args, Ty::VOID));
        });
    }
    Some(part)
}

impl Path {
    fn find(
        module: &Module,
        func: &Function,
        graph: &Graph,
        places: &Places,
        around: &Loop,
        start: Block,
    ) -> Option<Path> {
        let (mut blocks, mut block) = (Vec::new(), start);
        loop {
            let exit = &func[block].exit;
            let staying: Vec<_> = (0..exit.edges.len()).filter(|&at| around.contains(exit.edges[at].to)).collect();
            let (&[at], ExitKind::Jump | ExitKind::Branch) = (&staying[..], &exit.kind) else { return None };
            blocks.push((block, at));
            block = exit.edges[at].to;
            (block == around.header || graph.preds(block).len() == 1).then_some(())?;
            let is_ordered = |&inst: &Value| {
                places.of(inst) == Place::Device || func[inst].op == Op::Allocate || plan_op(&func[inst].op).is_some()
            };
            let Some(first) = func[block].insts.iter().copied().find(is_ordered) else { continue };
            let run = places.runs(func, block).into_iter().next().filter(|run| run[0] == first)?;
            let is_plain =
                |&inst: &Value| !matches!(func[inst].op, Op::Parallel(_)) && plan_op(&func[inst].op).is_none();
            let end = func[block].insts.iter().position(|inst| run.last() == Some(inst))?;
            let mut code = IndexSet::new();
            for &inst in &func[block].insts[..=end] {
                // A load that is fixed in its own turn may not be so before the last one has ended.
                let is_part = run.contains(&inst) || matches!(func[inst].op, Op::Load(_));
                code.extend((is_part || func[inst].args.iter().any(|arg| code.contains(arg))).then_some(inst));
            }
            let users = Users::new(module, func);
            let is_private =
                |&inst: &Value| users.of(inst).all(|user| user.is_some_and(|(user, _)| code.contains(&user)));
            return (run.iter().all(is_plain) && code.iter().all(is_private)).then_some(Path {
                blocks,
                end: block,
                code,
            });
        }
    }

    /// Whether control will come to the path's end, and then what the inputs will be there. `None` if that cannot be told
    /// at the decision.
    fn operands_ahead(
        &self,
        b: &mut Builder,
        source: &Function,
        around: &Loop,
        leaves: Value,
        inputs: &IndexSet<Value>,
    ) -> Option<Vec<Value>> {
        let homes = source.defining_blocks();
        let entered: Vec<_> = self.blocks.iter().map(|&(block, at)| source[block].exit.edges[at].to).collect();
        // From the header on, a value of the loop is the next turn's.
        let (this_turn, next_turn) =
            entered.split_at(entered.iter().position(|&it| it == around.header).unwrap_or(entered.len()));
        let (mut goes_on, mut ahead, mut known) = (b.not(leaves), this_turn, Vec::<(Value, Value)>::new());
        let value_of = |b: &mut Builder, value: Value, ahead: &[Block], known: &[(Value, Value)]| {
            let is_ready = |value: Value| homes[value.index()].is_none_or(|home| !ahead.contains(&home));
            let is_given = |value| is_ready(value) || known.iter().any(|&(param, _)| param == value);
            let mut recomputer = Recomputer::in_place(source, is_ready);
            known.iter().for_each(|&(param, arg)| recomputer.bind(param, arg));
            is_computable(source, value, is_given).then(|| recomputer.value(b, value))
        };
        for (step, &(block, at)) in self.blocks.iter().enumerate() {
            let (exit, edge) = (&source[block].exit, &source[block].exit.edges[at]);
            if let Some(condition) = exit.value.filter(|_| step > 0) {
                let condition = value_of(b, condition, ahead, &known)?;
                let holds = if at == 0 { condition } else { b.not(condition) };
                goes_on = b.binary(Binary::And, goes_on, holds);
            }
            let args = edge.args.iter().map(|&arg| value_of(b, arg, ahead, &known)).collect::<Option<Vec<_>>>()?;
            if edge.to == around.header {
                (ahead, known) = (next_turn, Vec::new());
            }
            known.extend(source[edge.to].params.iter().copied().zip(args));
        }
        [Some(goes_on)].into_iter().chain(inputs.iter().map(|&input| value_of(b, input, ahead, &known))).collect()
    }
}

/// A function that runs the code if its first parameter is true.
fn outline(module: &Module, source: &Function, code: &IndexSet<Value>, inputs: &IndexSet<Value>) -> FuncId {
    let mut part = Function::new(source.method, Role::Piece, Ty::VOID);
    let runs = part.add_param(Block::ENTRY, Ty::BOOL, None);
    let params: Vec<_> =
        inputs.iter().map(|&input| (input, part.add_param(Block::ENTRY, source[input].ty, None))).collect();
    let mut copier = Copier::new(source, params.into_iter());
    let b = &mut Builder::new(module, &mut part, Block::ENTRY, source[code[0]].loc);
    b.when(runs, |b| code.iter().for_each(|&inst| _ = copier.inst(b, inst)));
    b.exit(ExitKind::Return, None, &[]);
    add_function(module, part)
}
