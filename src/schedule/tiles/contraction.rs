//! Finds a contraction's operands, and cuts its body into the pieces that `builtins/common/contract.h` takes.

use crate::analysis::{Affine, Loops, Strides, accesses, dependents, is_speculatable};
use crate::ir::{Binary, Block, Builder, Effects, FuncId, Module, Value};
use crate::nest::Draft;
use crate::opt::Numbered;
use crate::opt::outline::{MAX_HANDED_VALUES, Piece, packed_type};
use crate::types::Ty;
use indexmap::IndexSet;

/// What a value is computed from.
#[derive(Clone, Copy, Default, PartialEq)]
struct Sources {
    row: bool,
    column: bool,
    /// A load that changes with the iteration.
    stream: bool,
    iteration: bool,
    /// What a loop carries, or anything that cannot be computed out of turn.
    other: bool,
}

#[derive(Clone, Copy)]
enum Axis {
    Row,
    Column,
}

pub struct Contraction<'a> {
    module: &'a Module<'a>,
    draft: &'a Draft,
    inner: &'a Numbered,
    /// The loop over the columns, if they are no dimension.
    around: Option<&'a Numbered>,
    /// The row and the column, and the first value of each that is a dimension.
    indices: [Value; 2],
    starts: &'a [Value],
    /// The operands that the points of a row have in common, and those of a column.
    left: Vec<Value>,
    right: Vec<Value>,
}

impl<'a> Contraction<'a> {
    pub fn new(
        module: &'a Module<'a>,
        draft: &'a Draft,
        inner: &'a Numbered,
        around: Option<&'a Numbered>,
        starts: &'a [Value],
    ) -> Option<Contraction<'a>> {
        let (func, loops) = (&draft.body, Loops::new(&draft.body));
        let dims = &draft.indices()[draft.dims.len() - starts.len()..];
        let indices = [dims[0], around.map_or_else(|| dims[1], |around| around.number)];
        let (right, left): (Vec<_>, Vec<_>) =
            operands(module, &loops, inner, indices).into_iter().partition(|(_, sources)| sources.column);
        let has_rows = left.iter().any(|(_, sources)| sources.row);
        let [left, right] =
            [left, right].map(|operands| operands.into_iter().map(|(value, _)| value).collect::<Vec<_>>());
        let can_hand = |values: &Vec<Value>| {
            (1..=MAX_HANDED_VALUES).contains(&values.len())
                && values.iter().all(|&value| func[value].ty.primitive().is_some())
        };
        // All the columns of a tile are computed before the loop around takes in the first.
        let can_run_ahead = around.is_none_or(|around| {
            let waits = dependents(func, &around.carried);
            let is_early = |&&block: &&Block| {
                loops.graph.dominates(around.body, block) && !loops.graph.dominates(inner.after, block)
            };
            let tests = loops.graph.order.iter().filter(is_early).filter_map(|&block| func[block].exit.value);
            can_hand(&around.carried) && !tests.chain(inner.carried.iter().copied()).any(|value| waits[value.index()])
        });
        let is_fine = has_rows
            && can_run_ahead
            && indices.iter().all(|&index| func[index].ty.bits() == 32)
            && [&left, &right, &inner.carried].into_iter().all(can_hand);
        is_fine.then_some(Contraction { module, draft, inner, around, indices, starts, left, right })
    }

    /// Of the left operands, the right ones, and the state.
    pub fn bytes(&self) -> [u32; 3] {
        let types = self.module.types;
        [&self.left, &self.right, &self.inner.carried].map(|values| {
            types.size(packed_type(types, &values.iter().map(|&value| self.draft.body[value].ty).collect::<Vec<_>>()))
        })
    }

    /// For the left operands and the right, whether the next iteration's lie closer in memory than the next point's.
    pub fn run_along_iterations(&self) -> [bool; 2] {
        let loops = Loops::new(&self.draft.body);
        let affine = Affine::in_function(&loops);
        let id = loops.headed_by(self.inner.number).expect("the loop is there");
        let all = accesses(self.module, &affine, loops.insts(id).into_iter());
        let along = Strides::new(&affine, self.inner.number);
        self.indices.map(|index| {
            let across = Strides::new(&affine, index);
            let own = all.iter().filter(|access| across.cost(access) > 0);
            own.map(|access| along.cost(access) as i64 - across.cost(access) as i64).sum::<i64>() < 0
        })
    }

    /// In the template's order. Each takes the outer indices and the captures first, and rows and columns from 0. Each
    /// repeats what it needs of the code before it, which only reads.
    pub fn pieces(&self) -> Vec<FuncId> {
        let (inner, both) = (self.inner, &[Axis::Row, Axis::Column]);
        let operand = |name, axis, values| {
            let mut piece = self.piece(name, &[axis], true);
            piece.end_at_start(values);
            piece
        };
        let mut start = self.up_to_inner_loop("start", false);
        start.end_at(inner.preheader, &inner.initial);
        let mut step = self.up_to_inner_loop("step", true);
        for (name, values) in [("state", &inner.carried), ("left", &self.left), ("right", &self.right)] {
            step.receive(name, values);
        }
        step.skip(inner.preheader, inner.body);
        step.end_at(inner.latch, &inner.next);
        let mut pieces =
            vec![operand("left", Axis::Row, &self.left), operand("right", Axis::Column, &self.right), start, step];

        let (last, axes) = self.around.map_or((inner, &both[..]), |around| (around, &both[..1]));
        if let Some(around) = self.around {
            let (mut begin, mut fold) = (self.piece("begin", axes, false), self.piece("fold", both, false));
            begin.start_at(Block::ENTRY);
            begin.end_at(around.preheader, &around.initial);
            fold.receive("outcome", &around.carried);
            fold.receive("state", &inner.carried);
            fold.start_at(Block::ENTRY);
            fold.skip(around.preheader, around.body);
            fold.skip(inner.preheader, inner.after);
            fold.end_at(around.latch, &around.next);
            pieces.extend([begin, fold]);
        }
        let mut finish = self.piece("finish", axes, false);
        finish.receive("state", &last.carried);
        finish.start_at(Block::ENTRY);
        finish.skip(last.preheader, last.after);
        pieces.into_iter().chain([finish]).map(Piece::finish).collect()
    }

    fn up_to_inner_loop(&self, name: &str, has_iteration: bool) -> Piece<'a> {
        let mut piece = self.piece(name, &[Axis::Row, Axis::Column], has_iteration);
        piece.start_at(Block::ENTRY);
        if let Some(around) = self.around {
            piece.forget(&around.carried);
            piece.skip(around.preheader, around.body);
        }
        piece
    }

    fn piece(&self, name: &str, axes: &[Axis], has_iteration: bool) -> Piece<'a> {
        let func = &self.draft.body;
        let inputs: Vec<_> = func.params().iter().copied().filter(|param| !self.indices.contains(param)).collect();
        let mut piece = Piece::new(self.module, func, name, &inputs);
        for &axis in axes {
            let (index, name) = (self.indices[axis as usize], ["row", "column"][axis as usize]);
            let offset = piece.func.add_param(Block::ENTRY, Ty::U32, Some(name.into()));
            let b = &mut Builder::new(self.module, &mut piece.func, Block::ENTRY, func[self.inner.header].exit.loc);
            let offset = b.convert(offset, func[index].ty);
            let value = self.starts.get(axis as usize).map_or(offset, |&start| b.binary(Binary::Add, start, offset));
            b.func.replace(index, value);
        }
        if has_iteration {
            let number = piece.func.add_param(Block::ENTRY, Ty::U32, Some("iteration".into()));
            piece.func.replace(self.inner.number, number);
        }
        piece
    }
}

