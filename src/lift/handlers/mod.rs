//! `catch`, and `finally` on the way out, as plain control flow.
//!
//! Each clause has a *landing*: a block that takes an exception, and runs the handler or passes it on to the next clause's.
//! The last landing returns to the caller. [`guard`] sends there what an instruction throws, if the [`Handlers`] around it
//! may catch that. Where there are none, nothing here adds any code.

mod filters;
mod guard;
mod parallel;
mod visible;

use super::Lifter;
use crate::diag::Result;
use crate::ir::{Binary, Block, Builder, Catch, Compare, ExitKind, Handlers, Op, Origin, Searched, Value};
use crate::metadata::{ClauseKind, Il, Instruction};
use crate::refuse;
use crate::types::{RUNTIME, Ty, Types};
use guard::{Guard, NOT_SEARCHED, add_landing};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// What an exception comes to first.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Scope {
    /// The method's clause at this position.
    Clause(usize),
    /// The end of that clause's filter, which then declines.
    Filter(usize),
    Caller,
}

/// The handlers that a function is called under, and its parameters for those.
#[derive(Clone, Default)]
pub struct Caller {
    pub handlers: Rc<Handlers>,
    pub params: Vec<Value>,
}

#[derive(Default)]
pub struct State {
    caller: Caller,
    handlers: FxHashMap<Scope, Rc<Handlers>>,
    landings: FxHashMap<Scope, Block>,
    /// By clause: the slot for the exception that it has caught.
    caught: FxHashMap<usize, Value>,
    filters: filters::State,
    /// The instructions that can throw and have no guard yet.
    unguarded: Vec<(Value, Scope)>,
}

impl State {
    pub fn new(caller: Caller) -> State {
        State { caller, ..State::default() }
    }
}

impl Caller {
    fn landing(&self, b: &mut Builder) -> Block {
        let (landing, [exception, verdict]) = add_landing(b);
        let verdict = if self.handlers.has_filters() { verdict } else { b.int(NOT_SEARCHED) };
        b.store(self.params[0], verdict);
        b.store(self.params[1], exception);
        let nothing = b.zero(b.func.result);
        b.ret(nothing);
        landing
    }

    /// Guards all of a function that has no clauses of its own.
    pub fn guard_function(&self, b: &mut Builder) {
        if !self.handlers.is_empty() {
            let clauses = self.params.get(2).copied();
            let landing = self.landing(b);
            guard::apply_to_all(b, &Guard { handlers: self.handlers.clone(), landing, clauses });
        }
    }
}

fn insert_sorted<T: Ord>(items: &mut Vec<T>, item: T) {
    if let Err(position) = items.binary_search(&item) {
        items.insert(position, item);
    }
}

/// For code from which no exception gets out. `checks` says whether it is checked in any mode.
fn catch_all(types: &Types, is_read: bool, checks: bool) -> Rc<Handlers> {
    let class = types.exception();
    let checked = Vec::from_iter(checks.then_some(class));
    Rc::new(Handlers { catches: vec![Catch { class, is_read }], searched: Vec::new(), checked })
}

impl Lifter<'_, '_> {
    fn scope_at(&self, offset: u32) -> Scope {
        let filter = self.body.clauses.iter().position(|clause| clause.filter().contains(&offset));
        filter.map_or_else(|| self.scope_among(0, offset), Scope::Filter)
    }

    fn scope_among(&self, first: usize, offset: u32) -> Scope {
        let clauses = self.body.clauses.iter().enumerate().skip(first);
        let mut around = clauses.filter(|(_, clause)| clause.protected.contains(&offset));
        let found = around.find(|(_, clause)| !matches!(clause.kind, ClauseKind::Catch(_)) || !self.only_rewords());
        found.map_or(Scope::Caller, |(index, _)| Scope::Clause(index))
    }

    fn scope_around(&self, clause: usize) -> Scope {
        self.scope_among(clause + 1, self.body.clauses[clause].protected.start)
    }

