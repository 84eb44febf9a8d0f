//! Takes the locks out of a parallel loop whose critical sections only accumulate, as `lock (gate) total += x` does.
//!
//! Legality: all that the sections write becomes a reduction or an atomic addition, and the body does nothing else with
//! that memory. No iteration can then see what another has done under a lock. What cannot be proved of that, the parent
//! tests, and it keeps the locks if a test fails.

use super::variables::{direct_accesses, place_of, root_of};
use super::{accumulate, replacing};
use crate::analysis::{
    Affine, Condition, CriticalSections, Loops, Memory, MemoryAccess, Mode, Numbers, ObjectField, Relation, Users,
    accesses, element_of, is_opaque, reachable,
};
use crate::ir::{Access, AtomicOp, Binary, Builder, Compare, Effects, Function, Level, Module, Op, Value};
use crate::nest::cells::lies_in;
use crate::nest::conditions::require;
use crate::nest::legality::Facts;
use crate::nest::tallies::{Tally, make_atomic};
use crate::nest::{Draft, Guard, Requirement};
use crate::opt;
use crate::report::{Remark, Report};
use crate::types::{Field, Ty};

/// `statics` are the program's parameters that are the address of a static field.
pub fn dissolve_locks(module: &Module, func: &mut Function, statics: &[Value], report: &mut Report) {
    let locking =
        func.nests().filter(|(_, nest)| nest.dims.len() == 1 && module.effects_of(nest.body).any(Effects::LOCKS));
    for nest in locking.map(|(inst, _)| inst).collect::<Vec<_>>() {
        let source = func.clone();
        if let Some(changed) = replacing(module, &source, nest, |b, draft| dissolve(b, draft, &source, statics)) {
            report.remarks(source[nest].loc, Remark::LockDissolved);
            *func = changed;
        }
    }
}

/// `program` is the parent as it was.
fn dissolve(b: &mut Builder, original: Draft, program: &Function, statics: &[Value]) -> Option<()> {
    let (module, mut draft) = (b.module, original.clone());
    opt::bypass_known_flags(module, &mut draft.body);
    let mut sections = CriticalSections::find(module, &draft.body)?.inside;
    // The test that the object is not null stands just before a section.
    let entries: Vec<_> =
        draft.body.insts().filter(|&it| draft.body[it].op.lock().is_some()).map(|it| draft.body[it].loc).collect();
    sections.extend(
        draft
            .body
            .insts()
            .filter(|&it| matches!(draft.body[it].op, Op::Fault(_)) && entries.contains(&draft.body[it].loc)),
    );
    opt::drop_locks(&mut draft.body);
    (!draft.body.has(|op| module.effects(op).any(Effects::LOCKS))).then_some(())?;

    let source = draft.clone();
    let (body, loops) = (&source.body, Loops::new(&source.body));
    let affine = Affine::in_function(&loops);
    let all = accesses(module, &affine, body.insts().filter(|&inst| !body[inst].op.is_on_failures()));
    let guarded = Guarded::find(module, &source, &affine, &all, |inst| sections.contains(&inst))?;
    let mut holds =
        Aliases { module, program, statics, draft: &source, affine: &affine }.rule_out(b, &guarded, &all)?;
    let is_uniform_check = |&it: &Value| {
        sections.contains(&it) && matches!(body[it].op, Op::Fault(_)) && source.is_uniform(body[it].args[0])
    };
    let (checks, mut to_parent) = (body.insts().filter(is_uniform_check).collect::<Vec<_>>(), source.to_parent());
    for &check in checks.iter() {
        let fails = to_parent.value(b, body[check].args[0]);
        let passes = b.not(fails);
        holds = b.binary(Binary::And, holds, passes);
    }
    for access in &guarded.variables {
        let exists = exists(b, &source, access, statics)?;
        holds = b.binary(Binary::And, holds, exists);
    }
    // `tasks` expects one loop behind its question.
    (b.func.bits(holds) == Some(1) || b.func.bits(holds).is_none() && source.dims[0].level == Level::Free)
        .then_some(())?;
    draft.body.blocks.iter_mut().for_each(|block| block.insts.retain(|inst| !checks.contains(inst)));
    let tallies: Vec<_> = guarded.tallies.iter().map(|&(tally, _)| tally).collect();
    make_atomic(module, &mut draft.body, &tallies, AtomicOp::Add);
    let (variables, mut outcome) = (guarded.variables.iter().map(|access| access.inst).collect::<Vec<_>>(), None);
    let without_locks = |b: &mut Builder| {
        outcome = accumulate(b, draft, &variables);
        Ok(b.nothing())
    };
    b.conditional(holds, without_locks, |b| Ok(original.emit(b, true))).ok().and(outcome)
}

