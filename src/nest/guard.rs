//! The conditions under which a faster form of some code may run.

use crate::analysis::{Numbers, is_speculatable};
use crate::ir::{Binary, Block, Builder, Compare, Function, Loc, Module, Op, Role, Value};
use crate::opt::{self, Recomputer};
use crate::types::Ty;
use indexmap::{IndexMap, IndexSet};

/// What a condition is for, to tell the reader of the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Requirement {
    Independent,
    UnsharedRows,
    EvenRows,
    NoFault,
    NoNullSpans,
    NoWrapping,
    WholeRows,
    WholeWindows,
    Aligned,
    SumsApart,
    FewBins,
    SetUpApart,
    BlockShape(u64, u64),
    /// Enough work of the right shape for a schedule to pay.
    Size,
    WindowSize(i128),
    Channels(u32),
}

impl Requirement {
    /// For the report, where it has no better words for a condition.
    pub fn to_author(self) -> String {
        match self {
            Requirement::Independent => "different iterations use different elements".into(),
            Requirement::NoFault => "nothing would throw".into(),
            Requirement::Aligned => "the arrays are aligned".into(),
            Requirement::FewBins => "the array that it adds to is short".into(),
            Requirement::Size => "the amount of work suits that".into(),
            _ => self.to_string(),
        }
    }
}

impl std::fmt::Display for Requirement {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            Requirement::Independent => "the arrays and sizes keep the inner loops' iterations independent",
            Requirement::UnsharedRows => "no row of a jagged array is also found in another place",
            Requirement::EvenRows => "the rows of each jagged array have one length, and none is null",
            Requirement::NoFault => "the checks that it leaves out cannot fail",
            Requirement::NoNullSpans => "no span is of a null array",
            Requirement::NoWrapping => "no counter overflows",
            Requirement::WholeRows => "the flat index covers whole rows",
            Requirement::WholeWindows => "each Skip and Take finds all its items",
            Requirement::Aligned => "the arrays are aligned for wide accesses",
            Requirement::SumsApart => "no other argument overlaps what it adds to",
            Requirement::FewBins => "the bins fit in shared memory",
            Requirement::SetUpApart => "the loop writes nothing that the code before it reads",
            Requirement::Size => "the loops have the sizes that this schedule suits",
            Requirement::Channels(count) => return write!(f, "a pixel has {count} channels"),
            Requirement::WindowSize(trips) => return write!(f, "its short loops have {trips} iterations"),
            Requirement::BlockShape(x, y) => return write!(f, "a block has {x} x {y} threads"),
        })
    }
}

/// Conditions on the parameters of a function, which are computed without branches in a function of their own.
#[derive(Clone)]
pub struct Guard {
    pub func: Function,
    pub required: Vec<(Value, Requirement)>,
    /// See [`Requirement::UnsharedRows`]. The runtime finds this out while it sends the arguments.
    pub needs_unshared_rows: bool,
    /// Likewise, see [`Requirement::EvenRows`].
    pub needs_even_rows: bool,
    /// False for a step whose rows may not be those that the host sent, of which alone the runtime can tell.
    pub knows_rows: bool,
    /// The conditions speak of the grid and the block, so the caller must have chosen both.
    pub needs_geometry: bool,
    /// Of a kernel: for a parameter that is a jagged array, the one in which the host passes its first row.
    pub first_rows: IndexMap<Value, Value>,
}

impl Guard {
    pub fn new(guarded: &Function) -> Guard {
        Guard {
            func: with_parameters_of(guarded),
            required: Vec::new(),
            needs_unshared_rows: false,
            needs_even_rows: false,
            knows_rows: true,
            needs_geometry: false,
            first_rows: IndexMap::new(),
        }
    }

    /// `build` gets values of `source`, which has the guarded function's parameters as `params`, from a recomputer.
    pub fn require(
        &mut self,
        module: &Module,
        reason: Requirement,
        (source, params): (&Function, &[Value]),
        build: impl FnOnce(&mut Builder, &mut Recomputer) -> Value,
    ) {
        let mut recomputer = Recomputer::new(source, params, self.func.params());
        let holds = build(&mut Builder::new(module, &mut self.func, Block::ENTRY, Loc::NONE), &mut recomputer);
        if self.func.bits(holds) != Some(1) {
            self.required.push((holds, reason));
        }
    }

