//! Keeps in a local an element that a loop adds to again and again, as in `c[i, j] += a[i, k] * b[k, j]`.
//!
//! Legality: nothing else that the body touches can be that element, so no one sees it before the end. It is loaded only if
//! it lies in its array, and stored only where the body would have stored it. After an exception it keeps its old value.

use super::conditions::{move_all_to_launch, require};
use super::legality::{Facts, Rows};
use super::{Draft, Guard, Requirement, byte_range};
use crate::analysis::{
    Affine, Atom, Condition, Counter, Dependence, LoopId, Loops, Memory, MemoryAccess, Mode, Poly, Relation, accesses,
    is_computable,
};
use crate::ir::{Access, Binary, Block, Builder, Compare, Edge, Effects, Exit, Function, Module, Op, Value};
use crate::opt::{self, Recomputer, outline::split_block};
use crate::types::Ty;

const MAX_ACCESSES: usize = 200;

/// When a run of the body that ends has stored the cell.
#[derive(Clone, Copy, PartialEq)]
enum Stored {
    Always,
    /// It touches the cell just when this loop has an iteration.
    InLoop(LoopId),
    /// As in `if (x > 0) count[row]++`. Only a change of its bits tells.
    Sometimes,
}

/// With `in_each_loop`, an element that is the same only for one run of an innermost loop is kept for that long.
pub fn keep_cells_in_locals(b: &mut Builder, draft: &mut Draft, launch: &mut Guard, in_each_loop: bool) -> bool {
    let mut changed = false;
    while crate::ir::has_cycle(&draft.body) && keep_one(b, draft, launch, in_each_loop).is_some() {
        changed = true;
    }
    changed
}

fn keep_one(b: &mut Builder, draft: &mut Draft, launch: &mut Guard, in_each_loop: bool) -> Option<()> {
    let mut source = draft.clone();
    let end = opt::unify_returns(&mut source.body)?;
    opt::add_preheaders(&mut source.body);
    let loops = Loops::new(&source.body);
    let affine = Affine::in_function(&loops);
    let inner = loops.ids().filter(|&id| in_each_loop && loops.is_innermost(id) && !loops.graph.is_irreducible());
    let mut scopes =
        [None].into_iter().chain(inner.map(Some)).map(|within| Scope { draft: &source, affine: &affine, within, end });
    let (cell, scope) = scopes.find_map(|scope| Some((scope.find_cell(b, launch)?, scope)))?;
    draft.body = source.body.clone();
    scope.keep(b.module, &mut draft.body, &cell);
    opt::clean_up(b.module, &mut draft.body);
    opt::split_struct_params(b.module, &mut draft.body);
    Some(())
}

/// The code for which an element is kept: one run of a loop, or else the whole body.
struct Scope<'a> {
    draft: &'a Draft,
    affine: &'a Affine<'a>,
    within: Option<LoopId>,
    /// The body's last block.
    end: Block,
}

struct Cell {
    address: Value,
    array: Value,
    uses: Vec<MemoryAccess>,
    stored: Stored,
}

