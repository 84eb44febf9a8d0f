//! Takes from the arena the arrays that each turn of a loop stores over an earlier one, as in `rows[turn % 3] = new int[n]`.
//!
//! The host cannot see when such an array dies, so as scratch memory it would never serve again. In the arena,
//! [`super::garbage`] frees it. That costs launches and guards, so an array that is stored in a new place each turn stays.

use crate::analysis::Users;
use crate::ir::{Binary, Block, Builder, Compare, Effects, FuncId, Function, Graph, Module, Op, Role, Value};
use crate::nest::add_function;
use crate::types::Ty;

/// Says whether there is any.
pub fn move_to_arena(module: &Module, func: &mut Function) -> bool {
    let source = func.clone();
    let (graph, users) = (Graph::new(&source), Users::new(module, &source));
    let is_stored_over = |array: Value| {
        let is_store = |&(user, position): &(Value, usize)| matches!(source[user].op, Op::Store(_)) && position == 1;
        users.of(array).flatten().filter(is_store).any(|(store, _)| comes_again(&source, source[store].args[0]))
    };
    let is_ring = |inst: Value| {
        let is_array = |&user: &Value| module.types.as_array(source[user].ty).is_some();
        source[inst].op == Op::Allocate
            && super::zeroing::has_small_elements(module, &source, inst)
            && users.of(inst).flatten().map(|(user, _)| user).filter(is_array).any(is_stored_over)
    };
    let repeated = graph.loops().into_iter().flat_map(|found| found.blocks);
    let rings: Vec<_> =
        repeated.flat_map(|block| &source[block].insts).copied().filter(|&inst| is_ring(inst)).collect();
    !rings.is_empty()
        && Builder::rewrite(module, func, |b, inst| {
            let (count, element) = rings.contains(&inst).then(|| (b.func[inst].args[0], b.pointee(inst)))?;
            let allocator = allocator(b, element);
            let array = b.ins(Op::Call(allocator), &[count], b.types().array(element, 1));
            let data = b.extract(array, 0);
            let is_overwritten = b.func[inst].args.get(1).is_some_and(|&flag| b.func.bits(flag) == Some(1));
            if !is_overwritten || b.types().holds_pointers(element) {
                super::zeroing::zero_in_parallel(b, data, count);
            }
            Some(data)
        })
}

/// Whether an address looks as if a later turn has it too.
fn comes_again(func: &Function, address: Value) -> bool {
    match func[address].op {
        Op::FieldAddress(_) => comes_again(func, func[address].args[0]),
        Op::Index => {
            let mut index = func[address].args[1];
            while func[index].op == Op::Convert {
                index = func[index].args[0];
            }
            matches!(func[index].op, Op::Const(_) | Op::Binary(Binary::Rem | Binary::And | Binary::Xor))
        }
        _ => true,
    }
}

/// A function that gives an array of so many elements, and leaves them as they are.
fn allocator(caller: &Builder, element: Ty) -> FuncId {
    let (module, ty) = (caller.module, caller.types().array(element, 1));
    let mut func = Function::new(caller.func.method, Role::Piece, ty);
    func.label = Some("new_row".into());
    let count = func.add_param(Block::ENTRY, Ty::I64, Some("count".into()));
    let b = &mut Builder::new(module, &mut func, Block::ENTRY, caller.loc);
    let (bytes, none) = (b.binary_with(Binary::Mul, count, module.types.size(element).into()), b.constant(Ty::I64, !0));
    let is_too_long = b.compare_with(Compare::Gt, count, i32::MAX as u64);
    let args = [b.select(is_too_long, none, bytes), b.bool(false)];
    let effects = Effects::ALLOCATES | Effects::CONTEXT | Effects::FAULTS;
    let memory = b.native("hyb::allocate_lasting", effects, &args, module.types.pointer(Ty::VOID));
    let fields = [b.cast_pointer(memory, element), b.convert(count, Ty::I32)];
    let array = b.array_of(ty, &fields);
    b.ret(array);
    add_function(module, func)
}
