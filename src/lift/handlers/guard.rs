//! Makes an instruction that throws go to a landing: a fault becomes a branch, and a call is followed by one.

use super::parallel;
use crate::ir::{Block, Builder, Catch, Cause, ExitKind, Fault, Handlers, Op, Origin, Part, UNKNOWN_TEXT, Value};
use crate::types::Ty;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// The verdict of an exception for which no [filter](super::filters) has run ahead. A callee leaves 0 if it does not throw.
pub const NOT_SEARCHED: i32 = 1;

pub struct Guard {
    pub handlers: Rc<Handlers>,
    pub landing: Block,
    /// Under a filter, the list of clauses.
    pub clauses: Option<Value>,
}

/// For each landing and fault, the one block that makes its object. It takes the place and the fault's values.
type Makers = FxHashMap<(Block, Rc<Fault>), Block>;

/// Starts a block that takes an exception and its verdict.
pub fn add_landing(b: &mut Builder) -> (Block, [Value; 2]) {
    b.block = b.func.add_block();
    let types = [b.types().repr(b.types().exception()), Ty::I32];
    (b.block, types.map(|ty| b.func.add_param(b.block, ty, None)))
}

pub fn can_throw(op: &Op) -> bool {
    matches!(op, Op::Fault(_) | Op::Throw(_) | Op::Call(_) | Op::CallVirtual(_) | Op::CallDelegate | Op::Parallel(_))
}

pub fn apply_to_all(b: &mut Builder, guard: &Guard) {
    apply(b, |_| Some(guard));
}

/// Instructions keep their values, since the lifter may still hold those.
pub fn apply<'g>(b: &mut Builder, guard_of: impl Fn(Value) -> Option<&'g Guard>) {
    let mut makers = Makers::default();
    for block in b.func.block_ids() {
        let (insts, exit) = (b.func.take_insts(block), std::mem::take(&mut b.func[block].exit));
        b.block = block;
        for inst in insts {
            b.loc = b.func[inst].loc;
            match (guard_of(inst), b.func[inst].op.clone()) {
                (Some(guard), Op::Fault(fault)) => guard.fault(b, inst, &fault, &mut makers),
                (Some(guard), Op::Throw(origin)) => {
                    let thrown = [b.func[inst].args[0], b.int(NOT_SEARCHED)];
                    guard.throw(b, thrown, origin);
                }
                (Some(guard), Op::Call(callee)) if b.module.method(callee).is_some() => guard.call(b, inst),
                (Some(guard), Op::CallVirtual(_) | Op::CallDelegate) => guard.call(b, inst),
                (Some(guard), Op::Parallel(nest)) => parallel::guard_loop(b, guard, inst, &nest),
                _ => keep(b, inst),
            }
        }
        b.func[b.block].exit = exit;
    }
}

pub fn keep(b: &mut Builder, inst: Value) {
    b.func[b.block].insts.push(inst);
}

/// `if (condition) leave()`, where that ends its block.
pub fn leave_if(b: &mut Builder, condition: Value, leave: impl FnOnce(&mut Builder)) {
    let [leaves, stays] = [(); 2].map(|()| b.func.add_block());
    match b.func.bits(condition) {
        Some(0) => return,
        Some(_) => b.jump(leaves, &[]),
        None => b.exit(ExitKind::Branch, Some(condition), &[leaves, stays]),
    }
    b.block = leaves;
    leave(b);
    b.block = stays;
}

impl Guard {
    /// Ends the block. `exception` is asked for only if the handler looks at it.
    pub fn land(&self, b: &mut Builder, catch: Catch, verdict: Value, exception: impl FnOnce(&mut Builder) -> Value) {
        let stand_in = |b: &mut Builder| b.global(b.module.object_literal("exception", catch.class, &[]));
        let exception = if catch.is_read { exception(b) } else { stand_in(b) };
        let exception = b.convert(exception, b.types().repr(b.types().exception()));
        b.jump(self.landing, &[exception, verdict]);
    }

