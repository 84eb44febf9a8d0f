//! Host functions as text for the runtime's machine, which `docs/satellite.md` specifies.
//!
//! Each value has a place in a frame of bytes, which starts with the parameters. An operation reads only as many bytes as
//! its type has, so a field of a struct or the low half of a number needs no instruction: it is a place within a place.

use crate::ir::{Binary, Block, Builtin, Compare, Edge, ExitKind, FuncId, Function, Op, PlanOp, Register, Value};
use crate::ir::{eval, reverse_postorder};
use crate::types::{Field, Ty, Types};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::fmt::{Display, Write};

#[derive(Serialize, PartialEq, Eq, Hash)]
pub struct Routine {
    frame: u32,
    code: String,
}

impl Routine {
    pub fn has_instruction(&self, name: &str) -> bool {
        self.code.split(';').any(|instruction| instruction.split(['.', ' ']).next() == Some(name))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Operand {
    /// An offset in the frame.
    At(u32),
    Constant(u64),
}

impl Display for Operand {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match *self {
            Operand::At(offset) => write!(f, "{offset}"),
            Operand::Constant(bits) => write!(f, "#{}", bits as i64),
        }
    }
}

/// The offsets of values of these types, laid out as a kernel's arguments are, and where they end.
pub fn lay_out(types: &Types, list: impl Iterator<Item = Ty>) -> (Vec<u32>, u32) {
    let mut end = 0;
    (list.map(|ty| types.layout_or_opaque(ty).place_after(&mut end)).collect(), end)
}

/// `None` if the machine lacks one of its operations. A plan can call the kernels in `steps`.
pub fn encode(types: &Types, id_number: &dyn Fn(&Op) -> usize, func: &Function, steps: &[FuncId]) -> Option<Routine> {
    let (offsets, end) = lay_out(types, func.params().iter().map(|&param| func[param].ty));
    let places = func.params().iter().copied().zip(offsets.into_iter().map(Operand::At)).collect();
    let (frame, labels) = (end.next_multiple_of(8), func.blocks.len() as u32);
    let mut encoder = Encoder { types, id_number, func, steps, places, frame, labels, code: String::new() };
    for block in reverse_postorder(func) {
        encoder.block(block)?;
    }
    encoder.code.pop();
    Some(Routine { frame: encoder.frame, code: encoder.code })
}

struct Encoder<'a> {
    types: &'a Types<'a>,
    /// Of a `TypeId` or a `MethodId`.
    id_number: &'a dyn Fn(&Op) -> usize,
    func: &'a Function,
    steps: &'a [FuncId],
    places: FxHashMap<Value, Operand>,
    frame: u32,
    /// How many are taken. A block's label is its number.
    labels: u32,
    code: String,
}

fn typed(name: &str, ty: Ty) -> String {
    let class = if ty.is_float() {
        'f'
    } else if ty.is_signed() {
        'i'
    } else {
        'u'
    };
    format!("{name}.{class}{}", ty.bits())
}

fn binary_name(op: Binary) -> &'static str {
    match op {
        Binary::Add | Binary::AddExact => "add",
        Binary::Sub => "sub",
        Binary::Mul | Binary::MulExact => "mul",
        Binary::Div => "div",
        Binary::Rem => "rem",
        Binary::And => "and",
        Binary::Or => "or",
        Binary::Xor => "xor",
        Binary::Shl => "shl",
        Binary::Shr => "shr",
        Binary::Min => "min",
        Binary::Max => "max",
    }
}

