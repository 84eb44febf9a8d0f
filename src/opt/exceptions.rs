//! Decides what becomes of each new exception: a fault, or an object.
//!
//! One that is only thrown to the host is a fault, and takes no memory. Its constructor runs only if it is the author's,
//! and the fields that this sets are then among the fault's values. All others are objects.

use super::{Copier, World};
use crate::analysis::Users;
use crate::intrinsics::can_make_string;
use crate::ir::{
    Block, Builder, Edge, Effects, ExitKind, Function, Message, Module, Op, Origin, Part, UNKNOWN_TEXT, Value,
};
use crate::ir::{Cause, Fault, Role};
use crate::problem;
use crate::types::{EXCEPTION_VALUES, Field, Ty};
use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// The most instructions of a `throw` that is copied for each exception that it may get.
const MAX_COPIED: usize = 6;

/// Whether a function may yet be inlined, and its caller know more.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Open,
    Final,
}

/// Whether it is one of the operations that a finished function must not have.
pub fn is_open_exception(op: &Op) -> bool {
    matches!(op, Op::Exception { .. } | Op::Throw(_) | Op::Describe(_))
}

/// Takes one step, after which the function must be optimised again. Says whether there was one.
pub fn settle_exceptions(module: &Module, world: &dyn World, func: &mut Function, stage: Stage) -> bool {
    let stage = if func.role == Role::Method { stage } else { Stage::Final };
    func.has(|op| matches!(op, Op::Exception { .. } | Op::Throw(_)))
        && (split_throws(module, func) || construct(module, world, func, stage) || lower_throws(module, func, stage))
}

/// Whether the text of an exception is known only if a call is inlined: to its constructor, to a helper that throws it, or
/// to one of .NET's that looks it up.
pub fn gains_text(b: &Builder, callee: &Function, args: &[Value]) -> bool {
    let is_constructor = callee.insts().any(|inst| {
        matches!(callee[inst].op, Op::Describe(_)) && callee.params().contains(&callee.uncast(callee[inst].args[0]))
    });
    let only_throws = || callee.blocks.iter().all(|block| block.exit.kind != ExitKind::Return);
    let looks_up =
        || callee.result == b.types().repr(b.types().string) && b.types().is(callee.method.owner, "System.ThrowHelper");
    is_constructor
        || args.iter().any(|&arg| matches!(b.func[arg].op, Op::Text(_))) && only_throws()
        || args.iter().all(|&arg| b.func.bits(arg).is_some()) && looks_up()
}

/// The uses of a reference, through its casts; `None` for one by an exit.
fn uses_of(func: &Function, users: &Users, value: Value) -> Vec<Option<(Value, usize)>> {
    let through = |user: Option<(Value, usize)>| match user {
        Some((cast, _)) if func[cast].op == Op::Convert && func[cast].ty.primitive().is_none() => {
            uses_of(func, users, cast)
        }
        _ => vec![user],
    };
    users.of(value).flat_map(through).collect()
}

/// Gives each exception in `throw c ? new A() : new B()` a `throw` of its own.
fn split_throws(module: &Module, func: &mut Function) -> bool {
    let source = func.clone();
    let is_new = |&arg: &Value| matches!(source[source.uncast(arg)].op, Op::Exception { .. });
    let only_throws = |block: Block| {
        let insts = &source[block].insts;
        insts.len() <= MAX_COPIED && insts.last().is_some_and(|&last| source[last].op == Op::Throw(Origin::Here))
    };
    let mut changed = false;
    for from in source.block_ids() {
        for (position, edge) in source[from].exit.edges.iter().enumerate() {
            if only_throws(edge.to) && edge.args.iter().any(is_new) {
                let (mut copier, copy) = (Copier::in_place(&source), func.add_block());
                source[edge.to].params.iter().zip(&edge.args).for_each(|(&param, &arg)| copier.bind(param, arg));
                let b = &mut Builder::new(module, func, copy, source[from].exit.loc);
                source[edge.to].insts.iter().for_each(|&inst| _ = copier.inst(b, inst));
                func[from].exit.edges[position] = Edge { to: copy, args: Vec::new() };
                changed = true;
            }
        }
    }
    changed
}