    /// .NET's sorts, and its casts of a `decimal` to a small integer, catch only to throw again, in other words. That is
    /// worth their speed only if a kernel can tell.
    fn only_rewords(&self) -> bool {
        let owner = self.types.full_name(self.method.owner);
        self.handlers.caller.handlers.is_empty()
            && self.types.is_library(self.method.owner)
            && (owner.contains("ArraySortHelper`") || owner == "System.Decimal")
    }

    fn handlers_in(&mut self, scope: Scope) -> Result<Rc<Handlers>> {
        if let Some(known) = self.handlers.handlers.get(&scope) {
            return Ok(known.clone());
        }
        let handlers = match scope {
            Scope::Caller => self.handlers.caller.handlers.clone(),
            Scope::Filter(_) => catch_all(self.types, false, !self.b.module.options.checked),
            Scope::Clause(index) => {
                self.handlers_in(self.scope_around(index)).and_then(|it| self.with_clause(&it, index))?
            }
        };
        self.handlers.handlers.insert(scope, handlers.clone());
        Ok(handlers)
    }

    fn with_clause(&self, outer: &Handlers, index: usize) -> Result<Rc<Handlers>> {
        let (types, mut handlers) = (self.types, outer.clone());
        let Some(catch) = self.catch_of(index)? else {
            if self.is_seen_by_host(index) {
                handlers.add_inside(types, Catch { class: types.exception(), is_read: true });
            }
            return Ok(handlers.into());
        };
        handlers.add_inside(types, catch);
        match self.searched_as(index, catch) {
            Searched::Class(class) if class == types.exception() => handlers.searched.clear(),
            Searched::Class(_) if !handlers.has_filters() => {}
            searched => insert_sorted(&mut handlers.searched, searched),
        }
        if !self.b.module.options.checked {
            insert_sorted(&mut handlers.checked, catch.class);
        }
        Ok(handlers.into())
    }

    /// What a clause may catch. `None` for a `finally`.
    fn catch_of(&self, index: usize) -> Result<Option<Catch>> {
        let (types, clause) = (self.types, &self.body.clauses[index]);
        let (token, is_read) = match clause.kind {
            ClauseKind::Finally | ClauseKind::Fault => return Ok(None),
            ClauseKind::Catch(token) => (Some(token), self.reads_exception(index)),
            ClauseKind::Filter(start) => (self.class_tested_at(start), true),
        };
        let class = token.map(|token| self.resolve_type(token)).transpose()?.filter(|&class| class != types.object);
        let class = class.unwrap_or(types.exception());
        if !types.derives_from(class, "System.Exception") {
            refuse!(InvalidIl, "a handler catches a '{}', which is no exception", types.display(class));
        }
        types.layout(types.image(class))?;
        Ok(Some(Catch { class, is_read: is_read || !types.is_concrete(class) }))
    }

    fn code_from(&self, offset: u32) -> impl Iterator<Item = &Instruction> {
        let code = &self.body.instructions;
        code[code.partition_point(|instruction| instruction.offset < offset)..].iter()
    }

    fn reads_exception(&self, clause: usize) -> bool {
        let (code, range) = (&self.body.instructions, &self.body.clauses[clause].handler);
        let is_dropped = match self.code_from(range.start).next().map(|first| &first.il) {
            Some(Il::Pop) => true,
            Some(&Il::StoreLocal(local)) => {
                code.iter().all(|it| it.il != Il::LoadLocal(local) && it.il != Il::LocalAddress(local))
            }
            _ => false,
        };
        !is_dropped || code.iter().any(|it| it.il == Il::Rethrow && range.contains(&it.offset))
    }

    /// Before the instruction at an offset is lifted.
    pub(super) fn enter_scope(&mut self, offset: u32) -> Result<()> {
        if !self.body.clauses.is_empty() || !self.handlers.caller.handlers.is_empty() {
            self.b.handlers = Some(self.handlers_in(self.scope_at(offset))?).filter(|it| !it.is_empty());
        }
        Ok(())
    }

