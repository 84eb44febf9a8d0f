//! Runs a parallel loop on the thread that meets it, as plain loops that remember that their order is free.

use super::inline;
use crate::ir::{Builder, Function, LoopKind, Nest, Value};

pub fn run_in_order(b: &mut Builder, nest: &Nest, operands: &[Value]) -> Value {
    let body = b.module.function(nest.body);
    nested(b, &body, nest.ranges(operands), &[], nest.captures(operands));
    b.nothing()
}

fn nested(b: &mut Builder, body: &Function, ranges: &[[Value; 2]], indices: &[Value], captures: &[Value]) {
    let Some((&[from, to], inner)) = ranges.split_first() else {
        inline(b, body, &[indices, captures].concat());
        return;
    };
    let one = b.constant(b.ty(from), 1);
    b.counted_loop(LoopKind::Unordered, [from, to, one], |b, index| {
        b.func[index].name = body[body.params()[indices.len()]].name.as_deref().map(Into::into);
        nested(b, body, inner, &[indices, &[index]].concat(), captures);
    });
}
