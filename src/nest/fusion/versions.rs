//! Puts a fused loop into the program, beside the loops that it stands for.

use super::runs::{Member, is_arithmetic};
use super::unit::Unit;
use crate::analysis::Numbers;
use crate::ir::{Binary, Builder, ExitKind, Function, Module, Nest, Op, Value};
use crate::nest::uniform::divide_safely;
use crate::opt::Recomputer;
use crate::opt::outline::split_block;
use crate::report::{Remark, Report, Run};
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;

/// The unit's values are those of `plan`, of which the first `shared` are the program's too. Replacements are left to apply.
pub fn add_version(
    module: &Module,
    func: &mut Function,
    plan: &Function,
    shared: usize,
    members: &[Member],
    mut unit: Unit,
    report: &mut Report,
) {
    let (last, earlier) = members.split_last().expect("a unit has members");
    let (start, end, loc) = (members[0].start, last.end, plan[last.nest].loc);
    let between: Vec<_> = members[1..].iter().flat_map(|member| &member.between).copied().collect();
    let arms =
        members.iter().filter_map(|member| member.choice.as_ref()).flat_map(|choice| &plan[choice.arms[0]].insts);
    let later: FxHashSet<_> = between.iter().chain(arms).copied().collect();
    let after = split_block(func, end.block, end.position);
    let originals = split_block(func, start.block, start.position);

    let b = &mut Builder::new(module, func, start.block, loc);
    let mut early = Recomputer::in_place(plan, |value| value.index() < shared && !later.contains(&value));
    move_up(b, &mut early, plan, &between);
    let tests: Vec<_> = unit.tests.iter().map(|&test| early.value(b, test)).collect();
    let holds = all_of(b, tests);
    let name = match unit.left_out.iter().map(|&(_, is_recomputed)| is_recomputed).max() {
        None => "can_fuse",
        Some(false) => "can_drop_array",
        Some(true) => "can_recompute",
    };
    b.named(name, holds);
    let operands = unit.draft.ranges.as_flattened_mut().iter_mut().chain(&mut unit.draft.captures);
    operands.for_each(|value| *value = early.value(b, *value));
    let fused = b.func.add_block();
    b.exit(ExitKind::Branch, Some(holds), &[fused, originals]);
    b.block = fused;
    unit.draft.emit(b, false);
    b.jump(after, &[]);

    // Loops that run for sound launches too must get their copies.
    for member in members.iter().filter(|_| unit.is_usual) {
        let Op::Parallel(nest) = &func[member.nest].op else { unreachable!("a member is a parallel loop") };
        func[member.nest].op = Op::Parallel(Nest { is_fallback: true, ..Nest::clone(nest) }.into());
    }
    earlier.iter().for_each(|member| report.runs(plan[member.nest].loc, Run::Fused));
    for (array, is_recomputed) in unit.left_out {
        let name = plan[array].name.as_deref().map(String::from);
        report.remarks(loc, Remark::ArrayLeftOut { name, is_recomputed });
    }
}

/// Does before the first loop what the program does between the loops, but for the checks. What those protect is made safe.
fn move_up(b: &mut Builder, early: &mut Recomputer, plan: &Function, between: &[Value]) {
    let (mut has_failed, loc) = (b.bool(false), b.loc);
    for &inst in between {
        let data = &plan[inst];
        let mut args: Vec<_> = data.args.iter().map(|&arg| early.value(b, arg)).collect();
        b.loc = data.loc;
        let copy = match data.op {
            Op::Fault(_) => {
                has_failed = b.binary(Binary::Or, has_failed, args[0]);
                continue;
            }
            Op::Binary(op @ (Binary::Div | Binary::Rem)) if data.ty.is_integer() => {
                divide_safely(b, op, args[0], args[1])
            }
            Op::Allocate => {
                let none = b.zero(b.ty(args[0]));
                args[0] = b.select(has_failed, none, args[0]);
                b.ins(Op::Allocate, &args, data.ty)
            }
            _ => early.value(b, inst),
        };
        early.bind(inst, copy);
        b.func.replace(inst, copy);
    }
    b.loc = loc;
}

/// Tests each part once. The members' tests have much in common, which is worked out once too.
fn all_of(b: &mut Builder, mut tests: Vec<Value>) -> Value {
    let arithmetic: Vec<_> =
        b.func[b.block].insts.iter().copied().filter(|&inst| is_arithmetic(b.func, inst)).collect();
    let (numbers, mut parts) = (Numbers::among(b.func, arithmetic.iter().copied()), BTreeSet::new());
    while let Some(test) = tests.pop() {
        match b.func[test].op {
            Op::Binary(Binary::And) => tests.extend(&b.func[test].args),
            _ => _ = parts.insert(numbers.of(test)),
        }
    }
    arithmetic.into_iter().for_each(|inst| b.func.replace(inst, numbers.of(inst)));
    parts.into_iter().fold(b.bool(true), |all, part| b.binary(Binary::And, all, part))
}
