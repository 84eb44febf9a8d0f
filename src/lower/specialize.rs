//! Makes copies of a kernel for the launches that allow something faster. The wrapper takes the first whose guard
//! holds, and otherwise the general kernel, which stays as the author wrote it.

use super::interleave::{Pack, pack};
use super::parallel::loops;
use super::privatize::{self, privatize};
use super::report::Report;
use super::sharing::{Team, share_out};
use super::slice::{host_function, is_known_at_launch, recompute};
use super::{Geometry, Kernel, Variant};
use crate::ir::{Binary, Block, Builder, Compare, Effects, Function, Graph, Module, Op, Register, Role, Value};
use crate::opt;
use crate::program::{EntryPoint, FloatMode};
use crate::types::{Flavor, Ty};

const BLOCK_SHAPES: [[[u64; 2]; 2]; 2] = [[[128, 1], [256, 1]], [[16, 16], [32, 32]]];
/// Larger kernels would take nvcc too long to compile three times.
const MAX_COPIED_SIZE: usize = 600;
const MAX_RECEIVERS: usize = 4;

/// A `loop` kernel must still have its `ParallelFor`.
pub fn variants(module: &Module, general: &Kernel, float_mode: FloatMode, report: &mut Report) -> Vec<Kernel> {
    let source = module.function(general.entry.kernel);
    let mut specializer = Specializer { module, general, source: &source, float_mode, report, kernels: Vec::new() };
    match general.geometry {
        _ if source.role != Role::Kernel => {}
        Geometry::Fork => {}
        Geometry::Loop => {
            let pack = specializer.choose_pack();
            // Gathering atomics gains too much to be lost to a misaligned array.
            let needs_alignment =
                module.types.flavor == Flavor::Cuda && pack.as_ref().is_some_and(|pack| !pack.wide.is_empty());
            if specializer.add_copies(pack.as_ref(), "fast") && needs_alignment {
                specializer.add_copies(None, "unaligned");
            }
        }
        Geometry::Threads | Geometry::Any => _ = specializer.add_copies(None, "fast"),
    }
    specializer.kernels
}

struct Specializer<'a> {
    module: &'a Module<'a>,
    general: &'a Kernel,
    source: &'a Function,
    float_mode: FloatMode,
    report: &'a mut Report,
    kernels: Vec<Kernel>,
}

impl Specializer<'_> {
    fn choose_pack(&mut self) -> Option<Pack> {
        let (module, kernel) = (self.module, self.source);
        let (parallel, body) = loops(kernel).next()?;
        let (args, loc) = (&kernel[parallel].args, kernel[parallel].loc);
        let is_checkable = |pack: &Pack| {
            is_known_at_launch(kernel, args[0])
                && pack.wide.iter().all(|(capture, ..)| is_known_at_launch(kernel, args[2 + capture]))
        };
        let chosen = pack(module, body, true)
            .and_then(|wide| if is_checkable(&wide) { Ok(wide) } else { pack(module, body, false) });
        let chosen = chosen
            .map_err(|why| self.report.blocked(kernel.method, loc, "running several iterations together", why))
            .ok()?;
        let how = if chosen.wide.is_empty() { "" } else { ", with wide accesses if the arrays are aligned" };
        self.report.applied(
            kernel.method,
            loc,
            format_args!("each thread runs {} iterations together{how}", chosen.size),
        );
        Some(chosen)
    }

    /// Says whether atomics were gathered.
    fn add_copies(&mut self, pack: Option<&Pack>, name: &str) -> bool {
        let (module, general, source) = (self.module, self.general, self.source);
        let (mut func, owns_block) = (source.clone(), general.geometry == Geometry::Loop);
        let iterations = owns_block.then(|| share_out(module, &mut func, Team::Launch(pack))).flatten();
        let settings = privatize::Settings { owns_block, reorders_floats: self.float_mode == FloatMode::FastMath };
        let targets = privatize(module, &mut func, &settings, self.report);
        // Each thread or block ends with an atomic of its own, so there should be few.
        let iterations = iterations.filter(|_| targets.is_empty());
        let is_unswitched = unswitch(module, &mut func, self.report);
        let mut add = |mut func: Function, name: &str, shape: Option<[u64; 3]>| {
            let guard = host_function(module, source, |b| {
                let conditions = [privatize::guard(b, &targets), are_aligned(b, source, pack), has_block(b, shape)];
                let holds =
                    conditions.into_iter().reduce(|all, one| b.binary(Binary::And, all, one)).unwrap_or(conditions[0]);
                b.convert(holds, Ty::I64)
            });
            func.label = Some(format!("{}_{name}", module.types.method_name(func.method)));
            let entry = EntryPoint { kernel: module.add(func), ..general.entry.clone() };
            let variant = Some(Variant { of: general.entry.kernel, guard });
            self.kernels.push(Kernel { entry, variant, iterations: iterations.clone(), ..general.clone() });
        };
        if let Some(loc) = tiled_loop(module, &func).filter(|_| general.geometry == Geometry::Threads && !is_unswitched)
        {
            let (is_planar, most) =
                (module.effects_of(general.entry.kernel).any(Effects::PLANAR), general.entry.launch_bounds.0);
            for [x, y] in
                BLOCK_SHAPES[usize::from(is_planar)].into_iter().filter(|[x, y]| most == 0 || x * y <= most.into())
            {
                self.report.applied(
                    func.method,
                    loc,
                    format_args!("a copy for blocks of {x} x {y}, in which this loop has a fixed length"),
                );
                add(with_block(module, &func, [x, y, 1]), &format!("{x}x{y}"), Some([x, y, 1]));
            }
        }
        if pack.is_some() || !targets.is_empty() || is_unswitched {
            add(func, name, None);
        }
        !targets.is_empty()
    }
}

