//! Defines the test on two type ids that the checks of covariant arrays call, once every id is known.

use super::{ClosedWorld, EntryPoint};
use crate::analysis::reachable;
use crate::ir::{Binary, Block, Builder, Builtin, Compare, FuncId, Function, GlobalId, Loc, Module, Op, Role};
use crate::types::{Category, Method, Ty};
use indexmap::IndexSet;

pub fn define_subtype_test(module: &Module, world: &ClosedWorld, entries: &[EntryPoint]) {
    let functions = reachable(module, &Vec::from_iter(entries.iter().map(|entry| entry.kernel)));
    let is_test = |op: &Op| op.builtin() == Some(Builtin::IsSubtype);
    let callers: Vec<_> = functions.iter().copied().filter(|&id| module.function(id).has(is_test)).collect();
    let Some(&first) = callers.first() else { return };

    let mut known = types_with_ids(module, &functions);
    known.extend(&world.host_classes);
    let test = module.add(build(module, module.function(first).method, &known));
    for id in callers {
        module.edit(id, |func| {
            Builder::rewrite(module, func, |b, inst| {
                let data = b.func[inst].clone();
                is_test(&data.op).then(|| b.ins(Op::Call(test), &data.args, Ty::BOOL))
            })
        });
    }
}

fn types_with_ids(module: &Module, functions: &[FuncId]) -> IndexSet<Ty> {
    let (mut work, mut types, mut globals) = (Vec::new(), IndexSet::new(), IndexSet::<GlobalId>::new());
    for func in functions.iter().map(|&id| module.function(id)) {
        work.extend(func.operands().map(|value| &func[value].op).filter(|op| op.is_constant()).cloned());
    }
    while let Some(op) = work.pop() {
        match op {
            Op::TypeId(ty) => _ = types.insert(ty),
            Op::Global(id) if globals.insert(id) => work.extend(module.global(id).links.values().cloned()),
            _ => {}
        }
    }
    types
}

fn build(module: &Module, method: Method, known: &IndexSet<Ty>) -> Function {
    let types = module.types;
    let mut func = Function::new(method, Role::Dispatcher, Ty::BOOL);
    func.label = Some("is_subtype".into());
    let [id, wanted] = ["id", "of"].map(|name| func.add_param(Block::ENTRY, Ty::I64, Some(name.into())));
    let b = &mut Builder::new(module, &mut func, Block::ENTRY, Loc::NONE);
    let is = |b: &mut Builder, id, ty| {
        let constant = b.type_id(ty);
        b.compare(Compare::Eq, id, constant)
    };
    let mut fits = b.compare(Compare::Eq, id, wanted);

    // Deepest first, so that one pass climbs from any class to its last base.
    let mut lineages: Vec<_> = known.iter().filter_map(|&class| types.lineage(class).ok()).collect();
    lineages.sort_by_key(|lineage| std::cmp::Reverse(lineage.len()));
    let mut ancestor = id;
    for lineage in lineages {
        if let Some(&base) = lineage[1..].iter().find(|&&base| base != types.object && known.contains(&base)) {
            let (climbs, base) = (is(b, ancestor, lineage[0]), b.type_id(base));
            ancestor = b.select(climbs, base, ancestor);
            let is_wanted = b.compare(Compare::Eq, ancestor, wanted);
            fits = b.binary(Binary::Or, fits, is_wanted);
        }
    }
    for &interface in known.iter().filter(|&&ty| types.category(ty) == Some(Category::Interface)) {
        for &class in known.iter().filter(|&&ty| ty != interface && types.is_assignable(ty, interface) == Ok(true)) {
            let (is_class, is_interface) = (is(b, id, class), is(b, wanted, interface));
            let both = b.binary(Binary::And, is_class, is_interface);
            fits = b.binary(Binary::Or, fits, both);
        }
    }
    b.ret(fits);
    func
}
