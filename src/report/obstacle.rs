//! Why a loop stays on one thread, by the variable or the access that is to blame.

use super::Source;
use crate::analysis::{MemoryAccess, Mode};
use crate::ir::{Access, Builtin, Effects, Function, Module, Name, Op, Value};
use std::fmt::{Display, Formatter, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    Uncounted,
    Exits,
    Irreducible,
    Carries(Option<Name>),
    /// A value of the last iteration is used after the loop.
    Outlives(Option<Name>),
    /// In the loop, or in the code around it that its threads would have to repeat.
    Effect(Effect, Site),
    Reads {
        read: Site,
        write: Site,
    },
    Overwrites(Site, Site),
    Faults,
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
    /// An instruction that several threads cannot share out.
    pub fn effect(module: &Module, func: &Function, inst: Value) -> Obstacle {
        let effect = Effect::of(module, &func[inst].op).unwrap_or(Effect::Writes);
        Obstacle::Effect(effect, Site::new(module, func, inst))
    }

    /// Two accesses that different threads might make to the same memory.
    pub fn conflict(module: &Module, func: &Function, write: &MemoryAccess, other: &MemoryAccess) -> Obstacle {
        let site = |access: &MemoryAccess| Site::new(module, func, access.inst);
        match [write, other].into_iter().find(|access| Effect::of(module, &func[access.inst].op).is_some()) {
            Some(access) => Obstacle::effect(module, func, access.inst),
            None if other.mode == Mode::Read => Obstacle::Reads { read: site(other), write: site(write) },
            None => Obstacle::Overwrites(site(write), site(other)),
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
            Obstacle::Overwrites(one, other) => write!(f, "{} and {} may write to the same place", one.0, other.0),
            Obstacle::Faults => write!(f, "a later iteration might throw another exception than the first that fails"),
            Obstacle::TooLarge => write!(f, "it is too large to analyse"),
            Obstacle::Short(1) => write!(f, "it has only 1 iteration"),
            Obstacle::Short(trips) => write!(f, "it has only {trips} iterations"),
        }
    }
}
