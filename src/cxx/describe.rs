//! Names for the values that the author gave none: after where one came from, what it is for, or how it is computed.
//!
//! A description is only ever printed. Whether a value gets a variable at all depends on the author's names alone.

use crate::intrinsics::identifiers;
use crate::ir::{Binary, Builtin, Compare, ExitKind, FuncId, Function, MathFn, Module, NativeForm, Op, Value};
use crate::types::{SourceName, Ty, TyKind, plain_field_name};

/// How many operations away a name is looked for.
const REACH: u32 = 4;
/// A name that spells out its operands gives way to a plain one beyond this length.
const MAX_SPELLED: usize = 24;

#[derive(Clone, Copy)]
enum Use {
    /// With its position among the operands.
    Operand(Value, usize),
    /// Passed to a block's parameter.
    Param(Value),
    Returned,
}

pub struct Describer<'a> {
    module: &'a Module<'a>,
    func: &'a Function,
    uses: Vec<Vec<Use>>,
    /// What is passed to each block parameter.
    sources: Vec<Vec<Value>>,
}

impl<'a> Describer<'a> {
    pub fn new(module: &'a Module<'a>, func: &'a Function) -> Describer<'a> {
        let (mut uses, mut sources) = (vec![Vec::new(); func.values.len()], vec![Vec::new(); func.values.len()]);
        for block in &func.blocks {
            for &inst in &block.insts {
                for (position, arg) in func[inst].args.iter().enumerate() {
                    uses[arg.index()].push(Use::Operand(inst, position));
                }
            }
            for (&arg, &param) in block.exit.edges.iter().flat_map(|edge| edge.args.iter().zip(&func[edge.to].params)) {
                uses[arg.index()].push(Use::Param(param));
                sources[param.index()].push(arg);
            }
            if let (ExitKind::Return, Some(value)) = (&block.exit.kind, block.exit.value) {
                uses[value.index()].push(Use::Returned);
            }
        }
        // Only the first few are looked at, which keeps the search short in a huge function.
        uses.iter_mut().for_each(|uses| uses.truncate(REACH as usize));
        sources.iter_mut().for_each(|sources| sources.truncate(REACH as usize));
        Describer { module, func, uses, sources }
    }

    /// For the variable that holds these values.
    pub fn describe(&self, values: &[Value]) -> String {
        let first = |name: &dyn Fn(Value) -> Option<String>| values.iter().find_map(|&value| name(value));
        first(&|value| self.func[value].part_name.as_deref().map(String::from))
            .or_else(|| first(&|value| self.counter(value)))
            .or_else(|| self.origin(values[0], REACH))
            .or_else(|| first(&|value| self.purpose(value, REACH)))
            .or_else(|| first(&|value| self.computation(value)))
            .unwrap_or_else(|| self.kind_of(values[0]))
    }

    /// What to call a value inside another's name. A conversion changes nothing that a reader cares about there.
    fn mention(&self, value: Value, reach: u32) -> Option<String> {
        let data = &self.func[value];
        match (data.name.as_ref().or(data.part_name.as_ref()), &data.op) {
            (Some(name), _) => Some(name.to_string()),
            _ if reach == 0 => None,
            (_, Op::Convert) => self.mention(data.args[0], reach - 1),
            (_, Op::FieldAddress(_) | Op::Index) => self.place(value, reach - 1),
            _ => self.origin(value, reach - 1),
        }
    }

    /// The same, or the digits of a small number.
    fn operand(&self, value: Value) -> Option<String> {
        match self.func.bits(value) {
            Some(bits) => (self.func[value].ty.is_integer() && bits < 10_000).then(|| bits.to_string()),
            None => self.mention(value, REACH),
        }
    }

    /// After the field, the element or the call that gave it.
    fn origin(&self, value: Value, reach: u32) -> Option<String> {
        let data = &self.func[value];
        match &data.op {
            Op::Load(_) => self.place(data.args[0], reach),
            &Op::Extract(index) => Some(self.field(data.args[0], self.func[data.args[0]].ty, index, reach)),
            &Op::Call(callee) => Some(self.result_of(callee)),
            &Op::Global(id) => Some(self.module.global(id).name.to_string()),
            &Op::Register(register, axis) => Some(format!("{}_{}", register.name(), ["x", "y", "z"][axis as usize])),
            _ => None,
        }
    }

    /// What is at an address.
    fn place(&self, address: Value, reach: u32) -> Option<String> {
        let data = &self.func[address];
        match &data.op {
            Op::FieldAddress(field) => Some(self.field(data.args[0], field.owner, field.index, reach)),
            Op::Index => {
                // An element is named after its array, and not after the pointer inside that.
                let base = &self.func[data.args[0]];
                let is_array = base.op == Op::Extract(0) && self.is_array(base.args[0]);
                let array = self.mention(if is_array { base.args[0] } else { data.args[0] }, reach)?;
                let index = self.func.bits(data.args[1]).and_then(|_| self.operand(data.args[1]));
                let index = index.map(|digits| format!("at_{digits}")).or_else(|| self.mention(data.args[1], 0));
                Some(format!("{array}_{}", index.as_deref().unwrap_or("item")))
            }
            Op::Slot(2..) => Some(format!("{}_at_0", self.mention(address, reach)?)),
            _ => Some(format!("{}_value", self.mention(address, reach)?)),
        }
    }

    fn is_array(&self, value: Value) -> bool {
        self.module.types.as_array(self.func[value].ty).is_some()
    }

    fn field(&self, whole: Value, owner: Ty, index: u32, reach: u32) -> String {
        let (types, layout) = (self.module.types, self.module.types.layout_or_opaque(owner));
        let field = plain_field_name(&layout.fields[index as usize].name);
        // A captured variable keeps its own name.
        let is_captured = types.is_generated(types.class_of_image(owner).unwrap_or(owner));
        let helps = |whole: &String| !is_captured && whole != "self" && whole.len() + field.len() < MAX_SPELLED;
        match self.mention(whole, reach).filter(helps) {
            Some(whole) => format!("{whole}_{field}"),
            None => lower_first(field),
        }
    }

    fn result_of(&self, callee: FuncId) -> String {
        let (types, method) = (self.module.types, self.module.function(callee).method);
        let name = types.method_name(method);
        let member = name.rsplit('.').next().unwrap_or(&name);
        match (member.strip_prefix("get_"), types.source_name(method)) {
            (Some(property), _) => lower_first(property),
            (_, SourceName::Lambda { .. }) => "lambda_result".into(),
            _ if member.starts_with('<') => "result".into(),
            _ => format!("{}_result", lower_first(member.trim_start_matches("op_"))),
        }
    }

    /// A loop's variable that goes up in steps.
    fn counter(&self, value: Value) -> Option<String> {
        let is_step = |&source: &Value| {
            let data = &self.func[source];
            matches!(data.op, Op::Binary(Binary::Add | Binary::AddExact))
                && data.args[0] == value
                && self.func.bits(data.args[1]).is_some()
        };
        (self.func[value].ty.is_integer() && self.sources[value.index()].iter().any(is_step)).then(|| "index".into())
    }

    /// After the first use that says what it is for.
    fn purpose(&self, value: Value, reach: u32) -> Option<String> {
        let reach = reach.checked_sub(1)?;
        self.uses[value.index()].iter().find_map(|&found| match found {
            Use::Returned => Some("result".into()),
            Use::Param(param) => self.mention(param, 0).map(|name| format!("next_{name}")),
            Use::Operand(user, position) => self.purpose_in(user, position, reach),
        })
    }

    fn purpose_in(&self, user: Value, position: usize, reach: u32) -> Option<String> {
        let data = &self.func[user];
        match (&data.op, position) {
            (Op::Convert, _) => match &data.name {
                Some(name) if self.is_wider(data.args[0], user) => Some(format!("{name}_wide")),
                _ => self.purpose(user, reach),
            },
            (Op::Store(_), 1) => Some(format!("new_{}", self.place(data.args[0], reach)?)),
            (Op::Index, 1) => Some("position".into()),
            (Op::Aggregate, _) => Some(self.field(user, data.ty, position as u32, 0)),
            (&Op::Call(callee), _) => {
                let callee = self.module.function(callee);
                callee[callee.params()[position]].name.as_deref().filter(|&name| name != "self").map(String::from)
            }
            (Op::Compare(Compare::Lt), 1) if self.is_loop_variable(data.args[0]) => {
                Some(self.mention(data.args[0], 0).map_or("end".into(), |counter| format!("{counter}_end")))
            }
            _ => None,
        }
    }

    fn is_wider(&self, value: Value, other: Value) -> bool {
        let (ty, other) = (self.func[value].ty, self.func[other].ty);
        ty.is_integer() && other.is_integer() && ty.bits() > other.bits()
    }

    fn is_loop_variable(&self, value: Value) -> bool {
        self.sources[value.index()].iter().any(|&source| self.func[source].args.first() == Some(&value))
    }

    /// After the operation that computes it.
    fn computation(&self, value: Value) -> Option<String> {
        let data = &self.func[value];
        let first = || self.mention(*data.args.first()?, REACH);
        let spelled = |link: &str, otherwise: &str| {
            let name = first().zip(self.operand(data.args[1])).map(|(left, right)| format!("{left}_{link}_{right}"));
            name.filter(|name| name.len() <= MAX_SPELLED).unwrap_or_else(|| otherwise.into())
        };
        Some(match &data.op {
            Op::Binary(_) if data.ty == Ty::BOOL => "condition".into(),
            Op::Binary(Binary::Add | Binary::AddExact) => spelled("plus", "sum"),
            Op::Binary(Binary::Sub) => spelled("minus", "difference"),
            Op::Binary(Binary::Mul | Binary::MulExact) => spelled("times", "product"),
            Op::Binary(Binary::Div) => spelled("over", "quotient"),
            Op::Binary(Binary::Rem) => spelled("mod", "modulo"),
            Op::Binary(Binary::Shl | Binary::Shr) => "shifted".into(),
            Op::Binary(Binary::And) => "masked".into(),
            Op::Binary(Binary::Or | Binary::Xor) => "bits".into(),
            Op::Binary(Binary::Min) => spelled("at_most", "least"),
            Op::Binary(Binary::Max) => spelled("at_least", "greatest"),
            Op::Compare(op) => {
                let words = ["is_equal", "differs", "is_less", "is_at_most", "is_greater", "is_at_least"][*op as usize];
                first().map_or(words.into(), |name| format!("{name}_{words}"))
            }
            Op::Overflows(_) => "overflows".into(),
            Op::Negate => first().map_or("negated".into(), |name| format!("minus_{name}")),
            Op::Not => first().map_or("inverted".into(), |name| format!("not_{name}")),
            Op::Convert => match first() {
                Some(name) if self.is_wider(value, data.args[0]) => format!("{name}_wide"),
                Some(name) => format!("{name}_as_{}", self.type_word(data.ty)),
                None => self.computation(data.args[0])?,
            },
            Op::Bitcast if data.ty.is_integer() => first().map_or("bits".into(), |name| format!("{name}_bits")),
            Op::Select => self.choice(value).into(),
            Op::FieldAddress(_) | Op::Index => format!("{}_address", self.place(value, REACH)?),
            Op::Native(native) => match native.builtin {
                Some(Builtin::Min) => "least".into(),
                Some(Builtin::Max) => "greatest".into(),
                Some(Builtin::Math(MathFn::Sqrt)) => "root".into(),
                Some(Builtin::Math(MathFn::Abs)) => "magnitude".into(),
                Some(Builtin::Atomic(_)) => "atomic_result".into(),
                Some(Builtin::SharedAddress) => "shared_items".into(),
                _ if native.form == NativeForm::Ptx => "ptx_result".into(),
                _ => format!("{}_result", identifiers(&native.name).last()?.trim_matches('_')),
            },
            _ => return None,
        })
    }

    fn choice(&self, select: Value) -> &'static str {
        let (test, arms) = (&self.func[self.func[select].args[0]], &self.func[select].args[1..]);
        let first_is_less = match test.op {
            Op::Compare(Compare::Lt | Compare::Le) => true,
            Op::Compare(Compare::Gt | Compare::Ge) => false,
            _ => return "chosen",
        };
        let is_in_order = test.args[..] == *arms;
        match is_in_order || test.args[..] == [arms[1], arms[0]] {
            true if is_in_order == first_is_less => "least",
            true => "greatest",
            false => "chosen",
        }
    }