impl Encoder<'_> {
    fn emit(&mut self, name: &str, operands: &[&dyn Display]) {
        self.code += name;
        operands.iter().for_each(|operand| _ = write!(self.code, " {operand}"));
        self.code.push(';');
    }

    /// A result takes whole words, since an operation writes eight bytes.
    fn reserve(&mut self, bytes: u32) -> u32 {
        let offset = self.frame;
        self.frame += bytes.next_multiple_of(8);
        offset
    }

    fn compute(&mut self, name: &str, operands: &[&dyn Display]) -> Operand {
        let result = self.reserve(8);
        self.emit(name, &[&[&result as &dyn Display], operands].concat());
        Operand::At(result)
    }

    fn size(&self, value: Value) -> u32 {
        self.types.size(self.func[value].ty)
    }

    fn operand(&mut self, value: Value) -> Option<Operand> {
        match self.func[value].op {
            Op::Const(bits) => Some(Operand::Constant(bits)),
            ref id @ (Op::TypeId(_) | Op::MethodId(..)) => Some(Operand::Constant((self.id_number)(id) as u64)),
            Op::Param if !self.places.contains_key(&value) => {
                let place = Operand::At(self.reserve(self.size(value)));
                self.places.insert(value, place);
                Some(place)
            }
            _ => self.places.get(&value).copied(),
        }
    }

    fn copy(&mut self, to: impl Display, from: Operand, bytes: u32) {
        match from {
            Operand::Constant(_) if bytes > 8 => self.emit("clear", &[&to, &bytes]),
            _ => self.emit("copy", &[&to, &from, &bytes]),
        }
    }

    fn gather(&mut self, values: &[Value], (offsets, end): (Vec<u32>, u32)) -> Option<u32> {
        let start = self.reserve(end);
        for (&value, offset) in values.iter().zip(offsets) {
            let from = self.operand(value)?;
            self.copy(start + offset, from, self.size(value));
        }
        Some(start)
    }

    fn widened(&mut self, value: Value) -> Option<Operand> {
        let (operand, ty) = (self.operand(value)?, self.func[value].ty);
        let is_wide = ty.bits() == 64 || matches!(operand, Operand::Constant(_));
        Some(if is_wide { operand } else { self.compute(&typed("extend", ty), &[&operand]) })
    }

    fn block(&mut self, block: Block) -> Option<()> {
        let func = self.func;
        if block != Block::ENTRY {
            let kept = self.code.strip_suffix(&format!("jump {};", block.0)).map_or(self.code.len(), str::len);
            self.code.truncate(kept);
            self.emit("label", &[&block.0]);
        }
        for &inst in &func[block].insts {
            let place = self.instruction(inst)?;
            self.places.insert(inst, place);
        }
        let exit = &func[block].exit;
        let value = exit.value.map_or(Some(Operand::Constant(0)), |value| self.operand(value))?;
        let conditions = match &exit.kind {
            ExitKind::Return | ExitKind::Unreachable => {
                self.emit("return", &[&value]);
                return Some(());
            }
            ExitKind::Jump => Vec::new(),
            ExitKind::Branch if exit.edges[1].args.is_empty() => {
                self.emit("unless", &[&value, &exit.edges[1].to.0]);
                return self.follow(&exit.edges[0]);
            }
            ExitKind::Branch => vec![value],
            ExitKind::Switch(cases) => {
                let name = typed("eq", func[exit.value?].ty);
                cases.iter().map(|&case| self.compute(&name, &[&value, &Operand::Constant(case)])).collect()
            }
        };
        for (condition, edge) in conditions.iter().zip(&exit.edges) {
            let otherwise = self.labels;
            self.labels += 1;
            self.emit("unless", &[condition, &otherwise]);
            self.follow(edge)?;
            self.emit("label", &[&otherwise]);
        }
        self.follow(exit.edges.last()?)
    }

    /// One argument may lie in the parameter that another replaces, so several are first set aside.
    fn follow(&mut self, edge: &Edge) -> Option<()> {
        let mut moves = Vec::new();
        for (&param, &arg) in self.func[edge.to].params.iter().zip(&edge.args) {
            moves.push((self.operand(param)?, self.operand(arg)?, self.size(param)));
        }
        moves.retain(|(to, from, _)| to != from);
        if moves.len() > 1 {
            for (_, from, bytes) in moves.iter_mut().filter(|(_, from, _)| matches!(from, Operand::At(_))) {
                let aside = self.reserve(*bytes);
                self.copy(aside, std::mem::replace(from, Operand::At(aside)), *bytes);
            }
        }
        moves.into_iter().for_each(|(to, from, bytes)| self.copy(to, from, bytes));
        self.emit("jump", &[&edge.to.0]);
        Some(())
    }

    fn instruction(&mut self, inst: Value) -> Option<Operand> {
        let (func, types) = (self.func, self.types);
        let (args, ty) = (&func[inst].args[..], func[inst].ty);
        let operands = args.iter().map(|&arg| self.operand(arg)).collect::<Option<Vec<_>>>()?;
        let of = args.first().map_or(ty, |&first| func[first].ty);
        let mut binary = |name: &str, a: Operand, b: Operand| self.compute(&typed(name, of), &[&a, &b]);
        Some(match (&func[inst].op, &operands[..]) {
            (Op::Binary(op), &[a, b]) => binary(binary_name(*op), a, b),
            (Op::Overflows(op), &[a, b]) => binary(&format!("{}_overflows", binary_name(*op)), a, b),
            (Op::Compare(Compare::Eq), &[a, b]) => binary("eq", a, b),
            (Op::Compare(Compare::Ne), &[a, b]) => binary("ne", a, b),
            (Op::Compare(Compare::Lt), &[a, b]) | (Op::Compare(Compare::Gt), &[b, a]) => binary("lt", a, b),
            (Op::Compare(Compare::Le), &[a, b]) | (Op::Compare(Compare::Ge), &[b, a]) => binary("le", a, b),
            (Op::Not, &[a]) => binary("xor", a, Operand::Constant(if ty == Ty::BOOL { 1 } else { u64::MAX })),
            (Op::Negate, &[a]) if ty.is_float() => {
                self.compute("xor.u64", &[&a, &Operand::Constant(1 << (ty.bits() - 1))])
            }
            (Op::Negate, &[a]) => binary("sub", Operand::Constant(0), a),
            (op, &[a, b]) if op.builtin() == Some(Builtin::Min) && ty.is_integer() => binary("min", a, b),
            (op, &[a, b]) if op.builtin() == Some(Builtin::Max) && ty.is_integer() => binary("max", a, b),
            (Op::Bitcast, &[a]) => reinterpreted(a, ty),
            (Op::Convert, &[a]) => self.convert(a, of, ty),
            (Op::Select, &[condition, a, b]) => {
                let result = self.reserve(self.size(inst));
                for word in (0..self.size(inst)).step_by(8) {
                    self.emit("select", &[&(result + word), &condition, &within(a, word), &within(b, word)]);
                }
                Operand::At(result)
            }
            (Op::Aggregate, _) => {
                let layout = types.layout_or_opaque(ty);
                let offsets = layout.fields.iter().map(|field| field.offset).collect();
                Operand::At(self.gather(args, (offsets, layout.size))?)
            }
            (&Op::Extract(index), &[whole]) => within(whole, types.field(Field { owner: of, index }).offset),
            (&Op::FieldAddress(field), &[base]) => {
                binary("add", base, Operand::Constant(types.field(field).offset.into()))
            }
            (Op::Index, &[base, _]) => {
                let (index, size) = (self.widened(args[1])?, types.size(types.pointee(ty)?));
                let bytes = self.compute("mul.u64", &[&index, &Operand::Constant(size.into())]);
                self.compute("add.u64", &[&base, &bytes])
            }
            (Op::Subscripts, _) => {
                let mut position = self.widened(args[0])?;
                for pair in args[1..].chunks(2) {
                    let (length, subscript) = (self.widened(pair[0])?, self.widened(pair[1])?);
                    let rows = self.compute("mul.i64", &[&position, &length]);
                    position = self.compute("add.i64", &[&rows, &subscript]);
                }
                position
            }
            (Op::Register(Register::GridDim, axis), _) => self.compute("geometry", &[axis]),
            (Op::Register(Register::BlockDim, axis), _) => self.compute("geometry", &[&(3 + axis)]),
            _ => self.request(inst)?,
        })
    }

    fn convert(&mut self, value: Operand, from: Ty, to: Ty) -> Operand {
        match (from.is_float(), to.is_float()) {
            (_, true) => self.compute(&typed(if to == Ty::F32 { "to_float" } else { "to_double" }, from), &[&value]),
            (true, false) if to.bits() == 64 => {
                self.compute(&typed(if to.is_signed() { "to_long" } else { "to_ulong" }, from), &[&value])
            }
            (true, false) => {
                let (wide, (least, greatest)) = (self.convert(value, from, Ty::I64), eval::range(to));
                let raised = self.compute("max.i64", &[&wide, &Operand::Constant(least as u64)]);
                self.compute("min.i64", &[&raised, &Operand::Constant(greatest as u64)])
            }
            (false, false) if to.bits() <= from.bits() => reinterpreted(value, to),
            (false, false) => self.compute(&typed("extend", from), &[&value]),
        }
    }

    /// What only a plan does.
    fn request(&mut self, inst: Value) -> Option<Operand> {
        let (func, args) = (self.func, &self.func[inst].args[..]);
        Some(match &func[inst].op {
            Op::Call(callee) => {
                let step = self.steps.iter().position(|step| step == callee)?;
                let block = self.gather(args, lay_out(self.types, args.iter().map(|&arg| func[arg].ty)))?;
                self.emit("launch", &[&step, &block]);
                Operand::Constant(0)
            }
            Op::Load(_) if args.len() == 1 => {
                let (result, address) = (self.reserve(self.size(inst)), self.operand(args[0])?);
                self.emit("load", &[&result, &address, &self.size(inst)]);
                Operand::At(result)
            }
            op => match op.builtin()? {
                Builtin::Plan(PlanOp::Decision) => self.compute("decision", &[]),
                Builtin::Plan(PlanOp::HasEnded) => self.compute("has_ended", &[]),
                Builtin::Plan(PlanOp::Scratch) => {
                    let words = args.iter().map(|&arg| self.widened(arg)).collect::<Option<Vec<_>>>()?;
                    let start = self.reserve(8 * words.len() as u32);
                    words.iter().zip((start..).step_by(8)).for_each(|(&word, to)| self.copy(to, word, 8));
                    // The live pointers follow the site, the size and whether to zero.
                    self.compute("scratch", &[&start, &(words.len() - 3)])
                }
                _ => return None,
            },
        })
    }
}

/// The part of a value from some offset on. A constant that has parts is all zeros.
fn within(whole: Operand, offset: u32) -> Operand {
    match whole {
        Operand::At(start) => Operand::At(start + offset),
        constant => constant,
    }
}

fn reinterpreted(value: Operand, ty: Ty) -> Operand {
    match value {
        Operand::Constant(bits) => Operand::Constant(eval::normalize(ty, bits)),
        place => place,
    }
}
