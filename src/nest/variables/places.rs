//! Finds the fields and statics that a program's own code loads and stores, and what else may touch them.

use crate::analysis::{Users, reachable, written_fields};
use crate::ir::{Access, Block, Builder, Function, Module, Op, Value};
use crate::opt::Recomputer;
use crate::types::{Field, Ty, authors_name};
use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

/// A larger value is better left where it is.
const MAX_BYTES: u32 = 32;

/// Variables in different holders have no byte in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Holder {
    /// Of a class, in any of its objects.
    Field(Field),
    /// With the parameter that is its address.
    Static(Value),
}

/// Where an object comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Root {
    /// It is an argument, or what a field held when the program began.
    Given,
    Made,
    Unknown,
}

/// The loads and stores of one part of a holder, through one value.
#[derive(Clone)]
pub struct Variable {
    pub holder: Holder,
    /// Or the address of the static.
    pub object: Value,
    pub root: Root,
    offset: u32,
    pub ty: Ty,
    /// That of one of its accesses.
    address: Value,
    pub loads: Vec<Value>,
    pub stores: Vec<Value>,
}

pub struct Places<'a> {
    module: &'a Module<'a>,
    pub func: &'a Function,
    statics: &'a [Value],
    first_loads: FxHashSet<Value>,
    all: IndexMap<(Holder, Value, u32, Ty), Variable>,
    /// Those that something else than a plain store of the program's may write.
    lost: FxHashSet<Holder>,
    /// The loops and calls that may read each.
    readers: FxHashMap<Holder, FxHashSet<Value>>,
}

impl<'a> Places<'a> {
    /// `first_loads` are those that [`Variable::mirror`] has made.
    pub fn new(
        module: &'a Module<'a>,
        func: &'a Function,
        statics: &'a [Value],
        first_loads: &FxHashSet<Value>,
    ) -> Self {
        let (all, lost, readers) = Default::default();
        let mut places = Places { module, func, statics, first_loads: first_loads.clone(), all, lost, readers };
        let users = Users::new(module, func);
        for &address in statics {
            places.follow(&users, Holder::Static(address), address, address, 0);
        }
        for inst in func.insts() {
            if let Some(field) = places.class_field(&func[inst].op) {
                places.follow(&users, Holder::Field(field), func.uncast(func[inst].args[0]), inst, 0);
            }
            places.note_callees(inst);
        }
        places
    }

    fn class_field(&self, op: &Op) -> Option<Field> {
        let &Op::FieldAddress(field) = op else { return None };
        (self.module.types.class_of_image(field.owner).is_some() && field != self.module.types.header())
            .then_some(field)
    }

    fn follow(&mut self, users: &Users, holder: Holder, object: Value, address: Value, offset: u32) {
        let (types, func) = (self.module.types, self.func);
        for user in users.of(address) {
            match user.map(|(inst, position)| (inst, &func[inst].op, position)) {
                Some((load, Op::Load(Access::Plain | Access::Speculative), 0)) => {
                    self.variable(holder, object, address, offset).loads.push(load)
                }
                Some((store, Op::Store(Access::Plain), 0)) => {
                    self.variable(holder, object, address, offset).stores.push(store)
                }
                Some((part, &Op::FieldAddress(field), _)) => {
                    self.follow(users, holder, object, part, offset + types.field(field).offset)
                }
                Some((inst, op, position)) if self.only_reads(op, position) => {
                    self.readers.entry(holder).or_default().insert(inst);
                }
                _ => _ = self.lost.insert(holder),
            }
        }
    }

    fn only_reads(&self, op: &Op, position: usize) -> bool {
        let (Op::Call(_) | Op::Parallel(_), Some((callee, first_operand, first_param))) = (op, op.binding()) else {
            return false;
        };
        let usage =
            self.module.summary(callee).expect("a callee has a summary").params[position - first_operand + first_param];
        !usage.writes && !usage.captures && !usage.returns
    }

    fn variable(&mut self, holder: Holder, object: Value, address: Value, offset: u32) -> &mut Variable {
        let ty = self.module.types.pointee(self.func[address].ty).expect("an address");
        let (root, loads, stores) = (self.root(holder, object), Vec::new(), Vec::new());
        let new = Variable { holder, object, root, offset, ty, address, loads, stores };
        self.all.entry((holder, object, offset, ty)).or_insert(new)
    }

    pub fn root(&self, holder: Holder, object: Value) -> Root {
        match () {
            () if !self.has_holder(object, holder) => Root::Unknown,
            () if self.func.params().contains(&object) || self.first_loads.contains(&object) => Root::Given,
            () if self.func[object].op == Op::Allocate => Root::Made,
            () => Root::Unknown,
        }
    }

    /// After a cast to a subclass, a field exists only on the paths where a test of the type has passed.
    pub fn has_holder(&self, object: Value, holder: Holder) -> bool {
        let (Holder::Field(field), types) = (holder, self.module.types) else { return true };
        let classes = types.class_of(self.func[object].ty).zip(types.class_of_image(field.owner));
        classes.is_some_and(|(class, owner)| types.is_assignable(class, owner).is_ok_and(|is_so| is_so))
    }

    fn note_callees(&mut self, inst: Value) {
        let (module, callees) = (self.module, self.func[inst].op.callees());
        for callee in reachable(module, callees).into_iter().map(|id| module.function(id)) {
            for own in callee.insts() {
                if let Some(field) = self.class_field(&callee[own].op) {
                    self.readers.entry(Holder::Field(field)).or_default().insert(inst);
                }
            }
        }
        for &callee in callees {
            let written = written_fields(module, &module.function(callee)).expect("the world is closed");
            self.lost.extend(written.into_iter().map(Holder::Field));
        }
    }

