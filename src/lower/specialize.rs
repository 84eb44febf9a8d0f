//! Makes copies of a kernel for the launches that allow something faster. The wrapper takes the first whose guard
//! holds, and otherwise the general kernel, which stays as the author wrote it.

use super::interleave::{Pack, pack};
use super::privatize::{self, privatize};
use super::report::Report;
use super::sharing::{Team, share_out};
use super::slice::{host_function, is_known_at_launch, recompute};
use super::{Geometry, Kernel, Variant};
use crate::ir::{Binary, Block, Builder, Compare, Effects, Function, Graph, Module, Op, Register, Value};
use crate::opt;
use crate::program::FloatMode;
use crate::types::{Flavor, Ty};

const BLOCK_SHAPES: [[[u64; 2]; 2]; 2] = [[[128, 1], [256, 1]], [[16, 16], [32, 32]]];
/// Larger kernels would take nvcc too long to compile three times.
const MAX_COPIED_SIZE: usize = 600;
const MAX_RECEIVERS: usize = 4;

/// A `loop` kernel must still have its `ParallelFor`.
pub fn variants(module: &Module, general: &Kernel, float_mode: FloatMode, report: &mut Report) -> Vec<Kernel> {
    let source = module.function(general.entry.kernel);
    let (mut func, mut iterations, mut alignments) = (Function::clone(&source), None, None);
    if general.geometry == Geometry::Loop {
        alignments = choose_pack(module, &source, report);
        iterations = share_out(module, &mut func, Team::Launch(alignments.as_ref().map(|(pack, _)| pack)));
    }
    let settings = privatize::Settings {
        owns_block: general.geometry == Geometry::Loop,
        reorders_floats: float_mode == FloatMode::FastMath,
    };
    let targets =
        if general.geometry == Geometry::Fork { Vec::new() } else { privatize(module, &mut func, &settings, report) };
    let is_unswitched = general.geometry != Geometry::Fork && unswitch(module, &mut func, report);
    let guard = |b: &mut Builder| {
        let is_private = privatize::guard(b, &targets);
        let is_aligned =
            alignments.as_ref().map_or(b.bool(true), |(pack, parallel)| are_aligned(b, &source, pack, *parallel));
        b.binary(Binary::And, is_private, is_aligned)
    };
    let make = |mut func: Function, name: String, guard: &dyn Fn(&mut Builder) -> Value| {
        func.label = Some(format!("{}_{name}", module.types.method_name(func.method)));
        let guard = host_function(module, &source, |b| {
            let holds = guard(b);
            b.convert(holds, Ty::I64)
        });
        let mut kernel = general.clone();
        kernel.entry.kernel = module.add(func);
        // Each thread or block ends with an atomic of its own, so there should be few.
        kernel.iterations = iterations.clone().filter(|_| targets.is_empty());
        kernel.variant = Some(Variant { of: general.entry.kernel, guard });
        kernel
    };
    let mut kernels = Vec::new();
    if let Some(loc) = tiled_loop(module, &func).filter(|_| general.geometry == Geometry::Threads && !is_unswitched) {
        let shapes = BLOCK_SHAPES[usize::from(module.effects_of(general.entry.kernel).any(Effects::PLANAR))];
        for [x, y] in shapes
            .into_iter()
            .filter(|[x, y]| general.entry.launch_bounds.0 == 0 || x * y <= general.entry.launch_bounds.0.into())
        {
            report.applied(
                func.method,
                loc,
                format_args!("a copy for blocks of {x} x {y}, in which this loop has a fixed length"),
            );
            let has_shape = |b: &mut Builder| {
                (0..3).fold(guard(b), |holds, axis| {
                    let size = b.ins(Op::Register(Register::BlockDim, axis), &[], Ty::U32);
                    let is_it = b.compare_with(Compare::Eq, size, [x, y, 1][usize::from(axis)]);
                    b.binary(Binary::And, holds, is_it)
                })
            };
            kernels.push(make(with_block(module, &func, [x, y, 1]), format!("{x}x{y}"), &has_shape));
        }
    }
    if alignments.is_some() || !targets.is_empty() || is_unswitched {
        kernels.push(make(func, "fast".into(), &guard));
    }
    kernels
}

fn choose_pack(module: &Module, kernel: &Function, report: &mut Report) -> Option<(Pack, Value)> {
    let (parallel, body) = super::parallel::loops(kernel).next()?;
    let (args, loc) = (&kernel[parallel].args, kernel[parallel].loc);
    let is_checkable = |pack: &Pack| {
        is_known_at_launch(kernel, args[0])
            && pack.wide.iter().all(|(capture, ..)| is_known_at_launch(kernel, args[2 + capture]))
    };
    match pack(module, body, true)
        .and_then(|wide| if is_checkable(&wide) { Ok(wide) } else { pack(module, body, false) })
    {
        Ok(pack) => {
            let how = if pack.wide.is_empty() { "" } else { ", with wide accesses if the arrays are aligned" };
            report.applied(kernel.method, loc, format_args!("each thread runs {} iterations together{how}", pack.size));
            Some((pack, parallel))
        }
        Err(why) => {
            report.blocked(kernel.method, loc, "running several iterations together", why);
            None
        }
    }
}

fn are_aligned(b: &mut Builder, kernel: &Function, pack: &Pack, parallel: Value) -> Value {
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
            .filter(|(callee, _)| callee.role == Some("dispatch") && callee.blocks.len() > 1),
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
    let mut ids: Vec<_> = callee
        .operands()
        .map(|value| callee[value].op.clone())
        .filter(|op| matches!(op, Op::TypeId(_) | Op::MethodId(..)))
        .collect();
    ids.dedup();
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
    let id_of = |b: &mut Builder, receiver: Value| {
        if b.ty(receiver) == Ty::DELEGATE { b.extract(receiver, 1) } else { b.type_of(receiver) }
    };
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
    let id = b.conditional(is_set, |b| Ok(id_of(b, receiver)), |b| Ok(b.zero(Ty::I64))).expect("neither arm can fail");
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