    /// After it, with the number of values that there were before.
    pub(super) fn leave_scope(&mut self, offset: u32, known_values: usize) {
        if self.b.handlers.take().is_some() {
            let (scope, func) = (self.scope_at(offset), &*self.b.func);
            let made = (known_values..func.values.len()).map(|index| Value(index as u32));
            self.handlers.unguarded.extend(made.filter(|&it| guard::can_throw(&func[it].op)).map(|it| (it, scope)));
        }
    }

    /// Guards what has been lifted so far, which may give more handlers to lift. Says whether there was anything.
    pub(super) fn add_guards(&mut self) -> bool {
        let mut guards = FxHashMap::default();
        for (inst, scope) in std::mem::take(&mut self.handlers.unguarded) {
            let guard = self.guard(scope);
            guards.insert(inst, guard);
        }
        if !guards.is_empty() {
            guard::apply(self.b, |inst| guards.get(&inst));
        }
        !guards.is_empty()
    }

    fn guard(&mut self, scope: Scope) -> Guard {
        let handlers = self.handlers.handlers[&scope].clone();
        let clauses = handlers.has_filters().then(|| self.innermost_clause(scope));
        Guard { handlers, landing: self.landing(scope), clauses }
    }

    /// Leaves the builder where it was.
    fn landing(&mut self, scope: Scope) -> Block {
        if let Some(&known) = self.handlers.landings.get(&scope) {
            return known;
        }
        let (block, loc) = (self.b.block, self.b.loc);
        let landing = match scope {
            Scope::Caller => self.handlers.caller.landing(self.b),
            Scope::Filter(clause) => {
                let (landing, _) = add_landing(self.b);
                let declines = self.b.bool(false);
                self.end_filter(clause, declines);
                landing
            }
            Scope::Clause(index) => {
                self.locate(self.body.clauses[index].handler.start);
                let (landing, thrown) = add_landing(self.b);
                match (self.body.clauses[index].kind, self.catch_of(index).expect("its handlers are known")) {
                    (ClauseKind::Filter(start), _) => self.land_at_filter(index, start, thrown),
                    (_, Some(catch)) => self.land_at_catch(index, catch.class, thrown),
                    (_, None) => self.land_at_finally(index, thrown),
                }
                landing
            }
        };
        (self.b.block, self.b.loc) = (block, loc);
        self.handlers.landings.insert(scope, landing);
        landing
    }

    fn land_at_catch(&mut self, clause: usize, class: Ty, thrown: [Value; 2]) {
        let around = self.scope_around(clause);
        // Only what some handler may catch gets to a landing.
        let is_caught_here = |outer: &Catch| self.types.is_assignable(outer.class, class) == Ok(true);
        if !self.handlers.handlers[&around].catches.iter().all(is_caught_here) {
            let fits = self.b.ins(Op::IsInstance(class), &[thrown[0]], Ty::BOOL);
            let [catches, passes] = [(); 2].map(|()| self.b.func.add_block());
            self.b.exit(ExitKind::Branch, Some(fits), &[catches, passes]);
            self.b.block = passes;
            let next = self.landing(around);
            self.b.jump(next, &thrown);
            self.b.block = catches;
        }
        let slot = self.caught(clause);
        self.b.store(slot, thrown[0]);
        let exception = self.b.convert(thrown[0], self.types.repr(class));
        self.go_with(exception, self.body.clauses[clause].handler.start);
    }

