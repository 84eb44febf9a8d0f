//! Merges the parameters of a block that always have the same value.

use crate::ir::{Function, Module, Value};
use rustc_hash::FxHashMap;

/// Assumes that all of a type are equal, and tells them apart until what the edges pass agrees with that. So it sees
/// through a swap, where each of two pairs is equal only if the other is.
pub fn merge_equal_params(module: &Module, func: &mut Function) {
    let incoming = super::simplify::incoming(func);
    let params = func.block_ids().skip(1).flat_map(|block| (0..func[block].params.len()).map(move |at| (block, at)));
    let params: Vec<_> = params.map(|(block, at)| (func[block].params[at], block, at)).collect();
    let mut leaders: Option<FxHashMap<Value, Value>> = None;
    loop {
        let mut known = FxHashMap::default();
        let lead = |&(param, block, at): &(Value, crate::ir::Block, usize)| {
            let passed = incoming[block.index()].iter().filter_map(|&(from, edge)| {
                let arg = func[from].exit.edges[edge as usize].args[at];
                Some(leaders.as_ref()?.get(&arg).copied().unwrap_or(arg))
            });
            (param, *known.entry((block, func[param].ty, Vec::from_iter(passed))).or_insert(param))
        };
        let finer = Some(params.iter().map(lead).collect());
        if std::mem::replace(&mut leaders, finer) == leaders {
            break;
        }
    }
    let leaders = leaders.expect("there was a round");
    params.iter().for_each(|(param, ..)| func.replace(*param, leaders[param]));
    func.apply_replacements();
    super::simplify(module, func);
}
