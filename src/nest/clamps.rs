//! Bets that `Skip` and `Take` find all the items that they ask for, as in `data.Skip(i * width).Take(width)`. The loop over
//! those then has the same length in every iteration, and a plain index.
//!
//! Legality: the guard bounds each minimum or maximum that goes, and finds the same operand to win throughout.

use super::conditions::move_all_to_launch;
use super::intervals::Intervals;
use super::{Draft, Guard, Requirement};
use crate::analysis::{Affine, Loops};
use crate::ir::{Binary, Block, Builder, Compare, Loc, Module, Op, Value, has_cycle, reverse_postorder};
use crate::opt;
use crate::types::Ty;

const MAX_CLAMPS: usize = 12;

pub fn assume_whole_windows(b: &mut Builder, draft: &mut Draft, launch: &mut Guard) -> bool {
    let mut settled = 0;
    while settled < MAX_CLAMPS && has_cycle(&draft.body) {
        let insts = reverse_postorder(&draft.body).into_iter().flat_map(|block| draft.body[block].insts.clone());
        let clamps: Vec<_> = insts.filter_map(|inst| Some((inst, usual_winner(b.module, draft, inst)?))).collect();
        let Some((clamp, winner)) = clamps.into_iter().find(|&(clamp, _)| assume(b, draft, clamp, launch).is_some())
        else {
            break;
        };
        draft.body.replace(clamp, winner);
        draft.body.apply_replacements();
        opt::simplify(b.module, &mut draft.body);
        settled += 1;
    }
    settled > 0
}

/// A count is seldom negative, and what is left after a `Skip` is seldom less than is taken.
fn usual_winner(module: &Module, draft: &Draft, clamp: Value) -> Option<Value> {
    let (func, data) = (&draft.body, &draft.body[clamp]);
    let (&Op::Binary(op @ (Binary::Min | Binary::Max)), &[varying, limit], Ty::I32) =
        (&data.op, &data.args[..], data.ty)
    else {
        return None;
    };
    let is_ours = module.place(data.loc).is_some_and(|place| module.types.is_substitute(place.method.owner));
    (is_ours && draft.is_uniform(limit) && !draft.is_uniform(varying)).then_some(())?;
    match op {
        Binary::Max => (func.bits(limit) == Some(0)).then_some(varying),
        _ => (func[varying].op == Op::Binary(Binary::Sub) && draft.is_uniform(func[varying].args[0])).then_some(limit),
    }
}

/// Has the host test that the first operand is never below the second, if it can.
fn assume(b: &mut Builder, draft: &Draft, clamp: Value, launch: &mut Guard) -> Option<()> {
    let mut source = draft.clone();
    let ranges: Vec<_> = draft.ranges.iter().map(|range| range.map(|bound| source.capture(b, bound))).collect();
    let indices: Vec<_> = source.indices().iter().copied().zip(ranges).collect();
    let (block, args) = (source.body.defining_blocks()[clamp.index()]?, source.body[clamp].args.clone());
    let test = source.body.add(Op::Compare(Compare::Ge), &args, Ty::BOOL, Loc::NONE);
    source.body[block].insts.push(test);
    let (loops, mut tests) = (Loops::new(&source.body), Guard::new(&source.body));
    let (affine, is_uniform) = (Affine::in_function(&loops), |value| source.is_uniform(value));
    let builder = Builder::new(b.module, &mut tests.func, Block::ENTRY, Loc::NONE);
    let holds = Intervals::new(builder, &affine, &is_uniform, &indices).holds(test)?;
    tests.required.push((holds, Requirement::WholeWindows));
    move_all_to_launch(b, &source, tests, launch).then_some(())
}