impl Scope<'_> {
    fn is_given(&self, value: Value) -> bool {
        let loops = self.affine.loops;
        // An access names its array by the first equal value, which may stand in a branch that does not lead here.
        let is_before = |id: LoopId| {
            loops
                .block_of(value)
                .is_none_or(|home| !loops[id].contains(home) && loops.graph.dominates(home, loops[id].header))
        };
        self.within.map_or_else(|| loops.func.params().contains(&value), is_before)
    }

    fn is_fixed(&self, value: Value) -> bool {
        is_computable(&self.draft.body, value, |value| self.is_given(value))
    }

    fn insts(&self) -> Vec<Value> {
        self.within.map_or_else(|| self.draft.body.insts().collect(), |id| self.affine.loops.insts(id))
    }

    /// Adds what it relies on to the guard.
    fn find_cell(&self, b: &mut Builder, launch: &mut Guard) -> Option<Cell> {
        let (module, loops, func) = (b.module, self.affine.loops, &self.draft.body);
        let all =
            Some(accesses(module, self.affine, self.insts().into_iter())).filter(|all| all.len() <= MAX_ACCESSES)?;
        let is_plain =
            |access: &MemoryAccess| matches!(func[access.inst].op, Op::Load(Access::Plain) | Op::Store(Access::Plain));
        let is_candidate = |store: &&MemoryAccess| {
            is_plain(store)
                && store.mode == Mode::Write
                && loops.around(store.inst).next().is_some()
                && self.is_fixed(func[store.inst].args[0])
        };
        let non_rows = super::share::non_rows(b, self.draft, launch);
        let facts = Facts { non_rows: non_rows.as_deref(), ..Facts::before_loop(module, self.draft, self.affine) };
        let dependence = Dependence {
            module,
            affine: self.affine,
            is_settled: &|other| self.within.is_some_and(|id| other != id),
            is_uniform: &|value| self.draft.is_uniform(value),
        };
        all.iter().filter(is_candidate).find_map(|store| {
            let (address, Memory::Array(array)) = (func[store.inst].args[0], store.memory) else { return None };
            let element = store.element.as_ref().filter(|element| element.origin.is_none() && self.is_fixed(array))?;
            let is_same = |other: &MemoryAccess| {
                is_plain(other)
                    && (other.memory, func[func[other.inst].args[0]].ty) == (store.memory, func[address].ty)
                    && other.element.as_ref().is_some_and(|other| {
                        (other.size, &other.index, other.origin, &other.bytes)
                            == (element.size, &element.index, None, &element.bytes)
                    })
            };
            let (uses, others): (Vec<_>, Vec<_>) = all.iter().cloned().partition(is_same);
            let stored = self
                .when_stored(&uses)
                .filter(|&stored| stored != Stored::Sometimes || is_own(self.draft, array, &element.index))?;
            let apart = Condition::all(
                others.iter().map(|other| facts.independent(&dependence, store, other, Relation::All, Rows::Unshared)),
            );
            let mut tests = Guard::new(func);
            require(b, &mut tests, loops, func.params(), &apart, Requirement::Independent);
            (apart != Condition::FALSE && move_all_to_launch(b, self.draft, tests, launch)).then_some(Cell {
                address,
                array,
                uses,
                stored,
            })
        })
    }

    fn when_stored(&self, uses: &[MemoryAccess]) -> Option<Stored> {
        let loops = self.affine.loops;
        let stores = || uses.iter().filter(|access| access.mode == Mode::Write).map(|access| access.inst);
        let is_decisive = |&id: &LoopId| {
            let is_in_body = |inst| loops.is_inside(inst, id) && loops.block_of(inst) != Some(loops[id].header);
            let is_counted = |counter: Counter| {
                counter.always_ends(loops.func) && counter.values().all(|value| self.is_fixed(value))
            };
            loops.has_one_exit(id)
                && loops.counter(id).is_some_and(is_counted)
                && uses.iter().all(|access| is_in_body(access.inst))
                && stores().any(|store| loops.always_runs(store, id))
        };
        let always_runs = |block: Block| loops.graph.dominates(block, self.end);
        if self.within.is_some() {
            return self.within.filter(is_decisive).map(Stored::InLoop);
        } else if stores().filter_map(|store| loops.block_of(store)).any(always_runs) {
            return Some(Stored::Always);
        }
        // A loop that only sets a flag can be shared as it is, and could not if it carried the flag.
        let is_serial =
            |access: &MemoryAccess| loops.around(access.inst).any(|id| access.mode == Mode::Read || loops.carries(id));
        let is_number = stores().all(|store| loops.func[loops.func[store].args[1]].ty.primitive().is_some());
        let sometimes = (is_number && uses.iter().any(is_serial)).then_some(Stored::Sometimes);
        loops
            .children(None)
            .filter(|&id| always_runs(loops[id].header))
            .find(is_decisive)
            .map(Stored::InLoop)
            .or(sometimes)
    }

    /// Empty blocks that run just before the scope and just after it.
    fn surround(&self, body: &mut Function) -> [Block; 2] {
        let (loops, last) =
            (self.affine.loops, |body: &mut Function, block: Block| split_block(body, block, body[block].insts.len()));
        let Some(id) = self.within else {
            let after = last(body, self.end);
            split_block(body, Block::ENTRY, 0);
            return [Block::ENTRY, after];
        };
        let (after, header) = (body.add_block(), loops[id].header);
        let way_out =
            body[header].exit.edges.iter_mut().find(|edge| !loops[id].contains(edge.to)).expect("the loop ends");
        let old = std::mem::replace(way_out, Edge { to: after, args: Vec::new() });
        body[after].exit = Exit::jump(old.to, old.args, loops.loc(id));
        [last(body, loops.preheader(id).expect("preheaders were added")), after]
    }

    fn keep(&self, module: &Module, body: &mut Function, cell: &Cell) {
        let (loops, func) = (self.affine.loops, &self.draft.body);
        let mut recomputer = Recomputer::in_place(func, |value| self.is_given(value));
        let ([before, after], loc) = (self.surround(body), func[cell.uses[0].inst].loc);
        let local = Builder::new(module, body, before, loc)
            .slot(module.types.pointee(func[cell.address].ty).expect("an address"));
        body[local].name = Some("element".into());
        cell.uses.iter().for_each(|access| body[access.inst].args[0] = local);
        let can_throw = self.insts().into_iter().any(|inst| module.effects(&func[inst].op).any(Effects::FAULTS));
        let (address, is_touched, first) = Builder::insert(module, body, before, 0, loc, |b| {
            let (address, mut is_touched) = (recomputer.value(b, cell.address), b.bool(true));
            if let Stored::InLoop(id) = cell.stored {
                let trips = recomputer.trips(b, &loops.counter(id).expect("the loop is counted"));
                is_touched = b.is_set(trips);
            }
            let array = recomputer.value(b, cell.array);
            let is_inside =
                if can_throw || cell.stored == Stored::Sometimes { lies_in(b, address, array) } else { b.bool(true) };
            let is_loaded = b.binary(Binary::And, is_touched, is_inside);
            b.when(is_loaded, |b| copy(b, address, local));
            (address, is_touched, b.load(local))
        });
        Builder::insert(module, body, after, 0, loc, |b| {
            let last = b.load(local);
            let is_stored = if cell.stored == Stored::Sometimes { bits_differ(b, first, last) } else { is_touched };
            b.when(is_stored, |b| _ = b.store(address, last));
        });
    }
}

