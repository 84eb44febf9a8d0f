//! Puts the parallel form of each query beside the call that consumes it.

use super::calls::{Family, QueryCall, method_called};
use super::overloads::Overloads;
use super::places;
use super::plans::{Part, Planner};
use crate::analysis::Loops;
use crate::diag::Result;
use crate::ir::{Builder, Demand, Function, QueryMark, Value};
use crate::opt;
use crate::program::Program;
use crate::types::Ty;
use rustc_hash::FxHashMap;

/// Says whether there was a query to rebuild.
pub fn rebuild_queries(program: &Program, overloads: &Overloads, func: &mut Function) -> bool {
    let rewriter = Rewriter { program, overloads };
    rewriter.split_queries(func);
    rewriter.add_parallel_forms(func)
}

struct Rewriter<'a> {
    program: &'a Program<'a>,
    overloads: &'a Overloads<'a>,
}

/// A query whose first operators fill an array, which the rest then read.
struct Split {
    first: QueryCall,
    rest: Vec<Value>,
}

impl Rewriter<'_> {
    /// For a query that has no parallel form as a whole: its sorts and groups, and its PLINQ, still get one.
    fn split_queries(&self, func: &mut Function) {
        let (module, loops) = (self.program.module, Loops::new(func));
        let splits: FxHashMap<_, _> =
            func.insts().filter_map(|inst| Some((inst, self.find_split(&loops, inst)?))).collect();
        Builder::rewrite(module, func, |b, inst| {
            let Split { first, rest } = splits.get(&inst)?;
            let item = b.types().arguments(first.result)[0];
            let array = self.enumerate(b, first.inst, item).ok()?;
            let sequence = b.box_array(array, b.types().system("Collections.Generic.IEnumerable`1", &[item]).ok()?)?;
            Some(rest.iter().rev().fold(sequence, |source, &call| {
                let mut data = b.func[call].clone();
                data.args[0] = b.convert(source, b.ty(data.args[0]));
                b.ins(data.op, &data.args, data.ty)
            }))
        });
        opt::clean_up(module, func);
    }

    fn find_split(&self, loops: &Loops, consumer: Value) -> Option<Split> {
        let (module, func) = (self.program.module, loops.func);
        let call_at = |inst: Value| QueryCall::at(module, func, func.uncast(inst));
        let is_whole = match call_at(consumer) {
            Some(call) if call.is_deferred(module, func) || call.source_count() == 0 => return None,
            Some(call) if call.name == "TryGetNonEnumeratedCount" => return None,
            Some(call) => self.plan(loops, consumer, |it| it.call(&call).map(|it| it.part)).map(|(_, demand)| demand),
            None if module.types.method_name(method_called(module, func, consumer)?) == "GetEnumerator" => None,
            None => return None,
        };
        // The sorts and groups should not be lost if what follows them may throw.
        is_whole.is_none_or(|demand| demand == Demand::Harmless).then_some(())?;
        let mut rest = vec![consumer];
        loop {
            let call = call_at(*func[*rest.last()?].args.first()?).filter(|call| call.is_deferred(module, func))?;
            let has_lambda = call.operands.iter().any(|&(operand, _)| func[operand].ty == Ty::DELEGATE);
            let may_be_eager = call.is_blocking() || call.family == Family::Plinq && has_lambda && is_whole.is_none();
            if may_be_eager && self.plan(loops, consumer, |it| it.gather(&call).map(|it| it.part)).is_some() {
                return Some(Split { first: call, rest });
            }
            (call.source_count() > 0 && !call.is_then_by()).then(|| rest.push(call.inst))?;
        }
    }

    /// `None` too for a query that is better left to a thread.
    fn plan(
        &self,
        loops: &Loops,
        at: Value,
        plan: impl FnOnce(&mut Planner) -> Option<Part>,
    ) -> Option<(Part, Demand)> {
        let mut planner = Planner::new(self.program.module, self.overloads, loops.func);
        let part = plan(&mut planner)?;
        let is_wanted = self.program.is_wanted(if planner.has_plinq { Family::Plinq } else { Family::Linq });
        (is_wanted && !places::is_for_each_item(self.program.module, loops, at, &planner.sources, planner.is_blocking))
            .then_some((part, planner.demand))
    }

    fn add_parallel_forms(&self, func: &mut Function) -> bool {
        let (module, loops) = (self.program.module, Loops::new(func));
        let plan = |inst: Value| {
            let call = QueryCall::at(module, func, inst).filter(|call| !call.is_deferred(module, func))?;
            let whole = |it: &mut Planner| it.call(&call).filter(|it| it.ty == call.result).map(|it| it.part);
            Some((inst, (self.plan(&loops, inst, whole)?, call.family)))
        };
        let plans: FxHashMap<_, _> = func.insts().filter_map(plan).collect();
        Builder::rewrite(module, func, |b, inst| {
            let (((part, demand), family), data) = (plans.get(&inst)?, b.func[inst].clone());
            let succeeds = b.ins(QueryMark::Succeeds(*demand).op(), &[], Ty::BOOL);
            let in_parallel = |b: &mut Builder| self.emit(b, part, *family != Family::Sort);
            let result = b.conditional(succeeds, in_parallel, |b| Ok(b.ins(data.op, &data.args, data.ty)));
            Some(result.expect("the call as written is there"))
        })
    }

    fn emit(&self, b: &mut Builder, part: &Part, checks_null: bool) -> Result<Value> {
        match part {
            &Part::Null(ty) => Ok(b.zero(b.types().repr(ty))),
            &Part::Value(value) => Ok(b.func.resolve(value)),
            &Part::Enumerated(sequence, item) => self.enumerate(b, sequence, item),
            Part::Call(method, parts) => {
                let args: Vec<_> = parts.iter().map(|part| self.emit(b, part, checks_null)).collect::<Result<_>>()?;
                let is_source = b.types().method_name(*method) == "From";
                for (position, &arg) in args.iter().enumerate().filter(|_| checks_null) {
                    let is_reference =
                        b.types().as_array(b.ty(arg)).is_some() || b.types().class_of(b.ty(arg)).is_some();
                    if is_source && is_reference || position > 0 && b.ty(arg) == Ty::DELEGATE {
                        b.check_null_as(arg, "ArgumentNullException")?;
                    }
                }
                b.call(*method, &args)
            }
        }
    }

    /// A call of `Enumerable.ToArray`.
    fn enumerate(&self, b: &mut Builder, sequence: Value, item: Ty) -> Result<Value> {
        let (types, sequence) = (b.types(), b.func.resolve(sequence));
        let source = types.system("Collections.Generic.IEnumerable`1", &[item])?;
        b.call(types.find_method(types.linq("Enumerable", &[])?, "ToArray", &[item], &[source])?, &[sequence])
    }
}
