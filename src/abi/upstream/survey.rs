//! What kernels ask of the host, as the author wrote them. Lowering adds uses of its own, so this runs before it.

use crate::analysis::{Users, reachable};
use crate::ir::{Cause, FuncId, Function, Loc, Module, Op, Value};
use crate::program::EntryPoint;
use crate::types::{Field, FieldRef, Ty};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub struct Survey {
    /// For each kernel, the array types whose lengths it reads, other than to check an index.
    pub measured: FxHashMap<FuncId, FxHashSet<Ty>>,
    /// The first use of each.
    pub fields: FxHashMap<Field, Loc>,
    pub statics: FxHashMap<FieldRef, Loc>,
}

impl Survey {
    pub fn new(module: &Module, entries: &[EntryPoint]) -> Survey {
        let (mut survey, mut known) = (Survey::default(), FxHashMap::default());
        for entry in entries {
            let mut measured = FxHashSet::default();
            for id in reachable(module, &[entry.kernel]) {
                measured.extend(&*known.entry(id).or_insert_with(|| survey.visit(module, &module.function(id))));
            }
            survey.measured.insert(entry.kernel, measured);
        }
        survey
    }

    pub fn place_of(&self, field: Field) -> Loc {
        self.fields.get(&field).copied().unwrap_or(Loc::NONE)
    }

    fn visit(&mut self, module: &Module, func: &Function) -> Vec<Ty> {
        let (users, mut measured) = (Users::new(module, func), Vec::new());
        for inst in func.insts() {
            let data = &func[inst];
            match data.op {
                Op::FieldAddress(field) if module.types.as_array(field.owner).is_some() => measured.push(field.owner),
                Op::FieldAddress(field) => _ = self.fields.entry(field).or_insert(data.loc),
                Op::Extract(1..) if module.types.as_array(func[data.args[0]].ty).is_some() => {
                    measured.extend((!only_checks(func, &users, inst)).then_some(func[data.args[0]].ty))
                }
                Op::Extract(index) => {
                    _ = self.fields.entry(Field { owner: func[data.args[0]].ty, index }).or_insert(data.loc)
                }
                _ => {}
            }
            for &arg in &data.args {
                if let Op::Static(field) = func[arg].op {
                    self.statics.entry(field).or_insert(data.loc);
                }
            }
        }
        measured
    }
}

/// A length that is too large makes an index check pass, which does no harm. It is compared as unsigned there.
fn only_checks(func: &Function, users: &Users, value: Value) -> bool {
    users.of(value).all(|user| {
        user.is_some_and(|(inst, _)| match &func[inst].op {
            Op::Fault(fault) => fault.cause == Cause::Index,
            Op::Convert | Op::Compare(_) => only_checks(func, users, inst),
            _ => false,
        })
    })
}