/// Whether each point names another element. A flag that many points may set is no cell: a schedule may load its first
/// value again at the end, and would take another point's store for a change to be undone.
fn is_own(draft: &Draft, array: Value, index: &Poly) -> bool {
    let func = &draft.body;
    let leaves_array =
        |&&axis: &&Value| is_computable(func, array, |value| value != axis && func.params().contains(&value));
    let slope = |&axis: &Value| index.split(Atom::Value(axis)).map_or(Poly::default(), |(slope, _)| slope);
    let slopes: Vec<_> = draft.indices().iter().filter(leaves_array).map(slope).collect();
    let is_alike = |one: &Poly, other: &Poly| one == other || one.plus(other).is_zero();
    slopes.iter().enumerate().all(|(at, one)| !one.is_zero() && !slopes[..at].iter().any(|other| is_alike(one, other)))
}

fn copy(b: &mut Builder, from: Value, to: Value) {
    let value = b.load(from);
    b.store(to, value);
}

pub(super) fn lies_in(b: &mut Builder, address: Value, array: Value) -> Value {
    let ((start, end), address) = (byte_range(b, array), b.convert(address, Ty::U64));
    let (is_after, is_before) = (b.compare(Compare::Le, start, address), b.compare(Compare::Lt, address, end));
    b.binary(Binary::And, is_after, is_before)
}

fn bits_differ(b: &mut Builder, one: Value, other: Value) -> Value {
    let ty = if b.ty(one).is_float() { Ty::integer(b.ty(one).bits(), false) } else { b.ty(one) };
    let [one, other] = [one, other].map(|value| b.reinterpret(value, ty));
    b.compare(Compare::Ne, one, other)
}
