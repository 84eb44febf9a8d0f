//! Why a loop stays on one thread, by the variable or the access that is to blame.

use super::Source;
use super::verdicts::list;
use crate::analysis::{Atom, LoopId, Loops, MemoryAccess, Mode};
use crate::ir::{Access, Builtin, Effects, Function, Module, Name, Op, Value};
use std::fmt::{Display, Formatter, Result};

/// A loop of a constant length up to this is not worth spreading.
const MAX_SHORT_TRIPS: i128 = 4;

#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    Uncounted,
    Exits,
    Irreducible,
    Carries(Option<Name>),
    CarriesSeveral(Vec<Name>),
    /// A `stackalloc`, or an array that needs no allocation.
    CarriesBuffer,
    /// A value of the last iteration is used after the loop.
    Outlives(Option<Name>),
    /// In the loop, or in the code around it that its threads would have to repeat.
    Effect(Effect, Site),
    Reads {
        read: Site,
        write: Site,
    },
    Overwrites(Site, Site),
    /// A store at an index that is loaded from memory.
    Scatters(Site),
    /// The code that leads to the loop reads what is written outside it.
    Repeats(Site),
    Faults,
    /// A `throw` of the author's, in a loop that writes.
    Throws(Site),
    TooLarge,
    Short(i128),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Prints,
    Allocates,
    Synchronises,
    /// An atomic or a volatile access, or native code.
    KeepsOrder,
    /// A call that was not inlined.
    Writes,
}

/// An access or a call as the author wrote it, and its line.
#[derive(Clone, Debug, PartialEq)]
pub struct Site(String);

impl Site {
    fn new(module: &Module, func: &Function, inst: Value) -> Site {
        let (data, source) = (&func[inst], Source::new(module, func));
        let what = match &data.op {
            Op::Load(_) | Op::Store(_) | Op::Clear => source.place(data.args[0]).map(|place| format!("'{place}'")),
            &Op::Call(callee) => {
                Some(format!("the call of {}", module.types.display_method(module.function(callee).method)))
            }
            op if matches!(op.builtin(), Some(Builtin::Atomic(_))) => Some("the atomic operation".into()),
            _ => None,
        };
        let span = module.user_place(data.loc).and_then(|place| module.span(place));
        let line = span.map(|span| format!(" at line {}", span.line)).unwrap_or_default();
        Site(what.unwrap_or("the code".into()) + &line)
    }
}

impl Obstacle {
    /// What a loop's form alone says against sharing it.
    pub fn in_form(loops: &Loops, id: LoopId) -> Option<Obstacle> {
        let Some(counter) = loops.tested_counter(id) else { return Some(Obstacle::Uncounted) };
        match counter.trips(loops.func) {
            _ if !loops.has_one_exit(id) => Some(Obstacle::Exits),
            Some(trips @ ..=MAX_SHORT_TRIPS) => Some(Obstacle::Short(trips)),
            _ => Obstacle::carried(loops, id),
        }
    }

    /// What a loop hands from one iteration to the next, besides counters. `None` if nothing.
    pub fn carried(loops: &Loops, id: LoopId) -> Option<Obstacle> {
        let mut carried = loops.func[loops[id].header].params.clone();
        carried.retain(|&param| loops.induction(id, param).is_none());
        let name = |&param: &Value| loops.func[param].name.clone().or(loops.func[param].part_name.clone());
        let names = Vec::from_iter(carried.iter().filter_map(name).collect::<indexmap::IndexSet<_>>());
        match names.len() {
            _ if carried.is_empty() => None,
            0 | 1 => Some(Obstacle::Carries(names.first().cloned())),
            _ => Some(Obstacle::CarriesSeveral(names)),
        }
    }

    /// A local in memory that does not start afresh in each iteration.
    pub fn local(func: &Function, slot: Value) -> Obstacle {
        match func[slot].op {
            Op::Slot(1) => Obstacle::Carries(func[slot].name.clone()),
            _ => Obstacle::CarriesBuffer,
        }
    }

    /// An instruction that several threads cannot share out.
    pub fn effect(module: &Module, func: &Function, inst: Value) -> Obstacle {
        let effect = Effect::of(module, &func[inst].op).unwrap_or(Effect::Writes);
        Obstacle::Effect(effect, Site::new(module, func, inst))
    }

    pub fn throws(module: &Module, func: &Function, inst: Value) -> Obstacle {
        Obstacle::Throws(Site::new(module, func, inst))
    }

