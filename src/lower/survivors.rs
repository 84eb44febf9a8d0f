//! Lets a loop free what it allocates even though each turn hands some of it to the next, as in `sum = sum.Add(x)`.
//!
//! This is a copying collector whose roots are the loop's variables. Their types must spell out all that they can reach,
//! so the copying is straight-line code, and no object needs a header or a map for it.

use crate::analysis::reachable;
use crate::diag::Result;
use crate::intrinsics::move_bytes;
use crate::ir::{Binary, Block, Builder, Compare, Effects, ExitKind, Function, Module, Op, Value};
use crate::types::{Field, Storage, Ty, Types};
use indexmap::IndexSet;

/// Each survivor is compared with all those before it.
const MAX_SURVIVORS: u32 = 24;

/// The images of the objects that a loop may make. No other can have to move.
pub struct Made(IndexSet<Ty>);

fn lineage(types: &Types, image: Ty) -> impl Iterator<Item = Ty> {
    std::iter::successors(Some(image), |&image| types.layout_or_opaque(image).base)
}

impl Made {
    pub fn find(module: &Module, func: &Function, blocks: &[Block]) -> Made {
        let own = || blocks.iter().flat_map(|&block| &func[block].insts).map(|&inst| &func[inst]);
        let callees: Vec<_> = own().flat_map(|data| data.op.callees()).copied().collect();
        let callees: Vec<_> = reachable(module, &callees).into_iter().map(|id| module.function(id)).collect();
        let all = own().chain(callees.iter().flat_map(|callee| callee.insts().map(|inst| &callee[inst])));
        let made = all.filter(|data| data.op == Op::Allocate).filter_map(|data| module.types.pointee(data.ty));
        Made(made.filter(|&ty| module.types.class_of_image(ty).is_some()).collect())
    }

    /// Those that a reference of this type can lead to.
    fn behind(&self, types: &Types, reference: Ty) -> Vec<Ty> {
        let fits = |&image: &Ty| lineage(types, image).any(|base| Some(base) == types.pointee(reference));
        self.0.iter().copied().filter(fits).collect()
    }

    /// The fields that hold pointers in any of them.
    fn links(&self, types: &Types, reference: Ty) -> IndexSet<Field> {
        let owners = self.behind(types, reference).into_iter().flat_map(|image| lineage(types, image));
        let fields = owners.flat_map(|owner| {
            (0..types.layout_or_opaque(owner).fields.len() as u32).map(move |index| Field { owner, index })
        });
        fields.filter(|&field| types.holds_pointers(types.field(field).ty)).collect()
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
            (_, Some(_)) => {
                self.links(types, ty).into_iter().all(|field| self.fits(types, types.field(field).ty, room))
            }
            // A `ref` or a pointer may be to the middle of anything.
            _ => {
                let layout = types.layout_or_opaque(ty);
                layout.storage == Storage::Fields && layout.fields.iter().all(|field| self.fits(types, field.ty, room))
            }
        }
    }
}

/// At the start of a loop's header, frees all that was allocated since `mark` except what these parameters lead to.
pub fn collect(module: &Module, func: &mut Function, header: Block, carried: &[Value], made: &Made, mark: Value) {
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
        b.exit(ExitKind::Branch, Some(is_due), &[copying, after]);
        b.func[b.block].exit.edges[1].args = arriving.iter().map(|&(_, new)| new).collect();
        b.block = copying;
        let mut evacuator = Evacuator { made, condemned, mark, seen: Vec::new() };
        let moved: Vec<_> =
            arriving.iter().map(|&(_, new)| evacuator.value(b, new).expect("copying refuses nothing")).collect();
        service(b, "hyb::recycle", &[condemned, mark], Ty::VOID);
        b.jump(after, &moved);
        b.block = after;
        b.func[after].params = arriving.iter().map(|&(param, _)| param).collect();
    });
}

fn service(b: &mut Builder, name: &str, args: &[Value], ty: Ty) -> Value {
    b.native(name, Effects::MEMORY | Effects::CONTEXT, args, ty)
}

/// An object's fields are followed only if it moves, so it always does.
#[derive(Clone, Copy)]
enum Contents {
    Numbers,
    Object,
}

struct Evacuator<'a> {
    made: &'a Made,
    condemned: Value,
    mark: Value,
    /// The old and the new address of each survivor so far, so that two references to one object stay so.
    seen: Vec<(Value, Value)>,
}

