//! Makes every point run a contraction and load all its operands, where a branch such as `if (i != j)` or `if (a != 0)`
//! passes over some. The branch still decides what becomes of the results.
//!
//! Legality: nothing before the loop's end shows. Each load that moves has its index clamped to its array, which the guard
//! finds not to be empty. All else that would not have run is harmless.

use crate::analysis::{Loops, is_computable, is_harmless};
use crate::ir::{Access, Binary, Block, Builder, Compare, Effects, Exit, Function, Module, Op, Value};
use crate::nest::Draft;
use crate::opt::outline::{operands_in, split_block};
use crate::opt::{self, Recomputer};
use crate::types::Ty;
use indexmap::IndexSet;

/// Gives the arrays that must not be empty, as values of the parent. The loops have preheaders, and keep them.
pub fn speculate(b: &mut Builder, draft: &mut Draft, end: Block) -> Vec<Value> {
    let source = draft.clone();
    let (module, loops) = (b.module, Loops::new(&source.body));
    let mut innermost = loops.ids().filter(|&id| loops.is_innermost(id));
    let (Some(id), None) = (innermost.next(), innermost.next()) else { return Vec::new() };
    let is_quiet = |inst: Value| !module.effects(&source.body[inst].op).any(Effects::OBSERVABLE);
    let Some(counter) =
        loops.counter(id).filter(|_| loops.has_one_exit(id) && loops.insts(id).into_iter().all(is_quiet))
    else {
        return Vec::new();
    };
    let goals = loops.parent(id).map_or(vec![end], |around| loops[around].latches.to_vec());
    let is_skipped = !goals.iter().all(|&goal| loops.graph.dominates(loops[id].header, goal));
    let is_conditional = |inst: Value| is_skipped || !loops.always_runs(inst, id);
    let is_ready = |value: Value| !loops.is_inside(value, id) || loops.block_of(value) == Some(loops[id].header);
    let loads: Vec<_> = loops
        .insts(id)
        .into_iter()
        .filter(|&inst| source.body[inst].op == Op::Load(Access::Plain) && is_conditional(inst))
        .filter(|&load| loops.block_of(load) != Some(loops[id].header))
        .filter(|&load| is_computable(&source.body, source.body[load].args[0], is_ready))
        .filter_map(|load| Element::of(module, &source, load))
        .collect();
    if source.body[counter.body].params.is_empty() && loops.graph.preds(counter.body).len() == 1 {
        let mut recomputer = Recomputer::in_place(&source.body, is_ready);
        Builder::insert(module, &mut draft.body, counter.body, 0, loops.loc(id), |b| {
            loads.iter().for_each(|element| element.load_clamped(b, &mut recomputer))
        });
        draft.body.apply_replacements();
        let is_safe = |inst: Value| is_harmless(&source.body, inst) || loads.iter().any(|element| element.load == inst);
        // A branch may keep a negative length from a loop that would count all the way round to it.
        let may_go_round = counter.op == Compare::Ne || !source.body[counter.bound].ty.is_signed();
        if is_skipped && !may_go_round && loops.insts(id).into_iter().all(is_safe) {
            draft
                .body
                .blocks
                .iter_mut()
                .for_each(|block| block.insts.retain(|&inst| loads.iter().all(|old| old.load != inst)));
            run_first(module, &mut draft.body, loops[id].header);
        }
    }
    loads.iter().map(|element| source.to_parent().value(b, element.array)).collect()
}

/// A load of an element of an array that is the same for all points, or of a field of one.
struct Element {
    load: Value,
    array: Value,
    /// These add up to the element's position.
    indices: Vec<Value>,
    /// The addresses of the fields, innermost first.
    fields: Vec<Value>,
}

