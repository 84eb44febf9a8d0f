//! Keeps in a local a field or a static that a plain loop assigns, as in `this.total += a[i]`. The loop then carries a sum.
//!
//! Legality: the loop touches the variable only by plain loads and stores at one address. It is stored again when the loop
//! ends, even if unchanged, which no other thread is there to see. A call that throws copies no variable back.

use crate::analysis::{Affine, LoopId, Loops, Memory, MemoryAccess, Mode, accesses};
use crate::ir::{Access, Builder, Edge, Function, Module, Op, Value};
use crate::opt::{self, Recomputer};

const MAX_VARIABLES: usize = 32;

pub fn keep_in_locals(module: &Module, program: &mut Function, statics: &[Value]) {
    for _ in 0..MAX_VARIABLES {
        opt::add_preheaders(program);
        let source = program.clone();
        let loops = Loops::new(&source);
        let affine = Affine::in_function(&loops);
        let found = loops.ids().find_map(|id| Some((id, find_variable(module, &affine, id, statics)?)));
        let Some((id, uses)) = found.filter(|_| !loops.graph.is_irreducible()) else { return };
        keep(module, program, &loops, id, &uses);
        opt::clean_up(module, program);
    }
}

/// Gives all its loads and stores.
fn find_variable(module: &Module, affine: &Affine, id: LoopId, statics: &[Value]) -> Option<Vec<Value>> {
    let (loops, func) = (affine.loops, affine.loops.func);
    let all = accesses(module, affine, loops.insts(id).into_iter());
    let address_of = |access: &MemoryAccess| {
        let is_plain = matches!(func[access.inst].op, Op::Load(Access::Plain) | Op::Store(Access::Plain));
        is_plain.then(|| affine.canonical(func[access.inst].args[0]))
    };
    let is_variable = |store: &&MemoryAccess| match (store.memory, address_of(store)) {
        _ if store.mode != Mode::Write => false,
        (Memory::Pointer(_), Some(address)) => statics.contains(&address),
        (Memory::Field(field), Some(address)) => {
            func[address].op == Op::FieldAddress(field) && !loops.is_inside(func[address].args[0], id)
        }
        _ => false,
    };
    let may_touch = |store: &MemoryAccess, other: &MemoryAccess| match other.memory {
        memory if memory == store.memory => true,
        Memory::Pointer(pointer) => func[pointer].op != Op::Allocate && !statics.contains(&pointer),
        Memory::Field(field) => field == module.types.header() && address_of(other).is_none(),
        memory => memory == Memory::Unknown,
    };
    let is_number = |store: &&MemoryAccess| func[func[store.inst].args[1]].ty.primitive().is_some();
    all.iter().filter(is_variable).filter(is_number).find_map(|store| {
        let uses = all.iter().filter(|other| may_touch(store, other));
        uses.map(|other| (address_of(other) == address_of(store)).then_some(other.inst)).collect()
    })
}

fn keep(module: &Module, program: &mut Function, loops: &Loops, id: LoopId, uses: &[Value]) {
    let (func, address) = (loops.func, loops.func[uses[0]].args[0]);
    let b = &mut Builder::new(module, program, loops.preheader(id).expect("preheaders were added"), func[uses[0]].loc);
    let (local, way_in) = (b.slot(b.pointee(address)), b.func[b.block].exit.clone());
    // Where the object is null, the loop throws before it uses the value.
    let unless_null = |b: &mut Builder, from_and_to: &dyn Fn(Value) -> [Value; 2]| {
        let mut recomputer = Recomputer::in_place(func, |value| !loops.is_inside(value, id));
        let object = func[address].args.first().map(|&object| recomputer.value(b, object));
        let exists = object.map_or(b.bool(true), |object| b.is_set(object));
        b.when(exists, |b| {
            let address = recomputer.value(b, address);
            let [from, to] = from_and_to(address);
            let value = b.load(from);
            b.store(to, value);
        });
    };
    b.func[local].name = match func[address].op {
        Op::FieldAddress(field) => Some(crate::types::authors_name(&module.types.field(field).name).into()),
        _ => func[address].name.as_deref().map(Into::into),
    };
    unless_null(b, &|address| [address, local]);
    b.func[b.block].exit = way_in;
    uses.iter().for_each(|&inst| b.func[inst].args[0] = local);
    for &from in &loops[id].blocks {
        for (at, edge) in func[from].exit.edges.iter().enumerate().filter(|(_, edge)| !loops[id].contains(edge.to)) {
            b.block = b.func.add_block();
            b.func[from].exit.edges[at] = Edge { to: b.block, args: Vec::new() };
            unless_null(b, &|address| [local, address]);
            b.jump(edge.to, &edge.args);
        }
    }
}
