//! Jump threading: copies the blocks between the places that set a state and those that test it, once for each value.
//!
//! A *state* is a set of block parameters that hand constants on to a test. One that goes round a loop is an enumerator's own;
//! any other is a result such as that of `MoveNext`.
//!
//! Legality: every path runs the same instructions, and only tests with a known outcome go. No cycle gets a second way in.

use super::split::{Split, Version, can_copy};
use super::{Origin, origin};
use crate::ir::{Block, Edge, Function, Graph, Module, Op, Value, eval};
use crate::opt::simplify::incoming;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxHashMap, FxHashSet};

/// In instructions. The body of a `foreach` is copied for each `yield return`.
const MAX_GROWTH_IN_LOOP: usize = 1000;
const MAX_GROWTH: usize = 40;
const MAX_COPIES: usize = 16;

#[derive(Clone, Default)]
struct State {
    params: IndexSet<Value>,
    /// For each block on the way from a parameter to a test, the parameters that it must know.
    needed: IndexMap<Block, Vec<Value>>,
    is_carried: bool,
}

/// The values of a block's needed parameters.
type Known = Vec<Option<u64>>;

struct Flow<'a> {
    module: &'a Module<'a>,
    func: &'a Function,
    graph: Graph,
    /// Each parameter's block, and the blocks that pass it something, with what they pass.
    params: FxHashMap<Value, (Block, Vec<(Block, Value)>)>,
    tests: IndexMap<Value, Vec<Block>>,
}

/// `given_up` has a parameter of each state that would have made a cycle with two ways in.
pub fn follow_states(module: &Module, func: &mut Function, given_up: &mut FxHashSet<Value>) -> bool {
    let flow = Flow::new(module, func);
    let tested = flow.tests.keys().filter(|param| !given_up.contains(param));
    let (carried, results): (Vec<_>, Vec<_>) =
        tested.filter_map(|&param| flow.state_behind(param)).partition(|state| state.is_carried);
    // A result first, since until then an enumerator's state seems to go round with any value.
    if let Some(split) = flow.split_all(&results) {
        split.apply(module, func);
        return true;
    }
    let changed = |split: Split| {
        let mut changed = func.clone();
        split.apply(module, &mut changed);
        Some(changed).filter(|changed| !Graph::new(changed).is_irreducible())
    };
    let alone = |state: &State| {
        let changed = changed(flow.split_all(std::slice::from_ref(state))?);
        given_up.extend(changed.is_none().then_some(state.params[0]));
        changed
    };
    let changed = flow.split_all(&carried).and_then(changed).or_else(|| carried.iter().find_map(alone));
    changed.map(|changed| *func = changed).is_some()
}

