//! Has the host take a loop's iterations in strips, so that the buffers between two launches need little memory.

use crate::analysis::{LoopId, Loops};
use crate::ir::{Binary, Block, Builder, Compare, Effects, ExitKind, LoopKind, Op, Value};
use crate::nest::Draft;
use crate::opt::{self, Numbered};
use crate::types::Ty;

/// A buffer has this many elements, unless one iteration needs more. It then stays in a large GPU's cache.
const STRIP_ELEMENTS: u64 = 1 << 22;
const MAX_ELEMENTS_OF_A_TURN: u64 = 1 << 30;

/// `long`s of the program.
pub struct Strips {
    turns: Value,
    length: Value,
    /// Where the strips and the loop as written go on.
    pub end: Block,
}

impl Strips {
    /// For a loop of so many turns, each of which needs up to `per_turn` elements of a buffer. Unless `holds`, or if that is
    /// too many, `whole` runs on one thread. The builder goes on where it does not.
    pub fn begin(b: &mut Builder, whole: &Draft, holds: Value, turns: Value, per_turn: Value) -> Strips {
        let fits = b.compare_with(Compare::Lt, per_turn, MAX_ELEMENTS_OF_A_TURN);
        let can_split = b.binary(Binary::And, holds, fits);
        let [split, alone, end] = [(); 3].map(|()| b.func.add_block());
        b.exit(ExitKind::Branch, Some(can_split), &[split, alone]);
        b.block = alone;
        whole.clone().emit(b, true);
        b.jump(end, &[]);
        b.block = split;
        let (turns, most) = (b.convert(turns, Ty::I64), b.constant(Ty::I64, STRIP_ELEMENTS));
        let some = b.binary_with(Binary::Max, per_turn, 1);
        let length = b.binary(Binary::Div, most, some);
        Strips { turns, length: b.binary_with(Binary::Max, length, 1), end }
    }

    /// An array that each strip must fill before it reads it.
    pub fn buffer(&self, b: &mut Builder, name: &str, element: Ty, per_turn: Value) -> Value {
        let turns = b.binary(Binary::Min, self.length, self.turns);
        let (count, is_overwritten) = (b.binary(Binary::Mul, turns, per_turn), b.bool(true));
        let data = b.ins(Op::Allocate, &[count, is_overwritten], b.types().pointer(element));
        let fields = [data, b.convert(count, Ty::I32)];
        let buffer = b.array_of(b.types().array(element, 1), &fields);
        b.named(name, buffer)
    }

    /// `body` gets the ends of a strip and a state, and gives the next. So does this, for the last strip.
    pub fn each(
        &self,
        b: &mut Builder,
        initial: &[Value],
        body: impl FnOnce(&mut Builder, [Value; 2], &[Value]) -> Option<Vec<Value>>,
    ) -> Option<Vec<Value>> {
        carry_through(b, [self.turns, self.length], initial, |b, first, state| {
            let beyond = b.binary(Binary::Add, first, self.length);
            let last = b.binary(Binary::Min, beyond, self.turns);
            body(b, [first, last], state)
        })
    }
}

/// Of some `uint`s, as a `long` that stops growing where it is too large for a buffer.
pub fn product(b: &mut Builder, lengths: &[Value]) -> Value {
    lengths.iter().fold(b.constant(Ty::I64, 1), |product, &length| {
        let length = b.convert(length, Ty::I64);
        let product = b.binary(Binary::Mul, product, length);
        b.binary_with(Binary::Min, product, MAX_ELEMENTS_OF_A_TURN)
    })
}

/// Numbers a loop of a nest of one point, if the parent can tell its length. It adds to `holds` that the counter does not wrap.
pub fn number_loop(
    b: &mut Builder,
    draft: &mut Draft,
    loops: &Loops,
    id: LoopId,
    holds: &mut Value,
) -> Option<Numbered> {
    let (func, counter) = (loops.func, loops.counter(id)?);
    let is_seen = |&inst: &Value| b.module.effects(&func[inst].op).any(Effects::OBSERVABLE);
    let is_plain = loops.has_one_exit(id)
        && func[counter.bound].ty.bits() == 32
        && counter.values().all(|value| draft.is_uniform(value))
        && !func[loops[id].header].insts.iter().any(is_seen);
    is_plain.then_some(())?;
    let ends = draft.to_parent().ends(b, &counter);
    *holds = b.binary(Binary::And, *holds, ends);
    opt::number_iterations(b.module, &mut draft.body, loops, id)
}

/// Makes a nest of one point run only a strip of its outermost loop, and nothing after it. Gives the position of an
/// iteration in the strip, as a `uint`.
pub fn limit_to_strip(parent: &mut Builder, draft: &mut Draft, outer: &Numbered, strip: [Value; 2]) -> Value {
    let [first, last] = strip.map(|bound| {
        let bound = parent.convert(bound, Ty::U32);
        draft.capture(parent, bound)
    });
    let b = &mut Builder::new(parent.module, &mut draft.body, outer.header, parent.loc);
    b.func[outer.preheader].exit.edges[0].args[0] = first;
    b.func[outer.header].exit.value = Some(b.compare(Compare::Lt, outer.number, last));
    (b.block, b.func[outer.after]) = (outer.after, Default::default());
    b.exit(ExitKind::Return, None, &[]);
    Builder::insert(b.module, b.func, outer.body, 0, b.loc, |b| b.binary(Binary::Sub, outer.number, first))
}

/// The address of an element of a buffer.
pub fn element(b: &mut Builder, buffer: Value, position: Value) -> Value {
    let (data, position) = (b.extract(buffer, 0), b.convert(position, Ty::I32));
    b.index(data, position)
}

/// `for (i = 0; i < end; i += step) state = body(i, state)`. Gives the last state.
pub fn carry_through(
    b: &mut Builder,
    [end, step]: [Value; 2],
    initial: &[Value],
    body: impl FnOnce(&mut Builder, Value, &[Value]) -> Option<Vec<Value>>,
) -> Option<Vec<Value>> {
    let zero = b.zero(b.ty(end));
    b.carrying_loop(LoopKind::Generated, [zero, end, step], initial, body)
}