    /// The last resort: after its type.
    fn kind_of(&self, value: Value) -> String {
        let data = &self.func[value];
        let ty = match data.op {
            Op::Slot(2..) => return "buffer".into(),
            Op::Slot(_) => self.module.types.pointee(data.ty).expect("a slot is an address"),
            _ if self.func.params().contains(&value) => return "argument".into(),
            _ => data.ty,
        };
        match ty.primitive() {
            Some(_) if ty == Ty::BOOL => "condition".into(),
            Some(_) if data.op == Op::Param => "chosen".into(),
            Some(_) => "number".into(),
            // A variable cannot have the very name of its type, such as `float2`.
            None if self.type_word(ty) == self.module.types.display(ty) => self.type_word(ty) + "_value",
            None => self.type_word(ty),
        }
    }

    fn type_word(&self, ty: Ty) -> String {
        let types = self.module.types;
        let class =
            types.pointee(ty).and_then(|image| types.class_of_image(image)).or(types.class_of_image(ty)).unwrap_or(ty);
        match types.kind(class) {
            TyKind::Array(..) => "items".into(),
            TyKind::Pointer(_) => "pointer".into(),
            TyKind::Named(..) if types.is_generated(class) => "state".into(),
            TyKind::Named(def, _) => {
                let name = types.assembly(def).type_def(def.row()).name.to_owned();
                lower_first(name.split('`').next().unwrap_or(&name))
            }
            _ => types.display(class),
        }
    }
}

fn lower_first(name: &str) -> String {
    let mut name = name.to_owned();
    name.get_mut(..1).into_iter().for_each(str::make_ascii_lowercase);
    name
}