/// What the sections write.
struct Guarded<'a> {
    /// All loads and stores of those variables, in the sections or not.
    variables: Vec<&'a MemoryAccess>,
    tallies: Vec<(Tally, &'a MemoryAccess)>,
}

impl<'a> Guarded<'a> {
    fn find(
        module: &Module,
        draft: &Draft,
        affine: &Affine,
        all: &'a [MemoryAccess],
        is_inside: impl Fn(Value) -> bool,
    ) -> Option<Self> {
        let (body, numbers) = (&draft.body, Numbers::new(&draft.body));
        let variable_of = |access: &MemoryAccess| {
            let is_plain = matches!(body[access.inst].op, Op::Load(Access::Plain) | Op::Store(Access::Plain));
            let address = is_plain.then(|| body[access.inst].args[0]).filter(|&address| draft.is_uniform(address))?;
            Some((access.memory, place_of(module, body, &numbers, address).0))
        };
        let (mut written, mut tallies) = (Vec::new(), Vec::new());
        for write in all
            .iter()
            .filter(|it| is_inside(it.inst) && it.mode != Mode::Read && !matches!(it.memory, Memory::Local(_)))
        {
            match variable_of(write) {
                Some(variable) => written.push(variable),
                None => tallies.push((
                    Tally::at(module, affine, write.inst).filter(|tally| tally.is_exact && is_inside(tally.old))?,
                    write,
                )),
            }
        }
        let variables =
            all.iter().filter(|access| variable_of(access).is_some_and(|it| written.contains(&it))).collect();
        Some(Guarded { variables, tallies })
    }
}

struct Aliases<'a> {
    module: &'a Module<'a>,
    program: &'a Function,
    statics: &'a [Value],
    draft: &'a Draft,
    affine: &'a Affine<'a>,
}