    /// Whether only the program's own plain stores write a holder, where it has a value of this type.
    fn is_in_sight(&self, holder: Holder, ty: Ty) -> bool {
        let types = self.module.types;
        let has_parts = |ty| !types.is_scalar(ty) && types.as_array(ty).is_none();
        // The caller may have passed a `ref` to it.
        let may_refer = |&param: &Value| {
            let referred = types.pointee(self.func[param].ty).filter(|&ty| types.class_of_image(ty).is_none());
            !self.statics.contains(&param) && referred.is_some_and(|own| own == ty || has_parts(own) || has_parts(ty))
        };
        !self.lost.contains(&holder) && !self.func.params().iter().any(may_refer)
    }

    pub fn statics_that_only_it_writes(&self) -> Vec<Value> {
        let ty = |address: Value| self.module.types.pointee(self.func[address].ty).expect("an address");
        self.statics.iter().copied().filter(|&address| self.is_in_sight(Holder::Static(address), ty(address))).collect()
    }

    /// Those that may be the same memory as a variable.
    pub fn others_at<'s>(&'s self, variable: &'s Variable) -> impl Iterator<Item = &'s Variable> {
        let end = |variable: &Variable| variable.offset + self.module.types.size(variable.ty);
        self.all.values().filter(move |other| {
            let roots = [variable.root, other.root];
            let are_two =
                variable.object != other.object && roots.contains(&Root::Made) && !roots.contains(&Root::Unknown);
            let overlaps = variable.offset < end(other) && other.offset < end(variable);
            other.holder == variable.holder && other.address != variable.address && overlaps && !are_two
        })
    }

    fn in_sight(&self) -> impl Iterator<Item = &Variable> {
        let is_small = |variable: &&Variable| self.module.types.size(variable.ty) <= MAX_BYTES;
        self.all.values().filter(is_small).filter(|variable| self.is_in_sight(variable.holder, variable.ty))
    }

    /// Those of known objects that change by their own stores alone.
    pub fn variables(&self) -> Vec<Variable> {
        let is_alone = |variable: &&Variable| self.others_at(variable).all(|other| other.stores.is_empty());
        self.in_sight().filter(|variable| variable.root != Root::Unknown).filter(is_alone).cloned().collect()
    }

    /// Those of unknown objects that are assigned only in the block that makes their object.
    pub fn fixed_fields(&self) -> Vec<Variable> {
        let blocks = self.func.defining_blocks();
        let is_set_at_once = |variable: &Variable| {
            let is_early = |store: &Value| blocks[store.index()] == blocks[variable.object.index()];
            variable.stores.iter().all(|store| variable.root == Root::Made && is_early(store))
        };
        let is_fixed =
            |variable: &&Variable| variable.stores.is_empty() && self.others_at(variable).all(is_set_at_once);
        self.in_sight().filter(|variable| variable.root == Root::Unknown).filter(is_fixed).cloned().collect()
    }

    pub fn is_read(&self, holder: Holder) -> bool {
        self.readers.contains_key(&holder)
            || self.all.values().any(|other| other.holder == holder && !other.loads.is_empty())
    }

    pub fn may_read(&self, inst: Value, holder: Holder) -> bool {
        self.readers.get(&holder).is_some_and(|readers| readers.contains(&inst))
    }
}

impl Variable {
    /// Its address in an object of the same class. The builder's function is a changed clone of `source`.
    pub fn address_in(&self, b: &mut Builder, source: &Function, object: Value) -> Value {
        let mut recomputer = Recomputer::in_place(source, |_| false);
        recomputer.bind(self.object, b.convert(object, source[self.object].ty));
        recomputer.value(b, self.address)
    }

    /// Loads it from an object of the same class, which may be null.
    pub fn load_from(&self, b: &mut Builder, source: &Function, object: Value) -> Value {
        let address = self.address_in(b, source, object);
        let (load, name) = match self.holder {
            Holder::Static(_) => (b.load(address), source[object].name.clone()),
            Holder::Field(field) => {
                let is_set = b.is_set(object);
                let load = b.ins(Op::Load(Access::Speculative), &[address, is_set], self.ty);
                (load, Some(authors_name(&b.types().field(field).name).into()))
            }
        };
        b.func.suggest_name(load, name);
        load
    }

    /// Makes a slot that starts with the variable's value. Gives that, and the load of that value if there is one.
    pub fn mirror(&self, func: &mut Function, places: &Places) -> (Value, Option<Value>) {
        let (source, known) = (places.func, self.loads.iter().copied().find(|load| places.first_loads.contains(load)));
        let after = known.unwrap_or(self.object);
        let block = func.defining_blocks()[after.index()].unwrap_or(Block::ENTRY);
        let position = func[block].insts.iter().position(|&inst| inst == after).map_or(0, |at| at + 1);
        let loc = source[*self.loads.first().unwrap_or_else(|| &self.stores[0])].loc;
        Builder::insert(places.module, func, block, position, loc, |b| {
            let first_load =
                known.or_else(|| (self.root == Root::Given).then(|| self.load_from(b, source, self.object)));
            let first = first_load.unwrap_or_else(|| b.zero(self.ty));
            let slot = b.spill(first);
            b.func[slot].name = b.func[first].name.clone();
            (slot, first_load)
        })
    }
}
