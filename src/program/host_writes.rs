//! What the application's own IL shows about the fields that the host can change.

use super::host::instructions;
use crate::intrinsics::is_ignored;
use crate::metadata::{AssemblyId, ClauseKind, Il, Instruction, Token};
use crate::types::{Def, FieldRef, Generics, Method, Ty, TyKind, TyList, Types};
use rustc_hash::{FxHashMap, FxHashSet};

const COPY_TO_SYMBOL: &str = "CopyToSymbol";

/// Whether the value that an instruction pushes is an array that is only read, at once or through a local as in a
/// `foreach`. This needs no lifting, so it works in methods that only the host can run.
pub fn only_reads_array(code: &[Instruction], at: usize) -> bool {
    let Some(&Il::StoreLocal(local)) = code.get(at + 1).map(|next| &next.il) else {
        return reads_array(&code[at + 1..]);
    };
    code.iter().enumerate().all(|(at, instruction)| {
        instruction.il != Il::LocalAddress(local)
            && (instruction.il != Il::LoadLocal(local) || reads_array(&code[at + 1..]))
    })
}

/// Whether this code takes the length or an element of the value on top of the stack.
fn reads_array(code: &[Instruction]) -> bool {
    let mut above = 0;
    for instruction in code {
        match (&instruction.il, above) {
            (Il::Length, 0) | (Il::LoadElement(_) | Il::LoadElementOf(_), 1) => return true,
            (Il::LoadLocal(_) | Il::LoadArgument(_) | Il::LoadStatic(_) | Il::Constant(..), _) => above += 1,
            (Il::Convert(..) | Il::Negate | Il::LoadField(_) | Il::Length, 1..) => {}
            (Il::Binary(..) | Il::LoadElement(_), 2..) => above -= 1,
            _ => break,
        }
    }
    false
}

/// Whether the host may write to an array in code that the device's version of a method leaves out: a call that is
/// ignored, a branch for SIMD hardware, or a `finally` on the way out of an exception.
pub fn may_write_unseen(types: &Types, root: Method, field: FieldRef) -> bool {
    let can_be_table = |&declared: &Ty| {
        matches!(types.kind(declared), TyKind::Array(..) | TyKind::Pointer(_) | TyKind::ByRef(_))
            || types.is(declared, "System.Span`1")
    };
    let takes_table = |method| types.signature(method).map_or(true, |it| it.parameters.iter().any(can_be_table));
    let (mut work, mut seen) = (vec![(root.def, true)], FxHashSet::default());
    while let Some((def, has_table)) = work.pop() {
        let assembly = types.assembly(def);
        if !seen.insert(def) || !assembly.method(def.row()).has_body {
            continue;
        }
        let Ok(body) = assembly.body(def.row()) else { return true };
        // The host has exceptions that the device lacks, so any handler may run there.
        if body.clauses.iter().any(|clause| matches!(clause.kind, ClauseKind::Catch(_) | ClauseKind::Filter(_)))
            && has_table
        {
            return true;
        }
        for instruction in &body.instructions {
            let is_handler = || body.clauses.iter().any(|clause| clause.handler.contains(&instruction.offset));
            match instruction.il {
                Il::StoreElement(_)
                | Il::StoreElementOf(_)
                | Il::ElementAddress(_)
                | Il::StoreIndirect(_)
                | Il::StoreObject(_)
                    if is_handler() =>
                {
                    return true;
                }
                Il::LoadStatic(token)
                    if is_handler() && types.resolve_field(def.assembly, token, Generics::OPEN) == Ok(field) =>
                {
                    return true;
                }
                Il::Call(token) | Il::CallVirtual(token) => {
                    let Ok(callee) = types.resolve_method(def.assembly, token, Generics::OPEN) else { continue };
                    let Ok(signature) = types.signature(callee) else { continue };
                    if types.is_library(callee.owner) {
                        if matches!(&*types.method_name(callee), "get_IsSupported" | "get_IsHardwareAccelerated") {
                            return true;
                        }
                    } else if types.def(callee.owner).is_some() && (signature.result == Ty::BOOL || takes_table(callee))
                    {
                        if is_ignored(types, callee.def) || is_handler() && takes_table(callee) {
                            return true;
                        }
                        work.push((callee.def, takes_table(callee)));
                    }
                }
                _ => {}
            }
        }
    }
    false
}

