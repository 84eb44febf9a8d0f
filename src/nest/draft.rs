//! A parallel operation, taken out of its function to be changed.

use crate::analysis::{is_computable, summarize};
use crate::ir::{Binary, Block, Builder, Dim, FuncId, Function, Module, Name, Nest, Op, Reduction, Value, verify};
use crate::opt::{self, Recomputer};
use crate::types::Ty;

/// `ranges` and `captures` are values of the parent, the function that has the operation.
#[derive(Clone)]
pub struct Draft {
    pub body: Function,
    pub dims: Vec<Dim>,
    pub ranges: Vec<[Value; 2]>,
    pub captures: Vec<Value>,
    pub reductions: Vec<Reduction>,
    /// A condition of the parent on which this runs, and what runs if it is false.
    pub otherwise: Option<(Value, Box<Draft>)>,
}

/// Offers each parallel operation to `change`, with a builder before it. A draft is kept if that gives true.
pub fn rewrite_nests(
    module: &Module,
    func: &mut Function,
    mut change: impl FnMut(&mut Builder, &mut Draft) -> bool,
) -> bool {
    let changed = Builder::rewrite(module, func, |b, inst| {
        let Op::Parallel(nest) = &b.func[inst].op else { return None };
        if nest.is_fallback || nest.has_teams() {
            return None;
        }
        let mut draft = Draft::of(module, b.func, inst);
        change(b, &mut draft).then(|| draft.finish(b))
    });
    opt::simplify(module, func);
    changed
}

/// Lets [`rewrite_nests`] see the function's fallbacks too.
pub fn reopen_fallbacks(func: &mut Function) {
    for (inst, nest) in func.nests().map(|(inst, nest)| (inst, nest.clone())).collect::<Vec<_>>() {
        func[inst].op = Op::Parallel(Nest { is_fallback: false, ..nest }.into());
    }
}

/// Adds a function that passes may call or ask about at once.
pub fn add_function(module: &Module, func: Function) -> FuncId {
    verify(module, &func, "changing a nest");
    let summary = summarize(module, &func);
    let id = module.add(func);
    module.set_summary(id, summary);
    id
}

impl Draft {
    pub fn of(module: &Module, parent: &Function, parallel: Value) -> Draft {
        let (Op::Parallel(nest), operands) = (&parent[parallel].op, &parent[parallel].args) else {
            panic!("only a parallel operation has a draft")
        };
        Draft {
            body: Function::clone(&module.function(nest.body)),
            dims: nest.dims.clone(),
            ranges: nest.ranges(operands).to_vec(),
            captures: nest.captures(operands).to_vec(),
            reductions: nest.reductions.clone(),
            otherwise: None,
        }
    }

    /// With no dimensions and no code yet.
    pub fn empty(method: crate::types::Method) -> Draft {
        let (dims, ranges, captures, reductions, otherwise) = Default::default();
        Draft {
            body: Function::new(method, crate::ir::Role::Body, Ty::VOID),
            dims,
            ranges,
            captures,
            reductions,
            otherwise,
        }
    }

    pub fn finish(mut self, b: &mut Builder) -> Value {
        let Some((holds, slow)) = self.otherwise.take() else { return self.emit(b, false) };
        b.conditional(holds, |b| Ok(self.emit(b, false)), |b| Ok(slow.emit(b, true))).expect("neither arm can fail")
    }

    pub fn emit(mut self, b: &mut Builder, is_fallback: bool) -> Value {
        opt::clean_up(b.module, &mut self.body);
        let nest =
            Nest { body: add_function(b.module, self.body), dims: self.dims, reductions: self.reductions, is_fallback };
        b.ins(Op::Parallel(nest.into()), &[self.ranges.as_flattened(), &self.captures].concat(), Ty::VOID)
    }

    pub fn indices(&self) -> &[Value] {
        &self.body.params()[..self.dims.len()]
    }

    /// The body's parameters that stand for the captures.
    pub fn captured(&self) -> &[Value] {
        &self.body.params()[self.dims.len()..]
    }

    /// Passes a value of the parent to the body, and gives what stands for it there.
    pub fn capture(&mut self, b: &Builder, value: Value) -> Value {
        if b.func[value].op.is_constant() {
            return self.body.constant(b.func[value].op.clone(), b.ty(value));
        }
        self.captures.push(value);
        self.body.add_param(Block::ENTRY, b.ty(value), b.func[value].name.as_deref().map(Name::from))
    }

    /// Reductions name their captures by position, so a draft that has some keeps all.
    pub fn drop_unused_captures(&mut self, module: &Module) {
        opt::clean_up(module, &mut self.body);
        let uses = self.body.use_counts();
        for position in (0..self.captures.len()).rev().filter(|_| self.reductions.is_empty()) {
            if uses[self.body.params()[self.dims.len() + position].index()] == 0 {
                self.captures.remove(position);
                self.body[Block::ENTRY].params.remove(self.dims.len() + position);
            }
        }
    }

    /// Adds a dimension at a position, and gives its index.
    pub fn add_dim(&mut self, b: &Builder, position: usize, dim: Dim, range: [Value; 2]) -> Value {
        let index = self.body.add(Op::Param, &[], b.ty(range[0]), crate::ir::Loc::NONE);
        self.body[Block::ENTRY].params.insert(position, index);
        self.dims.insert(position, dim);
        self.ranges.insert(position, range);
        index
    }

    /// Whether it is a plain loop that was cut out of a program, or the like.
    pub fn has_one_point(&self, parent: &Function) -> bool {
        self.ranges.iter().all(|range| range.map(|bound| parent.bits(bound)) == [Some(0), Some(1)])
    }

    /// For a nest of one point that has gained dimensions, which the schedules would otherwise take for a row of them.
    pub fn drop_first_dim(&mut self) {
        let index = self.body[Block::ENTRY].params.remove(0);
        let zero = self.body.zero(self.body[index].ty);
        self.body.replace(index, zero);
        self.body.apply_replacements();
        self.dims.remove(0);
        self.ranges.remove(0);
    }

    /// Whether a value of the body is the same in all iterations, and the parent could compute it.
    pub fn is_uniform(&self, value: Value) -> bool {
        is_computable(&self.body, value, |value| self.captured().contains(&value))
    }

    /// Whether it has inner loops to share out, or several dimensions to put in order.
    pub fn may_gain_dimensions(&self, module: &Module) -> bool {
        self.dims.len() > 1 || summarize(module, &self.body).loops
    }

    /// Computes uniform values in the parent.
    pub fn to_parent(&self) -> Recomputer<'_> {
        Recomputer::new(&self.body, self.captured(), &self.captures)
    }
}

/// The number of indices in a range, as a `long`.
pub fn size_of(b: &mut Builder, [from, to]: [Value; 2]) -> Value {
    let [from, to] = [from, to].map(|bound| b.convert(bound, Ty::I64));
    let end = b.binary(Binary::Max, to, from);
    b.binary(Binary::Sub, end, from)
}
