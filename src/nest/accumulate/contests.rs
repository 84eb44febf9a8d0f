//! Variables that are replaced together when a candidate passes a test against them, as a minimum and its index are.
//!
//! A partial result is the best candidate so far, with all that the test needs of it. Of two, the later in the author's order
//! is tested against the earlier, so ties fall as they would on one thread.
//!
//! Legality: there is one such test, and it only compares something of the candidate with something of the variables. It is
//! taken to be an ordering; otherwise .NET's own result would depend on how it divides the loop.

use super::partials::{Accumulator, Fold};
use super::variables::Variable;
use crate::analysis::{Loops, Users, dependents, is_harmless};
use crate::ir::{Binary, Block, Builder, Compare, Function, Module, Op, Value};
use crate::nest::Draft;
use crate::nest::ranks::count_iterations;
use crate::opt::Recomputer;
use crate::types::Ty;
use indexmap::{IndexMap, IndexSet};

/// How the selects that give a variable its next value are nested.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Outcome {
    Stays,
    Replaced,
    Either(Value, Box<[Outcome; 2]>),
}

struct Member {
    variable: Variable,
    /// What it holds when the test is made, and what replaces that.
    held: Value,
    candidate: Value,
}

pub struct Contest<'a> {
    source: &'a Function,
    /// Where the test is made.
    block: Block,
    outcome: Outcome,
    members: Vec<Member>,
    /// The members' candidates, and then the other numbers that the test takes from the iteration.
    inputs: Vec<Value>,
    /// Of the iteration's index and of its turns in the loops around the test.
    rank: Vec<Ty>,
}

impl<'a> Contest<'a> {
    /// `None` unless each of the variables is in one. `end` takes their last values.
    pub fn find_all(module: &Module, source: &'a Function, end: Value, variables: &[Variable]) -> Option<Vec<Self>> {
        let (users, loops) = (Users::new(module, source), Loops::new(source));
        let waits = dependents(source, &variables.iter().map(|variable| variable.before).collect::<Vec<_>>());
        let mut groups = IndexMap::<_, Vec<_>>::new();
        for &variable in variables {
            let (block, outcome, member) = Member::find(&loops, &users, end, variable)?;
            (!waits[member.candidate.index()]).then_some(())?;
            groups.entry((block, outcome)).or_default().push(member);
        }
        let contest = |((block, outcome), members): ((Block, Outcome), Vec<Member>)| {
            let turns = loops.ids().filter(|&id| loops[id].contains(block)).map(|_| Ty::U32);
            let rank = [source[source.params()[0]].ty].into_iter().chain(turns).collect();
            let inputs = inputs_of(source, &waits, &outcome, &members)?;
            Some(Contest { source, block, outcome, members, inputs, rank })
        };
        groups.into_iter().map(contest).collect::<Option<_>>().filter(|_| !loops.graph.is_irreducible())
    }

    fn wins(&self, b: &mut Builder, held: &[Value], inputs: &[Value]) -> Value {
        let known: Vec<_> = self.members.iter().map(|member| member.held).chain(self.inputs.iter().copied()).collect();
        let mut recomputer = Recomputer::new(self.source, &known, &[held, inputs].concat());
        self.outcome.replaces(b, &mut recomputer)
    }
}

impl Outcome {
    fn tests(&self) -> Vec<Value> {
        let Outcome::Either(test, arms) = self else { return Vec::new() };
        [vec![*test], arms[0].tests(), arms[1].tests()].concat()
    }

    fn replaces(&self, b: &mut Builder, recomputer: &mut Recomputer) -> Value {
        let Outcome::Either(test, arms) = self else { return b.bool(*self == Outcome::Replaced) };
        let (test, [then, otherwise]) =
            (recomputer.value(b, *test), arms.each_ref().map(|arm| arm.replaces(b, recomputer)));
        b.select(test, then, otherwise)
    }
}

impl Member {
    fn find(loops: &Loops, users: &Users, end: Value, variable: Variable) -> Option<(Block, Outcome, Member)> {
        let (func, mut values, mut next) = (loops.func, IndexSet::from([variable.before]), 0);
        while let Some(&value) = values.get_index(next) {
            next += 1;
            let chooses = |&(user, position): &(Value, usize)| func[user].op == Op::Select && position > 0;
            values
                .extend(users.of(value).flatten().filter(chooses).map(|(user, _)| user).chain(users.passed_to(value)));
        }
        let selects: IndexSet<_> = values.iter().copied().filter(|&value| func[value].op == Op::Select).collect();
        let mut roots = selects.iter().filter(|&select| !selects.iter().any(|&it| func[it].args[1..].contains(select)));
        let (Some(&root), None) = (roots.next(), roots.next()) else { return None };
        let (block, mut leaves) = (loops.block_of(root)?, IndexSet::new());
        let outcome = outcome_of(func, &values, root, &mut leaves);
        let (held, candidates): (Vec<_>, Vec<_>) = leaves.into_iter().partition(|leaf| values.contains(leaf));
        let (&[held], &[candidate]) = (&held[..], &candidates[..]) else { return None };

        let mut passed = func
            .blocks
            .iter()
            .flat_map(|block| &block.exit.edges)
            .flat_map(|edge| func[edge.to].params.iter().zip(&edge.args));
        let is_closed = values.contains(&variable.after)
            && passed.all(|(param, arg)| !values.contains(param) || values.contains(arg));
        // Whatever the test decides must stand.
        let outlives_test = |&value: &Value| {
            func[block].exit.operands().any(|used| used == value)
                || loops.block_of(end) == Some(block) && variable.after == value
                || super::is_live_in(func, value, func[block].exit.edges.iter().map(|edge| edge.to).collect())
        };
        let is_final = !values.iter().filter(|&&value| value != root).any(outlives_test);
        (is_closed && is_final).then_some((block, outcome, Member { variable, held, candidate }))
    }
}