impl<'a> Flow<'a> {
    fn new(module: &'a Module<'a>, func: &'a Function) -> Flow<'a> {
        let (graph, incoming) = (Graph::new(func), incoming(func));
        let (mut params, mut tests) = (FxHashMap::default(), IndexMap::<_, Vec<_>>::new());
        for &block in &graph.order[1..] {
            for (position, &param) in func[block].params.iter().enumerate() {
                if func[param].ty.primitive().is_some() {
                    let passed =
                        |&(from, edge): &(Block, u32)| (from, func[from].exit.edges[edge as usize].args[position]);
                    params.insert(param, (block, incoming[block.index()].iter().map(passed).collect()));
                }
            }
            if let Some(param) = tested_value(func, block).filter(|value| params.contains_key(value)) {
                tests.entry(param).or_default().push(block);
            }
        }
        Flow { module, func, graph, params, tests }
    }

    fn state_behind(&self, tested: Value) -> Option<State> {
        let is_from = |block, wanted: &[Origin]| wanted.contains(&origin(self.module, self.func, block));
        let is_in_header = |param: &Value| self.graph.is_returned_to(self.params[param].0);
        let passed =
            |params: &IndexSet<Value>| params.iter().flat_map(|param| self.params[param].1.clone()).collect::<Vec<_>>();
        let is_constant = |value: Value| self.func.bits(value).is_some();
        if self.tests[&tested].iter().any(|&block| is_from(block, &[Origin::Step, Origin::Plumbing])) {
            let params = self.behind(tested, |_| true);
            let is_closed = passed(&params).iter().all(|&(_, arg)| is_constant(arg) || params.contains(&arg));
            let tests = params.iter().filter_map(|param| self.tests.get(param)).flatten();
            if is_closed && params.iter().any(is_in_header) && tests.into_iter().any(|&block| self.is_in_step(block)) {
                return Some(self.state(params, true));
            }
        }
        let params = (!is_in_header(&tested)).then(|| self.behind(tested, |param| !is_in_header(&param)))?;
        let setters: Vec<_> = passed(&params).into_iter().filter(|&(_, arg)| is_constant(arg)).collect();
        let mut blocks = setters.iter().map(|&(from, _)| from).chain(self.tests[&tested].iter().copied());
        (!setters.is_empty() && blocks.any(|block| is_from(block, &[Origin::Step, Origin::Plumbing])))
            .then(|| self.state(params, false))
    }

    /// Whether a block's test is in a method that gives the next item, or in plumbing that this calls.
    fn is_in_step(&self, block: Block) -> bool {
        super::origins(self.module, self.func, block).find(|&origin| origin != Origin::Plumbing) == Some(Origin::Step)
    }

    /// A parameter, and the wanted ones that lead to it.
    fn behind(&self, last: Value, is_wanted: impl Fn(Value) -> bool) -> IndexSet<Value> {
        let (mut params, mut next) = (IndexSet::from([last]), 0);
        while let Some(param) = params.get_index(next) {
            let args = self.params[param].1.iter().map(|&(_, arg)| arg);
            params.extend(args.filter(|&arg| self.params.contains_key(&arg) && is_wanted(arg)));
            next += 1;
        }
        params
    }

    fn state(&self, params: IndexSet<Value>, is_carried: bool) -> State {
        let tests =
            params.iter().flat_map(|param| self.tests.get(param).into_iter().flatten().map(|&block| (block, *param)));
        let handed_on = params.iter().flat_map(|param| &self.params[param].1).filter(|(_, arg)| params.contains(arg));
        let (mut work, mut needed) = (Vec::from_iter(tests.chain(handed_on.copied())), IndexMap::<_, Vec<_>>::new());
        while let Some((block, param)) = work.pop() {
            let own = needed.entry(block).or_default();
            if !own.contains(&param) {
                own.push(param);
                let is_home = self.params[&param].0 == block;
                work.extend(self.graph.preds(block).iter().filter(|_| !is_home).map(|&pred| (pred, param)));
            }
        }
        State { params, needed, is_carried }
    }

    /// For as many of the states as are worth it, and have no block in common.
    fn split_all(&self, states: &[State]) -> Option<Split> {
        let mut all = State::default();
        for state in states {
            if state.needed.keys().all(|block| !all.needed.contains_key(block)) && self.is_worth_it(state) {
                all.params.extend(&state.params);
                all.needed.extend(state.needed.clone());
            }
        }
        (!all.params.is_empty()).then(|| self.split(&all))?
    }

    fn is_worth_it(&self, state: &State) -> bool {
        self.split(state).is_some_and(|split| {
            let (func, limit) = (self.func, if state.is_carried { MAX_GROWTH_IN_LOOP } else { MAX_GROWTH });
            let is_fine =
                |block| can_copy(self.module, func, block) && (state.is_carried || !self.graph.is_returned_to(block));
            split.versions.iter().any(|version| version.edges.len() < func[version.of].exit.edges.len())
                && split.copied().map(|block| func[block].insts.len() + 1).sum::<usize>() <= limit
                && split.copied().all(is_fine)
        })
    }

    /// A version of each block for each set of values that it can be reached with.
    fn split(&self, state: &State) -> Option<Split> {
        let (func, mut split, mut found) = (self.func, Split::default(), IndexSet::<(Block, Known)>::new());
        let follow = |found: &mut IndexSet<_>, edge: &Edge, value_of: &dyn Fn(Value) -> Option<u64>| {
            let passed =
                |param| func[edge.to].params.iter().position(|&own| own == param).map_or(param, |at| edge.args[at]);
            let known = state.needed.get(&edge.to)?.iter().map(|&param| value_of(passed(param)));
            Some(found.insert_full((edge.to, known.collect())).0)
        };
        let preds: IndexSet<_> = state.needed.keys().flat_map(|&block| self.graph.preds(block)).copied().collect();
        for from in preds.into_iter().filter(|from| !state.needed.contains_key(from)) {
            for (position, edge) in func[from].exit.edges.iter().enumerate() {
                split
                    .entries
                    .extend(follow(&mut found, edge, &|value| func.bits(value)).map(|to| (from, position, to)));
            }
        }
        while let Some((block, known)) = found.get_index(split.versions.len()).cloned() {
            (found.len() <= MAX_COPIES * state.needed.len()).then_some(())?;
            let position = |value| state.needed[&block].iter().position(|&param| param == value);
            let value_of = |value| func.bits(value).or_else(|| known[position(value)?]);
            let exit = &func[block].exit;
            let taken = tested_value(func, block).and(exit.value).and_then(|test| evaluate(func, test, &value_of));
            let is_kept =
                |(_, edge): &(usize, &Edge)| taken.is_none_or(|bits| std::ptr::eq(*edge, exit.edge_for(bits)));
            let edges = exit.edges.iter().enumerate().filter(is_kept);
            let edges = edges.map(|(position, edge)| (position, follow(&mut found, edge, &value_of))).collect();
            split.versions.push(Version { of: block, edges });
        }
        Some(split)
    }
}

/// The one value that decides a block's branch.
fn tested_value(func: &Function, block: Block) -> Option<Value> {
    let mut value = func[block].exit.value.filter(|_| func[block].exit.edges.len() > 1)?;
    for _ in 0..4 {
        let mut variables = func[value].args.iter().filter(|&&arg| func.bits(arg).is_none());
        match (&func[value].op, variables.next(), variables.next()) {
            (Op::Not | Op::Convert | Op::Compare(_) | Op::Binary(_), Some(&only), None) => value = only,
            _ => break,
        }
    }
    Some(value).filter(|&value| func[value].op == Op::Param)
}

fn evaluate(func: &Function, value: Value, value_of: &dyn Fn(Value) -> Option<u64>) -> Option<u64> {
    value_of(value).or_else(|| {
        let args = func[value].args.iter().map(|&arg| Some((func[arg].ty, evaluate(func, arg, value_of)?)));
        eval::evaluate(&func[value].op, func[value].ty, &args.collect::<Option<Vec<_>>>()?)
    })
}
