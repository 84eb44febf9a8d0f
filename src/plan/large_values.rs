//! Keeps large structs in memory, and passes their addresses. As values, each would be a copy on every thread's stack.
//!
//! Each large value gets a slot, or lies in another's. What a callee is given does not change while it runs, and it
//! writes a large result to an address that follows its other arguments. [`super::needless_copies`] then drops most slots.

use crate::analysis::{reachable, refresh_summaries};
use crate::intrinsics::{fill_bytes, move_bytes};
use crate::ir::{Access, Block, Builder, Compare, ExitKind, FuncId, Function, Module, Op, Value};
use crate::opt;
use crate::types::{Field, Ty, Types};
use rustc_hash::{FxHashMap, FxHashSet};

const MAX_VALUE_BYTES: u32 = 512;

pub fn is_large(types: &Types, ty: Ty) -> bool {
    ty.primitive().is_none() && types.size(ty) > MAX_VALUE_BYTES
}

/// `blocks` has, for a kernel that reads arguments from memory, the parameter that leads there.
pub fn keep_in_memory(module: &Module, roots: &[FuncId], blocks: &FxHashMap<FuncId, Value>) {
    let functions = reachable(module, roots);
    let called_natively = |&id: &FuncId| {
        let func = module.function(id);
        let ops = func.insts().map(|inst| &func[inst].op).filter(|op| matches!(op, Op::Lambda(_) | Op::Native(_)));
        ops.flat_map(Op::callees).copied().collect::<Vec<_>>()
    };
    let has_large = |&&id: &&FuncId| {
        let func = module.function(id);
        let values = func.params().iter().copied().chain(func.insts()).chain(func.operands());
        values.map(|value| func[value].ty).chain([func.result]).any(|ty| is_large(module.types, ty))
    };
    let concerned: Vec<_> = functions.iter().filter(has_large).copied().collect();
    if concerned.is_empty() {
        return;
    }
    let by_value: FxHashSet<_> = functions.iter().flat_map(called_natively).collect();
    let lower = |&id: &FuncId| {
        let mut lowering = Lowering { by_value: &by_value, addresses: FxHashMap::default() };
        module.edit(id, |func| lowering.function(module, func, by_value.contains(&id)))
    };
    let given: Vec<_> = concerned.iter().map(lower).collect();
    refresh_summaries(module, roots);
    for (id, mut fixed) in concerned.into_iter().zip(given) {
        fixed.extend(blocks.get(&id));
        module.edit(id, |func| {
            super::needless_copies::remove(module, func, &fixed);
            opt::clean_up(module, func);
        });
    }
}

struct Lowering<'a> {
    /// The functions whose signatures native code relies on.
    by_value: &'a FxHashSet<FuncId>,
    addresses: FxHashMap<Value, Value>,
}

