//! The partial results of a loop's reductions: the memory through which they meet, and the functions on them.
//!
//! The memory is an array of *states*, each of which holds the parts of all the reductions. The first is the result, the
//! second says whether a kernel has stored that, and each block has one of the rest. See `hyb::merge_blocks`.

use crate::ir::{Block, Builder, Builtin, Effects, FuncId, Function, Loc, Native, Op, Role, Value};
use crate::nest::Draft;
use crate::opt::outline::{MAX_HANDED_VALUES, add_piece, pack, unpack};
use crate::types::Ty;
use std::ops::Range;
use std::rc::Rc;

/// The most blocks of a kernel that accumulates. It is the same on all GPUs, so that they round a float sum alike.
pub const MAX_PARTIALS: u64 = 4096;
/// A state lies in each thread's registers.
const MAX_PARTS: usize = 48;

/// One reduction, whose partial result is a few numbers.
pub trait Fold {
    /// The partial result of no iterations, as types and bits.
    fn identity(&self) -> Vec<(Ty, u64)>;
    /// It is associative and commutative.
    fn merge(&self, b: &mut Builder, one: &[Value], other: &[Value]) -> Vec<Value>;
    /// Makes the body accumulate.
    fn rewrite(&self, parent: &mut Builder, draft: &mut Draft, accumulator: &Accumulator);
    /// Gives the variables their last values, in the parent.
    fn store_result(&self, b: &mut Builder, result: &[Value]);
}

pub struct Partials {
    /// In the parent, and in the body.
    states: Value,
    captured: Value,
    identity: Vec<(Ty, u64)>,
    /// For each fold, its parts, and the function that merges a term into a state in memory.
    folds: Vec<(Range<usize>, FuncId)>,
    /// Give the identity, and merge two states.
    start: FuncId,
    merge: FuncId,
}

/// Builds the accumulations of one fold.
pub struct Accumulator {
    op: Op,
    states: Value,
}

impl Accumulator {
    pub fn add(&self, b: &mut Builder, term: &[Value]) {
        let own = b.extract(self.states, 0);
        b.ins(self.op.clone(), &[&[own], term].concat(), Ty::VOID);
    }
}

impl Partials {
    pub fn new(b: &mut Builder, draft: &mut Draft, folds: &[Box<dyn Fold + '_>]) -> Option<Partials> {
        let (mut identity, mut ranges) = (Vec::new(), Vec::new());
        for parts in folds.iter().map(|fold| fold.identity()) {
            ranges.push(identity.len()..identity.len() + parts.len());
            identity.extend(parts);
        }
        // The second state is used as an `unsigned`.
        identity.extend(identity.iter().all(|&(ty, _)| b.types().size(ty) < 4).then_some((Ty::U32, 0)));
        let count = Some(identity.len()).filter(|&count| count <= MAX_PARTS)?;
        let start = piece(b, "start", |b| {
            let parts: Vec<_> = identity.iter().map(|&(ty, bits)| b.constant(ty, bits)).collect();
            pack_all(b, &parts)
        });
        let state = b.module.function(start).result;
        let merge = piece(b, "merge", |b| {
            let [one, other] = ["one", "other"].map(|name| b.func.add_param(Block::ENTRY, state, Some(name.into())));
            let (mut parts, other) = (unpack_all(b, one, count), unpack_all(b, other, count));
            for (fold, range) in folds.iter().zip(&ranges) {
                let merged = fold.merge(b, &parts[range.clone()], &other[range.clone()]);
                parts[range.clone()].copy_from_slice(&merged);
            }
            pack_all(b, &parts)
        });
        let step = |(fold, range): (&dyn Fold, Range<usize>)| {
            let step = piece(b, "accumulate", |b| {
                let own = b.func.add_param(Block::ENTRY, b.types().pointer(state), Some("partial".into()));
                let term: Vec<_> =
                    identity[range.clone()].iter().map(|&(ty, _)| b.func.add_param(Block::ENTRY, ty, None)).collect();
                let old = b.load(own);
                let mut parts = unpack_all(b, old, count);
                let merged = fold.merge(b, &parts[range.clone()], &term);
                parts[range.clone()].copy_from_slice(&merged);
                let new = pack_all(b, &parts);
                b.store(own, new)
            });
            (range, step)
        };
        let folds = folds.iter().map(Box::as_ref).zip(ranges).map(step).collect();
        let length = b.int(2 + MAX_PARTIALS as i32);
        let states = b.new_array(b.types().array(state, 1), &[length]).ok()?;
        b.named("partials", states);
        Some(Partials { states, captured: draft.capture(b, states), identity, folds, start, merge })
    }

    pub fn accumulator(&self, fold: usize) -> Accumulator {
        let functions = vec![self.folds[fold].1, self.start, self.merge];
        let native =
            Native { functions, builtin: Some(Builtin::Accumulate), ..Native::new("accumulate", Effects::MEMORY) };
        Accumulator { op: Op::Native(Rc::new(native)), states: self.captured }
    }

    /// A kernel whose loop has been found empty stores nothing.
    pub fn store_results(&self, b: &mut Builder, folds: &[Box<dyn Fold + '_>]) {
        let (first, one) = (b.extract(self.states, 0), b.int(1));
        let second = b.index(first, one);
        let flag = b.cast_pointer(second, Ty::U32);
        let (flag, result) = (b.load(flag), b.load(first));
        let (is_stored, parts) = (b.is_set(flag), unpack_all(b, result, self.identity.len()));
        let or_identity = |(part, &(ty, bits)): (Value, &(Ty, u64))| {
            let identity = b.constant(ty, bits);
            b.select(is_stored, part, identity)
        };
        let parts: Vec<_> = parts.into_iter().zip(&self.identity).map(or_identity).collect();
        folds.iter().zip(&self.folds).for_each(|(fold, (range, _))| fold.store_result(b, &parts[range.clone()]));
    }
}

fn piece(parent: &Builder, name: &str, build: impl FnOnce(&mut Builder) -> Value) -> FuncId {
    let mut func = Function::new(parent.func.method, Role::Piece, Ty::VOID);
    func.label = Some(format!("{}_{name}", parent.types().method_name(func.method)));
    let b = &mut Builder::new(parent.module, &mut func, Block::ENTRY, Loc::NONE);
    let result = build(b);
    b.ret(result);
    func.result = func[result].ty;
    add_piece(parent.module, func)
}

/// As a tuple of tuples.
fn pack_all(b: &mut Builder, values: &[Value]) -> Value {
    let tuples: Vec<_> = values.chunks(MAX_HANDED_VALUES).map(|some| pack(b, some)).collect();
    pack(b, &tuples)
}

fn unpack_all(b: &mut Builder, whole: Value, count: usize) -> Vec<Value> {
    let tuples =
        unpack(b, whole, count.div_ceil(MAX_HANDED_VALUES)).into_iter().zip((0..count).step_by(MAX_HANDED_VALUES));
    tuples.flat_map(|(tuple, first)| unpack(b, tuple, (count - first).min(MAX_HANDED_VALUES))).collect()
}
