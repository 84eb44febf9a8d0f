//! Carries the value that goes with a carried index, so that `if (a[k] > a[best]) best = k` loads only `a[k]`.
//!
//! Legality: the loop writes nothing, and each index that it keeps is one with which it has just loaded and passed the
//! same checks. The first is loaded before the loop, after the checks that the first iteration would have made.

use super::{Recomputer, add_preheaders, simplify};
use crate::analysis::{Affine, Atom, LoopId, Loops, Memory, Poly, accesses, is_computable};
use crate::ir::{Access, Builder, Compare, Effects, Function, Module, Op, Value};

const MAX_ROUNDS: usize = 4;

pub fn carry_best_values(module: &Module, func: &mut Function) {
    for _ in 0..MAX_ROUNDS {
        let mut source = func.clone();
        add_preheaders(&mut source);
        let loops = Loops::new(&source);
        let affine = Affine::in_function(&loops);
        let mut params =
            loops.ids().flat_map(|id| source[loops[id].header].params.iter().map(move |&param| (id, param)));
        let Some(changed) = params.find_map(|(id, param)| Choice::of(module, &affine, id, param)?.carry(module)) else {
            return;
        };
        *func = changed;
        simplify(module, func);
    }
}

/// `best = condition ? candidate : best`, or the other way round.
struct Choice<'a> {
    affine: &'a Affine<'a>,
    id: LoopId,
    best: Value,
    select: Value,
    candidate: Value,
}

