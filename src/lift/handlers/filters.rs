//! Filters, in .NET's order: those between a `throw` and its handler run before any `finally` on the way does.
//!
//! A filter runs in place, when the exception gets to it, unless a `finally` comes first. That *searches*: it follows a
//! list of the clauses around it, and runs each filter as a function of its variables' addresses, which the list holds.
//! The *verdict* then travels with the exception. It is [`NOT_SEARCHED`], plus the number of the filter that has accepted,
//! counting from the next one; or one beyond those that have declined. Where nothing searches, the list is dead code.

use super::guard::NOT_SEARCHED;
use super::{Caller, Scope};
use crate::diag::Result;
use crate::intrinsics::Intrinsics;
use crate::ir::{Binary, Block, Builder, Catch, Compare, Edge, ExitKind, FuncId, Function, Loc, LoopKind, Module, Op};
use crate::ir::{Role, Searched, Value};
use crate::lift::{Lifter, Variable, local_types};
use crate::metadata::{Body, Il, Token};
use crate::refuse;
use crate::types::{Method, Ty};
use indexmap::IndexSet;
use rustc_hash::FxHashMap;

/// Positions among the pointers of a clause in the list.
const NEXT: usize = 0;
const NUMBER: usize = 1;
const VARIABLES: usize = 2;

#[derive(Default)]
pub struct State {
    /// Whether the function is only a filter, and returns what that decides.
    is_alone: bool,
    /// By clause: the blocks for when its filter accepts and declines. The second takes the verdict.
    ends: FxHashMap<usize, [Block; 2]>,
    /// By clause: its place in the list.
    listed: FxHashMap<usize, Value>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Named {
    Argument(usize),
    Local(usize),
}

fn variables_of(body: &Body, clause: usize) -> IndexSet<Named> {
    let code = body.instructions.iter().filter(|it| body.clauses[clause].filter().contains(&it.offset));
    code.filter_map(|instruction| match instruction.il {
        Il::LoadArgument(at) | Il::ArgumentAddress(at) | Il::StoreArgument(at) => Some(Named::Argument(at as usize)),
        Il::LoadLocal(at) | Il::LocalAddress(at) | Il::StoreLocal(at) => Some(Named::Local(at as usize)),
        _ => None,
    })
    .collect()
}

fn word(b: &mut Builder, clause: Value, position: usize) -> Value {
    let position = b.int(position as i32);
    b.index(clause, position)
}

fn number_of(b: &mut Builder, searched: Searched) -> Value {
    b.func.constant(Op::Const(b.module.clause_number(searched).into()), b.types().pointer(Ty::U8))
}

impl Lifter<'_, '_> {
    /// The type in `catch (T) when`, whose filter starts by declining all others.
    pub(super) fn class_tested_at(&self, start: u32) -> Option<Token> {
        let code: Vec<_> = self.code_from(start).take(6).map(|instruction| &instruction.il).collect();
        match code[..] {
            [
                &Il::IsInstance(token),
                Il::Dup,
                Il::BranchIf { truth: true, .. },
                Il::Pop,
                Il::Constant(_, 0),
                &Il::Jump(end),
            ] => (self.code_from(end).next()?.il == Il::EndFilter).then_some(token),
            _ => None,
        }
    }

    pub(super) fn searched_as(&self, clause: usize, catch: Catch) -> Searched {
        match self.body.clauses[clause].filter().is_empty() {
            true => Searched::Class(catch.class),
            false => Searched::Filter(self.method, clause),
        }
    }

    pub(super) fn ends_of_filter(&mut self, clause: usize) -> [Block; 2] {
        let func = &mut *self.b.func;
        *self.handlers.filters.ends.entry(clause).or_insert_with(|| {
            let ends = [(); 2].map(|()| func.add_block());
            func.add_param(ends[1], Ty::I32, None);
            ends
        })
    }

