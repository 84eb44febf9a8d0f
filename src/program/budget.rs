//! Bounds the compiler's work. It is counted in IR instructions, so that a program builds or fails alike everywhere.
//!
//! One call into .NET can lead to most of it, and the host's code, which we compile on the chance that it is passed to
//! a kernel, is full of such calls. docs/diagnostics.md states these limits under HYB0009.

use crate::ir::FuncId;
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};

/// Each overrun halves what later work is allowed, this many times, so that many of them stay cheap.
const MAX_HALVINGS: u32 = 3;

/// The instructions for all the candidates together that only a package knows of. There can be many thousands.
pub const UNNAMED_CANDIDATES: u64 = 500_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allowance {
    /// A call from the application into .NET, with all that it leads to.
    LibraryCall,
    /// Likewise into a package.
    PackageCall,
    /// An entry point, or a target of a virtual or delegate call, with all that it leads to.
    Root,
}

impl Allowance {
    pub fn instructions(self) -> u64 {
        match self {
            Allowance::LibraryCall => 400_000,
            Allowance::PackageCall => 1_000_000,
            Allowance::Root => 8_000_000,
        }
    }
}

pub enum Attempt<T> {
    Done(T),
    /// The work needs more than its allowance.
    Overran(T),
    /// An attempt around this one ran out, so the work is incomplete through no fault of its own.
    Interrupted,
}

#[derive(Default)]
pub struct Budget {
    spent: Cell<u64>,
    /// The value of `spent` at which the work in hand must stop.
    limit: Cell<Option<u64>>,
    overruns: Cell<u32>,
    /// What had been spent on each function when its compilation was given up.
    abandoned: RefCell<FxHashMap<FuncId, u64>>,
}

impl Budget {
    pub fn spend(&self, instructions: usize) {
        self.spent.set(self.spent.get() + instructions as u64);
    }

    pub fn spent(&self) -> u64 {
        self.spent.get()
    }

    /// From now on all work gets the smallest allowance, so that no candidate's fate depends on the others' overruns.
    pub fn tighten(&self) {
        self.overruns.set(MAX_HALVINGS);
    }

    pub fn is_exhausted(&self) -> bool {
        self.limit.get().is_some_and(|limit| self.spent.get() > limit)
    }

    /// `work` must end soon after the budget is exhausted.
    pub fn attempt<T>(&self, allowance: Allowance, work: impl FnOnce() -> T) -> Attempt<T> {
        let outer = self.limit.get();
        let own = self.spent.get() + (allowance.instructions() >> self.overruns.get().min(MAX_HALVINGS));
        self.limit.set(Some(outer.map_or(own, |outer| outer.min(own))));
        let result = work();
        self.limit.set(outer);
        if self.is_exhausted() {
            Attempt::Interrupted
        } else if self.spent.get() > own {
            self.overruns.set(self.overruns.get() + 1);
            Attempt::Overran(result)
        } else {
            Attempt::Done(result)
        }
    }

    /// Gives `None` if the budget runs out, and at once if the function is known to need more than is left.
    pub fn compile<T>(&self, id: FuncId, work: impl FnOnce() -> Option<T>) -> Option<T> {
        let start = self.spent.get();
        let least = self.abandoned.borrow().get(&id).map(|&spent| start + spent);
        if let Some((least, limit)) = least.zip(self.limit.get())
            && least > limit
        {
            self.spent.set(limit + 1);
            return None;
        }
        let result = work();
        if result.is_none() {
            self.abandoned.borrow_mut().insert(id, self.spent.get() - start);
        }
        result
    }

    /// Does work that the attempts in hand do not pay for.
    pub fn aside<T>(&self, work: impl FnOnce() -> T) -> T {
        let (spent, limit) = (self.spent.get(), self.limit.take());
        let result = work();
        self.spent.set(spent);
        self.limit.set(limit);
        result
    }
}