/// Whether a value is, or wraps, an exception that the caller has passed.
fn is_from_caller(module: &Module, func: &Function, value: Value) -> bool {
    let value = func.uncast(value);
    func.params().contains(&value) && module.types.is_exception(func[value].ty)
        || matches!(func[value].op, Op::Exception { .. })
            && func[value].args.iter().any(|&arg| is_from_caller(module, func, arg))
}

fn construct(module: &Module, world: &dyn World, func: &mut Function, stage: Stage) -> bool {
    let (types, users) = (module.types, Users::new(module, func));
    // By exception: whether the constructor runs.
    let mut runs = FxHashMap::default();
    for inst in func.insts() {
        let Op::Exception { constructor, .. } = func[inst].op else { continue };
        let uses = uses_of(func, &users, inst);
        let is_returned = uses.contains(&None) && types.is_exception(func.result);
        if stage == Stage::Open && (is_returned || is_from_caller(module, func, inst)) {
            continue;
        }
        let is_only_thrown =
            uses.iter().all(|user| user.is_some_and(|(user, _)| matches!(func[user].op, Op::Throw(_))));
        let can_run = || {
            func[inst].args.iter().all(|&arg| !matches!(func[arg].op, Op::Unrepresentable(_)))
                && types.layout(types.image(constructor.owner)).is_ok()
                && world.surely_compiles(module.declare(constructor))
        };
        runs.insert(inst, !is_only_thrown || can_run());
    }
    drop(users);
    if runs.is_empty() {
        return false;
    }
    Builder::rewrite(module, func, |b, inst| {
        let (op, mut args) = (b.func[inst].op.clone(), b.func[inst].args.to_vec());
        match op {
            Op::Exception { constructor, is_pure } if *runs.get(&inst)? => {
                // An array cannot be an `ActualValue`, which is no reason to refuse the rest.
                let is_lost = |b: &Builder, arg: Value| is_pure && matches!(b.func[arg].op, Op::Unrepresentable(_));
                args.iter_mut().for_each(|arg| *arg = if is_lost(b, *arg) { b.zero(b.ty(*arg)) } else { *arg });
                let object = b.new_object(constructor.owner);
                let outcome = b.call(constructor, &[&[object], &args[..]].concat());
                b.fit_result(outcome, Ty::VOID);
                Some(object)
            }
            Op::Exception { constructor, .. } => {
                warn_of_lost_fields(b, constructor.owner);
                b.func[inst].op = Op::Exception { constructor, is_pure: true };
                None
            }
            Op::Throw(_) => {
                let exception = b.func.uncast(args[0]);
                (runs.get(&exception) == Some(&false)).then(|| b.throw_as_text(exception))
            }
            _ => None,
        }
    });
    true
}

fn warn_of_lost_fields(b: &Builder, class: Ty) {
    let types = b.types();
    let is_own = |field: &Field| types.class_of_image(field.owner).is_some_and(|owner| !types.is_library(owner));
    if types.fields_of_exception(class).iter().any(is_own) {
        let problem = problem!(
            LostFields,
            "the constructor of '{}' cannot run on the device, so the host gets this exception without its fields", types.display(class);
            "have it only store its arguments"
        );
        b.module.warn_if_reached(b.loc, problem);
    }
}

/// An object that is only filled in and thrown.
struct Filled {
    describe: Value,
    fields: IndexSet<Field>,
}

