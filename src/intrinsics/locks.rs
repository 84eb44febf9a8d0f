//! `Monitor` and `System.Threading.Lock`.

use super::{Call, Expansion};
use crate::diag::Result;
use crate::ir::{Builder, LockOp, Value};
use crate::refuse;
use crate::types::{Field, Ty};

/// `class` is a name below `System`.
pub fn expand(call: &mut Call, class: &str) -> Expansion {
    if class != "Threading.Monitor" && !class.starts_with("Threading.Lock") || class.ends_with("Exception") {
        return Ok(None);
    }
    let (result, name) = (call.result(), call.display());
    let b = &mut *call.b;
    Ok(Some(match (class, call.name, call.args) {
        ("Threading.Lock", ".ctor", _) => b.nothing(),
        // To wait for the lock is always right: no program can count on another thread's holding it just then.
        ("Threading.Monitor" | "Threading.Lock", "Enter" | "TryEnter", &[object, ref rest @ ..]) => {
            check_null(b, object)?;
            lock(b, LockOp::Enter, object);
            let yes = b.bool(true);
            let taken = rest.last().filter(|&&last| b.types().pointee(b.ty(last)) == Some(Ty::BOOL));
            taken.into_iter().for_each(|&taken| _ = b.store(taken, yes));
            if result == Ty::BOOL { yes } else { b.nothing() }
        }
        ("Threading.Monitor" | "Threading.Lock", "Exit", &[object]) => lock(b, LockOp::Exit, object),
        ("Threading.Lock", "EnterScope", &[object]) => {
            lock(b, LockOp::Enter, object);
            let scope = b.zero(result);
            let scope = b.spill(scope);
            let held = lock_in_scope(b, scope)?;
            b.store(held, object);
            b.load(scope)
        }
        (_, "Dispose", &[scope]) => {
            let held = lock_in_scope(b, scope)?;
            let (object, none) = (b.load(held), b.zero(b.pointee(held)));
            let is_held = b.is_set(object);
            b.store(held, none);
            b.when(is_held, |b| _ = lock(b, LockOp::Exit, object));
            b.nothing()
        }
        _ => refuse!(
            HostOnly,
            "'{name}' cannot run on the device";
            "a kernel can only enter and leave a lock; where threads would wait for a signal, use two loops"
        ),
    }))
}

/// A `System.Type` or a delegate has no address, and shares the lock of null.
pub fn lock(b: &mut Builder, op: LockOp, object: Value) -> Value {
    let (identity, ty) = (b.identity(object), b.types().pointer(Ty::VOID));
    let address = if b.types().pointee(b.ty(identity)).is_some() { b.convert(identity, ty) } else { b.zero(ty) };
    b.ins(op.op(), &[address], Ty::VOID)
}

fn check_null(b: &mut Builder, object: Value) -> Result<()> {
    b.check_null_as(object, "ArgumentNullException")
}

/// The address of the only reference in a `Lock.Scope`.
fn lock_in_scope(b: &mut Builder, scope: Value) -> Result<Value> {
    let (types, owner) = (b.types(), b.pointee(scope));
    let Some(index) = types.layout(owner)?.fields.iter().position(|field| types.class_of(field.ty).is_some()) else {
        refuse!(HostOnly, "'{}' cannot run on the device", types.display(owner))
    };
    Ok(b.field_address(scope, Field { owner, index: index as u32 }))
}