/// Of a tree of selects among a variable's `values`.
fn outcome_of(func: &Function, values: &IndexSet<Value>, value: Value, leaves: &mut IndexSet<Value>) -> Outcome {
    if let (Op::Select, &[test, then, otherwise], true) =
        (&func[value].op, &func[value].args[..], values.contains(&value))
    {
        return Outcome::Either(test, [then, otherwise].map(|arm| outcome_of(func, values, arm, leaves)).into());
    }
    leaves.insert(value);
    if values.contains(&value) { Outcome::Stays } else { Outcome::Replaced }
}

fn inputs_of(func: &Function, waits: &[bool], outcome: &Outcome, members: &[Member]) -> Option<Vec<Value>> {
    let mut inputs: Vec<_> = members.iter().map(|member| member.candidate).collect();
    let (mut work, mut seen) = (outcome.tests(), IndexSet::<_>::from_iter(members.iter().map(|member| member.held)));
    while let Some(value) = work.pop() {
        let data = &func[value];
        let is_free = |&arg: &Value| !waits[arg.index()] && !func[arg].op.is_constant();
        // Arithmetic on both sides at once, as in `Math.Abs(x - best) > 1`, is no ordering.
        let mixes = data.ty != Ty::BOOL && data.args.iter().any(is_free);
        match () {
            () if !seen.insert(value) || data.op.is_constant() || inputs.contains(&value) => {}
            () if !waits[value.index()] => inputs.push(data.ty.primitive().map(|_| value)?),
            () if data.op == Op::Param || !is_harmless(func, value) || mixes => return None,
            () => work.extend(&data.args),
        }
    }
    Some(inputs)
}

/// A partial result is whether it has a candidate, that one's inputs, and its rank.
impl Fold for Contest<'_> {
    fn identity(&self) -> Vec<(Ty, u64)> {
        let inputs = self.inputs.iter().map(|&input| self.source[input].ty);
        [Ty::BOOL].into_iter().chain(inputs).chain(self.rank.iter().copied()).map(|ty| (ty, 0)).collect()
    }

    fn merge(&self, b: &mut Builder, one: &[Value], other: &[Value]) -> Vec<Value> {
        let (held, inputs) = (1..1 + self.members.len(), 1..1 + self.inputs.len());
        let is_later = (inputs.end..one.len()).rev().fold(b.bool(false), |if_equal, at| {
            let [is_greater, is_equal] = [Compare::Gt, Compare::Eq].map(|op| b.compare(op, other[at], one[at]));
            b.select(is_equal, if_equal, is_greater)
        });
        let beats = self.wins(b, &one[held.clone()], &other[inputs.clone()]);
        let is_beaten = self.wins(b, &other[held], &one[inputs]);
        let (holds, is_first) = (b.not(is_beaten), b.not(one[0]));
        let wins = b.select(is_later, beats, holds);
        let wins = b.binary(Binary::Or, is_first, wins);
        let wins = b.binary(Binary::And, other[0], wins);
        b.named("other_wins", wins);
        one.iter().zip(other).map(|(&one, &other)| b.select(wins, other, one)).collect()
    }

    /// A candidate that would lose to the first values loses to all later ones, as a NaN does.
    fn rewrite(&self, parent: &mut Builder, draft: &mut Draft, accumulator: &Accumulator) {
        let initial: Vec<_> =
            self.members.iter().map(|member| draft.capture(parent, member.variable.initial)).collect();
        let (module, current) = (parent.module, draft.body.clone());
        let (loops, mut rank) = (Loops::new(&current), vec![draft.indices()[0]]);
        let around = loops.ids().filter(|&id| loops[id].contains(self.block));
        rank.extend(around.map(|id| count_iterations(module, &mut draft.body, &loops, id)));
        let b = &mut Builder::new(module, &mut draft.body, self.block, parent.loc);
        let enters = self.wins(b, &initial, &self.inputs);
        accumulator.add(b, &[&[enters], &self.inputs[..], &rank].concat());
    }

    fn store_result(&self, b: &mut Builder, result: &[Value]) {
        for (member, &winner) in self.members.iter().zip(&result[1..]) {
            let last = b.select(result[0], winner, member.variable.initial);
            b.store(member.variable.address, last);
        }
    }
}
