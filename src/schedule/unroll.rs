//! Unroll-and-jam: runs a *pack* of several iterations of a parallel loop on one thread, instruction by instruction, so that all their loads are in
//! flight together and neighbouring elements move in one 16-byte access.
//!
//! Legality: `Parallel.For` puts its iterations in no order, so any interleaving of them is one of its executions, also
//! when arrays overlap. The body must have no loop, so none can wait for another. A wide access needs an aligned array.

use super::distribute::is_long;
use crate::analysis::{Affine, Atom, Loops, Poly, is_known_at_launch};
use crate::ir::{
    Access, Binary, Block, Builder, Compare, Effects, Exit, ExitKind, FuncId, Function, Graph, Module, Native, Op,
    Target, Value,
};
use crate::nest::{Guard, Requirement};
use crate::opt::{self, Copier};
use crate::types::Ty;
use rustc_hash::FxHashMap;
use std::rc::Rc;

const WIDE_BYTES: u32 = 16;
const MAX_PACK_SIZE: usize = 1200;

pub struct Pack {
    /// Takes the first index and the distance between indices, then the captures. With wide accesses the distance is 1.
    pub body: Function,
    /// The iterations in a pack: a power of two.
    pub size: u32,
    /// The arrays that are accessed widely: which capture, the fields that lead to it, and the bytes of an element.
    pub wide: Vec<(usize, Vec<u32>, u32)>,
}

/// For a kernel whose one parallel loop has one dimension.
pub fn choose_pack(module: &Module, kernel: &Function) -> Option<Pack> {
    let (parallel, nest) =
        kernel.nests().next().filter(|(_, nest)| nest.dims.len() == 1 && kernel.nests().count() == 1)?;
    let operands = &kernel[parallel].args;
    let is_checkable = |pack: &Pack| {
        let arrays = pack.wide.iter().map(|&(capture, ..)| nest.captures(operands)[capture]);
        arrays.chain([operands[0]]).all(|value| is_known_at_launch(kernel, value))
    };
    let chosen = pack(module, nest.body, true)
        .and_then(|wide| if is_checkable(&wide) { Ok(wide) } else { pack(module, nest.body, false) });
    chosen.ok()
}

/// The CPU's wide accesses need no alignment. Says whether the guard gained a condition.
pub fn require_alignment(module: &Module, kernel: &Function, pack: &Pack, guard: &mut Guard) -> bool {
    let (parallel, nest) = kernel.nests().next().expect("the kernel has its loop");
    let (operands, arrays) =
        (&kernel[parallel].args, if module.options.target == Target::Gpu { &pack.wide[..] } else { &[] });
    for (capture, path, bytes) in arrays {
        guard.require(module, Requirement::Aligned, (kernel, kernel.params()), |b, recomputer| {
            let (from, array) =
                (recomputer.value(b, operands[0]), recomputer.value(b, nest.captures(operands)[*capture]));
            let data = path.iter().fold(array, |value, &field| b.extract(value, field));
            let (start, from) = (b.convert(data, Ty::I64), b.convert(from, Ty::I64));
            let offset = b.binary_with(Binary::Mul, from, (*bytes).into());
            let first = b.binary(Binary::Add, start, offset);
            let excess = b.binary_with(Binary::And, first, (pack.size * bytes - 1).into());
            b.compare_with(Compare::Eq, excess, 0)
        });
    }
    !arrays.is_empty()
}

/// The reason, if the loop is better left alone.
fn pack(module: &Module, id: FuncId, allows_wide: bool) -> Result<Pack, &'static str> {
    let (types, mut body) = (module.types, Function::clone(&module.function(id)));
    if is_long(module, &body) {
        return Err("the body has a loop of its own");
    }
    if module
        .effects_of(id)
        .any(Effects::ALLOCATES | Effects::PRINTS | Effects::FOREIGN | Effects::SYNCS | Effects::LOCKS)
    {
        return Err("the body allocates, prints, locks or calls unknown native code");
    }
    let end = opt::unify_returns(&mut body).ok_or("the body always throws")?;
    let loops = Loops::new(&body);
    let (graph, affine, index) = (&loops.graph, Affine::in_function(&loops), Atom::Value(body.params()[0]));
    let always_run: Vec<_> = graph.order.iter().copied().filter(|&block| graph.dominates(block, end)).collect();

    // What is added to the loop's index, in an address that moves by one element with it.
    let offset = |address: Value| {
        let (slope, offset) =
            (body[address].op == Op::Index).then(|| affine.of(body[address].args[1]).split(index))??;
        (slope == Poly::constant(1)).then_some(offset)
    };
    let streams: Vec<_> = body.insts().filter(|&inst| offset(inst).is_some()).collect();
    let element = |address: Value| types.pointee(body[address].ty).expect("an address");
    if streams.is_empty() || streams.iter().any(|&address| element(address).primitive().is_none()) {
        return Err("the body does not just step through arrays of numbers");
    }
    let mut wide = FxHashMap::default();
    for &inst in always_run
        .iter()
        .flat_map(|&block| &body[block].insts)
        .filter(|&&inst| matches!(body[inst].op, Op::Load(Access::Plain) | Op::Store(Access::Plain)))
    {
        let address = body[inst].args[0];
        if let Some((capture, path)) =
            streams.contains(&address).then(|| captured_array(module, &body, body[address].args[0])).flatten()
        {
            wide.insert(inst, (capture, path, types.size(element(address))));
        }
    }
    // A pack of neighbours would make any other access skip through memory.
    let is_covered = |&address: &Value| {
        let array = captured_array(module, &body, body[address].args[0]);
        offset(address).is_some_and(|offset| offset.is_zero())
            && wide.values().any(|(capture, path, _)| array == Some((*capture, path.clone())))
    };
    if !allows_wide || !streams.iter().all(is_covered) {
        wide.clear();
    }
    let size = wide.values().map(|&(.., bytes)| WIDE_BYTES / bytes).min().unwrap_or(4);
    let size = [size, size.min(4)]
        .into_iter()
        .find(|&size| size as usize * body.size() <= MAX_PACK_SIZE)
        .ok_or("the body is too large")?;
    let mut arrays: Vec<_> = wide.values().cloned().collect();
    arrays.sort();
    arrays.dedup();
    Ok(Pack {
        body: interleave(module, &body, graph, &always_run, size, |inst| wide.contains_key(&inst), !arrays.is_empty()),
        size,
        wide: arrays,
    })
}

