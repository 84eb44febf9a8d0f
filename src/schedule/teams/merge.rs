//! Finds the reductions whose terms may be taken in any order, and says how to merge two partial results.
//!
//! Legality: each value that the loop carries is one of two kinds. It is only ever combined, by one associative and
//! commutative operation, with values that need no state. Or it is replaced by such a value just when an ordered comparison
//! finds a better key, as the index of a minimum is; the iteration in which that last happened then breaks ties. A test
//! that needs no state, as before `found = true`, has no key, so the last iteration that passes it wins.

use super::reduction::Reduction;
use crate::analysis::can_regroup;
use crate::ir::{Binary, Block, Builder, Compare, FuncId, Function, Loc, Module, Op, Role, Value, eval};
use crate::opt::outline::{MAX_HANDED_VALUES, Piece, add_piece, pack, packed_type, unpack};
use crate::types::Ty;
use indexmap::{IndexMap, IndexSet};

enum Kind {
    Combined(Op),
    /// By this test.
    Replaced(Value),
}

/// A test on which some of the state is replaced.
struct Contest {
    key: Option<Key>,
    wins_if: bool,
}

/// How a new key is compared with the best so far.
struct Key {
    /// The best key's place in the state.
    place: usize,
    op: Compare,
    is_new_first: bool,
    /// Whether it is `CompareTo`'s "less", to which a NaN is less than any number.
    orders_nan: bool,
}

pub struct Merge<'a> {
    reduction: &'a Reduction<'a>,
    kinds: Vec<Kind>,
    /// Each adds to the state the iteration of its last winner, counted from 1.
    contests: IndexMap<Value, Contest>,
}

