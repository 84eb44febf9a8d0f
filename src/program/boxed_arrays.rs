//! An array gets a new box each time it becomes an interface, so references are compared by what is in such a box.

use crate::ir::{Builder, Compare, FuncId, Module, Op, Value};
use crate::types::Ty;

/// `arrays` are the array types that the program boxes.
pub fn compare_through_boxes(module: &Module, id: FuncId, arrays: &[Ty]) {
    let types = module.types;
    let identity = |b: &mut Builder, object: Value| {
        let none = b.zero(Ty::U64);
        let of_object = |b: &mut Builder| {
            let (class, own) = (b.type_of(object), b.convert(object, Ty::U64));
            arrays.iter().try_fold(own, |otherwise, &array| {
                let wanted = b.type_id(array);
                let is_it = b.compare(Compare::Eq, class, wanted);
                let data = |b: &mut Builder| {
                    let address = b.unboxed(object, array);
                    let array = b.load(address);
                    let data = b.identity(array);
                    Ok(b.convert(data, Ty::U64))
                };
                b.conditional(is_it, data, |_| Ok(otherwise))
            })
        };
        let is_set = b.is_set(object);
        b.conditional(is_set, of_object, |_| Ok(none)).expect("no arm can fail")
    };
    module.edit(id, |func| {
        Builder::rewrite(module, func, |b, inst| {
            let (Op::Compare(op), &[left, right]) = (b.func[inst].op.clone(), &b.func[inst].args[..]) else {
                return None;
            };
            let objects = [left, right].map(|arg| b.func.uncast(arg));
            let may_be_box = |&object: &Value| {
                let class = types.class_of(b.ty(object));
                b.func.bits(object).is_none()
                    && class.is_some_and(|class| class == types.object || types.as_array(class).is_some())
            };
            (op.is_equality() && objects.iter().all(may_be_box)).then(|| {
                let [left, right] = objects.map(|object| identity(b, object));
                b.compare(op, left, right)
            })
        })
    });
}
