//! The parts of .NET that need an operating system or the runtime. Naming them here gives the user advice, where
//! following their IL would end at some private method.

use super::{Call, Expansion};
use crate::diag::Problem;
use crate::ir::Op;
use crate::refuse;
use crate::types::Ty;

const ON_THE_HOST: &str = "do this on the host and pass the result";
/// For what has a substitute.
const WITH_OUR_RUNTIME: &str = "it can with the runtime of the OpenHybridizer package";

/// The first prefix of `Namespace.Type::Method` that matches decides; no advice means that it is compiled.
const RULES: &[(&str, Option<&str>)] = &[
    ("System.IO.", Some("read and write files on the host, and pass arrays")),
    ("System.Net.IPAddress::HostToNetworkOrder", None),
    ("System.Net.IPAddress::NetworkToHostOrder", None),
    ("System.Net.", Some(ON_THE_HOST)),
    ("System.Console::", Some("only Console.Write and WriteLine work in a kernel")),
    ("System.Linq.Enumerable::", Some("write the query as a loop, or use our runtime, which has LINQ")),
    ("System.Linq.ImmutableArrayExtensions::", None),
    ("System.Linq.Queryable::", Some("write the query with the operators of Enumerable")),
    ("System.Linq.", Some("write the query as a loop")),
    ("System.Text.RegularExpressions.", Some(ON_THE_HOST)),
    ("System.Text.Json.", Some(ON_THE_HOST)),
    ("System.Text.Encoding::", Some("use System.Text.Ascii or System.Text.Unicode.Utf8, or do this on the host")),
    ("System.Reflection.", Some(ON_THE_HOST)),
    ("System.Activator::", Some("use 'new'")),
    ("Microsoft.CSharp.", Some("replace 'dynamic' by a static type or a generic parameter")),
    ("System.Runtime.CompilerServices.CallSite", Some("replace 'dynamic' by a static type or a generic parameter")),
    ("System.Runtime.CompilerServices.Async", Some("kernels are synchronous; await on the host")),
    ("System.Threading.Interlocked::", None),
    ("System.Threading.LazyInitializer::", None),
    (
        "System.Threading.CancellationToken",
        Some("do this on the host; a kernel can only test a token, with our runtime"),
    ),
    ("System.Threading.Tasks.ParallelOptions::set_TaskScheduler", Some("the launch decides where iterations run")),
    ("System.Threading.Tasks.ParallelOptions::get_TaskScheduler", Some("the launch decides where iterations run")),
    ("System.Threading.Tasks.ParallelOptions::", None),
    ("System.Threading.Tasks.ParallelLoopResult::", None),
    ("System.Threading.ThreadLocal", Some("use the Parallel.For that has a thread-local value, or Random.Shared")),
    ("System.Collections.Concurrent.ConcurrentBag", Some("use ConcurrentQueue, or an element for each iteration")),
    ("System.Threading.", Some("use Parallel.For or the thread indices for parallel work")),
    ("System.Diagnostics.", Some(ON_THE_HOST)),
    ("System.Environment::get_Is64BitProcess", None),
    ("System.Environment::", Some(ON_THE_HOST)),
    ("System.GC::", Some(ON_THE_HOST)),
    ("System.Guid::NewGuid", Some(ON_THE_HOST)),
    ("System.DateTime::get_Now", Some(ON_THE_HOST)),
    ("System.DateTime::get_UtcNow", Some(ON_THE_HOST)),
    ("System.Globalization.CultureInfo::", Some("a kernel has only the current and the invariant culture")),
    ("System.Runtime.InteropServices.Marshal::", Some("use 'new', stackalloc or 'sizeof'")),
    ("System.Runtime.Intrinsics.X86.", Some("use Vector128<T> or scalars")),
    ("System.Runtime.Intrinsics.Arm.", Some("use Vector128<T> or scalars")),
    ("System.Buffers.ArrayPool`1::.ctor", None),
    ("System.Buffers.ArrayPool", Some(WITH_OUR_RUNTIME)),
    ("System.Delegate::", Some("a delegate on the device has exactly one method")),
    ("System.MulticastDelegate::", Some("a delegate on the device has exactly one method")),
];

pub fn expand(call: &mut Call, full_name: &str) -> Expansion {
    let member = format!("{full_name}::{}", call.name);
    match RULES.iter().find(|(prefix, _)| member.starts_with(prefix)) {
        _ if super::tokens::is_compiled(call, &member) => Ok(None),
        Some((_, Some(advice))) => refuse!(HostOnly, "'{}' cannot run on the device", call.display(); "{advice}"),
        _ => Ok(None),
    }
}

/// The lambdas of a refused loop, query or task will still be in the kernel once it is rewritten. Calling them here lets
/// this run report their errors too. `class` is a name below `System`.
pub fn reach_callbacks(call: &mut Call, class: &str, problem: &Problem) {
    if !class.starts_with("Threading.") && !class.starts_with("Linq.") {
        return;
    }
    let (types, b) = (call.types(), &mut *call.b);
    for (&arg, declared) in call.args.iter().zip(types.parameters(call.method).unwrap_or_default()) {
        if b.ty(arg) != types.repr(declared) {
            continue;
        }
        let element = types.as_array(declared).map(|(element, _)| element);
        let declared = element.unwrap_or(declared);
        let invoke = (types.repr(declared) == Ty::DELEGATE).then(|| types.methods_named(declared, "Invoke").pop());
        let Some(Ok(signature)) = invoke.flatten().map(|invoke| types.signature(invoke)) else { continue };
        // `Parallel.Invoke` takes an array, and any of its items is called.
        let delegate = if element.is_some() {
            let index = b.unsupported(problem.clone(), Ty::I32);
            let Ok(address) = b.element_address(arg, &[index]) else { continue };
            b.load(address)
        } else {
            arg
        };
        let unknown = signature.parameters.iter().map(|&ty| b.unsupported(problem.clone(), types.repr(ty)));
        let args: Vec<_> = [delegate].into_iter().chain(unknown).collect();
        b.ins(Op::CallDelegate, &args, types.repr(signature.result));
    }
}
