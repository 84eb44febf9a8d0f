//! Finds out whether the code of a candidate compiles, before any of it joins the program.

use super::Program;
use super::budget::UNNAMED_CANDIDATES;
use super::dispatch::{self, Arm};
use super::problems::{Found, own_problems};
use crate::diag::Problem;
use crate::ir::{FuncId, Function, Handlers, Loc, Op, Role};
use crate::problem;
use crate::types::{Field, Method};
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;

pub struct Vetting<'a> {
    program: &'a Program<'a>,
    /// The functions that run in any case. Their problems are errors, and need not be found again.
    certain: FxHashSet<FuncId>,
    /// Those that lead to no problem, dispatchers aside, whose arms are vetted one by one.
    sound: FxHashSet<FuncId>,
    problems: FxHashMap<FuncId, Found>,
    /// Fields of the host's classes that cannot cross.
    forbidden: FxHashMap<Field, Problem>,
    /// The work on methods of packages whose classes the application does not name.
    spent_on_unnamed: u64,
}

impl<'a> Vetting<'a> {
    pub fn new(program: &'a Program<'a>) -> Vetting<'a> {
        let (certain, sound, problems, forbidden) = Default::default();
        Vetting { program, certain, sound, problems, forbidden, spent_on_unnamed: 0 }
    }

    pub fn trust(&mut self, functions: &FxHashSet<FuncId>) {
        self.certain.extend(functions);
    }

    /// Makes the use of a field a problem. Says whether it was none before.
    pub fn forbid(&mut self, field: Field, problem: Problem) -> bool {
        self.sound.clear();
        self.forbidden.insert(field, problem).is_none()
    }

    pub fn problem_in(&mut self, method: Method, handlers: &Rc<Handlers>) -> Option<Found> {
        let module = self.program.module;
        // The author says that this one is for the device, so its problems are errors.
        if module.types.attribute(method.def, "Kernel").is_some() {
            return None;
        }
        let (id, budget) = (module.declare_under(method, handlers), &self.program.budget);
        let is_unnamed =
            self.program.application().is_package(method.def.assembly) && !self.program.host().names(method.owner);
        if !is_unnamed || self.certain.contains(&id) || self.sound.contains(&id) || self.problems.contains_key(&id) {
            return self.search(id);
        }
        if self.spent_on_unnamed > UNNAMED_CANDIDATES {
            let problem = problem!(
                Limit,
                "the referenced libraries offer too many classes and delegates to compile them all; name this one's class in your own code"
            );
            return Some((problem, vec![module.start_of(method)]));
        }
        let start = budget.spent();
        let found = self.search(id);
        self.spent_on_unnamed += budget.spent() - start;
        found
    }

    pub fn problem_behind(&mut self, arm: &Arm, handlers: &Rc<Handlers>) -> Option<Found> {
        let module = self.program.module;
        match (arm.callee(module.types), arm) {
            (Some(method), _) => self.problem_in(method, handlers),
            (None, &Arm::Class(class, method)) => {
                self.search(module.add(dispatch::build_inherited(module, class, method)))
            }
            (None, _) => None,
        }
    }

    fn search(&mut self, root: FuncId) -> Option<Found> {
        if let Some(found) = self.problems.get(&root) {
            return Some(found.clone());
        }
        let module = self.program.module;
        let is_skipped = |id, func: &Function| {
            self.certain.contains(&id) || self.sound.contains(&id) || func.role == Role::Dispatcher
        };
        let problem = |func: &Function| own_problems(module, func).next().or_else(|| self.candidates_problem(func));
        match self.program.first_problem(root, is_skipped, problem) {
            Ok(visited) => self.sound.extend(visited),
            Err(found) => _ = self.problems.insert(root, found),
        }
        self.problems.get(&root).cloned()
    }

    /// What would be found only after the function had joined, and then as an error.
    fn candidates_problem(&self, func: &Function) -> Option<(Problem, Loc)> {
        let problem = |op: &Op| match op {
            Op::FieldAddress(field) => self.forbidden.get(field).cloned(),
            _ => None,
        };
        func.insts().find_map(|inst| Some((problem(&func[inst].op)?, func[inst].loc)))
    }
}
