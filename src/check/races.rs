//! Warns where the iterations of a parallel loop update one variable with no lock, as in `sum += x`.

use crate::analysis::{CriticalSections, Loops, Numbers, dependents, is_computable};
use crate::diag::Diagnostics;
use crate::ir::{Access, Binary, Builtin, Compare, Function, Module, Op, Value};
use crate::problem;
use crate::types::authors_name;

pub fn warn_of_races(module: &Module, kernel: &Function, diagnostics: &mut Diagnostics) {
    for (_, nest) in kernel.nests() {
        let body = module.function(nest.body);
        for store in racing_stores(module, &body, nest.dims.len()) {
            let name = name_of(module, &body, body[store].args[0]);
            let total = name.as_deref().unwrap_or("total");
            let form = match body[body[store].args[1]].op {
                Op::Binary(Binary::Add | Binary::Sub) => format!(
                    "keep a subtotal for each thread: Parallel.For(from, to, () => 0.0, (i, _, subtotal) => subtotal + ..., subtotal => {{ lock (gate) {total} += subtotal; }})"
                ),
                _ => format!(
                    "keep a value for each thread, as here for a maximum: Parallel.For(from, to, () => double.MinValue, (i, _, own) => Math.Max(own, ...), own => {{ lock (gate) {total} = Math.Max({total}, own); }})"
                ),
            };
            let problem = problem!(
                RacingUpdate,
                "the iterations of a parallel loop update {} with no lock, so most updates are lost, as they can be in .NET",
                name.as_ref().map_or("one variable".into(), |name| format!("'{name}'"));
                "{form}"
            );
            diagnostics.push(module.locate(problem, &[body[store].loc]));
        }
    }
}

/// The author's stores to an address that all iterations share, of what follows from a load of it.
fn racing_stores(module: &Module, body: &Function, dims: usize) -> Vec<Value> {
    let (uses, (indices, captures)) = (body.use_counts(), body.params().split_at(dims));
    // The author may have built a lock from atomics.
    let waits = |inst: Value| matches!(body[inst].op.builtin(), Some(Builtin::Atomic(_))) && uses[inst.index()] > 0;
    let Some(sections) = CriticalSections::find(module, body).filter(|_| !body.insts().any(waits)) else {
        return Vec::new();
    };
    let is_shared = |value: Value| is_shared(body, captures, value, 0);
    let is_candidate = |&inst: &Value| {
        body[inst].op == Op::Store(Access::Plain)
            && !sections.inside.contains(&inst)
            && module.place(body[inst].loc) == module.user_place(body[inst].loc)
            && !body[body[inst].args[1]].op.is_constant()
            && is_shared(body[inst].args[0])
    };
    let mut stores: Vec<_> = body.insts().filter(is_candidate).collect();
    if stores.is_empty() {
        return stores;
    }
    let (loops, order) = (Loops::new(body), crate::ir::reverse_postorder(body));
    let pure = order.iter().flat_map(|&block| &body[block].insts).copied().filter(|&inst| is_shared(inst));
    let numbers = Numbers::among(body, pure);
    stores.retain(|&store| {
        let is_old = |&inst: &Value| {
            body[inst].op == Op::Load(Access::Plain)
                && numbers.of(body[inst].args[0]) == numbers.of(body[store].args[0])
        };
        let follows = dependents(body, &body.insts().filter(is_old).collect::<Vec<_>>());
        let tests: Vec<_> = loops.branches_to(loops.block_of(store).expect("a store is in a block")).collect();
        let picks_one_iteration = |&(test, outcome): &(Value, bool)| {
            body[test].op == Op::Compare(if outcome { Compare::Eq } else { Compare::Ne })
                && body[test].args.iter().any(|arg| indices.contains(arg))
        };
        // `if (x > best) best = x`, but not `table ??= Build()`.
        let compares = |&(test, _): &(Value, bool)| {
            follows[test.index()] && matches!(body[test].op, Op::Compare(op) if !op.is_equality())
        };
        (follows[body[store].args[1].index()] || tests.iter().any(compares)) && !tests.iter().any(picks_one_iteration)
    });
    stores
}

/// Whether a value follows from the captures and the statics, and from the references that lie there.
pub fn is_shared(body: &Function, captures: &[Value], value: Value, depth: u32) -> bool {
    is_computable(body, value, |value| match body[value].op {
        Op::Load(Access::Plain) if depth < 4 && body[value].ty.primitive().is_none() => {
            is_shared(body, captures, body[value].args[0], depth + 1)
        }
        _ => captures.contains(&value),
    })
}

fn name_of(module: &Module, body: &Function, address: Value) -> Option<String> {
    match body[address].op {
        Op::FieldAddress(field) => Some(authors_name(&module.types.field(field).name).into()),
        Op::Param => body[address].name.as_deref().map(Into::into),
        _ => None,
    }
}
