//! Cooperative groups. Their C# bodies are those of a group of one thread.
//!
//! A group within a warp is a mask of its lanes, which a tile works out and the other groups hold.

use super::vectors::assemble;
use crate::intrinsics::{Call, Expansion};
use crate::ir::{Op, Register, Value};
use crate::refuse;
use crate::types::Ty;

#[derive(Clone, Copy)]
enum Group {
    Grid,
    Block,
    Tile(i32),
    Lanes(Value),
    /// The block if the mask is empty.
    Either(Value),
}

pub fn expand(call: &mut Call, class: &str) -> Expansion {
    let result = call.result();
    let held = |call: &mut Call, mask: Value| assemble(call.b, &[mask], result);
    match call.name {
        "this_thread_block" | "this_grid" => return Ok(Some(call.b.zero(result))),
        name if name.starts_with("tile_partition_") => return Ok(Some(call.b.zero(result))),
        "this_thread" | "coalesced_threads" => {
            let is_alone = call.name == "this_thread";
            let mask = if is_alone { tile_mask(call, 1) } else { call.native("__activemask", &[], Ty::U32) };
            return Ok(held(call, mask));
        }
        _ => {}
    }
    let Some(group) = call.args.first().and_then(|&first| group_of(call, first)) else { return unknown(call, class) };
    match (call.name, group, &call.args[1..]) {
        ("op_Implicit", Group::Grid, []) => {
            refuse!(UnsupportedType, "a 'grid_group' cannot become a 'thread_group'; keep its own type")
        }
        ("op_Implicit", Group::Block, []) => Ok(Some(call.b.zero(result))),
        ("op_Implicit", _, []) => {
            let mask = mask_of(call, group);
            Ok(held(call, mask))
        }
        ("tiled_partition", _, &[size]) => {
            let parent = mask_of(call, group);
            let mask = call.native("hyb::group_tile", &[parent, size], Ty::U32);
            Ok(held(call, mask))
        }
        (name @ ("sync" | "size" | "thread_rank"), Group::Either(mask), []) => {
            let (of_lanes, of_block) = match name {
                "sync" => ("__syncwarp", "__syncthreads"),
                "size" => ("__popc", "hyb::block_size"),
                _ => ("hyb::group_rank", "hyb::block_rank"),
            };
            let effects = |name| call.support.effects(name).expect("the support code has it");
            let (lanes_effects, block_effects, is_lanes) = (effects(of_lanes), effects(of_block), call.b.is_set(mask));
            let value = call.b.conditional(
                is_lanes,
                |b| Ok(b.native(of_lanes, lanes_effects, &[mask], result)),
                |b| Ok(b.native(of_block, block_effects, &[], result)),
            );
            value.map(Some)
        }
        ("is_valid", Group::Grid, []) => Ok(Some(call.b.bool(true))),
        ("group_dim", Group::Grid, []) => Ok(indices(call, Register::GridDim)),
        ("group_dim", Group::Block, []) => Ok(indices(call, Register::BlockDim)),
        ("group_index", Group::Block, []) => Ok(indices(call, Register::BlockIdx)),
        ("thread_index", Group::Block, []) => Ok(indices(call, Register::ThreadIdx)),
        ("sync", Group::Block, []) => Ok(Some(call.native("__syncthreads", &[], result))),
        (name @ ("sync" | "size" | "thread_rank"), Group::Grid | Group::Block, []) => {
            let scope = if matches!(group, Group::Grid) { "grid" } else { "block" };
            Ok(Some(call.native(&format!("hyb::{scope}_{}", name.trim_start_matches("thread_")), &[], result)))
        }
        ("size", Group::Tile(size), []) => Ok(Some(call.b.constant(result, size as u64))),
        (_, Group::Tile(_) | Group::Lanes(_), _) => {
            within_warp(call, group).map_or_else(|| unknown(call, class), |value| Ok(Some(value)))
        }
        _ => unknown(call, class),
    }
}

fn within_warp(call: &mut Call, group: Group) -> Option<Value> {
    let mut args = [&[mask_of(call, group)], &call.args[1..]].concat();
    let shuffle = call.name.strip_prefix("shfl").filter(|way| matches!(*way, "" | "_up" | "_down" | "_xor"));
    let name = match (call.name, shuffle, group, args.len()) {
        ("sync", .., 1) => "__syncwarp".into(),
        ("size", .., 1) => "__popc".into(),
        ("thread_rank", .., 1) => "hyb::group_rank".into(),
        ("any" | "all" | "ballot", .., 2) => format!("hyb::group_{}", call.name),
        (_, Some(way), Group::Tile(size), 3) => {
            args.push(call.b.int(size));
            format!("hyb::shuffle{way}")
        }
        (_, Some(way), _, 3) if way != "_xor" => format!("hyb::group_shuffle{way}"),
        _ => return None,
    };
    Some(call.native(&name, &args, call.result()))
}

fn unknown(call: &Call, class: &str) -> Expansion {
    refuse!(NoBody, "'{}' is not a member of '{class}' that this compiler knows", call.display())
}

/// `value` is a group, or its address.
fn group_of(call: &mut Call, value: Value) -> Option<Group> {
    let (types, b) = (call.types(), &mut *call.b);
    let value = if types.pointee(b.ty(value)).is_some() { b.load(value) } else { value };
    Some(match &*types.upstream_name(b.ty(value))? {
        "grid_group" => Group::Grid,
        "thread_block" => Group::Block,
        "coalesced_group" => Group::Lanes(b.extract(value, 0)),
        "thread_group" => Group::Either(b.extract(value, 0)),
        name => Group::Tile(name.strip_prefix("thread_block_tile_")?.parse().ok()?),
    })
}

fn mask_of(call: &mut Call, group: Group) -> Value {
    match group {
        Group::Grid | Group::Block => call.b.zero(Ty::U32),
        Group::Tile(size) => tile_mask(call, size),
        Group::Lanes(mask) | Group::Either(mask) => mask,
    }
}

fn tile_mask(call: &mut Call, size: i32) -> Value {
    let args = [call.b.zero(Ty::U32), call.b.constant(Ty::U32, size as u64)];
    call.native("hyb::group_tile", &args, Ty::U32)
}

fn indices(call: &mut Call, register: Register) -> Option<Value> {
    let (result, b) = (call.result(), &mut *call.b);
    let axes = [0, 1, 2].map(|axis| b.ins(Op::Register(register, axis), &[], Ty::U32));
    assemble(b, &axes, result)
}
