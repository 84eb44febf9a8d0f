//! Writes the loop body that marks all that some values lead to. Their types must spell that out, so no object needs a map.

use crate::analysis::reachable;
use crate::ir::{Binary, Block, Builder, Compare, Effects, FuncId, Function, LoopKind, Module, Op, Role, Value};
use crate::nest::add_function;
use crate::plan::{FieldUses, Kernel};
use crate::types::{Field, Storage, Ty};
use indexmap::IndexSet;

/// The points of the marking loop. Each follows all the roots, but takes only its share of an array's elements.
pub const WORKERS: i32 = 8192;
/// Of references behind references. A recursive type has no end.
const MAX_DEPTH: u32 = 8;
const MAX_BODY_SIZE: usize = 4000;

#[derive(Clone, Copy)]
pub enum Root {
    Value(Value),
    /// The address of so many values, which are not in the arena.
    Several(Value, u32),
    /// The same, with a count that is no constant.
    Allocation(Value, Value),
}

pub struct Tracer<'a> {
    module: &'a Module<'a>,
    /// The images of the objects that the program may make.
    made: IndexSet<Ty>,
    /// The fields of classes that it uses, and that may lead into the arena. The host sends no others.
    links: IndexSet<Field>,
}

impl<'a> Tracer<'a> {
    pub fn new(module: &'a Module<'a>, uses: &FieldUses, program: &Kernel) -> Tracer<'a> {
        let (types, mut made) = (module.types, IndexSet::new());
        for func in reachable(module, &[program.id()]).into_iter().map(|id| module.function(id)) {
            let allocated = func.insts().filter(|&inst| func[inst].op == Op::Allocate);
            made.extend(allocated.filter_map(|inst| types.pointee(func[inst].ty)));
        }
        made.retain(|&ty| types.class_of_image(ty).is_some());
        let mut tracer = Tracer { module, made, links: IndexSet::new() };
        let used = || uses.of(program.id()).iter().map(|found| found.field);
        while let Some(field) = used().find(|it| !tracer.links.contains(it) && tracer.matters(types.field(*it).ty)) {
            tracer.links.insert(field);
        }
        tracer
    }

    fn derives(&self, image: Ty, base: Ty) -> bool {
        std::iter::successors(Some(image), |&image| self.module.types.layout_or_opaque(image).base).any(|it| it == base)
    }

    /// Whether a value of this type may lead into the arena.
    fn matters(&self, ty: Ty) -> bool {
        let types = self.module.types;
        match (types.class_of(ty), types.pointee(ty)) {
            (Some(class), Some(image)) => {
                let is_related = |owner: Ty| self.derives(owner, image) || self.derives(image, owner);
                class == types.string
                    || self.made.iter().any(|&made| self.derives(made, image))
                    || self.links.iter().any(|field| is_related(field.owner))
            }
            (_, Some(_)) => true,
            _ if types.class_of_image(ty).is_some() => self.links.iter().any(|field| self.derives(ty, field.owner)),
            _ if !types.holds_pointers(ty) => false,
            _ => types.layout_or_opaque(ty).fields.iter().any(|field| self.matters(field.ty)),
        }
    }

    /// The body, and its captures among the values of `func`.
    pub fn marker(&self, func: &Function, roots: &[Root]) -> Option<(FuncId, Vec<Value>)> {
        let (mut body, mut captures) = (Function::new(func.method, Role::Body, Ty::VOID), Vec::new());
        let worker = body.add_param(Block::ENTRY, Ty::I32, Some("worker".into()));
        let b = &mut Builder::new(self.module, &mut body, Block::ENTRY, self.module.start_of(func.method));
        let mut capture = |b: &mut Builder, value: Value| {
            captures.push(value);
            b.func.add_param(Block::ENTRY, func[value].ty, func[value].name.clone())
        };
        let (workers, effects) = (b.int(WORKERS), Effects::ALLOCATES | Effects::FAULTS | Effects::CONTEXT);
        b.native("hyb::drop_spares", effects, &[worker, workers], Ty::VOID);
        let path = Path { worker: Some(worker), depth: 0 };
        for &root in roots {
            match root {
                Root::Value(value) if self.matters(func[value].ty) => {
                    let value = capture(b, value);
                    self.value(b, value, path)?
                }
                Root::Several(start, count) if self.matters(b.types().pointee(func[start].ty)?) => {
                    let (start, count) = (capture(b, start), b.constant(Ty::I64, count.into()));
                    let is_set = b.is_set(start);
                    when(b, is_set, |b| self.elements(b, start, count, path))?
                }
                Root::Allocation(start, count) if self.matters(b.types().pointee(func[start].ty)?) => {
                    let (start, count) = (capture(b, start), capture(b, count));
                    self.elements(b, start, count, path)?
                }
                _ => {}
            }
        }
        let nothing = b.nothing();
        b.ret(nothing);
        crate::opt::clean_up(self.module, &mut body);
        Some((add_function(self.module, body), captures))
    }

    fn value(&self, b: &mut Builder, value: Value, path: Path) -> Option<()> {
        let (types, ty) = (b.types(), b.ty(value));
        if path.depth > MAX_DEPTH || b.func.values.len() > MAX_BODY_SIZE {
            return None;
        }
        if types.as_array(ty).is_some() {
            let (data, count) = (b.extract(value, 0), b.element_count(value));
            let count = b.convert(count, Ty::I64);
            self.array(b, data, count, path.deeper())
        } else if types.class_of(ty).is_some() {
            // An odd number is the host's handle for what no kernel reads.
            let (is_set, number) = (b.is_set(value), b.convert(value, Ty::U64));
            let low_bit = b.binary_with(Binary::And, number, 1);
            let is_address = b.compare_with(Compare::Eq, low_bit, 0);
            let is_object = b.binary(Binary::And, is_set, is_address);
            when(b, is_object, |b| self.object(b, value, path.deeper()))
        } else if types.pointee(ty).is_some() {
            // A `ref` or a pointer may be to the middle of anything.
            None
        } else {
            let address = b.spill(value);
            self.at(b, address, path)
        }
    }

    fn at(&self, b: &mut Builder, address: Value, path: Path) -> Option<()> {
        let (types, owner) = (b.types(), b.pointee(address));
        if types.pointee(owner).is_some() || types.as_array(owner).is_some() {
            let value = b.load(address);
            return self.value(b, value, path);
        }
        let layout = types.layout_or_opaque(owner);
        if types.class_of_image(owner).is_some() {
            return self.fields(b, address, path);
        }
        (layout.storage == Storage::Fields).then_some(())?;
        for (_, index) in layout.fields.iter().zip(0..).filter(|(field, _)| self.matters(field.ty)) {
            self.field(b, address, Field { owner, index }, path)?;
        }
        Some(())
    }

    fn field(&self, b: &mut Builder, base: Value, field: Field, path: Path) -> Option<()> {
        let count = b.types().field(field).count;
        let (start, count) = (b.field_address(base, field), b.constant(Ty::I64, count.unwrap_or(1).into()));
        self.elements(b, start, count, path)
    }

    fn array(&self, b: &mut Builder, data: Value, count: Value, path: Path) -> Option<()> {
        let bytes = b.binary_with(Binary::Mul, count, b.types().size(b.pointee(data)).into());
        keep(b, data, bytes);
        if self.matters(b.pointee(data)) { self.elements(b, data, count, path) } else { Some(()) }
    }

    fn elements(&self, b: &mut Builder, start: Value, count: Value, path: Path) -> Option<()> {
        if b.func.bits(count) == Some(1) {
            return self.at(b, start, path);
        }
        let (first, step) = match path.worker {
            Some(worker) => (b.convert(worker, Ty::I64), b.constant(Ty::I64, WORKERS as u64)),
            None => (b.zero(Ty::I64), b.constant(Ty::I64, 1)),
        };
        b.counted_loop(LoopKind::Generated, [first, count, step], |b, index| {
            let element = b.index(start, index);
            self.at(b, element, Path { worker: None, ..path })
        })
    }

    fn object(&self, b: &mut Builder, object: Value, path: Path) -> Option<()> {
        let (types, image) = (b.types(), b.pointee(object));
        if types.class_of_image(image) == Some(types.string) {
            let bytes = b.bytes_of_string(object);
            keep(b, object, bytes);
            return Some(());
        }
        // A base class's reference may be to a string, or to an object with further fields.
        let has_more = |field: &Field| field.owner != image && self.derives(field.owner, image);
        if image == types.header().owner || self.links.iter().any(has_more) {
            return None;
        }
        if let Some(size) = self.made.iter().filter(|&&made| self.derives(made, image)).map(|&it| types.size(it)).max()
        {
            let bytes = b.constant(Ty::I64, size.into());
            keep(b, object, bytes);
        }
        self.fields(b, object, path)
    }

    fn fields(&self, b: &mut Builder, object: Value, path: Path) -> Option<()> {
        let image = b.pointee(object);
        let mut own = self.links.iter().filter(|field| self.derives(image, field.owner));
        own.try_for_each(|&field| self.field(b, object, field, path))
    }
}

/// How a value was reached.
#[derive(Clone, Copy)]
struct Path {
    /// The point's index, while every point comes this way.
    worker: Option<Value>,
    depth: u32,
}

impl Path {
    fn deeper(self) -> Path {
        Path { depth: self.depth + 1, ..self }
    }
}

/// It writes nothing of the program's, and is said to fault only so that it stays.
fn keep(b: &mut Builder, start: Value, bytes: Value) {
    let start = b.cast_pointer(start, Ty::VOID);
    b.native("hyb::keep_alive", Effects::FAULTS | Effects::CONTEXT, &[start, bytes], Ty::VOID);
}

fn when(b: &mut Builder, condition: Value, then: impl FnOnce(&mut Builder) -> Option<()>) -> Option<()> {
    let mut outcome = Some(());
    b.when(condition, |b| outcome = then(b));
    outcome
}