    /// Two accesses that different threads might make to the same memory, if they shared the loops of `group`.
    pub fn conflict(module: &Module, loops: &Loops, group: &[LoopId], pair: [&MemoryAccess; 2]) -> Obstacle {
        let (func, insts) = (loops.func, pair.map(|access| access.inst));
        let is_inside = |inst: Value| group.iter().any(|&id| loops.is_inside(inst, id));
        // We cannot tell a new array from others, so then it is the allocation that the author can mend.
        let bases = insts.map(|inst| func[inst].args.first().map(|&address| func.base(address)));
        let is_blamed = |&base: &Value| func[base].op == Op::Allocate && (bases[0] != bases[1] || is_inside(base));
        let has_effect = |&inst: &Value| Effect::of(module, &func[inst].op).is_some();
        if let Some(inst) = insts.into_iter().find(has_effect).or(bases.into_iter().flatten().find(is_blamed)) {
            return Obstacle::effect(module, func, inst);
        }
        let [write, other] = insts.map(|inst| Site::new(module, func, inst));
        let is_loaded =
            |atom| matches!(atom, Atom::Value(value) if matches!(func[value].op, Op::Load(_)) && is_inside(value));
        match pair[1].mode {
            _ if pair[0].element.as_ref().is_some_and(|element| element.index.atoms().any(is_loaded)) => {
                Obstacle::Scatters(write)
            }
            Mode::Read if !insts.into_iter().any(is_inside) => Obstacle::Repeats(other),
            Mode::Read => Obstacle::Reads { read: other, write },
            _ => Obstacle::Overwrites(write, other),
        }
    }
}

impl Effect {
    fn of(module: &Module, op: &Op) -> Option<Effect> {
        let (effects, is_volatile) =
            (module.effects(op), matches!(op, Op::Load(Access::Volatile) | Op::Store(Access::Volatile)));
        Some(match () {
            () if effects.any(Effects::PRINTS) => Effect::Prints,
            () if effects.any(Effects::SYNCS | Effects::LANE) => Effect::Synchronises,
            () if effects.any(Effects::ALLOCATES) => Effect::Allocates,
            () if effects.any(Effects::FOREIGN) || is_volatile || matches!(op, Op::Native(_)) => Effect::KeepsOrder,
            () => return None,
        })
    }
}

impl Display for Obstacle {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let named = |name: &Option<Name>| name.as_ref().map_or("a value".into(), |name| format!("'{name}'"));
        match self {
            Obstacle::Uncounted => write!(f, "its number of iterations is not known when it starts"),
            Obstacle::Exits => write!(f, "it can end early"),
            Obstacle::Irreducible => write!(f, "a goto leads into the middle of a loop"),
            Obstacle::Carries(name) => write!(f, "{} is carried from one iteration to the next", named(name)),
            Obstacle::CarriesSeveral(names) => {
                let names: Vec<_> = names.iter().map(|name| format!("'{name}'")).collect();
                write!(f, "{} are carried from one iteration to the next", list(&names, "and"))
            }
            Obstacle::CarriesBuffer => {
                write!(f, "what it writes to a local buffer may be read by a later iteration, or after it")
            }
            Obstacle::Outlives(name) => write!(f, "{} is used after the loop", named(name)),
            Obstacle::Effect(Effect::Prints, Site(site)) => write!(f, "{site} prints"),
            Obstacle::Effect(Effect::Allocates, Site(site)) => write!(f, "{site} allocates memory"),
            Obstacle::Effect(Effect::Synchronises, Site(site)) => write!(f, "{site} depends on which thread runs it"),
            Obstacle::Effect(Effect::KeepsOrder, Site(site)) => write!(f, "{site} must keep its order"),
            Obstacle::Effect(Effect::Writes, Site(site)) => write!(f, "{site} writes to memory"),
            Obstacle::Reads { read, write } if read == write => {
                write!(f, "{} may read what it wrote in another iteration", read.0)
            }
            Obstacle::Reads { read, write } => write!(f, "{} may read what {} writes", read.0, write.0),
            Obstacle::Overwrites(one, other) if one == other => {
                write!(f, "{} may write to the same place in several iterations", one.0)
            }
            Obstacle::Scatters(Site(write)) => write!(f, "{write} may write to the same place in several iterations"),
            Obstacle::Overwrites(one, other) => write!(f, "{} and {} may write to the same place", one.0, other.0),
            Obstacle::Repeats(Site(read)) => write!(f, "its threads would each have to read {read} before it changes"),
            Obstacle::Faults => write!(f, "a later iteration might throw another exception than the first that fails"),
            Obstacle::Throws(Site(site)) => write!(f, "{site} can throw, and later iterations must then write nothing"),
            Obstacle::TooLarge => write!(f, "it is too large to analyse"),
            Obstacle::Short(1) => write!(f, "it has only 1 iteration"),
            Obstacle::Short(trips) => write!(f, "it has only {trips} iterations"),
        }
    }
}