    pub(super) fn end_filter(&mut self, clause: usize, accepts: Value) {
        if self.handlers.filters.is_alone {
            return self.b.ret(accepts);
        }
        let ([accepted, declined], verdict) = (self.ends_of_filter(clause), self.b.int(NOT_SEARCHED));
        self.b.exit(ExitKind::Branch, Some(accepts), &[accepted]);
        self.b.func[self.b.block].exit.edges.push(Edge { to: declined, args: vec![verdict] });
    }

    pub(in crate::lift) fn leave_filter(&mut self, offset: u32) -> Result<()> {
        let Scope::Filter(clause) = self.scope_at(offset) else {
            refuse!(InvalidIl, "'endfilter' is outside a filter")
        };
        let accepts = self.pop_testable().map(|value| self.b.is_set(value))?;
        self.end_filter(clause, accepts);
        Ok(())
    }

    /// The start of the list, or null.
    pub(super) fn innermost_clause(&mut self, scope: Scope) -> Value {
        let (word_type, has_filters) = (self.types.pointer(Ty::U8), self.handlers.handlers[&scope].has_filters());
        let index = match scope {
            Scope::Caller if has_filters => return self.handlers.caller.params[2],
            Scope::Clause(index) if has_filters => index,
            _ => return self.b.zero(self.types.pointer(word_type)),
        };
        if let Some(&known) = self.handlers.filters.listed.get(&index) {
            return known;
        }
        let next = self.innermost_clause(self.scope_around(index));
        let Ok(Some(catch)) = self.catch_of(index) else { return next };
        let address = |named| match named {
            Named::Argument(at) => self.argument(at as u32).ok().map(|variable| variable.slot),
            Named::Local(at) => self.local(at as u32).ok().map(|variable| variable.slot),
        };
        let mut words = vec![next, next];
        // A filter with a variable that has no type is refused where it runs in place.
        words.extend(variables_of(self.body, index).into_iter().map(|named| address(named).unwrap_or(next)));
        let searched = self.searched_as(index, catch);
        let b = &mut Builder::new(self.b.module, self.b.func, Block::ENTRY, self.b.loc);
        words[NUMBER] = number_of(b, searched);
        let clause = b.ins(Op::Slot(words.len() as u32), &[], self.types.pointer(word_type));
        for (position, value) in words.into_iter().enumerate() {
            let (address, value) = (word(b, clause, position), b.convert(value, word_type));
            b.store(address, value);
        }
        self.handlers.filters.listed.insert(index, b.named("clause", clause));
        clause
    }