    fn land_at_finally(&mut self, clause: usize, [exception, mut verdict]: [Value; 2]) {
        let around = self.scope_around(clause);
        if self.handlers.handlers[&around].has_filters() {
            verdict = self.search_once(around, exception, verdict);
        }
        let kept = [exception, verdict].map(|value| self.b.spill(value));
        let afterwards = self.b.func.add_block();
        self.stack.clear();
        self.run_finally(clause, afterwards);
        self.b.block = afterwards;
        let thrown = kept.map(|slot| self.b.load(slot));
        if self.handlers.handlers[&around] == self.handlers.handlers[&Scope::Clause(clause)] {
            let next = self.landing(around);
            self.b.jump(next, &thrown);
        } else {
            self.pass_on(around, thrown);
        }
    }

    /// For an exception that no handler further out may want.
    fn pass_on(&mut self, scope: Scope, thrown: [Value; 2]) {
        if self.handlers.handlers[&scope].is_empty() {
            self.b.ins(Op::Throw(Origin::Kept), &[thrown[0]], Ty::VOID);
        } else {
            let guard = self.guard(scope);
            guard.throw(self.b, thrown, Origin::Kept);
        }
    }

    fn go_with(&mut self, exception: Value, offset: u32) {
        self.stack = vec![exception];
        let next = self.edge(offset);
        self.b.jump(next, &[]);
    }

    fn caught(&mut self, clause: usize) -> Value {
        let (b, ty) = (&mut *self.b, self.types.repr(self.types.exception()));
        *self.handlers.caught.entry(clause).or_insert_with(|| b.slot(ty))
    }

    pub(super) fn throw(&mut self, exception: Value, origin: Origin) {
        // That is how our substitutes tell of a limit of the device, where .NET would not throw.
        let is_refusal = |class| self.types.is(class, "System.NotSupportedException");
        if self.types.assembly(self.method.def).name() == RUNTIME
            && self.b.exact_type(exception).is_some_and(is_refusal)
        {
            self.b.handlers = None;
        }
        if self.b.handlers.is_none() {
            self.b.ins(Op::Throw(origin), &[exception], Ty::VOID);
        } else {
            // Folded into a fault, it would lose its constructor.
            let throw = self.b.func.add(Op::Throw(origin), &[exception], Ty::VOID, self.b.loc);
            self.b.func[self.b.block].insts.push(throw);
        }
    }

    pub(super) fn rethrow(&mut self, offset: u32) -> Result<()> {
        let catches = |kind| matches!(kind, ClauseKind::Catch(_) | ClauseKind::Filter(_));
        let Some(clause) = self.body.clauses.iter().position(|it| catches(it.kind) && it.handler.contains(&offset))
        else {
            refuse!(InvalidIl, "'rethrow' is outside a handler");
        };
        let slot = self.caught(clause);
        let exception = self.b.load(slot);
        self.throw(exception, Origin::Kept);
        Ok(())
    }

    /// `verdict` is the number that [`filters`] describes.
    fn land_at_filter(&mut self, clause: usize, start: u32, [exception, verdict]: [Value; 2]) {
        let slot = self.caught(clause);
        self.b.store(slot, exception);
        let [runs, has_run, declined] = [(); 3].map(|()| self.b.func.add_block());
        let is_open = self.b.compare_with(Compare::Eq, verdict, NOT_SEARCHED as u64);
        self.b.exit(ExitKind::Branch, Some(is_open), &[runs, has_run]);
        self.b.block = runs;
        self.go_with(exception, start);

        let [accepts, declines] = self.ends_of_filter(clause);
        self.b.block = has_run;
        let next = self.b.binary_with(Binary::Sub, verdict, 1);
        let has_accepted = self.b.compare_with(Compare::Eq, next, NOT_SEARCHED as u64);
        self.b.exit(ExitKind::Branch, Some(has_accepted), &[accepts, declined]);
        self.b.block = declined;
        self.b.jump(declines, &[next]);

        self.b.block = accepts;
        let exception = self.b.load(slot);
        self.go_with(exception, self.body.clauses[clause].handler.start);
        self.b.block = declines;
        let thrown = [self.b.load(slot), self.b.func[declines].params[0]];
        self.pass_on(self.scope_around(clause), thrown);
    }
}