    pub fn reasons(&self) -> IndexSet<Requirement> {
        let rows = self.needs_unshared_rows.then_some(Requirement::UnsharedRows);
        self.required
            .iter()
            .map(|&(_, reason)| reason)
            .chain(rows)
            .chain(self.needs_even_rows.then_some(Requirement::EvenRows))
            .collect()
    }

    /// Whether all the conditions hold, where `args` stand for the parameters.
    pub fn holds(&self, b: &mut Builder, args: &[Value]) -> Value {
        let mut recomputer = Recomputer::new(&self.func, self.func.params(), args);
        self.essential().into_iter().fold(b.bool(true), |all, condition| {
            let condition = recomputer.value(b, condition);
            b.binary(Binary::And, all, condition)
        })
    }

    /// The same in the parent of a loop, for conditions on its body that do not speak of the indices.
    pub fn holds_before(&self, b: &mut Builder, draft: &super::Draft) -> Value {
        let indices = draft.ranges.iter().map(|range| range[0]);
        self.holds(b, &indices.chain(draft.captures.iter().copied()).collect::<Vec<_>>())
    }

    /// The conditions without repeats, and without those that another implies: `a || b` adds nothing to `a`.
    fn essential(&self) -> Vec<Value> {
        let (func, numbers) = (&self.func, Numbers::new(&self.func));
        let all: IndexSet<_> = self.required.iter().map(|&(condition, _)| numbers.of(condition)).collect();
        let is_implied = |condition: Value| {
            let first_alternative =
                |&value: &Value| (func[value].op == Op::Binary(Binary::Or)).then(|| numbers.of(func[value].args[0]));
            std::iter::successors(first_alternative(&condition), first_alternative)
                .any(|alternative| all.contains(&alternative))
        };
        all.iter().copied().filter(|&condition| !is_implied(condition)).collect()
    }

    /// Of a kernel: a function for the host, which gives 0 if a condition fails.
    pub fn for_host(&self, module: &Module) -> Function {
        host_function(module, &self.func, |b, _| {
            let args = b.func.params().to_vec();
            let holds = self.holds(b, &args);
            b.convert(holds, Ty::I64)
        })
    }
}

fn with_parameters_of(other: &Function) -> Function {
    let mut func = Function::new(other.method, Role::Launch, Ty::I64);
    other
        .params()
        .iter()
        .for_each(|&param| _ = func.add_param(Block::ENTRY, other[param].ty, other[param].name.clone()));
    func
}

/// A function of a kernel's parameters that gives a `long`. `build` gets the kernel's values from a recomputer.
pub fn host_function(
    module: &Module,
    kernel: &Function,
    build: impl FnOnce(&mut Builder, &mut Recomputer) -> Value,
) -> Function {
    let mut func = with_parameters_of(kernel);
    let mut recomputer = Recomputer::new(kernel, kernel.params(), func.params());
    let b = &mut Builder::new(module, &mut func, Block::ENTRY, Loc::NONE);
    let result = build(b, &mut recomputer);
    b.ret(result);
    Builder::rewrite(module, &mut func, |b, inst| match (&b.func[inst].op, &b.func[inst].args[..]) {
        (&Op::Binary(op), &[dividend, divisor]) if !is_speculatable(b.func, inst) => {
            Some(super::uniform::divide_safely(b, op, dividend, divisor))
        }
        _ => None,
    });
    opt::merge_entry_values(&mut func);
    opt::simplify(module, &mut func);
    func
}

/// The address of the first byte of an array or a referenced value, and that after its last.
pub fn byte_range(b: &mut Builder, value: Value) -> (Value, Value) {
    let data = b.identity(value);
    let count = if data == value { b.int(1) } else { b.element_count(value) };
    let (start, count) = (b.convert(data, Ty::U64), b.convert(count, Ty::U64));
    let bytes = b.binary_with(Binary::Mul, count, b.types().size(b.pointee(data)).into());
    let end = b.binary(Binary::Add, start, bytes);
    let name = b.func[value].name.clone().unwrap_or("array".into());
    (b.named(&format!("{name}_start"), start), b.named(&format!("{name}_end"), end))
}

/// Whether two arrays or referenced values have no byte in common.
pub fn are_apart(b: &mut Builder, one: Value, other: Value) -> Value {
    let ((start, end), (other_start, other_end)) = (byte_range(b, one), byte_range(b, other));
    let (is_before, is_after) = (b.compare(Compare::Le, end, other_start), b.compare(Compare::Le, other_end, start));
    b.binary(Binary::Or, is_before, is_after)
}
