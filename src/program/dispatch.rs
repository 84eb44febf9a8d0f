//! The functions that stand in for virtual calls, delegate calls and type tests. Each compares an id with the few that
//! the closed world allows: an indirect call can be 16 times slower.

use super::problems::Found;
use super::reach::Tag;
use crate::diag::Result;
use crate::ir::{Binary, Block, Builder, Compare, ExitKind, Function, Handlers, Loc, Module, Op, Role, Value};
use crate::types::{Method, Ty, Types};
use std::rc::Rc;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Selector {
    /// The method, and the type that the object is known to have.
    Virtual(Method, Ty),
    /// The result, then the parameters without the delegate.
    Delegate(Vec<Ty>),
    IsInstance(Ty),
}

#[derive(Clone, Debug)]
pub enum Arm {
    Class(Ty, Method),
    /// A candidate whose method did not compile. It throws the message.
    Refused {
        arm: Box<Arm>,
        message: String,
        found: Found,
    },
    Delegate(Method, bool),
    Instance(Ty),
}

/// The dispatcher that an instruction needs, if it is a virtual call, a delegate call or a type test.
pub fn describe_call(b: &Builder, inst: Value) -> Option<(Selector, DispatchSite)> {
    let data = &b.func[inst];
    let call = b.call_operands(&data.args);
    let mut operands: Vec<_> = call.own.iter().map(|&arg| b.ty(arg)).collect();
    let selector = match data.op {
        Op::CallVirtual(method) => Selector::Virtual(method, receiver(b, method, data.args[0])),
        Op::CallDelegate => Selector::Delegate([&[data.ty], &operands[1..]].concat()),
        Op::IsInstance(class) => Selector::IsInstance(class),
        _ => return None,
    };
    if operands[0] != Ty::DELEGATE {
        operands[0] = b.types().object_pointer();
    }
    Some((selector, DispatchSite { method: b.func.method, operands, result: data.ty, handlers: call.handlers }))
}

/// What a call can be made on. Every object has `Equals`, and a list of nodes must not depend on all the others'.
fn receiver(b: &Builder, method: Method, object: Value) -> Ty {
    let known = b.types().class_of(b.ty(b.func.uncast(object)));
    known.filter(|&class| b.types().is_assignable(class, method.owner) == Ok(true)).unwrap_or(method.owner)
}

/// The representations of a delegate type's result and parameters. `None` for `Delegate` itself.
pub fn delegate_signature(types: &Types, delegate: Ty) -> Option<Vec<Ty>> {
    let signature = types.signature(*types.methods_named(delegate, "Invoke").first()?).ok()?;
    Some([signature.result].iter().chain(&signature.parameters).map(|&ty| types.repr(ty)).collect())
}

/// Whether a method can be behind a delegate whose result and parameters have these representations.
pub fn fits_delegate(types: &Types, method: Method, delegate: &[Ty]) -> bool {
    let (Ok(signature), Ok(parameters)) = (types.signature(method), types.parameters(method)) else { return false };
    let Some(bound) = parameters.len().checked_sub(delegate.len() - 1).filter(|&bound| bound <= 1) else {
        return false;
    };
    let can_bind = bound == 0 || signature.has_this || types.class_of(types.repr(parameters[0])).is_some();
    let converts = |from: Ty, to: Ty| match (types.class_of(from), types.class_of(to)) {
        (Some(from), Some(to)) => types.is_assignable(from, to) == Ok(true),
        (None, Some(to)) if to == types.object => matches!(types.as_array(from), Some((_, 1))),
        _ => from == to,
    };
    // The representation of an interface says nothing of which arrays it takes.
    let takes = |passed: Ty, own: Ty| match (types.as_array(passed), &*types.arguments(own)) {
        (Some((element, 1)), &[item]) if types.repr(own) == types.object_pointer() => {
            converts(element, types.repr(item))
        }
        (Some(_), _) => passed == types.repr(own),
        (None, _) => converts(passed, types.repr(own)),
    };
    can_bind
        && converts(types.repr(signature.result), delegate[0])
        && delegate[1..].iter().zip(&parameters[bound..]).all(|(&passed, &own)| takes(passed, own))
}