impl Lowering<'_> {
    /// Gives the parameters that have become addresses.
    fn function(&mut self, module: &Module, func: &mut Function, keeps_signature: bool) -> Vec<Value> {
        let (types, loc) = (module.types, module.start_of(func.method));
        let has_result = !keeps_signature && is_large(types, func.result);
        let result =
            has_result.then(|| func.add_param(Block::ENTRY, types.pointer(func.result), Some("result".into())));
        func.result = if has_result { Ty::VOID } else { func.result };
        let mut given = Vec::new();
        for block in crate::ir::reverse_postorder(func) {
            let (insts, mut exit) = (func.take_insts(block), std::mem::take(&mut func[block].exit));
            let b = &mut Builder::new(module, func, block, insts.first().map_or(loc, |&first| func[first].loc));
            given.extend(self.parameters(b, keeps_signature));
            for inst in insts {
                b.func.resolve_args(inst);
                b.loc = b.func[inst].loc;
                self.instruction(b, inst);
            }
            b.loc = exit.loc;
            if let Some(value) = exit.value.filter(|&value| is_large(types, b.ty(value))) {
                debug_assert_eq!(exit.kind, ExitKind::Return);
                exit.value = result.is_none().then(|| self.whole(b, value));
                result.into_iter().for_each(|result| self.write(b, result, value));
            }
            for arg in exit.edges.iter_mut().flat_map(|edge| &mut edge.args) {
                *arg = self.passed(b, *arg);
            }
            b.func.blocks[b.block.index()].exit = exit;
        }
        func.apply_replacements();
        given
    }

    fn parameters(&mut self, b: &mut Builder, keeps_signature: bool) -> Vec<Value> {
        let (block, mut arriving) = (b.block, Vec::new());
        for (position, param) in b.func[block].params.clone().into_iter().enumerate() {
            if !is_large(b.types(), b.ty(param)) {
            } else if block == Block::ENTRY && keeps_signature {
                self.addresses.insert(param, b.spill(param));
            } else {
                let address = b.func.add(Op::Param, &[], b.types().pointer(b.ty(param)), b.func[param].loc);
                (b.func[address].name, b.func[block].params[position]) = (b.func[param].name.clone(), address);
                arriving.push((param, address));
            }
        }
        // A loop may overwrite what it was handed, and one parameter may get what another held.
        let rounds = if block == Block::ENTRY { 0 } else { arriving.len().min(2) };
        for _ in 0..rounds {
            for (param, address) in &mut arriving {
                let slot = slot_for(b, *param);
                let has_moved = b.compare(Compare::Ne, slot, *address);
                b.when(has_moved, |b| copy(b, slot, *address));
                *address = slot;
            }
        }
        self.addresses.extend(arriving.iter().copied());
        arriving.into_iter().map(|(_, address)| address).filter(|_| block == Block::ENTRY).collect()
    }

    fn instruction(&mut self, b: &mut Builder, inst: Value) {
        let (data, types) = (b.func[inst].clone(), b.types());
        let (gives_large, takes_large) =
            (is_large(types, data.ty), data.args.iter().any(|&arg| is_large(types, b.ty(arg))));
        match (&data.op, &data.args[..]) {
            _ if !gives_large && !takes_large => b.func.blocks[b.block.index()].insts.push(inst),
            (Op::Load(Access::Plain | Access::Unaligned), &[from]) => {
                let slot = self.home(b, inst);
                copy(b, slot, from);
            }
            (Op::Store(Access::Plain | Access::Unaligned), &[to, value]) => self.write(b, to, value),
            (&Op::Extract(index), &[whole]) => {
                let address = self.passed(b, whole);
                let address = b.field_address(address, Field { owner: b.ty(whole), index });
                if gives_large {
                    self.addresses.insert(inst, address);
                } else {
                    let part = b.load(address);
                    b.func.replace(inst, part);
                }
            }
            (Op::Aggregate, parts) => {
                let slot = self.home(b, inst);
                for (&part, index) in parts.iter().zip(0..) {
                    let address = b.field_address(slot, Field { owner: data.ty, index });
                    self.write(b, address, part);
                }
            }
            (Op::Select, &[condition, then, otherwise]) => {
                let [then, otherwise] = [then, otherwise].map(|arm| self.passed(b, arm));
                self.addresses.insert(inst, b.select(condition, then, otherwise));
            }
            (Op::Call(_) | Op::Parallel(_), args) if !self.by_value.contains(&data.op.callees()[0]) => {
                b.func[inst].args = args.iter().map(|&arg| self.passed(b, arg)).collect();
                if gives_large {
                    let slot = self.home(b, inst);
                    let args = [&b.func[inst].args[..], &[slot]].concat();
                    b.ins(data.op.clone(), &args, Ty::VOID);
                } else {
                    b.func.blocks[b.block.index()].insts.push(inst);
                }
            }
            (_, args) => {
                b.func[inst].args = args.iter().map(|&arg| self.whole(b, arg)).collect();
                b.func.blocks[b.block.index()].insts.push(inst);
                if gives_large {
                    let slot = self.home(b, inst);
                    b.store(slot, inst);
                }
            }
        }
    }

    fn home(&mut self, b: &mut Builder, value: Value) -> Value {
        *self.addresses.entry(value).or_insert_with(|| slot_for(b, value))
    }

    /// The address of a large value, and any other as it is. The only large constant is zeros, as a new slot is.
    fn passed(&mut self, b: &mut Builder, value: Value) -> Value {
        if is_large(b.types(), b.ty(value)) { self.home(b, value) } else { value }
    }

    fn whole(&mut self, b: &mut Builder, value: Value) -> Value {
        let address = self.passed(b, value);
        if address == value { value } else { b.load(address) }
    }

    fn write(&mut self, b: &mut Builder, to: Value, value: Value) {
        if !is_large(b.types(), b.ty(value)) {
            b.store(to, value);
        } else if b.func.bits(value).is_some() {
            let (zero, bytes) = (b.zero(Ty::U8), b.constant(Ty::U64, b.types().size(b.ty(value)).into()));
            fill_bytes(b, to, zero, bytes);
        } else {
            let from = self.home(b, value);
            copy(b, to, from);
        }
    }
}

fn slot_for(b: &mut Builder, value: Value) -> Value {
    let slot = b.slot(b.ty(value));
    b.func[slot].name = b.func[value].name.clone();
    slot
}

fn copy(b: &mut Builder, to: Value, from: Value) {
    let bytes = b.constant(Ty::U64, b.types().size(b.pointee(from)).into());
    move_bytes(b, to, from, bytes);
}
