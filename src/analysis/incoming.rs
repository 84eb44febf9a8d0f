//! What flows into each parameter, for the analyses that follow a value backwards.

use crate::ir::{Block, FuncId, Module, Value};
use rustc_hash::FxHashMap;

/// A value, with the function that it belongs to.
pub type Located = (FuncId, Value);

#[derive(Clone, Copy)]
pub struct Caller {
    pub func: FuncId,
    pub block: Block,
    pub inst: Value,
}

#[derive(Default)]
pub struct Incoming {
    passed: FxHashMap<Located, Vec<Located>>,
    callers: FxHashMap<FuncId, Vec<Caller>>,
}

impl Incoming {
    pub fn new(module: &Module, functions: &[FuncId]) -> Incoming {
        let mut incoming = Incoming::default();
        for &id in functions {
            let func = module.function(id);
            for block in func.block_ids() {
                for edge in &func[block].exit.edges {
                    incoming.pass(id, &edge.args, id, &func[edge.to].params);
                }
                for &inst in &func[block].insts {
                    for &callee in func[inst].op.callees() {
                        incoming.callers.entry(callee).or_default().push(Caller { func: id, block, inst });
                    }
                    if let Some((callee, first_operand, first_param)) = func[inst].op.binding() {
                        let target = module.function(callee);
                        incoming.pass(id, &func[inst].args[first_operand..], callee, &target.params()[first_param..]);
                    }
                }
            }
        }
        incoming
    }

    fn pass(&mut self, from: FuncId, args: &[Value], to: FuncId, params: &[Value]) {
        for (&arg, &param) in args.iter().zip(params) {
            self.passed.entry((to, param)).or_default().push((from, arg));
        }
    }

    /// The values that edges pass to a block's parameter, or calls to a function's.
    pub fn to(&self, param: Located) -> &[Located] {
        self.passed.get(&param).map_or(&[], Vec::as_slice)
    }

    pub fn callers(&self, id: FuncId) -> &[Caller] {
        self.callers.get(&id).map_or(&[], Vec::as_slice)
    }
}