    /// The verdict, after a search if there has been none.
    pub(super) fn search_once(&mut self, scope: Scope, exception: Value, verdict: Value) -> Value {
        let (module, clauses) = (self.b.module, self.innermost_clause(scope));
        let searched = &self.handlers.handlers[&scope].searched;
        let search = module.search_among(searched, || build_search(module, self.intrinsics, self.method, searched));
        let is_open = self.b.compare_with(Compare::Eq, verdict, NOT_SEARCHED as u64);
        let call = |b: &mut Builder| Ok(b.ins(Op::Call(search), &[clauses, exception], Ty::I32));
        self.b.conditional(is_open, call, |_| Ok(verdict)).expect("neither arm can fail")
    }
}

/// A function of the list and an exception, which gives the verdict.
fn build_search(module: &Module, intrinsics: &Intrinsics, method: Method, among: &[Searched]) -> FuncId {
    let types = module.types;
    let (list_type, mut func) = (types.pointer(types.pointer(Ty::U8)), Function::new(method, Role::Piece, Ty::I32));
    func.label = Some("run_filters".into());
    let first = func.add_param(Block::ENTRY, list_type, Some("clauses".into()));
    let exception = func.add_param(Block::ENTRY, types.repr(types.exception()), Some("exception".into()));
    let [header, inside, end] = [(); 3].map(|()| func.add_block());
    let clause = func.add_param(header, list_type, Some("clause".into()));
    let verdict = func.add_param(header, Ty::I32, Some("verdict".into()));
    func[header].loop_kind = LoopKind::Generated;

    let b = &mut Builder::new(module, &mut func, Block::ENTRY, Loc::NONE);
    let start = b.int(NOT_SEARCHED + 1);
    b.jump(header, &[first, start]);
    b.block = end;
    b.ret(verdict);
    b.block = header;
    let is_set = b.is_set(clause);
    b.exit(ExitKind::Branch, Some(is_set), &[inside, end]);
    b.block = inside;
    let load = |b: &mut Builder, position| {
        let address = word(b, clause, position);
        b.load(address)
    };
    let (next, number) = (load(b, NEXT), load(b, NUMBER));
    let next = b.convert(next, list_type);
    for (position, &searched) in among.iter().enumerate() {
        let [tests, declined, other] = [(); 3].map(|()| b.func.add_block());
        let own = number_of(b, searched);
        let is_it = if position + 1 == among.len() { b.bool(true) } else { b.compare(Compare::Eq, number, own) };
        b.exit(ExitKind::Branch, Some(is_it), &[tests, if b.func.bits(is_it).is_some() { tests } else { other }]);
        b.block = tests;
        let (accepts, onward) = match searched {
            Searched::Class(class) => (b.ins(Op::IsInstance(class), &[exception], Ty::BOOL), verdict),
            Searched::Filter(method, index) => {
                let (filter, parameters) =
                    module.filter_of(searched, || lift_filter(module, intrinsics, method, index));
                let mut args = vec![exception];
                for (position, &ty) in parameters[1..].iter().enumerate() {
                    let address = load(b, VARIABLES + position);
                    args.push(b.convert(address, ty));
                }
                (b.ins(Op::Call(filter), &args, Ty::BOOL), b.binary_with(Binary::Add, verdict, 1))
            }
        };
        b.exit(ExitKind::Branch, Some(accepts), &[end, declined]);
        b.block = declined;
        b.jump(header, &[next, onward]);
        b.block = other;
    }
    module.add(func)
}

/// A function of the exception, and of the address of each variable that the filter names.
fn lift_filter(module: &Module, intrinsics: &Intrinsics, method: Method, clause: usize) -> Function {
    let (types, was_lifted) = (module.types, "its method has been lifted");
    let body = types.assembly(method.def).body(method.def.row()).expect(was_lifted);
    let mut func = Function::new(method, Role::Piece, Ty::BOOL);
    func.label = Some(format!("{}_filter", types.method_name(method)));
    let exception = func.add_param(Block::ENTRY, types.repr(types.exception()), Some("exception".into()));
    let b = &mut Builder::new(module, &mut func, Block::ENTRY, module.start_of(method));
    let mut variable = |declared: Ty| Variable { slot: b.slot(types.repr(declared)), declared };
    let mut arguments: Vec<_> = types.parameters(method).expect(was_lifted).into_iter().map(&mut variable).collect();
    let declared = local_types(types, method, &body).expect(was_lifted);
    let mut locals: Vec<_> = declared.into_iter().map(|declared| declared.map(&mut variable)).collect();
    for named in variables_of(&body, clause) {
        let variable = match named {
            Named::Argument(at) => arguments.get_mut(at),
            Named::Local(at) => locals.get_mut(at).and_then(|local| local.as_mut().ok()),
        };
        let ty = variable.as_ref().map_or(types.pointer(Ty::U8), |variable| b.ty(variable.slot));
        let address = b.func.add_param(Block::ENTRY, ty, None);
        variable.into_iter().for_each(|variable| variable.slot = address);
    }
    let mut lifter = Lifter::new(b, intrinsics, method, &body, (arguments, locals), Caller::default());
    lifter.handlers.filters.is_alone = true;
    lifter.stack.push(exception);
    lifter.run(body.clauses[clause].filter().start);
    func
}
