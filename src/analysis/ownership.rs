//! Whether the iterations of a loop change only what they have made themselves.
//!
//! A pointer is *foreign* if it may lead to memory that is older than the iteration. Once one is stored in the
//! iteration's own memory, all of its [`Kinds`] that are loaded from there count as foreign too.

use super::{LoopId, Loops};
use crate::ir::{Block, Builtin, Effects, FuncId, Function, Module, Op, Value, reverse_postorder};
use crate::types::{Storage, Ty, Types};
use rustc_hash::FxHashSet;

/// A function, and which of its arguments are foreign.
type Context = (FuncId, Vec<bool>);

/// A set of kinds of pointers. Those to numbers have the bit of the number's size.
type Kinds = u32;
const TO_OBJECTS: Kinds = 1 << 29;
const TO_POINTERS: Kinds = 1 << 30;
const TO_STRUCTS: Kinds = 1 << 31;

fn kinds_in(types: &Types, ty: Ty) -> Kinds {
    match types.pointee(ty) {
        Some(_) if types.class_of(ty).is_some() => TO_OBJECTS,
        // A pointer to bytes may stand for any other.
        Some(to) if to.primitive().is_some() && types.size(to) == 1 => Kinds::MAX,
        Some(to) if to.primitive().is_some() => types.size(to),
        Some(to) if types.pointee(to).is_some() => TO_POINTERS,
        Some(_) => TO_STRUCTS,
        None if !types.holds_pointers(ty) => 0,
        None => match types.layout(ty) {
            Ok(layout) if matches!(layout.storage, Storage::Fields | Storage::Padded) && !layout.fields.is_empty() => {
                layout.fields.iter().fold(0, |all, field| all | kinds_in(types, field.ty))
            }
            _ => Kinds::MAX,
        },
    }
}

/// `own_slots` start afresh in each iteration. The loop's instructions that are `trusted` may write anything.
pub fn is_pure_loop(
    module: &Module,
    loops: &Loops,
    id: LoopId,
    own_slots: &[Value],
    trusted: &dyn Fn(Value) -> bool,
) -> bool {
    let (func, blocks) = (loops.func, loops.blocks(id));
    let is_older =
        |value: Value| !func[value].op.is_constant() && !loops.is_inside(value, id) && !own_slots.contains(&value);
    let older: Vec<_> = (0..func.values.len() as u32).map(Value).map(is_older).collect();
    let mut search = Search { module, holds_foreign: 0, gives_foreign: Default::default(), seen: Default::default() };
    loop {
        let known = (search.holds_foreign, search.gives_foreign.len());
        search.seen.clear();
        if search.visit(func, &blocks, older.clone(), trusted).is_none() {
            return false;
        } else if known == (search.holds_foreign, search.gives_foreign.len()) {
            return true;
        }
    }
}

/// It starts from the hope that all is the iteration's own, and is repeated until it learns nothing new.
struct Search<'a> {
    module: &'a Module<'a>,
    holds_foreign: Kinds,
    gives_foreign: FxHashSet<Context>,
    seen: FxHashSet<Context>,
}

impl Search<'_> {
    /// Whether the blocks may return a foreign pointer. `None` if they may write through one, or have another effect.
    fn visit(
        &mut self,
        func: &Function,
        blocks: &[Block],
        mut foreign: Vec<bool>,
        trusted: &dyn Fn(Value) -> bool,
    ) -> Option<bool> {
        let types = self.module.types;
        foreign.iter_mut().zip(&func.values).for_each(|(is, data)| *is &= types.holds_pointers(data.ty));
        let mut changed = true;
        while std::mem::take(&mut changed) {
            let mut found = Vec::new();
            for &block in blocks {
                for &inst in &func[block].insts {
                    let is_foreign = self.follow(func, inst, &foreign, trusted(inst))?;
                    foreign[inst.index()] |= is_foreign && types.holds_pointers(func[inst].ty);
                }
                for edge in &func[block].exit.edges {
                    let passed = edge.args.iter().zip(&func[edge.to].params).filter(|(arg, _)| foreign[arg.index()]);
                    found.extend(passed.map(|(_, &param)| param));
                }
            }
            found.iter().for_each(|param| changed |= !std::mem::replace(&mut foreign[param.index()], true));
        }
        Some(blocks.iter().filter_map(|&block| func[block].exit.value).any(|value| foreign[value.index()]))
    }

    /// The same for one instruction.
    fn follow(&mut self, func: &Function, inst: Value, foreign: &[bool], is_trusted: bool) -> Option<bool> {
        let (data, effects) = (&func[inst], func[inst].op.own_effects());
        let args: Vec<_> = data.args.iter().map(|arg| foreign[arg.index()]).collect();
        let holds_pointers = |&value: &Value| self.module.types.holds_pointers(func[value].ty);
        let allowed = Effects::MEMORY | Effects::FAULTS | Effects::ALLOCATES | Effects::CONTEXT;
        (effects.without(allowed) == Effects::NONE && !matches!(data.op, Op::Lambda(_))).then_some(())?;
        let types = self.module.types;
        let targets = match (&data.op, data.op.builtin()) {
            (&Op::Call(callee), _) => return self.call((callee, args)),
            (Op::Convert, _) if !holds_pointers(&data.args[0]) => return Some(true),
            _ if !effects.any(Effects::WRITES) => {
                let may_load_one = effects.any(Effects::READS) && self.holds_foreign & kinds_in(types, data.ty) != 0;
                return Some(args.contains(&true) || may_load_one);
            }
            // Each thread has a stream of its own, so no order of the draws could show.
            (Op::Native(native), _) if &*native.name == "hyb::random_bits" => return Some(false),
            (Op::Store(_), _) | (_, Some(Builtin::MoveBytes)) => &args[..1],
            _ if !data.args.iter().any(holds_pointers) => &[true],
            _ => &args[..],
        };
        if targets.contains(&true) {
            is_trusted.then_some(())?;
        } else if args.contains(&true) {
            let copied = || types.pointee(func[func.uncast(data.args[1])].ty);
            self.holds_foreign |= match (&data.op, data.op.builtin()) {
                (Op::Store(_), _) => kinds_in(types, func[data.args[1]].ty),
                (_, Some(Builtin::MoveBytes))
                    if copied().is_some_and(|ty| ty.primitive().is_some() && types.size(ty) > 1) =>
                {
                    0
                }
                _ => Kinds::MAX,
            };
        }
        Some(true)
    }

    fn call(&mut self, context: Context) -> Option<bool> {
        if self.seen.insert(context.clone()) {
            let func = self.module.function(context.0);
            let mut foreign = vec![false; func.values.len()];
            func.params().iter().zip(&context.1).for_each(|(param, &is)| foreign[param.index()] = is);
            if self.visit(&func, &reverse_postorder(&func), foreign, &|_| false)? {
                self.gives_foreign.insert(context.clone());
            }
        }
        Some(self.gives_foreign.contains(&context))
    }
}
