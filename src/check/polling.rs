//! Warns of a loop whose end or whose work depends on a `volatile` which the kernel never writes. It waits for the
//! host, but a kernel works on a copy of the host's data that was made at launch.

use super::decisions::deciding_values;
use crate::analysis::{Incoming, Located, Users, reachable};
use crate::diag::Diagnostics;
use crate::ir::{Access, Block, FuncId, Graph, Loc, Module, Op, Value};
use crate::plan::FieldUses;
use crate::problem;
use crate::types::{Field, FieldRef, Ty, TyKind, authors_name};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::RefCell;

/// What the host passed, to which an address leads.
#[derive(Clone, Copy)]
enum Origin {
    Field(Field),
    Static(FieldRef),
    Parameter(usize),
}

/// One kernel, with all that it calls.
struct KernelCode<'a> {
    module: &'a Module<'a>,
    uses: &'a FieldUses,
    kernel: FuncId,
    functions: Vec<FuncId>,
    incoming: Incoming,
    graphs: RefCell<FxHashMap<FuncId, Graph>>,
}

pub fn warn_of_polling(module: &Module, roots: &[FuncId], diagnostics: &mut Diagnostics) {
    let is_volatile = |op: &Op| *op == Op::Load(Access::Volatile);
    let polls = |&id: &FuncId| module.function(id).has(is_volatile);
    if !reachable(module, roots).iter().any(polls) {
        return;
    }
    let (uses, mut reported) = (FieldUses::new(module, roots), FxHashSet::default());
    for &kernel in roots {
        let functions = reachable(module, &[kernel]);
        if !functions.iter().any(polls) {
            continue;
        }
        let incoming = Incoming::new(module, &functions);
        let deciding = deciding_values(module, &functions, &incoming);
        let code = KernelCode { module, uses: &uses, kernel, functions, incoming, graphs: RefCell::default() };
        for &id in &code.functions {
            let func = module.function(id);
            let insts = func.block_ids().flat_map(|block| func[block].insts.iter().map(move |&inst| (block, inst)));
            for (block, load) in insts.filter(|&(_, inst)| is_volatile(&func[inst].op)) {
                if deciding.contains(&(id, load))
                    && let Some(name) = code.unwritten_source((id, func[load].args[0]))
                    && let Some(locs) = code.loop_around(id, block, load)
                    && reported.insert(locs.iter().find_map(|&loc| module.user_place(loc)))
                {
                    let problem = problem!(
                        PollsHost,
                        "this polls '{name}', which the kernel never writes, and it will not see the host's writes: a \
                         kernel gets a copy at launch";
                        "test it on the host between shorter calls, or poll through a pointer to memory from \
                         cuda.MallocHost"
                    );
                    diagnostics.push(module.locate(problem, &locs));
                }
            }
        }
    }
}

