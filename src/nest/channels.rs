//! Makes the number of an image's interleaved channels a constant, and runs a pixel's channels on one thread.
//!
//! Legality: the guard tests that the number has that value. A dimension of a parallel loop may become a plain loop.

use super::windows::{on_arguments, require_value, with_constant};
use super::{Draft, Guard, Requirement, size_of};
use crate::analysis::{Affine, Atom, Loops, Mode, Poly, accesses, is_known_at_launch};
use crate::ir::{Binary, Block, Builder, Function, LoopKind, Op, Role, Value};
use crate::opt;
use crate::types::Ty;
use indexmap::IndexSet;

/// RGB and RGBA.
pub const CHANNEL_COUNTS: [u32; 2] = [3, 4];

pub fn fix_channels(b: &mut Builder, draft: &mut Draft, count: u32, launch: &mut Guard) -> Option<()> {
    let (source, last) = (on_arguments(b, draft), draft.dims.len() - 1);
    let loops = Loops::new(&source.body);
    let affine = Affine::in_function(&loops);
    let all = accesses(b.module, &affine, source.body.insts());
    let store =
        all.iter().find(|access| access.mode == Mode::Write)?.element.as_ref().filter(|element| element.size < 4)?;
    let step = |index: &Poly, dim: usize| index.split(Atom::Value(source.indices()[dim])).map(|(step, _)| step);
    // With a dimension for the channels, a volume looks the same, but has neighbours along that dimension too.
    let has_dimension = last >= 2 && step(&store.index, last)? == Poly::constant(1);
    let elements = || all.iter().filter_map(|access| access.element.as_ref());
    let is_offset = |index: &Poly| index.terms().any(|(product, _)| matches!(product, [] | [Atom::Iteration(_)]));
    let is_volume =
        elements().any(|element| step(&element.index, last) == Some(Poly::constant(1)) && is_offset(&element.index));
    let column = last - usize::from(has_dimension);
    if column == 0 || has_dimension && is_volume {
        return None;
    }
    let as_number = |index: &Poly| match step(index, column)?.terms().collect::<Vec<_>>()[..] {
        [(&[Atom::Value(value)], 1)] if matches!(source.body[value].op, Op::Param | Op::Extract(_)) => {
            Some(value).filter(|&value| source.is_uniform(value) && source.body[value].ty == Ty::I32)
        }
        _ => None,
    };
    let numbers: IndexSet<_> = [as_number(&store.index)?]
        .into_iter()
        .chain(elements().filter_map(|element| as_number(&element.index)))
        .collect();
    let mut fixed = source.clone();
    let mut tested: Vec<_> = numbers.iter().map(|&number| source.to_parent().value(b, number)).collect();
    numbers.iter().for_each(|&number| fixed.body = with_constant(b, &fixed.body, &affine, number, count.into()));
    if has_dimension {
        let (size, from) = (size_of(b, source.ranges[last]), source.ranges[last][0]);
        tested.push(size);
        into_loop(b, &mut fixed, from, count);
    }
    tested.iter().all(|&number| is_known_at_launch(b.func, number)).then_some(())?;
    tested.into_iter().for_each(|number| require_value(b, launch, Requirement::Channels(count), number, count.into()));
    *draft = fixed;
    Some(())
}

/// Replaces the last dimension by a loop of constant length.
fn into_loop(parent: &Builder, draft: &mut Draft, from: Value, count: u32) {
    let (from, last) = (draft.capture(parent, from), draft.dims.len() - 1);
    let (point, dim) = (draft.body.clone(), draft.dims.remove(last));
    draft.ranges.remove(last);
    draft.body = Function::new(point.method, Role::Body, Ty::VOID);
    let kept = point.params().iter().enumerate().filter(|&(position, _)| position != last).map(|(_, &param)| param);
    let mut args: Vec<_> = kept
        .clone()
        .map(|param| draft.body.add_param(Block::ENTRY, point[param].ty, point[param].name.clone()))
        .collect();
    let b = &mut Builder::new(parent.module, &mut draft.body, Block::ENTRY, dim.loc);
    let from = opt::Recomputer::new(&point, &kept.collect::<Vec<_>>(), &args).value(b, from);
    let range = [0, count as i32, 1].map(|number| b.int(number));
    b.counted_loop(LoopKind::Unordered, range, |b, channel| {
        let channel = b.convert(channel, b.ty(from));
        args.insert(last, b.binary(Binary::Add, from, channel));
        opt::inline(b, &point, &args);
    });
    let nothing = b.nothing();
    b.ret(nothing);
    opt::clean_up(parent.module, &mut draft.body);
}