impl Evacuator<'_> {
    fn value(&mut self, b: &mut Builder, value: Value) -> Result<Value> {
        let (types, ty) = (b.types(), b.ty(value));
        if !types.holds_pointers(ty) {
            return Ok(value);
        }
        if types.class_of(ty).is_some() {
            return self.object(b, value);
        }
        let mut fields: Vec<_> =
            (0..types.layout_or_opaque(ty).fields.len() as u32).map(|field| b.extract(value, field)).collect();
        if let Some((element, _)) = types.as_array(ty) {
            fields[0] = self.block(b, fields[0], Contents::Numbers, |b| {
                let count = b.element_count(value);
                let count = b.convert(count, Ty::I64);
                b.binary_with(Binary::Mul, count, types.size(element).into())
            })?;
        } else {
            fields = fields.into_iter().map(|field| self.value(b, field)).collect::<Result<_>>()?;
        }
        Ok(b.ins(Op::Aggregate, &fields, ty))
    }

    fn object(&mut self, b: &mut Builder, old: Value) -> Result<Value> {
        let (types, images) = (b.types(), self.made.behind(b.types(), b.ty(old)));
        let Some((&first, others)) = images.split_first() else { return Ok(old) };
        let is = |b: &mut Builder, id: Value, image: Ty| {
            let wanted = b.type_id(types.class_of_image(image).expect("only images are listed"));
            b.compare(Compare::Eq, id, wanted)
        };
        let new = self.block(b, old, Contents::Object, |b| {
            let (id, size) = (b.type_of(old), b.constant(Ty::I64, types.size(first).into()));
            let size = others.iter().fold(size, |otherwise, &image| {
                let (is_it, size) = (is(b, id, image), b.constant(Ty::I64, types.size(image).into()));
                b.select(is_it, size, otherwise)
            });
            let string = types.image(types.string);
            let is_string = if images.contains(&string) { is(b, id, string) } else { b.bool(false) };
            b.conditional(is_string, |b| Ok(b.bytes_of_string(old)), |_| Ok(size)).expect("neither arm can fail")
        })?;
        // What stays where it is was there before the loop, and so leads to nothing that moves.
        let has_moved = b.compare(Compare::Ne, old, new);
        let id = b.conditional(has_moved, |b| Ok(b.type_of(old)), |b| Ok(b.zero(Ty::I64)))?;
        for field in self.made.links(types, b.ty(old)) {
            let owners = images.iter().filter(|&&image| lineage(types, image).any(|base| base == field.owner));
            let none = b.bool(false);
            let is_owner = owners.fold(none, |any, &image| {
                let is_it = is(b, id, image);
                b.binary(Binary::Or, any, is_it)
            });
            let has_field = b.binary(Binary::And, has_moved, is_owner);
            let load = |b: &mut Builder| {
                let address = b.field_address(old, field);
                Ok(b.load(address))
            };
            let inner = b.conditional(has_field, load, |b| Ok(b.zero(types.field(field).ty)))?;
            let inner = self.value(b, inner)?;
            let store = |b: &mut Builder| {
                let address = b.field_address(new, field);
                Ok(b.store(address, inner))
            };
            b.conditional(has_field, store, |b| Ok(b.nothing()))?;
        }
        Ok(new)
    }

    /// Where the memory at an address is after the collection. `bytes` is evaluated only if it moves.
    fn block(
        &mut self,
        b: &mut Builder,
        old: Value,
        contents: Contents,
        bytes: impl FnOnce(&mut Builder) -> Value,
    ) -> Result<Value> {
        // Each arm has the old pointer's type. A cast after they join would look as if it could misalign.
        let (address, ty) = (b.cast_pointer(old, Ty::VOID), b.ty(old));
        let known = self.seen.iter().fold(old, |otherwise, &(other, new)| {
            let (is_same, new) = (b.compare(Compare::Eq, address, other), b.convert(new, ty));
            b.select(is_same, new, otherwise)
        });
        let place = b.cast_pointer(known, Ty::VOID);
        let must_move = service(b, "hyb::is_condemned", &[self.condemned, self.mark, place], Ty::BOOL);
        let copy = |b: &mut Builder| {
            let bytes = bytes(b);
            let stays = match contents {
                Contents::Numbers => service(b, "hyb::reprieve", &[self.condemned, address, bytes], Ty::BOOL),
                Contents::Object => b.bool(false),
            };
            let moved = |b: &mut Builder| {
                let new = b.ins(Op::Allocate, &[bytes], b.types().pointer(Ty::U8));
                move_bytes(b, new, old, bytes);
                Ok(b.convert(new, ty))
            };
            b.conditional(stays, |_| Ok(old), moved)
        };
        let new = b.conditional(must_move, copy, |_| Ok(known))?;
        self.seen.push((address, new));
        Ok(new)
    }
}
