//! Which instructions may have pushed a value that is on the IL's stack. Host code cannot be lifted, so this reads it as it is.

use crate::metadata::{Assembly, Il, Instruction, MethodSig, Primitive, Sig, Token};
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Code {
    pub instructions: Vec<Instruction>,
    /// By offset, the positions of the branches that lead there.
    branches: FxHashMap<u32, Vec<usize>>,
}

impl Code {
    pub fn new(instructions: Vec<Instruction>) -> Code {
        let mut branches = FxHashMap::<_, Vec<_>>::default();
        for (position, instruction) in instructions.iter().enumerate() {
            let targets = match &instruction.il {
                Il::Jump(target) | Il::BranchIf { target, .. } | Il::BranchCompare { target, .. } => {
                    std::slice::from_ref(target)
                }
                Il::Switch(targets) => targets,
                _ => &[],
            };
            targets.iter().for_each(|&target| branches.entry(target).or_default().push(position));
        }
        Code { instructions, branches }
    }

    /// For the value that has `above` others over it before the instruction at a position. `None` if that cannot be told.
    pub fn producers(&self, assembly: &Assembly, position: usize, above: usize) -> Option<IndexSet<usize>> {
        let (mut found, mut seen, mut work) = (IndexSet::new(), FxHashSet::default(), vec![(position, above)]);
        while let Some((position, above)) = work.pop() {
            // Valid code has one depth of stack at each place, and the set would otherwise grow for ever.
            if above > usize::from(u16::MAX) {
                return None;
            }
            let falls = position.checked_sub(1).filter(|&before| falls_through(&self.instructions[before].il));
            let branches = self.branches.get(&self.instructions[position].offset).into_iter().flatten().copied();
            for before in falls.into_iter().chain(branches) {
                let il = &self.instructions[before].il;
                let next = match effect(assembly, il)? {
                    _ if *il == Il::Dup => (before, above.saturating_sub(1)),
                    (_, pushes) if above < pushes => {
                        found.insert(before);
                        continue;
                    }
                    (pops, pushes) => (before, above - pushes + pops),
                };
                work.extend(seen.insert(next).then_some(next));
            }
        }
        Some(found)
    }
}

fn falls_through(il: &Il) -> bool {
    !matches!(il, Il::Jump(_) | Il::Return | Il::Leave(_) | Il::EndFinally | Il::EndFilter | Il::Throw | Il::Rethrow)
}

/// How many values an instruction pops and pushes.
fn effect(assembly: &Assembly, il: &Il) -> Option<(usize, usize)> {
    use Il::*;
    let of_call = |signature: MethodSig, extra: usize| {
        (
            signature.parameters.len() + usize::from(signature.has_this) + extra,
            usize::from(!matches!(signature.result, Sig::Primitive(Primitive::Void))),
        )
    };
    Some(match il {
        Nop | Jump(_) => (0, 0),
        LoadArgument(_) | ArgumentAddress(_) | LoadLocal(_) | LocalAddress(_) | Null | Constant(..) | String(_)
        | MethodAddress(_) | LoadStatic(_) | StaticAddress(_) | LoadToken(_) | SizeOf(_) => (0, 1),
        StoreArgument(_) | StoreLocal(_) | Pop | BranchIf { .. } | Switch(_) | InitObject(_) | StoreStatic(_) => (1, 0),
        VirtualMethodAddress(_)
        | Negate
        | Not
        | Convert(..)
        | ConvertUnsignedToFloat
        | CheckFinite
        | LoadIndirect(_)
        | LoadObject(_)
        | LocalAllocate
        | LoadField(_)
        | FieldAddress(_)
        | NewArray(_)
        | Length
        | Box(_)
        | Unbox(_)
        | UnboxAny(_)
        | CastClass(_)
        | IsInstance(_) => (1, 1),
        Dup => (1, 2),
        BranchCompare { .. } | StoreIndirect(_) | StoreObject(_) | CopyObject(_) | StoreField(_) => (2, 0),
        Binary(..) | Compare { .. } | LoadElement(_) | LoadElementOf(_) | ElementAddress(_) => (2, 1),
        CopyBlock | InitBlock | StoreElement(_) | StoreElementOf(_) => (3, 0),
        Call(token) | CallVirtual(token) => of_call(signature_of(assembly, *token)?, 0),
        CallIndirect(token) => of_call(assembly.call_site(*token).ok()?, 1),
        NewObject(token) => (signature_of(assembly, *token)?.parameters.len(), 1),
        Return | Leave(_) | EndFinally | EndFilter | Throw | Rethrow | Unsupported(_) => return None,
    })
}

/// The method itself may be in an assembly that we cannot load.
fn signature_of(assembly: &Assembly, token: Token) -> Option<MethodSig> {
    let token = match token.table() {
        Token::METHOD_SPEC => assembly.method_spec(assembly.check(token).ok()?).ok()?.0,
        _ => token,
    };
    let row = assembly.check(token).ok()?;
    match token.table() {
        Token::METHOD_DEF => MethodSig::parse(assembly.method(row).signature).ok(),
        Token::MEMBER_REF => MethodSig::parse(assembly.member_ref(row).signature).ok(),
        _ => None,
    }
}