/// Of one assembly.
#[derive(Default)]
pub struct HostWrites {
    /// For each static field, the methods that mention it, apart from its type's static constructor and plain reads of
    /// an array.
    pub mentions: FxHashMap<Def, Vec<Method>>,
    /// Those that such a method assigns, or takes the address of.
    pub exposed: FxHashSet<Def>,
    /// Whether it calls upstream's `CopyToSymbol`, or the export behind it.
    pub copies_to_symbols: bool,
    /// The fields of closures that a lambda or a local function assigns, or takes the address of.
    pub written_by_lambdas: FxHashSet<Def>,
}

impl HostWrites {
    pub fn find(types: &Types, id: AssemblyId) -> HostWrites {
        let (mut writes, assembly) = (HostWrites::default(), types.loader.get(id));
        let called = assembly.rows(Token::MEMBER_REF).map(|row| assembly.member_ref(row).name);
        let mut names = called.chain(assembly.rows(Token::METHOD_DEF).map(|row| assembly.method(row).name));
        writes.copies_to_symbols = names.any(|name| name.ends_with(COPY_TO_SYMBOL));
        for def in assembly.rows(Token::METHOD_DEF).map(|row| Def::new(id, Token::METHOD_DEF, row)) {
            let Ok(owner) = types.declaring_type(def) else { continue };
            writes.scan(types, Method { def, owner, arguments: TyList::EMPTY });
        }
        writes
    }

    fn scan(&mut self, types: &Types, method: Method) {
        let (id, code, name) = (method.def.assembly, instructions(types, method.def), types.method_name(method));
        let field = |token| types.resolve_field(id, token, Generics::OPEN).ok();
        let is_lambda = name.starts_with('<') || types.is_generated(method.owner);
        let made = |instruction: &Instruction| {
            if let Il::NewObject(token) = instruction.il {
                types.def(types.resolve_method(id, token, Generics::OPEN).ok()?.owner)
            } else {
                None
            }
        };
        let closures_made: Vec<_> = code.iter().filter(|_| is_lambda).filter_map(made).collect();
        for (at, instruction) in code.iter().enumerate() {
            match instruction.il {
                Il::LoadStatic(_) if only_reads_array(&code, at) => {}
                Il::LoadToken(token) if token.table() != Token::FIELD => {}
                Il::LoadStatic(token) | Il::StoreStatic(token) | Il::StaticAddress(token) | Il::LoadToken(token) => {
                    let outside_initializer = field(token)
                        .filter(|field| name != ".cctor" || types.def(field.owner) != types.def(method.owner));
                    if let Some(field) = outside_initializer {
                        self.mentions.entry(field.def).or_default().push(method);
                        self.exposed.extend((!matches!(instruction.il, Il::LoadStatic(_))).then_some(field.def));
                    }
                }
                Il::String(token) => {
                    let text = types.loader.get(id).user_string(token).unwrap_or_default();
                    self.copies_to_symbols |= String::from_utf16_lossy(&text).ends_with(COPY_TO_SYMBOL);
                }
                Il::FieldAddress(_) if matches!(code.get(at + 1).map(|next| &next.il), Some(Il::LoadField(_))) => {}
                Il::StoreField(token) | Il::FieldAddress(token) => {
                    let hands_out_address = matches!(instruction.il, Il::FieldAddress(_));
                    let is_foreign = |field: &crate::types::FieldRef| {
                        is_lambda && !types.def(field.owner).is_some_and(|owner| closures_made.contains(&owner))
                    };
                    self.written_by_lambdas.extend(
                        field(token).filter(|field| hands_out_address || is_foreign(field)).map(|field| field.def),
                    );
                }
                _ => {}
            }
        }
    }
}
