//! A parallel loop under a handler that may catch its `AggregateException`.
//!
//! It stays a parallel loop. Each iteration catches all that it throws, and adds that to a list which they share; those
//! that have not started by then do nothing. The code after the loop throws if the list is not empty.

use super::catch_all;
use super::guard::{self, Guard, NOT_SEARCHED, add_landing, keep, leave_if};
use crate::diag::Result;
use crate::ir::{Binary, Block, Builder, Effects, FuncId, Function, LoopKind, Nest, Op, Role, Value};
use crate::types::Ty;

/// Both the list and each of its nodes are two `ulong`s, and the first is the address of the next node. The second is the
/// list's length, or the node's exception.
const WORDS: u64 = 2;

pub fn guard_loop(b: &mut Builder, guard: &Guard, inst: Value, nest: &Nest) {
    let types = b.types();
    let found = |class| Some((class, guard.handlers.catch_of(types, class)?));
    let Some((class, catch)) = types.system("AggregateException", &[]).ok().and_then(found) else {
        return keep(b, inst);
    };
    let handlers = catch_all(types, catch.is_read, guard.handlers.keeps_check(types, class));
    let mut body = Function::clone(&b.module.function(nest.body));
    let shared = body.add_param(Block::ENTRY, types.pointer(Ty::U64), Some("failures".into()));
    let inner = &mut Builder::new(b.module, &mut body, Block::ENTRY, b.loc);
    let (landing, [exception, _]) = add_landing(inner);
    note_failure(inner, shared, catch.is_read.then_some(exception));
    guard::apply_to_all(inner, &Guard { handlers, landing, clauses: None });
    Builder::insert(b.module, &mut body, Block::ENTRY, 0, b.loc, |b| {
        let has_failed = b.native("hyb::has_failures", Effects::MEMORY, &[shared], Ty::BOOL);
        leave_if(b, has_failed, end_iteration);
    });

    let list = new_words(b);
    b.named("failures", list);
    b.func[inst].op = Op::Parallel(Nest { body: b.module.add(body), ..nest.clone() }.into());
    b.func[inst].args.push(list);
    keep(b, inst);
    let first = b.load(list);
    let (has_failed, verdict) = (b.is_set(first), b.int(NOT_SEARCHED));
    leave_if(b, has_failed, |b| {
        guard.land(b, catch, verdict, |b| match build_aggregate(b, class) {
            Ok(aggregate) => b.ins(Op::Call(aggregate), &[list], types.repr(class)),
            Err(problem) => b.unsupported(problem, types.repr(class)),
        })
    });
}

fn end_iteration(b: &mut Builder) {
    let nothing = b.nothing();
    b.ret(nothing);
}

fn new_words(b: &mut Builder) -> Value {
    let count = b.constant(Ty::I64, WORDS);
    b.ins(Op::Allocate, &[count], b.types().pointer(Ty::U64))
}

/// With no exception to keep, the list only says that there was one.
fn note_failure(b: &mut Builder, list: Value, exception: Option<Value>) {
    let node = exception.map(|exception| [new_words(b), exception].map(|address| b.convert(address, Ty::U64)));
    let args = [&[list], node.as_slice().as_flattened()].concat();
    b.native("hyb::note_failure", Effects::MEMORY, &args, Ty::VOID);
    end_iteration(b);
}

/// A function from the list to its `AggregateException`, which stands for the first of them if it gets to the host.
fn build_aggregate(outer: &Builder, class: Ty) -> Result<FuncId> {
    let (module, types) = (outer.module, outer.types());
    let (exception, words) = (types.repr(types.exception()), types.pointer(Ty::U64));
    let constructor = types.find_method(class, ".ctor", &[], &[types.array(types.exception(), 1)])?;
    let mut func = Function::new(outer.func.method, Role::Piece, types.repr(class));
    func.label = Some("aggregate_failures".into());
    let list = func.add_param(Block::ENTRY, words, Some("failures".into()));
    let b = &mut Builder::new(module, &mut func, Block::ENTRY, outer.loc);
    let load = |b: &mut Builder, node: Value, position: i32, ty: Ty| {
        let position = b.int(position);
        let address = b.index(node, position);
        let word = b.load(address);
        b.convert(word, ty)
    };
    let (newest, count) = (load(b, list, 0, words), load(b, list, 1, Ty::I32));
    let array = b.new_array(types.array(exception, 1), &[count])?;
    let (data, zero, one) = (b.extract(array, 0), b.int(0), b.int(1));
    let last = b.binary(Binary::Sub, count, one);
    b.carrying_loop(LoopKind::Rolled, [zero, count, one], &[newest], |b, index, node| {
        let (position, inner) = (b.binary(Binary::Sub, last, index), load(b, node[0], 1, exception));
        let element = b.index(data, position);
        b.store(element, inner);
        Some(vec![load(b, node[0], 0, words)])
    });
    let aggregate = b.new_exception(constructor, &[array]);
    let first = b.load(data);
    b.set_in_exception(aggregate, "stands_for", first);
    b.ret(aggregate);
    Ok(module.add(func))
}