impl KernelCode<'_> {
    /// If an instruction runs in a loop: its place, and the calls from there to the loop.
    fn loop_around(&self, id: FuncId, block: Block, inst: Value) -> Option<Vec<Loc>> {
        let (mut work, mut seen) = (vec![(id, block, inst, Vec::new())], FxHashSet::default());
        while let Some((id, block, inst, mut locs)) = work.pop() {
            let func = self.module.function(id);
            locs.push(func[inst].loc);
            let mut graphs = self.graphs.borrow_mut();
            if matches!(func[inst].op, Op::Parallel(_))
                || graphs.entry(id).or_insert_with(|| Graph::new(&func)).is_on_cycle(block)
            {
                return Some(locs);
            }
            if seen.insert(id) {
                work.extend(self.incoming.callers(id).iter().map(|at| (at.func, at.block, at.inst, locs.clone())));
            }
        }
        None
    }

    /// The name of what an address is in, if that is certainly the host's data and the kernel never writes it.
    fn unwritten_source(&self, address: Located) -> Option<String> {
        let types = self.module.types;
        let (mut work, mut seen, mut name) = (vec![(address, false)], FxHashSet::default(), None);
        while let Some(((id, value), is_loaded)) = work.pop() {
            if !seen.insert((id, value, is_loaded)) {
                continue;
            }
            let func = self.module.function(id);
            let (data, operand) = (&func[value], |index: usize| (id, func[value].args[index]));
            let position = (id == self.kernel).then(|| func.params().iter().position(|&param| param == value));
            let origin = match (&data.op, position.flatten()) {
                (_, Some(position)) => Origin::Parameter(position),
                (&Op::Static(field), _) => Origin::Static(field),
                // A raw pointer may lead to memory that the host shares.
                (&Op::FieldAddress(field), _) if is_loaded && self.is_raw(types.field(field).declared) => return None,
                (&Op::FieldAddress(field), _) if types.class_of_image(field.owner).is_some() => Origin::Field(field),
                (&Op::Extract(index), _) if self.extracts_raw(func[data.args[0]].ty, index) => return None,
                (op, _) => {
                    match op {
                        Op::Param => work.extend(self.incoming.to((id, value)).iter().map(|&arg| (arg, is_loaded))),
                        Op::Select => work.extend([(operand(1), is_loaded), (operand(2), is_loaded)]),
                        Op::Load(_) => work.push((operand(0), true)),
                        // Each iteration reads an element of its own, which is data and not a signal.
                        Op::Index if self.is_parallel_index(operand(1)) => return None,
                        Op::Convert | Op::Index | Op::FieldAddress(_) | Op::Extract(_) | Op::Aggregate
                            if types.holds_pointers(func[data.args[0]].ty) =>
                        {
                            work.push((operand(0), is_loaded))
                        }
                        _ => return None,
                    }
                    continue;
                }
            };
            name = Some(self.name_if_unwritten(origin, is_loaded)?);
        }
        name
    }

    fn is_parallel_index(&self, (id, value): Located) -> bool {
        let func = self.module.function(id);
        let position = func.params().iter().position(|&param| param == func.uncast(value));
        self.incoming.callers(id).iter().any(|at| match &self.module.function(at.func)[at.inst].op {
            Op::Parallel(nest) => position.is_some_and(|position| position < nest.dims.len()),
            _ => false,
        })
    }

    fn is_raw(&self, declared: Ty) -> bool {
        match self.module.types.kind(declared) {
            TyKind::Array(inner, _) | TyKind::ByRef(inner) => self.is_raw(inner),
            kind => matches!(kind, TyKind::Pointer(_)),
        }
    }

    fn extracts_raw(&self, owner: Ty, index: u32) -> bool {
        let types = self.module.types;
        let field = types.layout_or_opaque(owner).fields.get(index as usize).cloned();
        field.is_some_and(|field| field.def.is_some() && self.is_raw(field.declared))
    }

    /// `is_loaded` means that the address was loaded from the origin, as an array's is.
    fn name_if_unwritten(&self, origin: Origin, is_loaded: bool) -> Option<String> {
        let (module, types) = (self.module, self.module.types);
        match origin {
            Origin::Field(field) => {
                let (class, found) = (types.class_of_image(field.owner)?, self.uses.find(self.kernel, field)?);
                // .NET's own classes use volatile fields to publish data, and not to wait for it.
                (!(found.assigns || is_loaded && found.writes || types.is_library(class) || self.makes(class)))
                    .then(|| authors_name(&types.field(field).name).to_string())
            }
            Origin::Static(field) => {
                let is_raw = is_loaded && self.is_raw(types.field_type(field).ok()?);
                let is_written = self.functions.iter().any(|&id| self.may_write_static(id, field));
                (!(is_raw || is_written || types.is_library(field.owner)))
                    .then(|| authors_name(&types.field_name(field)).to_string())
            }
            Origin::Parameter(position) => {
                let func = module.function(self.kernel);
                let declared = *types.parameters(func.method).ok()?.get(position)?;
                let is_written = module.summary(self.kernel)?.params[position].may_write();
                let name = func[func.params()[position]].name.as_deref().unwrap_or("this").to_string();
                (!(self.is_raw(declared) || is_written)).then_some(name)
            }
        }
    }

    /// Whether the kernel makes instances of a class, so that one of them need not be the host's.
    fn makes(&self, class: Ty) -> bool {
        let types = self.module.types;
        self.functions.iter().any(|&id| {
            let func = self.module.function(id);
            let made = func.operands().filter(|&value| matches!(func[value].op, Op::Allocate | Op::Slot(_)));
            made.filter_map(|value| types.class_of(func[value].ty))
                .any(|made| types.is_assignable(made, class) == Ok(true))
        })
    }

    fn may_write_static(&self, id: FuncId, field: FieldRef) -> bool {
        let func = self.module.function(id);
        let address = func.operands().find(|&value| func[value].op == Op::Static(field));
        address.is_some_and(|address| {
            let usage = Users::new(self.module, &func).trace(address).usage;
            usage.may_write() || usage.returns
        })
    }
}
