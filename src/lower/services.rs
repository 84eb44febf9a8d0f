//! Faults, printing, allocation and forking become calls to the support code. Each place gets a number, which the host
//! turns back into an exception or a line of text.

use crate::analysis::{reachable, recursive_functions};
use crate::ir::{
    Binary, Block, Builder, Builtin, Cause, Compare, Effects, Fault, FuncId, Function, Loc, Message, Module, NO_ROOM,
    Native, NativeForm, Op, Order, Place, Role, Value,
};
use crate::types::{Interner, Ty};
use std::rc::Rc;

const ARENA_IS_FULL: &str =
    "The kernel's arena has no room for {} more bytes; raise HybRunner.ArenaBytes, or keep fewer objects alive.";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    /// `None` where it prints, or only stands for a call.
    pub fault: Option<Rc<Fault>>,
    pub message: Message,
    /// `None` in library code.
    pub place: Option<Place>,
    /// Whether it describes an exception that is an object, whose fields the host reads.
    pub is_object: bool,
}

struct Services<'a> {
    module: &'a Module<'a>,
    sites: Interner<Site>,
}

pub fn call_support_code(module: &Module, roots: &[FuncId]) -> Vec<Site> {
    let recursive = recursive_functions(module, roots);
    let services = Services { module, sites: Interner::default() };
    for id in reachable(module, roots) {
        module.edit(id, |func| {
            let bodies = func.insts().find_map(|inst| match &func[inst].op {
                Op::Native(native) if native.builtin == Some(Builtin::Serve) => Some(native.functions.clone()),
                _ => None,
            });
            Builder::rewrite(module, func, |b, inst| services.lower(b, inst, bodies.as_deref().unwrap_or_default()));
            if func.has(|op| matches!(op, Op::Native(native) if &*native.name == "hyb::check_index")) {
                crate::opt::simplify(module, func);
            }
            if recursive.contains(&id) {
                Builder::insert(module, func, Block::ENTRY, 0, module.start_of(func.method), |b| {
                    let text =
                        "The kernel's stack of {} bytes is full; raise HybRunner.StackBytes, or recurse less deeply.";
                    let site = services.shortage(b, "InsufficientExecutionStackException", text, Ty::I32);
                    b.native(
                        "hyb::check_stack",
                        Effects::FAULTS | Effects::CONTEXT | Effects::RECURSES,
                        &[site],
                        Ty::VOID,
                    );
                });
            }
        });
    }
    services.sites.items()
}

/// Whether a fault tests just the `int` index and length that it reports, which then takes one short line.
fn is_plain_index_check(func: &Function, inst: Value) -> bool {
    let (Op::Fault(fault), &[fails, index, length]) = (&func[inst].op, &func[inst].args[..]) else { return false };
    let is_unsigned = |(&tested, reported): (&Value, Value)| {
        let is_converted = func[tested].op == Op::Convert && func[tested].args[0] == reported;
        func[tested].ty == Ty::U32
            && func[reported].ty == Ty::I32
            && (is_converted || func.bits(tested).is_some_and(|bits| Some(bits) == func.bits(reported)))
    };
    fault.cause == Cause::Index
        && func[fails].op == Op::Compare(Compare::Ge)
        && func[fails].args.iter().zip([index, length]).all(is_unsigned)
}

