//! The IR as text, for people who work on the compiler.

use super::{Function, Module, Op, Value};
use std::fmt::Write;

impl Function {
    pub fn display(&self, module: &Module) -> String {
        let types = module.types;
        let operand = |value: Value| match &self[value].op {
            Op::Const(bits) => format!("{}:{}", *bits as i64, types.display(self[value].ty)),
            Op::Slot(count) => format!("slot{}:{}x{count}", value.0, types.display(self[value].ty)),
            Op::TypeId(ty) => format!("typeof({})", types.display(*ty)),
            Op::MethodId(method, _) => format!("&{}", types.display_method(*method)),
            Op::Static(field) => format!("&{}", types.display_field(*field)),
            op if op.floats() => format!("{op:?}"),
            _ => format!("v{}", value.0),
        };
        let list = |values: &[Value]| values.iter().map(|&value| operand(value)).collect::<Vec<_>>().join(", ");
        let define = |value: Value| {
            let name = self[value].name.as_ref().map(|name| format!(" '{name}'")).unwrap_or_default();
            format!("v{}{name}: {}", value.0, types.display(self[value].ty))
        };
        let mut text = format!("{}{}\n", types.display_method(self.method), self.role.suffix());
        for block in self.block_ids() {
            let params: Vec<_> = self[block].params.iter().map(|&param| define(param)).collect();
            _ = writeln!(text, "b{}({}):", block.0, params.join(", "));
            for &inst in &self[block].insts {
                let op = match &self[inst].op {
                    Op::Call(id) if module.method(*id).is_some() => {
                        module.method(*id).map(|method| types.display_method(method))
                    }
                    Op::CallVirtual(method) => Some(format!("virtual {}", types.display_method(*method))),
                    Op::Native(native) => Some(native.name.to_string()),
                    Op::FieldAddress(field) => Some(format!("&.{}", types.field(*field).name)),
                    Op::Fault(fault) => Some(format!("Fault {}", types.display(fault.exception))),
                    op => Some(format!("{op:?}")),
                };
                _ = writeln!(text, "    {} = {} {}", define(inst), op.unwrap_or_default(), list(&self[inst].args));
            }
            let exit = &self[block].exit;
            let edges: Vec<_> = exit.edges.iter().map(|edge| format!("b{}({})", edge.to.0, list(&edge.args))).collect();
            _ = writeln!(text, "    {:?} {} {}", exit.kind, list(exit.value.as_slice()), edges.join(" "));
        }
        text
    }
}