    /// Leaves the builder in a block that does not go on.
    pub fn throw(&self, b: &mut Builder, [exception, verdict]: [Value; 2], origin: Origin) {
        for &catch in &self.handlers.catches {
            let fits = match catch.class == b.types().exception() {
                true => b.bool(true),
                false => b.ins(Op::IsInstance(catch.class), &[exception], Ty::BOOL),
            };
            leave_if(b, fits, |b| {
                self.land(b, catch, verdict, |b| {
                    if origin == Origin::Here {
                        let here = b.ins(Op::Here, &[], Ty::I32);
                        b.set_in_exception(exception, "thrown_at", here);
                    }
                    exception
                })
            });
        }
        b.ins(Op::Throw(origin), &[exception], Ty::VOID);
    }

    fn fault(&self, b: &mut Builder, inst: Value, fault: &Rc<Fault>, makers: &mut Makers) {
        if fault.cause != Cause::Thrown
            && !b.module.options.checked
            && !self.handlers.keeps_check(b.types(), fault.exception)
        {
            return;
        }
        let Some(catch) = self.handlers.catch_of(b.types(), fault.exception).filter(|_| fault.can_be_caught) else {
            return keep(b, inst);
        };
        let (mut args, verdict) = (b.func[inst].args.clone(), b.int(NOT_SEARCHED));
        leave_if(b, args[0], |b| {
            if !catch.is_read {
                return self.land(b, catch, verdict, |_| unreachable!("it is not read"));
            }
            args[0] = b.ins(Op::Here, &[], Ty::I32);
            let from = b.block;
            let maker = *makers.entry((self.landing, fault.clone())).or_insert_with(|| {
                let maker = b.func.add_block();
                let params: Vec<_> = args.iter().map(|&arg| b.func.add_param(maker, b.ty(arg), None)).collect();
                b.block = maker;
                self.land(b, catch, verdict, |b| make_object(b, fault, params[0], &params[1..]));
                maker
            });
            b.block = from;
            let params = b.func[maker].params.clone();
            let args: Vec<_> = args.iter().zip(params).map(|(&arg, param)| b.convert(arg, b.ty(param))).collect();
            b.jump(maker, &args);
        });
    }

    /// Each call has slots of its own, so that they are promoted if it is inlined or cannot throw.
    fn call(&self, b: &mut Builder, inst: Value) {
        let mut extra = Vec::new();
        for (name, pointer) in self.handlers.parameters(b.types()).into_iter().take(2) {
            let slot = b.ins(Op::Slot(1), &[], pointer);
            b.ins(Op::Clear, &[slot], Ty::VOID);
            extra.push(b.named(name, slot));
        }
        extra.extend(self.clauses);
        if let Op::Call(callee) = b.func[inst].op {
            b.func[inst].op =
                Op::Call(b.module.declare_under(b.module.method(callee).expect("a method's"), &self.handlers));
            b.func[inst].args.extend_from_slice(&extra);
        } else {
            let under = b.under(&self.handlers, &extra);
            b.func[inst].args.extend(under);
        }
        keep(b, inst);
        let verdict = b.load(extra[0]);
        let has_thrown = b.is_set(verdict);
        leave_if(b, has_thrown, |b| {
            let verdict = if self.handlers.has_filters() { verdict } else { b.int(NOT_SEARCHED) };
            let exception = b.load(extra[1]);
            b.jump(self.landing, &[exception, verdict]);
        });
    }
}

/// The exception of one of our own checks. It has .NET's message if that is its class's usual one.
fn make_object(b: &mut Builder, fault: &Fault, place: Value, values: &[Value]) -> Value {
    let (types, class, message) = (b.types(), fault.exception, &fault.message);
    let exception = match types.find_method(class, ".ctor", &[], &[]) {
        Ok(constructor) => b.new_exception(constructor, &[]),
        Err(problem) => return b.unsupported(problem, types.repr(class)),
    };
    let unknown = b.text_literal(UNKNOWN_TEXT);
    let mut is_usual = fault.cause == Cause::Index || message.0.first() == Some(&Part::Unknown);
    if types.derives_from(class, "System.ArgumentException") {
        let name = match message.0.last() {
            Some(Part::Parameter(Some(name))) => b.text_literal(name),
            Some(Part::Parameter(None)) => values[values.len() - 1],
            _ => unknown,
        };
        is_usual &= name != unknown;
        let address = b.exception_field(exception, class, "_paramName");
        let name = b.convert(name, b.pointee(address));
        b.store(address, name);
    }
    if !is_usual {
        b.set_in_exception(exception, "_message", unknown);
    }
    b.keep_message_for_host(exception, class, message, values);
    b.set_in_exception(exception, "thrown_at", place);
    exception
}
