//! Follows a delegate in the host's code back to the methods that it was made from: through locals, fields, parameters and
//! results, with no regard to the order in which those are assigned.

use super::stack::Code;
use crate::metadata::{Il, Primitive, Token};
use crate::program::host::{HostUses, instructions};
use crate::types::{Category, Def, FieldRef, Memo, Method, Types};
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::OnceCell;
use std::rc::Rc;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Site {
    pub within: Method,
    pub offset: u32,
}

/// A delegate's method, and the one whose code makes the delegate.
#[derive(PartialEq, Eq, Hash)]
pub struct Made {
    pub method: Method,
    pub maker: Method,
}

#[derive(Default)]
pub struct Targets {
    pub methods: IndexSet<Made>,
    /// False if some delegate comes from where we cannot follow it, such as a list.
    pub is_complete: bool,
}

/// The value that has some others over it on the stack, before an instruction.
type Operand = (Site, usize);

pub struct Flow<'a> {
    types: &'a Types<'a>,
    host: &'a HostUses,
    code: Memo<Def, Rc<Code>>,
    /// By a field's or a method's name, the places that store to or call one of that name.
    mentions: OnceCell<FxHashMap<String, Vec<(Site, Token)>>>,
}

impl<'a> Flow<'a> {
    pub fn new(types: &'a Types<'a>, host: &'a HostUses) -> Flow<'a> {
        Flow { types, host, code: Memo::default(), mentions: OnceCell::new() }
    }

    pub fn targets(&mut self, site: Site, above: usize) -> Targets {
        let mut targets = Targets { is_complete: true, ..Targets::default() };
        let (mut seen, mut work) = (FxHashSet::default(), vec![(site, above)]);
        while let Some((Site { within, offset }, above)) = work.pop() {
            let code = self.code_of(within);
            let position = code.instructions.partition_point(|it| it.offset < offset);
            let producers = code.producers(&self.types.assembly(within.def), position, above);
            targets.is_complete &= producers.is_some();
            for producer in producers.into_iter().flatten() {
                let sources = self.sources(within, &code, producer, &mut targets.methods);
                targets.is_complete &= sources.is_some();
                work.extend(sources.into_iter().flatten().filter(|&source| seen.insert(source)));
            }
        }
        targets
    }

    /// The `int` or `long` at a place on the stack, if it is written there as a number that fits an `int`.
    pub fn constant(&self, Site { within, offset }: Site, above: usize) -> Option<i32> {
        let code = self.code_of(within);
        let position = code.instructions.partition_point(|it| it.offset < offset);
        let producers = code.producers(&self.types.assembly(within.def), position, above)?;
        let only = &code.instructions[*producers.first().filter(|_| producers.len() == 1)?];
        match only.il {
            Il::Constant(Primitive::I32 | Primitive::I64, bits) => i32::try_from(bits as i64).ok(),
            Il::Convert(Primitive::I64, _) if only.offset < offset => {
                self.constant(Site { within, offset: only.offset }, 0).filter(|&it| it >= 0)
            }
            _ => None,
        }
    }

    fn code_of(&self, method: Method) -> Rc<Code> {
        self.code.get(method.def, || Rc::new(Code::new(instructions(self.types, method.def))))
    }

    /// Where the delegate that an instruction pushes has come from, unless it makes it.
    fn sources(&self, within: Method, code: &Code, at: usize, made: &mut IndexSet<Made>) -> Option<Vec<Operand>> {
        let (types, id, generics) = (self.types, within.def.assembly, self.types.generics(within));
        let has = |wanted: Il| code.instructions.iter().any(|it| it.il == wanted);
        match code.instructions[at].il {
            Il::Null => Some(Vec::new()),
            Il::CastClass(_) => Some(vec![(Site { within, offset: code.instructions[at].offset }, 0)]),
            // A delegate that only calls another, as a conversion between delegate types makes. The runtime looks through it.
            Il::NewObject(_) if self.takes_invoke(within, &code.instructions[at.checked_sub(1)?].il) => {
                Some(vec![(Site { within, offset: code.instructions[at].offset }, 1)])
            }
            Il::NewObject(_) => {
                let methods = self.methods_behind(within, code, at.checked_sub(1)?)?;
                made.extend(methods.into_iter().map(|method| Made { method, maker: within }));
                Some(Vec::new())
            }
            Il::LoadLocal(local) if !has(Il::LocalAddress(local)) => {
                Some(self.operands_of(within, &Il::StoreLocal(local)))
            }
            Il::LoadArgument(argument) if !has(Il::ArgumentAddress(argument)) => {
                let above = types.parameters(within).ok()?.len().checked_sub(argument as usize + 1)?;
                let passed = self.callers_of(within)?.into_iter().map(|site| (site, above));
                Some(passed.chain(self.operands_of(within, &Il::StoreArgument(argument))).collect())
            }
            Il::LoadField(token) | Il::LoadStatic(token) => {
                let field = types.resolve_field(id, token, generics).ok()?;
                // The compiler's own cache of a lambda is filled just where it is read.
                let is_cache = |it: &Il| matches!(it, Il::StoreField(to) | Il::StoreStatic(to) if *to == token);
                let is_generated = types.is_generated(field.owner) && types.field_name(field).starts_with(['<', '$']);
                let is_cached = is_generated && code.instructions[at..].iter().take(16).any(|it| is_cache(&it.il));
                if is_cached { Some(Vec::new()) } else { self.stores_to(field) }
            }
            Il::Call(token) | Il::CallVirtual(token) => {
                let callee = types.resolve_method(id, token, generics).ok()?;
                let is_plain = !types.is_library(callee.owner)
                    && !types.assembly(callee.def).method(callee.def.row()).is_virtual();
                is_plain.then(|| self.operands_of(callee, &Il::Return))
            }
            _ => None,
        }
    }

    /// The top of the stack at each such instruction of a method.
    fn operands_of(&self, within: Method, wanted: &Il) -> Vec<Operand> {
        let code = self.code_of(within);
        code.instructions
            .iter()
            .filter(|it| it.il == *wanted)
            .map(|it| (Site { within, offset: it.offset }, 0))
            .collect()
    }

    fn takes_invoke(&self, within: Method, il: &Il) -> bool {
        let (types, &(Il::MethodAddress(token) | Il::VirtualMethodAddress(token))) = (self.types, il) else {
            return false;
        };
        let method = types.resolve_method(within.def.assembly, token, types.generics(within));
        method.is_ok_and(|method| types.category(method.owner) == Some(Category::Delegate))
    }

    /// What the `ldftn` or `ldvirtftn` at a position can give.
    fn methods_behind(&self, within: Method, code: &Code, at: usize) -> Option<Vec<Method>> {
        let (types, instruction) = (self.types, &code.instructions[at]);
        let (Il::MethodAddress(token) | Il::VirtualMethodAddress(token)) = instruction.il else { return None };
        let (id, generics) = (within.def.assembly, types.generics(within));
        let method = types.resolve_method(id, token, generics).ok()?;
        let classes = match instruction.constrained {
            Some(exact) => vec![types.resolve_type(id, exact, generics).ok()?],
            None if instruction.il == Il::MethodAddress(token) => return Some(vec![method]),
            None => self.host.subtypes(types).of(types, method.owner),
        };
        let classes = classes.into_iter().filter(|&class| types.is_concrete(class));
        Some(classes.filter_map(|class| types.find_override(class, method).ok()?).collect())
    }

    /// `None` if the method can also be called in a way that does not name it. A library's may have none yet: the build of
    /// the application sees those.
    fn callers_of(&self, method: Method) -> Option<Vec<Site>> {
        let types = self.types;
        let is_it = |&&(Site { within, .. }, token): &&(Site, Token)| {
            types.resolve_method(within.def.assembly, token, types.generics(within)) == Ok(method)
        };
        let callers: Vec<_> = self.mentions(&types.method_name(method)).iter().filter(is_it).map(|it| it.0).collect();
        let is_hidden = types.assembly(method.def).method(method.def.row()).is_virtual()
            || self.host.delegates.iter().any(|made| made.method == method);
        (!is_hidden).then_some(callers)
    }

    fn stores_to(&self, field: FieldRef) -> Option<Vec<Operand>> {
        let types = self.types;
        let is_it = |&&(Site { within, .. }, token): &&(Site, Token)| {
            types.resolve_field(within.def.assembly, token, types.generics(within)) == Ok(field)
        };
        let stores: Vec<_> = self.mentions(&types.field_name(field)).iter().filter(is_it).map(|it| (it.0, 0)).collect();
        (!stores.is_empty()).then_some(stores)
    }

    fn mentions(&self, name: &str) -> &[(Site, Token)] {
        self.mentions.get_or_init(|| self.find_mentions()).get(name).map_or(&[], Vec::as_slice)
    }

    /// Goes by name, since resolving each member would load every assembly that the host uses.
    fn find_mentions(&self) -> FxHashMap<String, Vec<(Site, Token)>> {
        let mut mentions = FxHashMap::<_, Vec<_>>::default();
        for &within in &self.host.methods {
            let assembly = self.types.assembly(within.def);
            let name_of = |token: Token| {
                let generic = || Some(assembly.method_spec(assembly.check(token).ok()?).ok()?.0);
                let token = if token.table() == Token::METHOD_SPEC { generic()? } else { token };
                match (token.table(), assembly.check(token).ok()?) {
                    (Token::METHOD_DEF, row) => Some(assembly.method(row).name),
                    (Token::FIELD, row) => Some(assembly.field(row).name),
                    (Token::MEMBER_REF, row) => Some(assembly.member_ref(row).name),
                    _ => None,
                }
            };
            for instruction in instructions(self.types, within.def) {
                use Il::*;
                if let Call(token) | CallVirtual(token) | NewObject(token) | StoreField(token) | StoreStatic(token) =
                    instruction.il
                    && let Some(name) = name_of(token)
                {
                    mentions
                        .entry(name.to_owned())
                        .or_default()
                        .push((Site { within, offset: instruction.offset }, token));
                }
            }
        }
        mentions
    }
}