impl Services<'_> {
    fn site(&self, b: &mut Builder, fault: Option<Rc<Fault>>, message: Message) -> Value {
        let place = self.module.user_place(b.loc).map(|place| Place { inlined_at: Loc::NONE, ..place });
        b.int(self.sites.intern(Site { fault, message, place, is_object: false }) as i32)
    }

    fn fault_site(&self, b: &mut Builder, fault: &Fault) -> Value {
        let site = self.site(b, Some(Rc::new(Fault { rows_down: 0, ..fault.clone() })), fault.message.clone());
        b.binary_with(Binary::Or, site, u64::from(fault.rows_down) << 24)
    }

    /// A site for running out of something, whose one value the support code supplies.
    fn shortage(&self, b: &mut Builder, exception: &str, text: &str, value: Ty) -> Value {
        let (exception, message) = (
            self.module.types.system(exception, &[]).unwrap_or(self.module.types.object),
            Message::with_holes(text, &[value]),
        );
        self.site(b, Some(Rc::new(Fault::new(Cause::Thrown, exception, message.clone()))), message)
    }

    fn lower(&self, b: &mut Builder, inst: Value, bodies: &[FuncId]) -> Option<Value> {
        let (types, data) = (self.module.types, b.func[inst].clone());
        let native = |name: &str, extra: Effects| Native::new(name, data.op.own_effects() | extra);
        let (native, args) = match &data.op {
            Op::Fault(fault) if is_plain_index_check(b.func, inst) => {
                let site = self.fault_site(b, fault);
                (native("hyb::check_index", Effects::NONE), vec![site, data.args[1], data.args[2]])
            }
            Op::Fault(fault) => {
                let site = self.fault_site(b, fault);
                let raise = Native {
                    form: NativeForm::Guarded,
                    note: Some(types.display(fault.exception)),
                    ..native("hyb::raise", Effects::NONE)
                };
                (raise, [&[data.args[0], site], &data.args[1..]].concat())
            }
            // Both count from 1, so that a zeroed object has neither.
            Op::Site(fault) => {
                let site =
                    Site { fault: Some(fault.clone()), message: fault.message.clone(), place: None, is_object: true };
                return Some(b.int(self.sites.intern(site) as i32 + 1));
            }
            Op::Here if self.module.user_place(b.loc).is_none() => {
                (native("hyb::caller_site", Effects::NONE), Vec::new())
            }
            Op::Here => {
                let site = self.site(b, None, Message::default());
                return Some(b.binary_with(Binary::Add, site, 1));
            }
            Op::Print(message) => {
                let site = self.site(b, None, message.clone());
                let values = data.args.iter().map(|&arg| {
                    if types.class_of(b.ty(arg)).is_some() { b.convert(arg, types.object_pointer()) } else { arg }
                });
                (
                    Native { note: message.format(), ..native("hyb::print", Effects::NONE) },
                    [site].into_iter().chain(values).collect(),
                )
            }
            Op::Allocate => {
                let bytes = b.binary_with(Binary::Mul, data.args[0], types.size(b.pointee(inst)).into());
                let site = self.shortage(b, NO_ROOM, ARENA_IS_FULL, Ty::I64);
                let memory = b.ins(
                    Op::Native(Rc::new(native("hyb::allocate", Effects::FAULTS))),
                    &[bytes, site],
                    types.pointer(Ty::VOID),
                );
                return Some(b.convert(memory, data.ty));
            }
            Op::Native(allocate) if allocate.builtin == Some(Builtin::AllocateLasting) => (
                Native::clone(allocate),
                [&data.args[..], &[self.shortage(b, NO_ROOM, ARENA_IS_FULL, Ty::I64)]].concat(),
            ),
            Op::Native(allocate) if allocate.builtin == Some(Builtin::SharedAllocate) => {
                let site = self.shortage(
                    b,
                    NO_ROOM,
                    "The block's shared memory has no room for {} more bytes; ask for more with SetShared.",
                    Ty::I64,
                );
                (Native::clone(allocate), [&data.args[..], &[site]].concat())
            }
            Op::Record(fault) => {
                let site = self.site(b, Some(fault.clone()), fault.message.clone());
                let (values, rank) = data.args.split_at(fault.message.value_types().count());
                let name = match fault.order {
                    Order::Any => "hyb::record",
                    Order::Deferred => "hyb::defer_fault",
                    _ => "hyb::record_ranked",
                };
                let record = Native { note: Some(types.display(fault.exception)), ..native(name, Effects::NONE) };
                (record, [&[site], rank, values].concat())
            }
            Op::Parallel(nest) => {
                assert_eq!(nest.dims.len(), 1, "a forked loop has been flattened");
                let body = &nest.body;
                let job =
                    b.int(bodies.iter().position(|found| found == body).expect("the kernel serves its loops") as i32);
                (
                    Native { functions: vec![*body], ..native("hyb::fork", Effects::MEMORY | Effects::CONTEXT) },
                    [&[job], &data.args[..]].concat(),
                )
            }
            // The library has no lines of its own to report.
            Op::Call(callee) if self.module.user_place(b.loc).is_some() && self.faults_without_a_line(*callee) => {
                let site = self.site(b, None, Message::default());
                b.native("hyb::set_caller", Effects::FAULTS | Effects::CONTEXT, &[site], Ty::VOID);
                return None;
            }
            _ => return None,
        };
        Some(b.ins(Op::Native(Rc::new(native)), &args, data.ty))
    }

    fn faults_without_a_line(&self, callee: FuncId) -> bool {
        let func = self.module.function(callee);
        self.module.effects_of(callee).any(Effects::FAULTS | Effects::ALLOCATES)
            && (self.module.types.is_library(func.method.owner) || func.role == Role::Dispatcher)
    }
}