/// An ordinary function that does what a method of `Enum` or `ValueType` does on a box of this class.
pub fn build_inherited(module: &Module, class: Ty, method: Method) -> Function {
    let (types, signature) = (module.types, module.types.signature(method).expect("it is called"));
    let operands = [&types.object].into_iter().chain(&signature.parameters).map(|&ty| types.repr(ty)).collect();
    let site = DispatchSite { method, operands, result: types.repr(signature.result), handlers: Rc::default() };
    let mut func = build(module, &Selector::Virtual(method, class), &site, &[Arm::Class(class, method)]);
    func.role = Role::Method;
    func
}

pub fn build(module: &Module, selector: &Selector, site: &DispatchSite, arms: &[Arm]) -> Function {
    let method = if let Selector::Virtual(method, _) = selector { *method } else { site.method };
    let mut func = Function::new(method, Role::Dispatcher, site.result);
    func.label = Some(match selector {
        Selector::Virtual(method, _) => format!("call_{}", module.types.method_name(*method)),
        Selector::Delegate(_) => "invoke".into(),
        Selector::IsInstance(class) => format!("is_{}", module.types.display(*class)),
    });
    let mut args: Vec<_> = site
        .operands
        .iter()
        .enumerate()
        .map(|(position, &ty)| func.add_param(Block::ENTRY, ty, (position == 0).then(|| "self".into())))
        .collect();
    let extra = site.handlers.parameters(module.types).into_iter();
    let extra: Vec<_> = extra.map(|(name, ty)| func.add_param(Block::ENTRY, ty, Some(name.into()))).collect();
    let b = &mut Builder::new(module, &mut func, Block::ENTRY, Loc::NONE);
    args.extend(b.under(&site.handlers, &extra));
    let result =
        if matches!(selector, Selector::IsInstance(_)) { test_type(b, args[0], arms) } else { choose(b, &args, arms) };
    let result = b.fit_result(result, site.result);
    b.ret(result);
    crate::opt::simplify(module, &mut func);
    func
}

/// The first place that needed a dispatcher.
pub struct DispatchSite {
    pub method: Method,
    pub operands: Vec<Ty>,
    pub result: Ty,
    /// Those around the call. Each set has dispatchers of its own.
    pub handlers: Rc<Handlers>,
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
    /// The tag that chooses this arm, and the method that it then runs, if that is known.
    pub fn target(&self) -> Option<(Tag, Method)> {
        match *self {
            Arm::Class(class, method) => Some((Tag::Class(class), method)),
            Arm::Delegate(method, false) => Some((Tag::Method(method), method)),
            Arm::Delegate(_, true) | Arm::Refused { .. } | Arm::Instance(_) => None,
        }
    }

    /// The method whose function it calls. What a box inherits is built into the dispatcher instead.
    pub fn callee(&self, types: &Types) -> Option<Method> {
        let is_inherited =
            |method: Method| ["System.Enum", "System.ValueType"].iter().any(|name| types.is(method.owner, name));
        self.target()
            .map(|(_, method)| method)
            .filter(|&method| !matches!(self, Arm::Class(..)) || !is_inherited(method))
    }

    fn id(&self, b: &mut Builder) -> Value {
        match *self {
            Arm::Class(class, _) | Arm::Instance(class) => b.type_id(class),
            Arm::Refused { ref arm, .. } => arm.id(b),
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
            Arm::Refused { message, .. } => {
                let always = b.bool(true);
                b.fault_if(always, "NotSupportedException", &message.replace("{}", "{ }"), &[])
                    .map(|()| b.zero(b.func.result))
            }
            Arm::Instance(_) => unreachable!("a type test calls nothing"),
        }
    }
}