fn has_block(b: &mut Builder, shape: Option<[u64; 3]>) -> Value {
    shape.into_iter().flatten().zip(0..).fold(b.bool(true), |holds, (wanted, axis)| {
        let size = b.ins(Op::Register(Register::BlockDim, axis), &[], Ty::U32);
        let is_it = b.compare_with(Compare::Eq, size, wanted);
        b.binary(Binary::And, holds, is_it)
    })
}

fn are_aligned(b: &mut Builder, kernel: &Function, pack: Option<&Pack>) -> Value {
    let (Some(pack), Some((parallel, _)), Flavor::Cuda) = (pack, loops(kernel).next(), b.types().flavor) else {
        return b.bool(true);
    };
    let (args, copies, mut holds) = (&kernel[parallel].args, &mut Default::default(), b.bool(true));
    for (capture, path, bytes) in &pack.wide {
        let (from, array) = (recompute(b, kernel, args[0], copies), recompute(b, kernel, args[2 + capture], copies));
        let data = path.iter().fold(array, |value, &field| b.extract(value, field));
        let (start, offset) = (b.convert(data, Ty::I64), b.binary_with(Binary::Mul, from, (*bytes).into()));
        let first = b.binary(Binary::Add, start, offset);
        let excess = b.binary_with(Binary::And, first, (pack.size * bytes - 1).into());
        let is_aligned = b.compare_with(Compare::Eq, excess, 0);
        holds = b.binary(Binary::And, holds, is_aligned);
    }
    holds
}

/// A loop without barriers that counts up to a block's size, which nvcc would unroll if it knew that.
fn tiled_loop(module: &Module, func: &Function) -> Option<crate::ir::Loc> {
    let is_block_size = |mut value: Value| {
        while func[value].op == Op::Convert {
            value = func[value].args[0];
        }
        matches!(func[value].op, Op::Register(Register::BlockDim, _))
    };
    let waits =
        |block: &Block| func[*block].insts.iter().any(|&inst| module.effects(&func[inst].op).any(Effects::SYNCS));
    let loops = if module.types.flavor == Flavor::Cuda && func.size() <= MAX_COPIED_SIZE {
        Graph::new(func).loops()
    } else {
        Vec::new()
    };
    let mut exits = loops.iter().filter(|found| !found.blocks.iter().any(waits)).map(|found| &func[found.header].exit);
    exits
        .find(|exit| {
            exit.value.is_some_and(|test| {
                matches!(func[test].op, Op::Compare(_)) && func[test].args.iter().any(|&arg| is_block_size(arg))
            })
        })
        .map(|exit| exit.loc)
}

fn with_block(module: &Module, func: &Function, shape: [u64; 3]) -> Function {
    let mut func = func.clone();
    Builder::rewrite(module, &mut func, |b, inst| match b.func[inst].op {
        Op::Register(Register::BlockDim, axis) => Some(b.constant(Ty::U32, shape[usize::from(axis)])),
        // The mask changes nothing, but tells range analysis, ours and nvcc's, which checks cannot fail.
        Op::Register(Register::ThreadIdx, axis) => {
            let index = b.ins(Op::Register(Register::ThreadIdx, axis), &[], Ty::U32);
            Some(b.binary_with(Binary::And, index, shape[usize::from(axis)] - 1))
        }
        _ => None,
    });
    opt::simplify(module, &mut func);
    func
}