impl Aliases<'_> {
    /// A test in the parent that nothing else reaches the guarded memory.
    fn rule_out(&self, b: &mut Builder, guarded: &Guarded, all: &[MemoryAccess]) -> Option<Value> {
        let (module, body, numbers) = (self.module, &self.draft.body, Numbers::new(&self.draft.body));
        let base = |access: &MemoryAccess| place_of(module, body, &numbers, body[access.inst].args[0]).0;
        let tallied: Vec<_> = guarded.tallies.iter().flat_map(|(tally, _)| [tally.old, tally.store]).collect();
        let with_own_accesses = |&write: &&'_ MemoryAccess| {
            let own = guarded.variables.iter().filter(|it| it.memory == write.memory && base(it) == base(write));
            own.map(|access| access.inst).collect::<Vec<_>>()
        };
        let writes =
            guarded.variables.iter().filter(|it| it.mode == Mode::Write).map(|it| (*it, with_own_accesses(it)));
        let (facts, mut conditions) = (Facts::before_loop(module, self.draft, self.affine), Vec::new());
        for (write, own) in writes.chain(guarded.tallies.iter().map(|&(_, write)| (write, tallied.clone()))) {
            let is_alone = match write.memory {
                Memory::Field(field) => self.is_only_use_of_field(field, &own),
                Memory::Array(captured) | Memory::Pointer(captured) => self.is_only_way_to(captured, &own),
                _ => false,
            };
            for other in all.iter().filter(|other| !is_alone && !own.contains(&other.inst)) {
                conditions.push(facts.with_dependence(|it| it.independent(write, other, Relation::All)));
            }
        }
        let apart = Some(facts.testable(Condition::all(conditions))).filter(|apart| *apart != Condition::FALSE)?;
        let mut tests = Guard::new(body);
        require(b, &mut tests, self.affine.loops, body.params(), &apart, Requirement::Independent);
        Some(tests.holds_before(b, self.draft))
    }

    fn is_only_use_of_field(&self, field: Field, own: &[Value]) -> bool {
        let (module, body, named) = (self.module, &self.draft.body, Op::FieldAddress(field));
        let (users, outer_users) = (Users::new(module, body), Users::new(module, self.program));
        let callees: Vec<_> = body.insts().flat_map(|inst| body[inst].op.callees()).copied().collect();
        let is_own =
            |address| direct_accesses(body, &users, address).is_some_and(|all| all.iter().all(|it| own.contains(it)));
        let is_handed_on = |address| Some(outer_users.trace(address).usage).is_some_and(|it| it.shares || it.captures);
        body.insts().filter(|&inst| body[inst].op == named).all(is_own)
            && !self.program.insts().filter(|&inst| self.program[inst].op == named).any(is_handed_on)
            && !reachable(module, &callees).into_iter().any(|id| module.function(id).has(|op| *op == named))
            && !is_opaque(module, body)
    }

    /// Whether a capture is a static or memory of the program's, to which the body has no other way.
    fn is_only_way_to(&self, captured: Value, own: &[Value]) -> bool {
        let (draft, program, users) = (self.draft, self.program, Users::new(self.module, &self.draft.body));
        let Some(position) = draft.captured().iter().position(|&param| param == captured) else { return false };
        let root = root_of(program, draft.captures[position]);
        let leads_there = crate::analysis::dependents(program, &[root]);
        let is_other_way = |(&capture, &param): (&Value, &Value)| {
            param != captured
                && leads_there[capture.index()]
                && self.module.types.holds_pointers(program[capture].ty)
                && users.of(param).next().is_some()
        };
        (program[root].op == Op::Allocate || self.statics.contains(&root))
            && !Users::new(self.module, program).trace(root).usage.captures
            && !draft.captures.iter().zip(draft.captured()).any(is_other_way)
            && direct_accesses(&draft.body, &users, captured).is_some_and(|all| all.iter().all(|it| own.contains(it)))
    }
}

/// Whether the parent may load and store a variable, although no iteration might have come to it.
fn exists(b: &mut Builder, draft: &Draft, access: &MemoryAccess, statics: &[Value]) -> Option<Value> {
    let (address, mut to_parent) = (draft.body[access.inst].args[0], draft.to_parent());
    Some(match (access.memory, element_of(b.module, &draft.body, address)) {
        (Memory::Field(_), _) => {
            let object = to_parent.value(b, ObjectField::at(b.module, &draft.body, address)?.object);
            b.is_set(object)
        }
        (Memory::Array(_), Some((array, index))) if index.is_none_or(|index| draft.body[index].ty == Ty::I32) => {
            let (array, index) = (to_parent.value(b, array), index.map_or(b.int(0), |index| to_parent.value(b, index)));
            let [index, length] = [index, b.element_count(array)].map(|value| b.convert(value, Ty::U32));
            b.compare(Compare::Lt, index, length)
        }
        (Memory::Array(array), _) => {
            let [address, array] = [address, array].map(|value| to_parent.value(b, value));
            lies_in(b, address, array)
        }
        (Memory::Pointer(pointer), _) => {
            let pointer = to_parent.value(b, pointer);
            (statics.contains(&pointer) && draft.body.constant_offset(b.types(), address).is_some())
                .then(|| b.bool(true))?
        }
        _ => return None,
    })
}
