//! Gives the LINQ, the PLINQ and the sorts at the top of an entry point their form for the whole GPU.
//!
//! The entry point is lifted again, with the helpers that hold queries inlined, while each operator is still a call.
//! Where a query is consumed, it is built a second time from the runtime's `Substitutes/Queries`, behind a test that
//! the pass `queries` answers. So code that runs inside a thread is never touched.

mod calls;
mod overloads;
mod places;
mod plans;
mod rewrite;

use super::Program;
use super::execution::callees_in_source;
use crate::analysis::summarize;
use crate::ir::{Builder, Effects, Function, Op, QueryMark, Target, Value};
use crate::lift;
use crate::opt::{self, World};
use crate::types::{Def, Method};
use calls::Family;
use overloads::Overloads;
use rustc_hash::FxHashSet;

const MAX_HELPER_DEPTH: usize = 8;
const MAX_SIZE: usize = 20_000;

impl Program<'_> {
    /// A method's code, for a kernel that may run it on one thread.
    pub(super) fn code_at_top(&self, method: Method) -> Function {
        let as_written = || self.body(self.module.declare(method)).expect("nothing else is being compiled");
        self.with_parallel_queries(method).unwrap_or_else(|| Function::clone(&as_written()))
    }

    fn with_parallel_queries(&self, method: Method) -> Option<Function> {
        let module = self.module;
        self.leads_to_query(method.def).then_some(())?;
        let (overloads, mut func) = (Overloads::new(module.types)?, self.lift_again(method));
        self.inline_helpers(&mut func);
        rewrite::rebuild_queries(self, &overloads, &mut func).then_some(())?;
        opt::optimize(module, self, &mut func);
        // A large group is a source too, and so is a large group of that. Deeper ones are left to a thread each.
        for is_rebuilt in [true, true, false] {
            if Builder::rewrite(module, &mut func, call_marked_delegate) {
                if is_rebuilt {
                    self.inline_helpers(&mut func);
                    rewrite::rebuild_queries(self, &overloads, &mut func);
                }
                opt::optimize(module, self, &mut func);
            }
        }
        // Code that reads thread indices runs inside a thread.
        (!summarize(module, &func).effects.any(Effects::LANE)).then_some(func)
    }

    fn lift_again(&self, method: Method) -> Function {
        let mut func = self.intrinsics.keeping_queries(|| lift::lift(self.module, self.intrinsics, method));
        self.mark_initializations(&mut func);
        func
    }

    /// A CPU runs plain LINQ as fast as .NET does.
    fn is_wanted(&self, family: Family) -> bool {
        family == Family::Plinq || self.module.options.target == Target::Gpu
    }

    /// Whether the source of a method, or of one that it calls, has a query or a sort.
    fn leads_to_query(&self, method: Def) -> bool {
        let (types, mut seen, mut work) = (self.module.types, FxHashSet::default(), vec![method]);
        while let Some(def) = work.pop() {
            if Family::of(types, def).is_some_and(|family| self.is_wanted(family)) {
                return true;
            }
            work.extend(callees_in_source(types, def).into_iter().filter(|&callee| seen.insert(callee)));
        }
        false
    }

    fn inline_helpers(&self, func: &mut Function) {
        let (module, types) = (self.module, self.module.types);
        for _ in 0..MAX_HELPER_DEPTH {
            opt::optimize_locally(module, func);
            let in_threads = places::calls_for_each_item(module, func);
            let inlined = func.size() < MAX_SIZE
                && Builder::rewrite(module, func, |b, inst| {
                    let Op::Call(callee) = b.func[inst].op else { return None };
                    let method = module.method(callee).filter(|method| !types.is_library(method.owner))?;
                    let is_new = module.places(b.loc).all(|place| place.method != method);
                    let is_wanted = is_new && !in_threads.contains(&inst) && !types.is_never_inlined(method);
                    (is_wanted && self.leads_to_query(method.def))
                        .then(|| opt::inline(b, &self.lift_again(method), &b.func[inst].args.clone()))
                });
            if !inlined {
                break;
            }
        }
        opt::optimize_locally(module, func);
        if opt::forward_stable_fields(module, self, func) {
            opt::simplify(module, func);
        }
    }
}

/// Makes of `Spread.AtTop` a direct call of the delegate's method, if that is known, which can then be inlined afresh.
fn call_marked_delegate(b: &mut Builder, inst: Value) -> Option<Value> {
    let data = Some(&b.func[inst]).filter(|data| data.op.query_mark() == Some(QueryMark::AtTop))?.clone();
    let delegate = &b.func[data.args[0]];
    let result = match (&delegate.op, &delegate.args[..]) {
        (Op::Aggregate, &[target, method]) if let Op::MethodId(method, is_virtual) = b.func[method].op => {
            b.invoke(method, is_virtual, target, &data.args[1..])
        }
        _ => Ok(b.ins(Op::CallDelegate, &data.args, data.ty)),
    };
    Some(b.fit_result(result, data.ty))
}
