//! Interval arithmetic for a guard: code that bounds a loop's integers over all of its iterations.
//!
//! It heeds the branches that lead to a check, so `if (x > 0) a[x - 1]` is seen to stay inside. The bounds may be wider
//! than the values, so a guard made of them can fail where nothing would throw.
//!
//! An `int` is taken as its polynomial, which is right modulo 2^32, so it lies in the polynomial's bounds if those fit
//! its type. Such things become assumptions, which the guard tests too. Bounds are `long`s.

mod atoms;
mod sums;

use crate::analysis::Affine;
use crate::ir::{Binary, Block, Builder, Compare, Function, Op, Value, eval};
use crate::opt::Recomputer;
use crate::types::Ty;

/// How many values one check may look at.
const MAX_STEPS: u32 = 200;

type Interval = [Value; 2];
/// The least and the greatest value, as far as they are known.
type Bounds = [Option<Value>; 2];

/// A test and its outcome.
type Fact = (Value, bool);

pub struct Intervals<'a, 'b> {
    /// Builds in the guard.
    b: Builder<'b>,
    affine: &'a Affine<'a>,
    func: &'a Function,
    is_uniform: &'a dyn Fn(Value) -> bool,
    recomputer: Recomputer<'a>,
    /// The parallel loop's indices, each with its `from` and `to`.
    indices: &'a [(Value, [Value; 2])],
    block: Block,
    facts: Vec<Fact>,
    /// The operands of the comparisons that are being applied, which must not be applied to themselves.
    pairs_in_use: Vec<[Value; 2]>,
    assumed: Vec<Value>,
    steps: u32,
}

impl<'a, 'b> Intervals<'a, 'b> {
    /// The builder's function has the parameters of the one that `affine` describes.
    pub fn new(
        b: Builder<'b>,
        affine: &'a Affine<'a>,
        is_uniform: &'a dyn Fn(Value) -> bool,
        indices: &'a [(Value, [Value; 2])],
    ) -> Self {
        let (func, block, facts, assumed) = (affine.loops.func, Block::ENTRY, Vec::new(), Vec::new());
        let recomputer = Recomputer::new(func, func.params(), b.func.params());
        Intervals {
            b,
            affine,
            func,
            is_uniform,
            recomputer,
            indices,
            block,
            facts,
            pairs_in_use: Vec::new(),
            assumed,
            steps: 0,
        }
    }

    /// A condition under which a check never fails, or is never reached.
    pub fn passes(&mut self, check: Value) -> Option<Value> {
        self.steps = 0;
        let holds = self.in_block(self.affine.loops.block_of(check)?, |this| {
            let mut ways = vec![this.always(this.func[check].args[0], false)?];
            for (test, outcome) in this.facts.clone() {
                ways.extend((this.is_uniform)(test).then(|| this.always(test, !outcome)).flatten());
            }
            this.any(ways)
        });
        holds.filter(|&holds| self.b.func.bits(holds) != Some(0))
    }

    /// A condition under which a test is true wherever it is made.
    pub fn holds(&mut self, test: Value) -> Option<Value> {
        self.steps = 0;
        let holds = self.in_block(self.affine.loops.block_of(test)?, |this| this.always(test, true));
        holds.filter(|&holds| self.b.func.bits(holds) != Some(0))
    }

    fn in_block<T>(&mut self, block: Block, query: impl FnOnce(&mut Self) -> T) -> T {
        let outer = (std::mem::replace(&mut self.block, block), std::mem::take(&mut self.facts));
        let loops = self.affine.loops;
        // What a loop's own test says is in its counter's bounds already.
        let is_loop_test = |test| {
            loops
                .around(test)
                .any(|id| loops.func[loops[id].header].exit.value == Some(test) && self.counter(id).is_some())
        };
        let branches: Vec<_> = loops.branches_to(block).filter(|&(test, _)| !is_loop_test(test)).collect();
        branches.into_iter().for_each(|fact| self.learn(fact));
        let result = query(self);
        (self.block, self.facts) = outer;
        result
    }

    fn given<T>(&mut self, fact: Fact, query: impl FnOnce(&mut Self) -> T) -> T {
        let known = self.facts.len();
        self.learn(fact);
        let result = query(self);
        self.facts.truncate(known);
        result
    }

    fn learn(&mut self, (test, outcome): Fact) {
        match (&self.func[test].op, outcome) {
            (Op::Not, _) => self.learn((self.func[test].args[0], !outcome)),
            (Op::Binary(Binary::And), true) | (Op::Binary(Binary::Or), false) => {
                self.func[test].args.iter().for_each(|&part| self.learn((part, outcome)))
            }
            _ => self.facts.push((test, outcome)),
        }
    }