/// The capture that an array's data pointer comes from, and the fields on the way.
fn captured_array(module: &Module, body: &Function, mut value: Value) -> Option<(usize, Vec<u32>)> {
    module.types.as_array(body[*body[value].args.first()?].ty)?;
    let mut path = Vec::new();
    while let Op::Extract(field) = body[value].op {
        path.insert(0, field);
        value = body[value].args[0];
    }
    Some((body.params()[1..].iter().position(|&param| param == value)?, path))
}

/// The blocks that always run are interleaved; the branches between them go in turn.
fn interleave(
    module: &Module,
    body: &Function,
    graph: &Graph,
    always_run: &[Block],
    size: u32,
    is_wide: impl Fn(Value) -> bool,
    is_adjacent: bool,
) -> Function {
    let mut func = Function::new(body.method, body.role, Ty::VOID);
    let index_type = body[body.params()[0]].ty;
    let [first, distance] = [(); 2].map(|()| func.add_param(Block::ENTRY, index_type, None));
    let captures: Vec<_> =
        body.params()[1..].iter().map(|&param| (param, func.add_param(Block::ENTRY, body[param].ty, None))).collect();
    let b = &mut Builder::new(module, &mut func, Block::ENTRY, body[Block::ENTRY].exit.loc);
    let copier = |number: u32| {
        let step = if is_adjacent { b.constant(index_type, 1) } else { distance };
        let offset = b.binary_with(Binary::Mul, step, number.into());
        let index = b.binary(Binary::Add, first, offset);
        b.func.suggest_name(index, body[body.params()[0]].name.as_deref().map(Into::into));
        Copier::new(body, captures.iter().copied().chain([(body.params()[0], index)]))
    };
    let mut copiers: Vec<_> = (0..size).map(copier).collect();
    for (position, &block) in always_run.iter().enumerate() {
        for &inst in &body[block].insts {
            match is_wide(inst) {
                true => copy_wide(b, body, &mut copiers, inst),
                false => copiers.iter_mut().for_each(|copier| _ = copier.inst(b, inst)),
            }
        }
        let Some(&next) = always_run.get(position + 1) else { break };
        let between: Vec<_> = graph
            .order
            .iter()
            .copied()
            .filter(|&other| other != block && graph.dominates(block, other) && !graph.dominates(next, other))
            .collect();
        for copier in &mut copiers {
            let join = between.iter().chain([&next]).map(|&block| copier.block(b, block)).last().unwrap_or(b.block);
            copier.exit(b, block);
            copier.bodies(b, &between);
            b.block = join;
        }
    }
    b.func[b.block].exit = Exit { kind: ExitKind::Return, ..Exit::default() };
    opt::simplify(module, &mut func);
    func
}

/// The elements pass through a small local array, which the C++ compiler keeps in registers.
fn copy_wide(b: &mut Builder, body: &Function, copiers: &mut [Copier], inst: Value) {
    let (data, count) = (&body[inst], copiers.len() as u32);
    b.loc = data.loc;
    let address = copiers[0].value(b, data.args[0]);
    let elements = b.ins(Op::Slot(count), &[], b.ty(address));
    b.func[elements].name = Some("elements".into());
    let transfer = |b: &mut Builder, name: &str| {
        let native = Native::new(&format!("hyb::{name}_wide<{count}>"), Effects::MEMORY);
        b.ins(Op::Native(Rc::new(native)), &[address, elements], Ty::VOID);
    };
    let is_load = matches!(data.op, Op::Load(_));
    if is_load {
        transfer(b, "load");
    }
    for (copier, position) in copiers.iter_mut().zip(0..) {
        let position = b.int(position);
        let element = b.index(elements, position);
        if is_load {
            copier.bind(inst, b.load(element));
        } else {
            let value = copier.value(b, data.args[1]);
            b.store(element, value);
        }
    }
    if !is_load {
        transfer(b, "store");
    }
}