impl Element {
    fn of(module: &Module, draft: &Draft, load: Value) -> Option<Element> {
        let (func, mut indices, mut fields) = (&draft.body, Vec::new(), Vec::new());
        let mut address = func[load].args[0];
        while matches!(func[address].op, Op::FieldAddress(_)) {
            fields.push(address);
            address = func[address].args[0];
        }
        while func[address].op == Op::Index {
            indices.push(func[address].args[1]);
            address = func[address].args[0];
        }
        let array = (func[address].op == Op::Extract(0)).then(|| func[address].args[0])?;
        let is_array = module.types.as_array(func[array].ty).is_some();
        (is_array && draft.is_uniform(array)).then_some(Element { load, array, indices, fields })
    }

    fn load_clamped(&self, b: &mut Builder, recomputer: &mut Recomputer) {
        let position = self.indices.iter().fold(b.zero(Ty::U32), |sum, &index| {
            let index = recomputer.value(b, index);
            let index = b.convert(index, Ty::U32);
            b.binary(Binary::Add, sum, index)
        });
        let array = recomputer.value(b, self.array);
        let (data, length) = (b.extract(array, 0), b.element_count(array));
        let length = b.convert(length, Ty::U32);
        let last = b.binary_with(Binary::Sub, length, 1);
        let position = b.binary(Binary::Min, position, last);
        let address = self
            .fields
            .iter()
            .rev()
            .fold(b.index(data, position), |inner, &field| b.ins(b.func[field].op.clone(), &[inner], b.ty(field)));
        let value = b.load(address);
        b.func.replace(self.load, value);
    }
}

/// Moves a loop to the start of the function, or of an iteration of the loop around it, if it can have its inputs there.
fn run_first(module: &Module, func: &mut Function, header: Block) -> Option<()> {
    let source = func.clone();
    let loops = Loops::new(&source);
    let id = loops.ids().find(|&id| loops[id].header == header)?;
    let start = loops.parent(id).map_or(Some(Block::ENTRY), |around| Some(loops.counter(around)?.body))?;
    let (preheader, blocks) = (loops.preheader(id)?, loops.blocks(id));
    let is_available = |value: Value| {
        loops.block_of(value).is_none_or(|home| match home == start {
            true => source[start].params.contains(&value),
            false => loops.graph.dominates(home, start),
        })
    };
    let entry = &source[preheader].exit.edges[0];
    let inputs: IndexSet<_> =
        operands_in(&source, &blocks).chain(entry.args.clone()).filter(|&value| !loops.is_inside(value, id)).collect();
    // A store on the way to the loop must stay before its loads.
    let (mut work, mut before) = (vec![preheader], IndexSet::from([start]));
    while let Some(block) = work.pop() {
        work.extend(loops.graph.preds(block).iter().filter(|_| block != start).filter(|&&pred| before.insert(pred)));
    }
    let shows = |&inst: &Value| module.effects(&source[inst].op).any(Effects::OBSERVABLE);
    if before.iter().chain([&preheader]).any(|&block| source[block].insts.iter().any(shows))
        || !inputs.iter().all(|&input| is_computable(&source, input, is_available))
    {
        return None;
    }
    let (rest, loc) = (split_block(func, start, 0), loops.loc(id));
    let preheader = if preheader == start { rest } else { preheader };
    let mut recomputer = Recomputer::in_place(&source, is_available);
    let b = &mut Builder::new(module, func, start, loc);
    let early: Vec<_> = inputs.iter().map(|&input| recomputer.value(b, input)).collect();
    let mend = |operand: &mut Value| *operand = inputs.get_index_of(operand).map_or(*operand, |place| early[place]);
    b.jump(header, &entry.args);
    let way_out =
        func[header].exit.edges.iter_mut().find(|edge| !loops[id].contains(edge.to)).expect("it has a way out");
    let onward = Exit::jump(std::mem::replace(&mut way_out.to, rest), std::mem::take(&mut way_out.args).to_vec(), loc);
    func[preheader].exit = onward;
    func[start].exit.operands_mut().for_each(mend);
    for block in blocks {
        func[block].insts.clone().into_iter().for_each(|inst| func[inst].args.iter_mut().for_each(mend));
        func[block].exit.operands_mut().for_each(mend);
    }
    opt::add_preheaders(func);
    Some(())
}
