//! The IR as text, for people who work on the compiler. `docs/compiler.md` shows how to read it.

use super::{Access, Binary, ExitKind, FuncId, Function, Graph, Module, Op, Value, eval};
use crate::types::Ty;
use std::fmt::Write;

impl Module<'_> {
    /// A function's name with its number, which tells apart the functions of one method.
    pub fn display_function(&self, id: FuncId) -> String {
        let name = match (self.body(id), self.method(id)) {
            (Some(func), _) => func.display_name(self),
            (None, method) => method.map_or(String::new(), |method| self.types.display_method(method)),
        };
        format!("{name}#{}", id.0)
    }
}

impl Function {
    fn display_name(&self, module: &Module) -> String {
        self.label.clone().unwrap_or_else(|| module.types.display_method(self.method) + self.role.suffix())
    }

    pub fn display(&self, module: &Module) -> String {
        format!("function {}\n{}", self.display_name(module), self.display_blocks(module))
    }

    /// Each instruction is one line: its value and type, if it has one, and then a word for its operation.
    pub fn display_blocks(&self, module: &Module) -> String {
        let (printer, graph, mut text) = (Printer { module, func: self }, Graph::new(self), String::new());
        for &block in &graph.order {
            let params: Vec<_> = self[block].params.iter().map(|&param| printer.definition(param)).collect();
            let kind = graph.is_loop_header(block).then(|| format!(" loop.{}", lowercase(self[block].loop_kind)));
            _ = writeln!(text, "b{}({}):{}", block.0, params.join(", "), kind.unwrap_or_default());
            for &inst in &self[block].insts {
                let result = (self[inst].ty != Ty::VOID).then(|| printer.definition(inst) + " = ");
                _ = writeln!(text, "    {}{}", result.unwrap_or_default(), printer.operation(inst).trim_end());
            }
            let exit = &self[block].exit;
            let word = match &exit.kind {
                ExitKind::Switch(cases) => format!("switch {cases:?}"),
                kind => lowercase(kind),
            };
            let edges = exit.edges.iter().map(|edge| format!("b{}({})", edge.to.0, printer.list(&edge.args)));
            let operands: Vec<_> = exit.value.map(|value| printer.operand(value)).into_iter().chain(edges).collect();
            _ = writeln!(text, "    {}", format!("{word} {}", operands.join(", ")).trim_end());
        }
        text
    }
}

fn lowercase(variant: impl std::fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

struct Printer<'a> {
    module: &'a Module<'a>,
    func: &'a Function,
}

impl Printer<'_> {
    fn name(&self, value: Value, unnamed: &str) -> String {
        self.func[value].name.as_ref().map_or(format!("{unnamed}{}", value.0), |name| format!("{name}.{}", value.0))
    }

    fn definition(&self, value: Value) -> String {
        format!("{}: {}", self.name(value, "v"), self.module.types.display(self.func[value].ty))
    }

    fn operand(&self, value: Value) -> String {
        let (types, ty) = (self.module.types, self.func[value].ty);
        match &self.func[value].op {
            Op::Const(bits) if ty.is_float() => format!("{:?}", eval::to_float(ty, *bits)),
            Op::Const(bits) if ty == Ty::BOOL => (*bits != 0).to_string(),
            Op::Const(bits) if ty.is_integer() => eval::to_integer(ty, *bits).to_string(),
            Op::Const(_) => "default".into(),
            Op::Slot(_) => format!("&{}", self.name(value, "slot")),
            Op::Global(id) => format!("&{}#{}", self.module.global(*id).name, id.0),
            Op::TypeId(ty) => format!("typeof({})", types.display(*ty)),
            Op::MethodId(method, _) => format!("&{}", types.display_method(*method)),
            Op::Static(field) | Op::FieldHandle(field) => format!("&{}", types.display_field(*field)),
            _ => self.name(value, "v"),
        }
    }

    fn list(&self, values: &[Value]) -> String {
        values.iter().map(|&value| self.operand(value)).collect::<Vec<_>>().join(", ")
    }

    fn operation(&self, inst: Value) -> String {
        let (module, types, data) = (self.module, self.module.types, &self.func[inst]);
        let head = match &data.op {
            Op::Parallel(nest) => {
                let range = |&[from, to]: &[Value; 2]| format!("[{}, {})", self.operand(from), self.operand(to));
                let ranges: Vec<_> = nest.ranges(&data.args).iter().map(range).collect();
                let captures = nest.captures(&data.args);
                let sums =
                    nest.reductions.iter().map(|sum| format!(" reduction {}", self.operand(captures[sum.capture])));
                let (body, captures) = (module.display_function(nest.body), self.list(captures));
                return format!(
                    "parallel.{}d {} {body}({captures}){}",
                    ranges.len(),
                    ranges.join(" "),
                    String::from_iter(sums)
                );
            }
            Op::Binary(Binary::AddExact) => "add.exact".into(),
            Op::Binary(Binary::MulExact) => "mul.exact".into(),
            Op::Binary(op) => lowercase(op),
            Op::Compare(op) => lowercase(op),
            Op::Overflows(op) => format!("overflows.{}", lowercase(op)),
            Op::Extract(index) => format!("extract {index} of"),
            Op::FieldAddress(field) => format!("field {} of", types.field(*field).name),
            Op::Register(register, axis) => format!("{}.{}", register.name(), ["x", "y", "z"][usize::from(*axis)]),
            Op::IsInstance(class) => format!("is {}", types.display(*class)),
            Op::Load(Access::Plain) => "load".into(),
            Op::Store(Access::Plain) => "store".into(),
            Op::Load(access) => format!("load.{}", lowercase(access)),
            Op::Store(access) => format!("store.{}", lowercase(access)),
            Op::AllocateShared(_) => "allocate.shared".into(),
            Op::Call(callee) => format!("call {}", module.display_function(*callee)),
            Op::Lambda(callee) => format!("lambda {}", module.display_function(*callee)),
            Op::CallVirtual(method) => format!("call.virtual {}", types.display_method(*method)),
            Op::CallDelegate => "call.delegate".into(),
            Op::Native(native) => {
                let functions = native.functions.iter().map(|&id| format!(" {}", module.display_function(id)));
                format!("native {}{}", native.name, String::from_iter(functions))
            }
            Op::Fault(fault) => format!("fault {} if", types.display(fault.exception)),
            Op::Record(fault) => format!("record {}", types.display(fault.exception)),
            Op::Exception { constructor, .. } => format!("exception {}", types.display(constructor.owner)),
            Op::Site(fault) => format!("site {}", types.display(fault.exception)),
            Op::Describe(_) => "describe".into(),
            Op::Under(_) => "under".into(),
            Op::Initialize(class) => format!("initialize {}", types.display(*class)),
            Op::Text(_) => "text".into(),
            Op::Print(_) => "print".into(),
            Op::Unsupported(problem) => format!("unsupported {:?}", problem.message),
            Op::Unrepresentable(problem) => format!("unrepresentable {:?}", problem.message),
            op => lowercase(op),
        };
        format!("{head} {}", self.list(&data.args))
    }
}
