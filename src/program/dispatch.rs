//! The functions that stand in for virtual calls, delegate calls and type tests. Each compares an id with the few that
//! the closed world allows: an indirect call can be 16 times slower.

use crate::diag::Result;
use crate::ir::{Binary, Block, Builder, Compare, ExitKind, Function, Loc, Module, Op, Role, Value};
use crate::types::{Method, Ty, Types};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Selector {
    /// The method, and the type that the object is known to have.
    Virtual(Method, Ty),
    /// The result, then the parameters without the delegate.
    Delegate(Vec<Ty>),
    IsInstance(Ty),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Arm {
    Class(Ty, Method),
    /// A class that only the host makes, and why its method did not compile.
    Refused(Ty, String),
    Delegate(Method, bool),
    Instance(Ty),
}

/// Delegate types that differ only by variance have the same shape.
fn erase(types: &Types, ty: Ty) -> Ty {
    if types.class_of(ty).is_some() { types.object_pointer() } else { ty }
}

/// Whether a method can be behind a delegate with this result and these parameters.
pub fn fits_delegate(types: &Types, method: Method, shape: &[Ty]) -> bool {
    let (Ok(signature), Ok(parameters)) = (types.signature(method), types.parameters(method)) else { return false };
    let Some(bound) = parameters.len().checked_sub(shape.len() - 1).filter(|&bound| bound <= 1) else { return false };
    let own = [signature.result]
        .into_iter()
        .chain(parameters[bound..].iter().copied())
        .map(|ty| erase(types, types.repr(ty)));
    let can_bind = bound == 0 || signature.has_this || types.class_of(types.repr(parameters[0])).is_some();
    can_bind && own.eq(shape.iter().map(|&ty| erase(types, ty)))
}

pub fn build(module: &Module, selector: &Selector, site: &Site, arms: &[Arm]) -> Function {
    let method = if let Selector::Virtual(method, _) = selector { *method } else { site.method };
    let mut func = Function::new(method, Role::Dispatcher, site.result);
    func.label = Some(match selector {
        Selector::Virtual(method, _) => format!("call_{}", module.types.method_name(*method)),
        Selector::Delegate(_) => "invoke".into(),
        Selector::IsInstance(class) => format!("is_{}", module.types.display(*class)),
    });
    let args: Vec<_> = site
        .operands
        .iter()
        .enumerate()
        .map(|(position, &ty)| func.add_param(Block::ENTRY, ty, (position == 0).then(|| "self".into())))
        .collect();
    let b = &mut Builder::new(module, &mut func, Block::ENTRY, Loc::NONE);
    let result =
        if matches!(selector, Selector::IsInstance(_)) { test_type(b, args[0], arms) } else { choose(b, &args, arms) };
    let result = b.fit_result(result, site.result);
    b.ret(result);
    crate::opt::simplify(module, &mut func);
    func
}

/// The first place that needed a dispatcher.
pub struct Site {
    pub method: Method,
    pub operands: Vec<Ty>,
    pub result: Ty,
}

fn test_type(b: &mut Builder, object: Value, arms: &[Arm]) -> Result<Value> {
    let is_set = if arms.is_empty() { b.bool(false) } else { b.is_set(object) };
    let any = |b: &mut Builder| {
        let (id, mut any) = (b.type_of(object), b.bool(false));
        for arm in arms {
            let constant = arm.id(b);
            let is_it = b.compare(Compare::Eq, id, constant);
            any = b.binary(Binary::Or, any, is_it);
        }
        Ok(any)
    };
    b.conditional(is_set, any, |b| Ok(b.bool(false)))
}

fn choose(b: &mut Builder, args: &[Value], arms: &[Arm]) -> Result<Value> {
    let Some((last, others)) = arms.split_last() else {
        let always = b.bool(true);
        b.fault_if(always, "NullReferenceException", "", &[])?;
        return Ok(b.zero(b.func.result));
    };
    let id = if b.ty(args[0]) == Ty::DELEGATE { b.extract(args[0], 1) } else { b.type_of(args[0]) };
    for arm in others {
        let (constant, then, next) = (arm.id(b), b.func.add_block(), b.func.add_block());
        let is_it = b.compare(Compare::Eq, id, constant);
        b.exit(ExitKind::Branch, Some(is_it), &[then, next]);
        b.block = then;
        let result = arm.call(b, args);
        let result = b.fit_result(result, b.func.result);
        b.ret(result);
        b.block = next;
    }
    last.call(b, args)
}

impl Arm {
    fn id(&self, b: &mut Builder) -> Value {
        match *self {
            Arm::Class(class, _) | Arm::Refused(class, _) | Arm::Instance(class) => b.type_id(class),
            Arm::Delegate(method, is_virtual) => b.ins(Op::MethodId(method, is_virtual), &[], Ty::I64),
        }
    }

    fn call(&self, b: &mut Builder, args: &[Value]) -> Result<Value> {
        match self {
            Arm::Class(class, method) => crate::intrinsics::call_override(b, *class, *method, args),
            Arm::Delegate(method, is_virtual) => {
                let target = b.extract(args[0], 0);
                b.invoke(*method, *is_virtual, target, &args[1..])
            }
            Arm::Refused(_, reason) => {
                let always = b.bool(true);
                b.fault_if(always, "NotSupportedException", &reason.replace("{}", "{ }"), &[])
                    .map(|()| b.zero(b.func.result))
            }
            Arm::Instance(_) => unreachable!("a type test calls nothing"),
        }
    }
}