impl<'a> Merge<'a> {
    pub fn find(reduction: &'a Reduction<'a>, reorders_floats: bool) -> Option<Merge<'a>> {
        let numbered = reduction.numbered;
        let mut merge = Merge { reduction, kinds: Vec::new(), contests: IndexMap::new() };
        for (&state, &next) in numbered.carried.iter().zip(&numbered.next) {
            let kind = match merge.operation(state, next) {
                Some(Op::Binary(Binary::Add)) if reduction.loops.func[state].ty.is_float() && !reorders_floats => None,
                Some(op) => Some(Kind::Combined(op)),
                None => merge.contest(state, next).map(Kind::Replaced),
            };
            merge.kinds.push(kind?);
        }
        (!reduction.branches_on_state && merge.kinds.len() + merge.contests.len() <= MAX_HANDED_VALUES).then_some(merge)
    }

    /// The one operation on all the ways from `state` to `next`.
    fn operation(&self, state: Value, next: Value) -> Option<Op> {
        let (func, reduction) = (self.reduction.loops.func, self.reduction);
        let waits = |value: Value| reduction.waits[value.index()];
        let (mut work, mut seen, mut found) = (vec![next], IndexSet::from([state]), None);
        while let Some(value) = work.pop() {
            if !seen.insert(value) {
                continue;
            }
            let data = &func[value];
            let (op, operand) = match (&data.op, &data.args[..]) {
                _ if !waits(value) || reduction.numbered.carried.contains(&value) => return None,
                (Op::Select, &[test, then, otherwise]) if !waits(test) => {
                    work.extend([then, otherwise]);
                    continue;
                }
                (Op::Param, _) => {
                    work.extend(reduction.incoming(value));
                    continue;
                }
                (Op::Binary(Binary::Sub), &[from, taken]) if !waits(taken) => (Op::Binary(Binary::Add), from),
                (op, &[one, other]) if can_regroup(op, data.ty) && waits(one) != waits(other) => {
                    (op.clone(), if waits(one) { one } else { other })
                }
                _ => return None,
            };
            if *found.get_or_insert(op.clone()) != op {
                return None;
            }
            work.push(operand);
        }
        found
    }

    /// The test by which `state` is replaced.
    fn contest(&mut self, state: Value, next: Value) -> Option<Value> {
        let (func, numbered) = (self.reduction.loops.func, self.reduction.numbered);
        let replacement = |state: Value, next: Value| match (&func[next].op, &func[next].args[..]) {
            (Op::Select, &[test, new, old]) if old == state => Some((test, true, new)),
            (Op::Select, &[test, old, new]) if old == state => Some((test, false, new)),
            _ => None,
        };
        let is_free = |&(_, _, new): &(Value, bool, Value)| !self.reduction.waits[new.index()];
        let (test, wins_if, _) = replacement(state, next).filter(is_free)?;
        if !self.reduction.waits[test.index()] {
            let contest = self.contests.entry(test).or_insert(Contest { key: None, wins_if });
            return (contest.wins_if == wins_if).then_some(test);
        }
        let (op, [first, second], orders_nan) = match (&func[test].op, &func[test].args[..]) {
            (&Op::Compare(op), &[first, second]) => (op, [first, second], false),
            _ => (Compare::Lt, less_with_nan(func, test)?, true),
        };
        let key = numbered.carried.iter().position(|carried| [first, second].contains(carried))?;
        let is_new_first = numbered.carried[key] == second;
        let new_key = if is_new_first { first } else { second };
        // A NaN that could win would then lose to anything, which is no order.
        let is_order =
            !matches!(op, Compare::Eq | Compare::Ne) && (wins_if || orders_nan || !func[first].ty.is_float());
        let key_moves_too = replacement(numbered.carried[key], numbered.next[key]) == Some((test, wins_if, new_key));
        self.contests.insert(test, Contest { key: Some(Key { place: key, op, is_new_first, orders_nan }), wins_if });
        (is_order && key_moves_too).then_some(test)
    }

    /// What the owner starts from.
    pub fn initial(&self, func: &mut Function) -> Vec<Value> {
        let none = func.zero(Ty::U32);
        self.reduction.numbered.initial.iter().copied().chain(self.contests.keys().map(|_| none)).collect()
    }

    pub fn step(&self, module: &Module, inputs: &[Value]) -> FuncId {
        let (numbered, mut func) = (self.reduction.numbered, self.reduction.loops.func.clone());
        let (mut state, mut next) = (numbered.carried.clone(), numbered.next.clone());
        for (&test, contest) in &self.contests {
            let before = func.add(Op::Param, &[], Ty::U32, Loc::NONE);
            state.push(before);
            next.push(Builder::insert(module, &mut func, numbered.latch, 0, Loc::NONE, |b| {
                let now = b.binary_with(Binary::Add, numbered.number, 1);
                if contest.wins_if { b.select(test, now, before) } else { b.select(test, before, now) }
            }));
        }
        self.reduction.step(module, &func, inputs, [&state, &next])
    }

    /// A function of the inputs, which gives a state that merging adds nothing with.
    pub fn start(&self, module: &Module, inputs: &[Value]) -> FuncId {
        let mut piece = Piece::new(module, self.reduction.loops.func, "start", inputs);
        let mut values = self.initial(&mut piece.func);
        for (value, kind) in values.iter_mut().zip(&self.kinds) {
            let ty = piece.func[*value].ty;
            let neutral = match kind {
                Kind::Combined(Op::Binary(Binary::Add)) if ty.is_float() => eval::from_float(ty, -0.0),
                Kind::Combined(Op::Binary(Binary::Add | Binary::Xor)) => 0,
                Kind::Combined(Op::Binary(Binary::Mul)) => 1,
                _ => continue,
            };
            *value = piece.func.constant(Op::Const(neutral), ty);
        }
        piece.end_at_start(&values);
        piece.finish()
    }

    /// A function of two states.
    pub fn merge(&self, module: &Module) -> FuncId {
        let source = self.reduction.loops.func;
        let carried = self.reduction.numbered.carried.iter().map(|&param| source[param].ty);
        let types: Vec<_> = carried.chain(self.contests.keys().map(|_| Ty::U32)).collect();
        let ty = packed_type(module.types, &types);
        let mut func = Function::new(source.method, Role::Piece, ty);
        func.label = Some(format!("{}_merge", module.types.method_name(func.method)));
        let params = ["one", "other"].map(|name| func.add_param(Block::ENTRY, ty, Some(name.into())));
        let b = &mut Builder::new(module, &mut func, Block::ENTRY, Loc::NONE);
        let [one, other] = params.map(|param| unpack(b, param, types.len()));
        let other_wins: Vec<_> = (self.kinds.len()..)
            .zip(self.contests.values())
            .map(|(when, contest)| {
                let is_later = b.compare(Compare::Gt, other[when], one[when]);
                let Some(key) = &contest.key else { return is_later };
                let beats = key.wins(b, contest.wins_if, other[key.place], one[key.place]);
                let is_beaten = key.wins(b, contest.wins_if, one[key.place], other[key.place]);
                let holds = b.not(is_beaten);
                let wins = b.select(is_later, beats, holds);
                b.named("other_wins", wins)
            })
            .collect();
        let merged: Vec<_> = (0..types.len())
            .map(|place| match self.kinds.get(place) {
                Some(Kind::Combined(op)) => b.ins(op.clone(), &[one[place], other[place]], types[place]),
                Some(Kind::Replaced(test)) => {
                    let contest = self.contests.get_index_of(test).expect("the test is a contest's");
                    b.select(other_wins[contest], other[place], one[place])
                }
                None => b.select(other_wins[place - self.kinds.len()], other[place], one[place]),
            })
            .collect();
        let result = pack(b, &merged);
        b.ret(result);
        add_piece(module, func)
    }
}

impl Key {
    fn wins(&self, b: &mut Builder, wins_if: bool, new: Value, best: Value) -> Value {
        let [first, second] = if self.is_new_first { [new, best] } else { [best, new] };
        let mut outcome = b.compare(if self.orders_nan { Compare::Ge } else { self.op }, first, second);
        if self.orders_nan {
            let (is_not_above, is_number) = (b.not(outcome), b.compare(Compare::Eq, second, second));
            outcome = b.binary(Binary::And, is_not_above, is_number);
        }
        if wins_if { outcome } else { b.not(outcome) }
    }
}

/// The operands of `!(a >= b) & b == b`, by which `MinBy` and `MaxBy` compare floats.
fn less_with_nan(func: &Function, test: Value) -> Option<[Value; 2]> {
    let operands = |value: Value, op: Op| Some(&func[value].args[..]).filter(|_| func[value].op == op);
    let parts = operands(test, Op::Binary(Binary::And))?;
    let &[a, b] = operands(operands(parts[0], Op::Not)?[0], Op::Compare(Compare::Ge))? else { return None };
    (operands(parts[1], Op::Compare(Compare::Eq))? == [b, b]).then_some([a, b])
}