/// The last values on the way to the step that come from loads, and are the same along a row or along a column.
fn operands(module: &Module, loops: &Loops, inner: &Numbered, indices: [Value; 2]) -> Vec<(Value, Sources)> {
    let (func, mut operands) = (loops.func, IndexSet::<Value>::new());
    let mut sources = vec![Sources::default(); func.values.len()];
    let is_shared = |of: Sources| of.stream && !of.other && !(of.row && of.column);
    for &block in &loops.graph.order {
        for &param in &func[block].params {
            let (row, column, iteration) = (param == indices[0], param == indices[1], param == inner.number);
            let other = block != Block::ENTRY && !iteration && !column;
            sources[param.index()] = Sources { row, column, iteration, stream: false, other };
        }
        for &inst in &func[block].insts {
            let any = |has: fn(Sources) -> bool| func[inst].args.iter().any(|arg| has(sources[arg.index()]));
            let is_movable = is_speculatable(func, inst) || loops.graph.dominates(block, inner.latch);
            let reads = module.effects(&func[inst].op).any(Effects::READS);
            let own = Sources {
                row: any(|of| of.row),
                column: any(|of| of.column),
                stream: any(|of| of.stream) || reads && any(|of| of.iteration),
                iteration: any(|of| of.iteration),
                other: any(|of| of.other) || !is_movable,
            };
            sources[inst.index()] = own;
            operands.extend(func[inst].args.iter().filter(|arg| !is_shared(own) && is_shared(sources[arg.index()])));
        }
        operands.extend(func[block].exit.operands().filter(|operand| is_shared(sources[operand.index()])));
    }
    let numbers = operands.into_iter().filter(|&operand| func[operand].ty.primitive().is_some());
    numbers.map(|operand| (operand, sources[operand.index()])).collect()
}
