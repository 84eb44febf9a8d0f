//! Cancellation tokens. A token is compiled from .NET's IL, and its source is an image that only the support code reads.

use super::{Call, Expansion};
use crate::types::Ty;

/// `class` is a name below `System`.
pub fn expand(call: &mut Call, class: &str) -> Expansion {
    if class != "Threading.CancellationTokenSource" || !call.b.module.options.host.inspects_arguments {
        return Ok(None);
    }
    Ok(Some(match (call.name, call.args) {
        ("get_IsCancellationRequested", &[source]) => {
            let image = call.b.convert(source, call.types().pointer(Ty::U8));
            call.native("hyb::poll_token", &[image], Ty::BOOL)
        }
        ("ThrowIfDisposed", _) => call.b.nothing(),
        _ => return Ok(None),
    }))
}

/// Whether a member, as `Namespace.Type::Method`, can be compiled. Only our runtime sends a source.
pub fn is_compiled(call: &Call, member: &str) -> bool {
    const OF_TOKEN: &[&str] = &[
        "get_IsCancellationRequested",
        "get_CanBeCanceled",
        "get_None",
        "ThrowIfCancellationRequested",
        "ThrowOperationCanceledException",
        "Equals",
        "op_Equality",
        "op_Inequality",
    ];
    let is_known = match member.strip_prefix("System.Threading.CancellationToken::") {
        Some(".ctor") => call.signature.parameters.first() != Some(&Ty::BOOL),
        Some(name) => OF_TOKEN.contains(&name),
        None => member == "System.Threading.CancellationTokenSource::get_Token",
    };
    is_known && call.b.module.options.host.inspects_arguments
}
