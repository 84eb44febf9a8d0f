//! Finds a static field's initialiser inside a static constructor, whose other statements may need the host.

use super::host_writes::only_reads_array;
use crate::metadata::{Il, Instruction};
use crate::types::{FieldRef, Generics, Method, Types};
use std::ops::Range;

pub struct Initializer {
    pub constructor: Method,
    /// Its instructions. None, if the field keeps its default.
    pub range: Range<usize>,
    /// The class's fields that are assigned after it, and so do not hold their final values yet.
    pub later: Vec<FieldRef>,
}

/// Gives `None` unless these instructions run exactly once, and no others in the constructor can change the value.
pub fn find(types: &Types, field: FieldRef) -> Option<Initializer> {
    let constructor = *types.methods_named(field.owner, ".cctor").first()?;
    let body = types.assembly(constructor.def).body(constructor.def.row()).ok()?;
    let (code, generics) = (&body.instructions, types.generics(constructor));
    let own = |instruction: &Instruction| own_field(types, constructor, generics, instruction);
    let stored = |instruction: &Instruction| own(instruction).filter(|_| matches!(instruction.il, Il::StoreStatic(_)));
    // Whoever loads a reference can change what is behind it.
    let is_plain = !types.holds_references(types.field_type(field).ok()?).ok()?;
    let is_read = |at: usize| matches!(code[at].il, Il::LoadStatic(_)) && (is_plain || only_reads_array(code, at));
    let may_change = |&at: &usize| own(&code[at]) == Some(field) && !is_read(at);
    let range = match (0..code.len()).filter(may_change).collect::<Vec<_>>()[..] {
        [] => return Some(Initializer { constructor, range: 0..0, later: Vec::new() }),
        [at] if at > 0 && stored(&code[at]).is_some() && code[at - 1].il != Il::Dup => {
            code[..at].iter().rposition(|instruction| stored(instruction).is_some()).map_or(0, |last| last + 1)..at + 1
        }
        _ => return None,
    };
    let (before, inside, after) = (&code[..range.start], &code[range.clone()], &code[range.end..]);
    let (start, end) = (inside[0].offset, after.first()?.offset);
    let stays = |part: &[Instruction], within: Range<u32>| part.iter().flat_map(targets).all(|to| within.contains(&to));
    let runs_once = stays(before, 0..start + 1)
        && stays(inside, start..end)
        && stays(after, end..u32::MAX)
        && !code[..range.end].iter().any(|instruction| instruction.il == Il::Return)
        && body.clauses.iter().all(|clause| clause.protected.start >= end);
    // C# reuses the temporary of a struct's initialiser, and clears it first.
    let is_own_local = |index| {
        let first = inside.iter().position(|instruction| local(instruction) == Some(index)).expect("it is used there");
        let is_cleared = matches!(
            inside[first..],
            [Instruction { il: Il::LocalAddress(_), .. }, Instruction { il: Il::InitObject(_), .. }, ..]
        );
        is_plain && is_cleared || !before.iter().chain(after).any(|other| local(other) == Some(index))
    };
    let later = after.iter().filter_map(stored).collect();
    (runs_once && inside.iter().filter_map(local).all(is_own_local)).then_some(Initializer {
        constructor,
        range,
        later,
    })
}

fn own_field(types: &Types, constructor: Method, generics: Generics, instruction: &Instruction) -> Option<FieldRef> {
    let (Il::LoadStatic(token) | Il::StoreStatic(token) | Il::StaticAddress(token)) = instruction.il else {
        return None;
    };
    types.resolve_field(constructor.def.assembly, token, generics).ok().filter(|field| field.owner == constructor.owner)
}

fn targets(instruction: &Instruction) -> Vec<u32> {
    match instruction.il {
        Il::Jump(target) | Il::Leave(target) | Il::BranchIf { target, .. } | Il::BranchCompare { target, .. } => {
            vec![target]
        }
        Il::Switch(ref targets) => targets.to_vec(),
        _ => Vec::new(),
    }
}

fn local(instruction: &Instruction) -> Option<u32> {
    match instruction.il {
        Il::LoadLocal(index) | Il::LocalAddress(index) | Il::StoreLocal(index) => Some(index),
        _ => None,
    }
}