/// Asks once which class or method the host passed, and runs a copy of the kernel that calls it directly. An object's
/// class is in device memory, so the kernel asks and not the launch; every thread gets the same answer.
fn unswitch(module: &Module, func: &mut Function, report: &mut Report) -> bool {
    let dispatcher = |func: &Function, inst: Value| match func[inst].op {
        Op::Call(callee) => Some((module.function(callee), func.uncast(*func[inst].args.first()?)))
            .filter(|(callee, _)| callee.role == Role::Dispatcher && callee.blocks.len() > 1),
        _ => None,
    };
    let loops = Graph::new(func).loops();
    let mut calls = loops
        .iter()
        .flat_map(|found| &found.blocks)
        .flat_map(|&block| &func[block].insts)
        .filter_map(|&inst| Some((inst, dispatcher(func, inst)?)));
    let Some((call, (callee, receiver))) = calls.find(|(_, (_, receiver))| func.params().contains(receiver)) else {
        return false;
    };
    let mut last = None;
    let ids: Vec<_> = callee
        .operands()
        .filter(|&value| {
            matches!(callee[value].op, Op::TypeId(_) | Op::MethodId(..)) && last.replace(value) != Some(value)
        })
        .take(MAX_RECEIVERS + 1)
        .map(|value| callee[value].op.clone())
        .collect();
    const WHAT: &str = "a copy of the kernel for each class or method that the host can pass";
    if ids.len() > MAX_RECEIVERS || func.size() > MAX_COPIED_SIZE || !shares_one_layout(module, func) {
        report.blocked(
            func.method,
            func[call].loc,
            WHAT,
            "there are too many, the kernel is too large, or each would need its own shared memory",
        );
        return false;
    }
    report.applied(func.method, func[call].loc, WHAT);
    // A dispatcher takes its last target without asking, and so do we: it is the one that 0 selects.
    let copy_for = |id: &Op| {
        let mut copy = func.clone();
        Builder::rewrite(module, &mut copy, |b, inst| {
            let (callee, _) = dispatcher(b.func, inst)
                .filter(|(found, object)| *object == receiver && std::rc::Rc::ptr_eq(found, &callee))?;
            let mut known = Function::clone(&callee);
            Builder::rewrite(module, &mut known, |inner, inst| {
                let is_id = inner.ty(inst) == Ty::I64 && matches!(inner.func[inst].op, Op::Load(_) | Op::Extract(1));
                is_id.then(|| inner.ins(id.clone(), &[], Ty::I64))
            });
            Some(opt::inline(b, &known, &b.func[inst].args.clone()))
        });
        copy
    };
    let mut whole = Function::new(func.method, func.role, Ty::VOID);
    let args: Vec<_> = func
        .params()
        .iter()
        .map(|&param| whole.add_param(Block::ENTRY, func[param].ty, func[param].name.clone()))
        .collect();
    let b = &mut Builder::new(module, &mut whole, Block::ENTRY, func[call].loc);
    let receiver = args[func.params().iter().position(|&param| param == receiver).unwrap_or(0)];
    let is_set = b.is_set(receiver);
    let id = match b.ty(receiver) {
        Ty::DELEGATE => b.extract(receiver, 1),
        _ => b.conditional(is_set, |b| Ok(b.type_of(receiver)), |b| Ok(b.zero(Ty::I64))).expect("neither arm can fail"),
    };
    for known in ids.iter().map(Some).chain([None]) {
        let (then, otherwise, constant) =
            (b.func.add_block(), b.func.add_block(), b.ins(known.cloned().unwrap_or(Op::Const(0)), &[], Ty::I64));
        let is_it = if known.is_some() { b.compare(Compare::Eq, id, constant) } else { b.bool(true) };
        b.exit(crate::ir::ExitKind::Branch, Some(is_it), &[then, otherwise]);
        b.block = then;
        let result = opt::inline(b, &copy_for(&b.func[constant].op.clone()), &args);
        b.ret(result);
        b.block = otherwise;
    }
    opt::clean_up(module, &mut whole);
    *func = whole;
    true
}

/// Whether copies of the kernel would use the same regions of shared memory, and not each their own.
fn shares_one_layout(module: &Module, func: &Function) -> bool {
    func.insts()
        .filter(|&inst| matches!(func[inst].op, Op::AllocateShared(_)))
        .all(|inst| super::shared::reusable_in(module, func[inst].loc).is_some())
}
