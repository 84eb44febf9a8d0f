//! On one thread PLINQ is plain LINQ: a `ParallelQuery<T>` is any sequence, and its operators are those of `Enumerable`.

use crate::diag::Result;
use crate::ir::{Builder, Catch};
use crate::refuse;
use crate::types::{Method, Ty, Types};

/// Refuses a member of PLINQ under a handler that could tell an exception from .NET's `AggregateException` around it.
pub fn check_plinq(b: &Builder, method: Method) -> Result<()> {
    let types = b.types();
    let can_tell = |catch: &Catch| catch.is_read || catch.class != types.exception();
    if b.handlers.as_ref().is_some_and(|handlers| handlers.catches.iter().any(can_tell))
        && (types.is_parallel_query(method.owner) || types.is(method.owner, "System.Linq.ParallelEnumerable"))
    {
        refuse!(
            ParallelLoop,
            "PLINQ cannot run inside a 'try' on the device, which makes no AggregateException for it";
            "move the 'try' into the query's lambdas or to the host, or drop AsParallel"
        );
    }
    Ok(())
}

/// The member of `Enumerable`, or of an interface, that does what one of PLINQ's does.
pub fn plain_twin(types: &Types, method: Method) -> Option<Method> {
    if types.is_parallel_query(method.owner) {
        return types.methods_named(plain(types, method.owner)?, &types.method_name(method)).pop();
    }
    types.is(method.owner, "System.Linq.ParallelEnumerable").then_some(())?;
    let parameters: Vec<_> =
        types.parameters(method).ok()?.into_iter().map(|ty| plain(types, ty)).collect::<Option<_>>()?;
    let name = types.method_name(method);
    types.find_method(types.linq("Enumerable", &[]).ok()?, &name, &types.items(method.arguments), &parameters).ok()
}

fn plain(types: &Types, ty: Ty) -> Option<Ty> {
    let arguments = types.arguments(ty);
    match () {
        () if !types.is_parallel_query(ty) => Ok(ty),
        () if arguments.is_empty() => types.system("Collections.IEnumerable", &[]),
        () if types.is(ty, "System.Linq.OrderedParallelQuery`1") => types.linq("IOrderedEnumerable`1", &arguments),
        () => types.system("Collections.Generic.IEnumerable`1", &arguments),
    }
    .ok()
}
