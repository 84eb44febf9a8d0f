//! The parts of .NET that need an operating system or the runtime. Naming them here gives the user advice, where
//! following their IL would end at some private method.

use super::{Call, Expansion};
use crate::refuse;

const ON_THE_HOST: &str = "do this on the host and pass the result";

/// The first prefix of `Namespace.Type::Method` that matches decides; no advice means that it is compiled.
const RULES: &[(&str, Option<&str>)] = &[
    ("System.IO.", Some("read and write files on the host, and pass arrays")),
    ("System.Net.", Some(ON_THE_HOST)),
    ("System.Console::", Some("only Console.Write and WriteLine work in a kernel")),
    ("System.Linq.", Some("write the query as a loop")),
    ("System.Text.Rune::", None),
    ("System.Text.RegularExpressions.", Some(ON_THE_HOST)),
    ("System.Text.", Some("build text on the host; a kernel can print with Console.WriteLine")),
    ("System.Reflection.", Some(ON_THE_HOST)),
    ("System.Activator::", Some("use 'new'")),
    ("Microsoft.CSharp.", Some("replace 'dynamic' by a static type or a generic parameter")),
    ("System.Runtime.CompilerServices.CallSite", Some("replace 'dynamic' by a static type or a generic parameter")),
    ("System.Runtime.CompilerServices.Async", Some("kernels are synchronous; await on the host")),
    ("System.Threading.Interlocked::", None),
    ("System.Threading.Monitor::", Some("replace the lock by Interlocked or an atomic")),
    ("System.Threading.Lock", Some("replace the lock by Interlocked or an atomic")),
    ("System.Threading.", Some("use Parallel.For or the thread indices for parallel work")),
    ("System.Diagnostics.", Some(ON_THE_HOST)),
    ("System.Environment::", Some(ON_THE_HOST)),
    ("System.GC::", Some(ON_THE_HOST)),
    ("System.Guid::NewGuid", Some(ON_THE_HOST)),
    ("System.DateTime::get_Now", Some(ON_THE_HOST)),
    ("System.DateTime::get_UtcNow", Some(ON_THE_HOST)),
    ("System.Random::", Some("use the cuRAND device API, or a small generator of your own")),
    ("System.Globalization.CultureInfo::", Some(ON_THE_HOST)),
    ("System.Runtime.InteropServices.Marshal::", Some("use 'new', stackalloc or 'sizeof'")),
    ("System.Runtime.InteropServices.NativeMemory::", Some("use 'new' or stackalloc")),
    ("System.Runtime.Intrinsics.X86.", Some("use Vector128<T> or scalars")),
    ("System.Runtime.Intrinsics.Arm.", Some("use Vector128<T> or scalars")),
    ("System.Buffers.ArrayPool", Some("use 'new' or stackalloc")),
    ("System.Delegate::", Some("a delegate on the device has exactly one method")),
    ("System.MulticastDelegate::", Some("a delegate on the device has exactly one method")),
    ("System.Exception::", Some("an exception on the device can only be thrown")),
];

pub fn expand(call: &mut Call, full_name: &str) -> Expansion {
    let member = format!("{full_name}::{}", call.name);
    match RULES.iter().find(|(prefix, _)| member.starts_with(prefix)) {
        Some((_, Some(advice))) => refuse!(HostOnly, "'{}' cannot run on the device; {advice}", call.display()),
        _ => Ok(None),
    }
}