impl<'a> Choice<'a> {
    fn of(module: &Module, affine: &'a Affine<'a>, id: LoopId, best: Value) -> Option<Choice<'a>> {
        let (loops, func) = (affine.loops, affine.loops.func);
        let (&[latch], header) = (&loops[id].latches[..], loops[id].header) else { return None };
        let position = func[header].params.iter().position(|&param| param == best)?;
        let select = func[latch].exit.edges.iter().find(|edge| edge.to == header)?.args[position];
        let candidate = match (&func[select].op, &func[select].args[..]) {
            (Op::Select, &[_, kept, candidate] | &[_, candidate, kept]) if kept == best => candidate,
            _ => return None,
        };
        let only_reads = |inst: Value| {
            matches!(func[inst].op, Op::Fault(_)) || !module.effects(&func[inst].op).any(Effects::OBSERVABLE)
        };
        let is_plain = loops.has_one_exit(id) && loops.is_innermost(id) && loops.counter(id)?.always_ends(func);
        (is_plain && func[best].ty == crate::types::Ty::I32 && loops.insts(id).into_iter().all(only_reads))
            .then_some(Choice { affine, id, best, select, candidate })
    }

    /// Whether an index is another with the candidate in the place of the best.
    fn mirrors(&self, with_best: &Poly, other: &Poly) -> bool {
        let is_fixed = |atom| {
            !matches!(atom, Atom::Value(value) if !self.affine.loops.is_invariant(value, self.id))
                && atom != Atom::Iteration(self.id)
        };
        with_best.split(Atom::Value(self.best)).is_some_and(|(slope, rest)| {
            !slope.is_zero()
                && slope.atoms().chain(rest.atoms()).all(is_fixed)
                && slope.times(&self.affine.of(self.candidate)).plus(&rest) == *other
        })
    }

    /// The index and the length that a check compares.
    fn bounds_check(&self, check: Value) -> Option<[Poly; 2]> {
        let func = self.affine.loops.func;
        let fails = &func[*func[check].args.first().filter(|_| matches!(func[check].op, Op::Fault(_)))?];
        let is_bounds_check = fails.op == Op::Compare(Compare::Ge) && func[fails.args[0]].ty == crate::types::Ty::U32;
        is_bounds_check.then(|| [0, 1].map(|position| self.affine.of(fails.args[position])))
    }

    fn carry(&self, module: &Module) -> Option<Function> {
        let (loops, source, id) = (self.affine.loops, self.affine.loops.func, self.id);
        let (header, insts) = (loops[id].header, loops.insts(id));
        let sure: Vec<_> = insts.iter().copied().filter(|&inst| loops.always_runs(inst, id)).collect();
        let loads = accesses(
            module,
            self.affine,
            sure.iter().copied().filter(|&inst| source[inst].op == Op::Load(Access::Plain)),
        );
        let (old, new) =
            loads.iter().flat_map(|old| loads.iter().map(move |new| (old, new))).find_map(|(old, new)| {
                let (Memory::Array(array), Some(one), Some(other)) = (old.memory, &old.element, &new.element) else {
                    return None;
                };
                let is_alike = (old.memory, source[old.inst].ty, one.size, &one.bytes)
                    == (new.memory, source[new.inst].ty, other.size, &other.bytes);
                let is_plain = loops.is_invariant(array, id) && one.origin.or(other.origin).is_none();
                (is_alike && is_plain && self.mirrors(&one.index, &other.index)).then_some((old.inst, new.inst))
            })?;
        let earlier = insts.iter().copied().take_while(|&inst| inst != old);
        let checks: Vec<_> = earlier.filter(|&inst| matches!(source[inst].op, Op::Fault(_))).collect();
        let is_given = |value: Value| !loops.is_inside(value, id) || source[header].params.contains(&value);
        let mut needed = checks.iter().chain([&old]).flat_map(|&inst| &source[inst].args);
        let is_in_header = |inst: &Value| loops.block_of(*inst) == Some(header);
        if is_in_header(&old)
            || !checks.iter().all(|inst| sure.contains(inst))
            || !needed.all(|&value| is_computable(source, value, is_given))
        {
            return None;
        }

        let (mut func, preheader, ty) = (source.clone(), loops.preheader(id)?, source[old].ty);
        let mut recomputer = Recomputer::in_place(source, |value| !loops.is_inside(value, id));
        source[header]
            .params
            .iter()
            .zip(&source[preheader].exit.edges[0].args)
            .for_each(|(&param, &start)| recomputer.bind(param, start));
        let (last, counter) = (source[preheader].insts.len(), loops.counter(id)?);
        let (first, entry) = Builder::insert(module, &mut func, preheader, last, source[old].loc, |b| {
            let mut repeat = |b: &mut Builder, &inst: &Value| {
                let args: Vec<_> = source[inst].args.iter().map(|&arg| recomputer.value(b, arg)).collect();
                b.loc = source[inst].loc;
                b.ins(source[inst].op.clone(), &args, source[inst].ty)
            };
            checks.iter().filter(|inst| is_in_header(inst)).for_each(|inst| _ = repeat(b, inst));
            let trips = Recomputer::in_place(source, |value| !loops.is_inside(value, id)).trips(b, &counter);
            let runs = b.is_set(trips);
            let load_first = |b: &mut Builder| {
                checks.iter().filter(|inst| !is_in_header(inst)).for_each(|inst| _ = repeat(b, inst));
                Ok(repeat(b, &old))
            };
            (b.conditional(runs, load_first, |b| Ok(b.zero(ty))).expect("neither arm can fail"), b.block)
        });
        func[entry].exit.edges[0].args.push(first);
        let (value, latch) = (func.add_param(header, ty, Some("best_value".into())), loops[id].latches[0]);
        let arms = [1, 2].map(|arm| if source[self.select].args[arm] == self.best { value } else { new });
        let next = Builder::new(module, &mut func, latch, source[old].loc).select(
            source[self.select].args[0],
            arms[0],
            arms[1],
        );
        func[latch].exit.edges.iter_mut().filter(|edge| edge.to == header).for_each(|edge| edge.args.push(next));
        let passed: Vec<_> = sure.iter().filter_map(|&inst| self.bounds_check(inst)).collect();
        let is_needless = |inst: Value| {
            let is_passed = |[index, length]: [Poly; 2]| {
                let is_fixed =
                    length.atoms().all(|atom| matches!(atom, Atom::Value(value) if loops.is_invariant(value, id)));
                is_fixed && passed.iter().any(|other| other[1] == length && self.mirrors(&index, &other[0]))
            };
            checks.contains(&inst) && self.bounds_check(inst).is_some_and(is_passed)
        };
        loops[id].blocks.iter().for_each(|&block| func[block].insts.retain(|&inst| !is_needless(inst)));
        func.replace(old, value);
        func.apply_replacements();
        Some(func)
    }
}
