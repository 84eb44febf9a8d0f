//! Lets a loop free what it allocates even though each turn hands some of it to the next, as in `sum = sum.Add(x)`.
//!
//! This is a copying collector whose roots are the loop's variables. Their types must spell out all that they can reach,
//! so the copying is straight-line code, and no object needs a header or a map for it.

use crate::diag::Result;
use crate::intrinsics::move_bytes;
use crate::ir::{Binary, Block, Builder, Compare, Effects, FuncId, Function, Module, Op, Value};
use crate::types::{Field, Storage, Ty, Types};
use rustc_hash::FxHashSet;

/// Each survivor is compared with all those before it.
const MAX_SURVIVORS: u32 = 24;

/// The images of the classes that kernels make subclasses of, whose instances so have no one size.
pub struct Extended(FxHashSet<Ty>);

impl Extended {
    pub fn find(module: &Module, functions: &[FuncId]) -> Extended {
        let (types, mut bases) = (module.types, FxHashSet::default());
        for func in functions.iter().map(|&id| module.function(id)) {
            for inst in func.insts().filter(|&inst| func[inst].op == Op::Allocate) {
                let made = types.pointee(func[inst].ty);
                bases.extend(std::iter::successors(made, |&image| types.shape(image).base).skip(1));
            }
        }
        Extended(bases)
    }

    /// Whether all that values of these types lead to can be found and copied.
    pub fn can_move(&self, types: &Types, roots: impl IntoIterator<Item = Ty>) -> bool {
        let mut room = MAX_SURVIVORS;
        roots.into_iter().all(|ty| self.fits(types, ty, &mut room))
    }

    fn fits(&self, types: &Types, ty: Ty, room: &mut u32) -> bool {
        if !types.holds_pointers(ty) {
            return true;
        }
        if types.as_array(ty).is_some() || types.class_of(ty).is_some() {
            let Some(rest) = room.checked_sub(1) else { return false };
            *room = rest;
        }
        match (types.as_array(ty), types.class_of(ty)) {
            (Some((element, _)), _) => !types.holds_pointers(element),
            (_, Some(class)) => {
                let image = types.image(class);
                !self.0.contains(&image)
                    && links(types, image).into_iter().all(|field| self.fits(types, types.field(field).ty, room))
            }
            // A `ref` or a pointer may be to the middle of anything.
            _ => {
                let layout = types.shape(ty);
                layout.storage == Storage::Fields && layout.fields.iter().all(|field| self.fits(types, field.ty, room))
            }
        }
    }
}

/// The fields of an image, and of its bases, that hold pointers.
fn links(types: &Types, image: Ty) -> Vec<Field> {
    let lineage = std::iter::successors(Some(image), |&image| types.shape(image).base);
    let fields =
        lineage.flat_map(|owner| (0..types.shape(owner).fields.len() as u32).map(move |index| Field { owner, index }));
    fields.filter(|&field| types.holds_pointers(types.field(field).ty)).collect()
}

/// At the start of a loop's header, frees all that was allocated since `mark` except what these parameters lead to.
pub fn collect(module: &Module, func: &mut Function, header: Block, carried: &[Value], mark: Value) {
    let mut arriving = Vec::new();
    for position in 0..func[header].params.len() {
        let param = func[header].params[position];
        if carried.contains(&param) {
            let new = func.add(Op::Param, &[], func[param].ty, func[param].loc);
            (func[new].name, func[header].params[position]) = (func[param].name.clone(), new);
            arriving.push((param, new));
        }
    }
    Builder::insert(module, func, header, 0, func[header].exit.loc, |b| {
        let condemned = service(b, "hyb::condemn", &[mark], b.ty(mark));
        let [copying, after] = [(); 2].map(|()| b.func.add_block());
        let is_due = b.is_set(condemned);
        b.exit(crate::ir::ExitKind::Branch, Some(is_due), &[copying, after]);
        b.func[b.block].exit.edges[1].args = arriving.iter().map(|&(_, new)| new).collect();
        b.block = copying;
        let mut copier = Copier { condemned, mark, seen: Vec::new() };
        let moved: Vec<_> =
            arriving.iter().map(|&(_, new)| copier.value(b, new).expect("copying refuses nothing")).collect();
        service(b, "hyb::recycle", &[condemned], Ty::VOID);
        b.jump(after, &moved);
        b.block = after;
        b.func[after].params = arriving.iter().map(|&(param, _)| param).collect();
    });
}

fn service(b: &mut Builder, name: &str, args: &[Value], ty: Ty) -> Value {
    b.native(name, Effects::MEMORY | Effects::CONTEXT, args, ty)
}

struct Copier {
    condemned: Value,
    mark: Value,
    /// The old and the new address of each survivor so far, so that two references to one object stay so.
    seen: Vec<(Value, Value)>,
}

impl Copier {
    fn value(&mut self, b: &mut Builder, value: Value) -> Result<Value> {
        let (types, ty) = (b.types(), b.ty(value));
        if !types.holds_pointers(ty) {
            return Ok(value);
        }
        if types.class_of(ty).is_some() {
            return self.object(b, value);
        }
        let mut fields: Vec<_> =
            (0..types.shape(ty).fields.len() as u32).map(|field| b.extract(value, field)).collect();
        if types.as_array(ty).is_some() {
            let count = b.element_count(value);
            fields[0] = self.block(b, fields[0], count)?;
        } else {
            fields = fields.into_iter().map(|field| self.value(b, field)).collect::<Result<_>>()?;
        }
        Ok(b.ins(Op::Aggregate, &fields, ty))
    }

    fn object(&mut self, b: &mut Builder, old: Value) -> Result<Value> {
        let one = b.int(1);
        let new = self.block(b, old, one)?;
        // What stays where it is was there before the loop, and so leads to nothing that moves.
        let has_moved = b.compare(Compare::Ne, old, new);
        for field in links(b.types(), b.pointee(old)) {
            let load = |b: &mut Builder| {
                let address = b.field_address(old, field);
                Ok(b.load(address))
            };
            let inner = b.conditional(has_moved, load, |b| Ok(b.zero(b.types().field(field).ty)))?;
            let inner = self.value(b, inner)?;
            let store = |b: &mut Builder| {
                let address = b.field_address(new, field);
                Ok(b.store(address, inner))
            };
            b.conditional(has_moved, store, |b| Ok(b.nothing()))?;
        }
        Ok(new)
    }

    /// Where `count` values at an address are after the collection.
    fn block(&mut self, b: &mut Builder, old: Value, count: Value) -> Result<Value> {
        let address = b.cast_pointer(old, Ty::VOID);
        let known = self.seen.iter().fold(address, |otherwise, &(other, new)| {
            let is_same = b.compare(Compare::Eq, address, other);
            b.select(is_same, new, otherwise)
        });
        let must_move = service(b, "hyb::is_condemned", &[self.condemned, self.mark, known], Ty::BOOL);
        let copy = |b: &mut Builder| {
            let count = b.convert(count, Ty::I64);
            let new = b.ins(Op::Allocate, &[count], b.ty(old));
            let bytes = b.binary_with(Binary::Mul, count, b.types().size(b.pointee(old)).into());
            move_bytes(b, new, old, bytes);
            Ok(b.cast_pointer(new, Ty::VOID))
        };
        let new = b.conditional(must_move, copy, |_| Ok(known))?;
        self.seen.push((address, new));
        Ok(b.convert(new, b.ty(old)))
    }
}
