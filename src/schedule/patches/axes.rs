//! Gives a parallel loop the rows and the columns that its patches lie along.

use crate::analysis::{Affine, Atom, Loops, MemoryAccess, Mode, SCATTERED, Strides, accesses};
use crate::ir::{Binary, Block, Builder, Compare, Function, Module};
use crate::nest::{Draft, size_of};
use crate::opt;
use crate::schedule::space::groups;
use crate::types::Ty;

pub const FLAT_COLUMNS: u64 = 4096;

/// Whether a loop of one dimension has no neighbours and no channels, but only its own element of each array.
pub fn suits_packs(module: &Module, draft: &Draft) -> bool {
    let (loops, index) = (Loops::new(&draft.body), draft.indices()[0]);
    let affine = Affine::in_function(&loops);
    let (along, mut all) = (Strides::new(&affine, index), accesses(module, &affine, draft.body.insts()));
    all.retain(|access| (1..SCATTERED).contains(&along.cost(access)));
    let index_of = |access: &MemoryAccess| access.element.as_ref().map(|element| element.index.clone());
    let is_own = |access: &MemoryAccess| {
        let is_pixel = access
            .element
            .as_ref()
            .is_some_and(|element| element.size == 3 || element.bytes.len() < element.size as usize);
        along.cost(access) == 1 && !is_pixel && index_of(access) == index_of(&all[0])
    };
    all.iter().all(is_own)
}

/// The same loop, with its rows along the dimension whose stores are next closest in memory.
pub fn nearest_rows(module: &Module, draft: &Draft) -> Draft {
    let (loops, mut turned, row) = (Loops::new(&draft.body), draft.clone(), draft.dims.len() - 2);
    let all = accesses(module, &Affine::in_function(&loops), draft.body.insts());
    let store = all.iter().filter(|access| access.mode == Mode::Write).find_map(|access| access.element.as_ref());
    // A product of more sizes is the greater.
    let distance = |&dim: &usize| {
        let slope = store.and_then(|store| store.index.split(Atom::Value(draft.indices()[dim])));
        let largest = slope
            .and_then(|(slope, _)| slope.terms().map(|(sizes, factor)| (sizes.len(), factor.unsigned_abs())).max());
        largest.unwrap_or((usize::MAX, 0))
    };
    let best = (0..=row).rev().min_by_key(distance).expect("there is a dimension");
    turned.body[Block::ENTRY].params.swap(best, row);
    turned.dims.swap(best, row);
    turned.ranges.swap(best, row);
    turned
}

/// A loop of one dimension, cut into rows of a fixed length.
pub fn in_rows(b: &mut Builder, flat: &Draft) -> Draft {
    let (mut draft, [from, _]) = (Draft::empty(flat.body.method), flat.ranges[0]);
    let (count, shift) = (size_of(b, flat.ranges[0]), b.int(FLAT_COLUMNS.ilog2() as i32));
    let sizes = [groups(b, count, shift), b.constant(Ty::I64, FLAT_COLUMNS)];
    let [row, column] = [0, 1].map(|dim| {
        let range = [b.zero(Ty::U32), b.convert(sizes[dim], Ty::U32)];
        draft.add_dim(b, dim, flat.dims[0], range)
    });
    let count = b.convert(count, Ty::U32);
    let mut args: Vec<_> = [from].iter().chain(&flat.captures).map(|&value| draft.capture(b, value)).collect();
    let count = draft.capture(b, count);
    let inner = &mut Builder::new(b.module, &mut draft.body, Block::ENTRY, b.loc);
    let first = inner.binary_with(Binary::Mul, row, FLAT_COLUMNS);
    let number = inner.binary(Binary::Add, first, column);
    let (is_inside, offset) = (inner.compare(Compare::Lt, number, count), inner.convert(number, inner.ty(args[0])));
    args[0] = inner.binary(Binary::Add, args[0], offset);
    inner.when(is_inside, |b| _ = opt::inline(b, &flat.body, &args));
    let nothing = inner.nothing();
    inner.ret(nothing);
    opt::clean_up(b.module, &mut draft.body);
    draft
}

/// The body as a `Plane` takes it: the outer indices, the captures, a row and a column.
pub fn by_row_and_column(b: &Builder, draft: &mut Draft) -> Function {
    let outer = draft.dims.len() - 2;
    let starts = [outer, outer + 1].map(|dim| draft.capture(b, draft.ranges[dim][0]));
    let (mut func, loc) = (draft.body.clone(), draft.body[Block::ENTRY].exit.loc);
    let indices: Vec<_> = func[Block::ENTRY].params.drain(outer..outer + 2).collect();
    let axes = ["row", "column"].map(|name| func.add_param(Block::ENTRY, Ty::U32, Some(name.into())));
    Builder::insert(b.module, &mut func, Block::ENTRY, 0, loc, |b| {
        for ((index, start), axis) in indices.into_iter().zip(starts).zip(axes) {
            let offset = b.convert(axis, b.ty(index));
            let value = b.binary(Binary::Add, start, offset);
            b.func.replace(index, value);
        }
    });
    func.apply_replacements();
    opt::simplify(b.module, &mut func);
    func
}