/// `None` unless the host can get all of it from a fault's values.
fn as_filled(module: &Module, func: &Function, users: &Users, object: Value) -> Option<Filled> {
    let types = module.types;
    let (mut describes, mut fields) = (Vec::new(), IndexSet::new());
    for user in uses_of(func, users, Some(object).filter(|&it| func[it].op == Op::Allocate)?) {
        match user.map(|(inst, position)| (inst, &func[inst].op, position))? {
            (inst, Op::Describe(_), 0) => describes.push(inst),
            (_, Op::Throw(Origin::Here), _) => {}
            (_, &Op::FieldAddress(field), _) if field == types.header() => {}
            (address, &Op::FieldAddress(field), _) => {
                let layout = Some(types.field(field)).filter(|it| it.def.is_some() && *it.name != *"_message")?;
                let fits =
                    layout.declared == types.string || !types.holds_pointers(layout.ty) && types.size(layout.ty) <= 8;
                for user in users.of(address) {
                    match user.map(|(inst, position)| (&func[inst].op, &func[inst].args[..], position))? {
                        (Op::Load(_), ..) => {}
                        (Op::Store(_), &[_, stored], 0) if func.bits(stored) == Some(0) => {}
                        (Op::Store(_), _, 0) if fits => _ = fields.insert(field),
                        _ => return None,
                    }
                }
            }
            _ => return None,
        }
    }
    let &[describe] = &describes[..] else { return None };
    // `_HResult` is a constant, and takes no value.
    (fields.len() + func[describe].args.len() - 2 <= EXCEPTION_VALUES).then_some(Filled { describe, fields })
}

fn lower_throws(module: &Module, func: &mut Function, stage: Stage) -> bool {
    let (types, users) = (module.types, Users::new(module, func));
    let throws = func.insts().filter(|&inst| matches!(func[inst].op, Op::Throw(_)));
    let objects = throws.map(|throw| func.uncast(func[throw].args[0]));
    let ready = objects.filter(|&object| stage == Stage::Final || !is_from_caller(module, func, object));
    let filled: FxHashMap<_, _> = ready.map(|object| (object, as_filled(module, func, &users, object))).collect();
    drop(users);
    Builder::rewrite(module, func, |b, inst| {
        let (op, object) = (b.func[inst].op.clone(), b.func.uncast(*b.func[inst].args.first()?));
        match (op, filled.get(&object)?) {
            (Op::Describe(_), Some(_)) => Some(b.nothing()),
            (Op::Throw(_), Some(Filled { describe, fields })) => {
                b.func.resolve_args(*describe);
                let Op::Describe(message) = b.func[*describe].op.clone() else { unreachable!("it describes") };
                let (class, mut values) = (types.class_of(b.ty(object))?, b.func[*describe].args[1..].to_vec());
                let mut parts = if message.0.is_empty() {
                    vec![Part::Literal(default_message(b, class).into())]
                } else {
                    message.0.to_vec()
                };
                for &field in fields {
                    let address = b.field_address(object, field);
                    values.push(b.load(address));
                    parts.push(Part::Field(field, types.field(field).declared));
                }
                Some(b.throw_fault(class, Message::new(parts), &values))
            }
            (Op::Throw(origin), None) => {
                let unknown = Fault::new(Cause::Thrown, types.exception(), Message::new([Part::Unknown]));
                let (exception, site) = (b.func[inst].args[0], b.ins(Op::Site(Rc::new(unknown)), &[], Ty::I32));
                if origin == Origin::Here {
                    let here = b.ins(Op::Here, &[], Ty::I32);
                    b.set_in_exception(exception, "thrown_at", here);
                }
                // As a number it escapes, and so lies in the arena, where the host can read it.
                let address = b.convert(exception, Ty::U64);
                Some(b.native(
                    "hyb::rethrow",
                    Effects::MEMORY | Effects::FAULTS | Effects::CONTEXT,
                    &[address, site],
                    Ty::VOID,
                ))
            }
            _ => None,
        }
    })
}

fn default_message(b: &Builder, class: Ty) -> String {
    format!("Exception of type '{}' was thrown.", b.types().full_name(class))
}