    /// A condition under which a `bool` always has this value. It includes what it assumes.
    fn always(&mut self, test: Value, wanted: bool) -> Option<Value> {
        let outer = std::mem::take(&mut self.assumed);
        let holds = self.decide(test, wanted);
        let assumed = std::mem::replace(&mut self.assumed, outer);
        Some(assumed.into_iter().fold(holds?, |all, assumption| self.b.binary(Binary::And, all, assumption)))
    }

    fn decide(&mut self, test: Value, wanted: bool) -> Option<Value> {
        self.step()?;
        if (self.is_uniform)(test) {
            let value = self.recomputer.value(&mut self.b, test);
            return Some(if wanted { value } else { self.b.not(value) });
        }
        let func = self.func;
        match (&func[test].op, &func[test].args[..]) {
            (Op::Not, &[inner]) => self.always(inner, !wanted),
            (&Op::Binary(op @ (Binary::And | Binary::Or)), &[first, second]) => {
                let one = self.always(first, wanted);
                let other = self.given((first, op == Binary::And), |this| this.always(second, wanted));
                match (op == Binary::And) == wanted {
                    true => Some(self.b.binary(Binary::And, one?, other?)),
                    // A flag that turns a check on is no safe bet, but that an array is not null is.
                    false if other.is_none() && (self.is_uniform)(first) && !is_null_test(func, first) => None,
                    false => self.any(one.into_iter().chain(other).collect()),
                }
            }
            (&Op::Compare(op), &[left, right]) if func[left].ty.is_integer() => {
                let (left, right) = (self.of_operand(left), self.of_operand(right));
                let mut below = |a: Bounds, op, b: Bounds| Some(self.b.compare(op, a[1]?, b[0]?));
                match if wanted { op } else { op.negated() } {
                    op @ (Compare::Lt | Compare::Le) => below(left, op, right),
                    op @ (Compare::Gt | Compare::Ge) => below(right, op.swapped(), left),
                    Compare::Ne => {
                        let sides = [below(left, Compare::Lt, right), below(right, Compare::Lt, left)];
                        self.any(sides.into_iter().flatten().collect())
                    }
                    Compare::Eq => None,
                }
            }
            _ => None,
        }
    }

    fn any(&mut self, ways: Vec<Value>) -> Option<Value> {
        ways.into_iter().reduce(|one, other| self.b.binary(Binary::Or, one, other))
    }

    fn step(&mut self) -> Option<()> {
        self.steps += 1;
        (self.steps <= MAX_STEPS).then_some(())
    }

    fn number(&mut self, value: i128) -> Value {
        self.b.constant(Ty::I64, value as u64)
    }

    fn assume(&mut self, value: Value, op: Compare, limit: i128) {
        let holds = self.b.compare_with(op, value, limit as u64);
        self.assumed.push(holds);
    }

    /// No index needs more than 32 bits, and the product of two numbers that fit them cannot overflow a bound.
    fn fitted(&mut self, [low, high]: Interval, ty: Ty) -> Interval {
        self.assume(low, Compare::Ge, eval::range(ty).0.max(i32::MIN.into()));
        self.assume(high, Compare::Le, eval::range(ty).1.min(i32::MAX.into()));
        [low, high]
    }

    fn both(&mut self, value: Value) -> Option<Interval> {
        let [low, high] = self.of(value);
        Some([low?, high?])
    }

    /// Bounds that fit the value's type and an `int`.
    fn of(&mut self, value: Value) -> Bounds {
        let (ty, known) = (self.func[value].ty, self.assumed.len());
        let bounds = match () {
            () if self.step().is_none() || !ty.is_integer() => [None; 2],
            () if (self.is_uniform)(value) => {
                let own = self.recomputer.value(&mut self.b, value);
                let own = self.b.convert(own, Ty::I64);
                self.fitted([own; 2], ty).map(Some)
            }
            () if ty.bits() == 32 => self.of_int(&self.affine.of(value), ty),
            () => self.of_atom(value),
        };
        if bounds == [None; 2] {
            self.assumed.truncate(known);
        }
        bounds
    }

    /// The lesser or the greater of those that are known.
    fn either(&mut self, op: Binary, a: Option<Value>, b: Option<Value>) -> Option<Value> {
        a.into_iter().chain(b).reduce(|a, b| self.b.binary(op, a, b))
    }

    fn union(&mut self, a: Bounds, b: Bounds) -> Bounds {
        [(0, Binary::Min), (1, Binary::Max)].map(|(side, op)| Some(self.b.binary(op, a[side]?, b[side]?)))
    }
}

fn is_null_test(func: &Function, test: Value) -> bool {
    func[test].op == Op::Compare(Compare::Eq) && func[func[test].args[0]].ty.primitive().is_none()
}