/// Gives each object its message, once no more can be learnt of that.
pub fn lower_messages(module: &Module, func: &mut Function) {
    let (types, users) = (module.types, Users::new(module, func));
    let is_unread = |object: Value| {
        let usage = users.trace(object).usage;
        matches!(func[object].op, Op::Slot(_)) && !usage.may_read() && !usage.returns
    };
    let describes = func.insts().filter(|&inst| matches!(func[inst].op, Op::Describe(_)));
    let needless: Vec<_> = describes.filter(|&inst| is_unread(func.uncast(func[inst].args[0]))).collect();
    let texts = func.insts().filter(|&inst| matches!(func[inst].op, Op::Text(_)));
    let held: Vec<_> = texts.filter(|&text| only_exceptions_hold(module, func, &users, text)).collect();
    drop(users);
    Builder::rewrite(module, func, |b, inst| match (b.func[inst].op.clone(), &b.func[inst].args.clone()[..]) {
        _ if needless.contains(&inst) => Some(b.nothing()),
        (Op::Text(message), values) if held.contains(&inst) => Some(string_of(b, &message, values)),
        (Op::Describe(mut message), &[object, ref values @ ..]) => {
            let Some(class) = b.exact_type(object) else {
                let problem = problem!(Limit, "the constructors of this exception nest too deeply, or call themselves");
                return Some(b.unsupported(problem, Ty::VOID));
            };
            let default = default_message(b, class);
            if message.0.is_empty() {
                message = Message::new([Part::Literal(default.as_str().into())]);
            }
            let text = match (&message.0[..], values) {
                ([Part::Value(declared, spec)], &[text]) if *declared == types.string && spec.is_empty() => {
                    let (text, default) = (b.convert(text, types.repr(types.string)), b.text_literal(&default));
                    let is_set = b.is_set(text);
                    b.select(is_set, text, default)
                }
                _ => string_of(b, &message, values),
            };
            b.keep_message_for_host(object, class, &message, values);
            Some(b.set_in_exception(object, "_message", text))
        }
        _ => None,
    });
}

/// Whether a string goes nowhere but into the messages and the fields of exceptions.
fn only_exceptions_hold(module: &Module, func: &Function, users: &Users, text: Value) -> bool {
    let (mut found, mut next) = (IndexSet::from([text]), 0);
    while let Some(&value) = found.get_index(next) {
        next += 1;
        found.extend(users.passed_to(value));
        for (user, position) in users.of(value).flatten() {
            let is_field = |address: Value| match func[address].op {
                Op::FieldAddress(field) => module.types.is_exception(module.types.pointer(field.owner)),
                _ => false,
            };
            match &func[user].op {
                Op::Convert | Op::Select => _ = found.insert(user),
                Op::Compare(_) if func[user].args.iter().any(|&arg| func.bits(arg) == Some(0)) => {}
                Op::Describe(_) => {}
                Op::Fault(fault) if fault.message.0.iter().any(|part| matches!(part, Part::Field(..))) => {}
                Op::Store(_) if position == 1 && is_field(func[user].args[0]) => {}
                _ => return false,
            }
        }
    }
    let returns = |block: Block| func[block].exit.kind == ExitKind::Return;
    !func.block_ids().any(|block| returns(block) && func[block].exit.value.is_some_and(|it| found.contains(&it)))
}

/// Some text as a string, or the one that stands for what the device cannot make. The `ToString` of an object is left out,
/// since it could block the build.
fn string_of(b: &mut Builder, message: &Message, values: &[Value]) -> Value {
    let types = b.types();
    let literal = |part: &Part| if let Part::Literal(text) = part { Some(text.to_string()) } else { None };
    let is_plain = message.value_types().all(|ty| ty == types.string || types.is_printable(ty));
    match message.0.iter().map(literal).collect::<Option<String>>() {
        Some(text) => b.text_literal(&text),
        None if is_plain && can_make_string(types, message) => {
            b.ins(Op::Text(message.clone()), values, types.repr(types.string))
        }
        None => b.text_literal(UNKNOWN_TEXT),
    }
}
