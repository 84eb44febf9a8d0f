//! Binds LINQ's operators to substitutes that are generic in the shape of their source.
//!
//! Such a substitute takes an `Items<S, T>` where .NET takes an `IEnumerable<T>`. The struct `S` follows from the class of
//! the argument, which often shows only after inlining. Until then the call is a `CallVirtual` of .NET's static method.

use super::{Call, Expansion, Intrinsics, helper_class};
use crate::diag::Result;
use crate::ir::{Builder, Op, Value};
use crate::metadata::Token;
use crate::problem;
use crate::types::{Def, Field, Memo, Method, RUNTIME, Ty, TyKind, Types};
use std::cell::OnceCell;
use std::rc::Rc;

/// A longer chain starts anew from an `Unknown<T>`, so that its types stay within the limit on their size.
const MAX_TYPE_NAMES: u32 = 90;

#[derive(Default)]
pub struct Sequences {
    operators: Memo<Method, Option<Rc<Operator>>>,
    /// The classes from which the program derives one with a `GetEnumerator` of its own.
    redefined: OnceCell<Vec<Ty>>,
}

/// A method of .NET whose substitutes take sequences.
struct Operator {
    /// Without their type arguments.
    overloads: Vec<Method>,
    /// For each parameter that is a sequence, the way to make one of an unknown object.
    unknown: Vec<Option<Method>>,
}

/// What to do with a sequence whose class is not known.
#[derive(Clone, Copy, PartialEq)]
pub enum IfUnknown {
    Wait,
    AskAtRunTime,
}

impl Intrinsics<'_> {
    pub(super) fn expand_operator(&self, call: &mut Call) -> Expansion {
        let (types, method, result) = (call.types(), call.method, call.result());
        let Some(operator) = self.operator(types, method) else { return Ok(None) };
        let (b, parameters) = (&mut *call.b, types.parameters(method)?);
        for ((&arg, unknown), &declared) in call.args.iter().zip(&operator.unknown).zip(&parameters) {
            if unknown.is_some() || is_lambda(types, declared) {
                b.check_null_as(arg, "ArgumentNullException")?;
            }
        }
        self.bind_operator(b, method, call.args, IfUnknown::Wait).transpose().map(|bound| {
            bound.or_else(|| {
                let mut args = call.args.to_vec();
                args.iter_mut().zip(parameters).for_each(|(arg, ty)| *arg = b.box_array(*arg, ty).unwrap_or(*arg));
                Some(b.ins(Op::CallVirtual(method), &args, result))
            })
        })
    }

    /// The call of the substitute, unless it must wait.
    pub fn bind_operator(
        &self,
        b: &mut Builder,
        method: Method,
        args: &[Value],
        if_unknown: IfUnknown,
    ) -> Option<Result<Value>> {
        let (types, operator) = (b.types(), self.operator(b.types(), method)?);
        let mut known = Vec::new();
        for (&arg, (unknown, declared)) in args.iter().zip(operator.unknown.iter().zip(types.parameters(method).ok()?))
        {
            let source = unknown.and_then(|_| self.source_for(b, arg, types.arguments(declared).first().copied()));
            if unknown.is_some() && source.is_none() && if_unknown == IfUnknown::Wait {
                return None;
            }
            known.push(source.or(*unknown));
        }
        let is_small = |overload: &Method| types.names_in(&types.items(overload.arguments)) <= MAX_TYPE_NAMES;
        let chosen = choose(types, method, &operator.overloads, &known).filter(is_small).map(|found| (found, &known));
        let (overload, sources) = chosen
            .or_else(|| Some((choose(types, method, &operator.overloads, &operator.unknown)?, &operator.unknown)))?;
        Some(call_overload(b, overload, sources, args))
    }

    fn operator(&self, types: &Types, method: Method) -> Option<Rc<Operator>> {
        let classes = self.substitutes.classes_for(types, method.owner)?;
        self.sequences.operators.get(method, || {
            let namesakes = classes.iter().flat_map(|&class| types.methods_named(class, &types.method_name(method)));
            let items =
                |overload| types.parameters(overload).unwrap_or_default().into_iter().map(|ty| is_items(types, ty));
            let overloads: Vec<_> = namesakes.filter(|&overload| items(overload).any(|is| is)).collect();
            let parameters = types.parameters(method).ok()?;
            let unknown = overloads.iter().find_map(|&overload| {
                let source = |(is_items, &declared): (bool, &Ty)| unknown_source(types, declared).filter(|_| is_items);
                let unknown: Vec<_> = items(overload).zip(&parameters).map(source).collect();
                choose(types, method, &[overload], &unknown).map(|_| unknown)
            })?;
            Some(Rc::new(Operator { overloads, unknown }))
        })
    }

    /// The member of `Sources` for an argument, if its class is known well enough. `item` is `None` for a plain `IEnumerable`.
    fn source_for(&self, b: &Builder, arg: Value, item: Option<Ty>) -> Option<Method> {
        let (types, class) = (b.types(), class_of(b, arg, item)?);
        let from = |&ancestor: &Ty| {
            let instance = |overload| instantiate(types, overload, &[(types.parameters(overload).ok()?[0], ancestor)]);
            sources(types, "From").into_iter().find_map(instance).filter(|_| !self.is_redefined(types, ancestor))
        };
        let lineage = types.lineage(class).ok()?;
        let has_item = |&from: &Method| {
            item.is_none_or(|item| types.signature(from).is_ok_and(|it| types.arguments(it.result)[1] == item))
        };
        if let Some(from) = lineage.iter().find_map(from).filter(has_item) {
            return Some(from);
        }
        let is_exact = b.exact_type(arg).is_some();
        if !is_exact && (class == types.object || types.is_substitute(class)) || types.as_array(b.ty(arg)).is_some() {
            return None;
        }
        let interfaces = types.all_interfaces(class).ok()?;
        let generic = interfaces.iter().find(|&&ty| types.is(ty, "System.Collections.Generic.IEnumerable`1"));
        let Some(item) = item.or_else(|| Some(types.arguments(*generic?)[0])) else {
            return sources(types, "Untyped").pop();
        };
        let is_collection = |&ty: &Ty| {
            types.is(ty, "System.Collections.ICollection") || types.is(ty, "System.Collections.Generic.ICollection`1")
        };
        let is_iterator = is_exact
            && (types.is_iterator(class) || !types.is_substitute(class))
            && !interfaces.iter().any(is_collection);
        let source = sources(types, if is_iterator { "Iterate" } else { "Inspect" }).pop()?;
        Some(Method { arguments: types.list(&[item]), ..source })
    }

    /// `IEnumerable<T>.GetEnumerator` of an array or of one of .NET's collections. Theirs give a shared object if they are
    /// empty, and an enumerator that is one of two cannot be taken apart.
    pub fn bind_enumerator(&self, b: &mut Builder, method: Method, args: &[Value]) -> Option<Result<Value>> {
        let types = b.types();
        types.is(method.owner, "System.Collections.Generic.IEnumerable`1").then_some(())?;
        let class = class_of(b, args[0], None)?;
        let own = match types.as_array(class) {
            Some((element, _)) => Method { arguments: types.list(&[element]), ..sources(types, "Enumerate").pop()? },
            None => {
                let def =
                    types.def(class).filter(|&def| types.assembly(def).is_framework && types.is_reference(class))?;
                let own = types.methods_named(class, "GetEnumerator").pop()?;
                let is_virtual = types.assembly(def).method(own.def.row()).is_virtual();
                (!is_virtual && !self.is_redefined(types, class)).then_some(own)?
            }
        };
        let enumerator = types.signature(own).ok()?.result;
        types.is_assignable(enumerator, types.signature(method).ok()?.result).ok()?.then_some(())?;
        let source = as_declared(b, args[0], types.parameters(own).ok()?[0]);
        let result = b.call(own, &[&[source], &args[1..]].concat());
        Some(
            result
                .and_then(|value| if types.is_reference(enumerator) { Ok(value) } else { b.boxed(value, enumerator) }),
        )
    }

    fn is_redefined(&self, types: &Types, class: Ty) -> bool {
        let redefined = self.sequences.redefined.get_or_init(|| {
            let inputs = types.loader.inputs().iter().map(|&id| (id, types.loader.get(id)));
            let classes = inputs.filter(|(_, assembly)| assembly.name() != RUNTIME).flat_map(|(id, assembly)| {
                let enumerates = |&row: &u32| {
                    assembly.type_def(row).methods.any(|row| assembly.method(row).name.ends_with("GetEnumerator"))
                };
                let rows = assembly.rows(Token::TYPE_DEF).filter(enumerates);
                rows.map(|row| Def::new(id, Token::TYPE_DEF, row)).collect::<Vec<_>>()
            });
            let lineages = classes.filter_map(|def| types.lineage(types.named(def, &[]).ok()?).ok());
            lineages.flat_map(|lineage| lineage.to_vec()).collect()
        });
        redefined.iter().any(|&other| other == class || types.is_open(other) && types.def(other) == types.def(class))
    }

    /// The members of `Substitutes.Linq.Unchecked` and `Purity`.
    pub(super) fn expand_for_sequences(&self, call: &mut Call, class: &str) -> Expansion {
        let is_question = class == ".Substitutes.Linq.Purity" && !call.is_own_body();
        let (types, result, b) = (call.types(), call.result(), &mut *call.b);
        if is_question {
            return Ok(Some(b.ins(Op::CallVirtual(call.method), call.args, result)));
        } else if class != ".Substitutes.Linq.Unchecked" {
            return Ok(None);
        }
        Ok(Some(match (call.name, call.args) {
            ("AreListsAlike", []) => {
                let list = types.system("Collections.Generic.List`1", &types.items(call.method.arguments))?;
                b.bool(!self.is_redefined(types, list))
            }
            ("At", &[array, index]) => {
                let data = b.extract(array, 0);
                let address = b.index(data, index);
                let element = b.load(address);
                b.as_element_of(element, array)
            }
            ("Truncate", &[array, length]) => {
                let data = b.extract(array, 0);
                b.array_of(result, &[data, length])
            }
            ("ItemsOf", &[list]) => field_named(b, list, "_items").map(|address| b.load(address))?,
            ("VersionOf", &[list]) => field_named(b, list, "_version").map(|address| b.load(address))?,
            ("Adopt", &[list, array]) => {
                let (items, size, length) =
                    (field_named(b, list, "_items")?, field_named(b, list, "_size")?, b.extract(array, 1));
                b.store(items, array);
                b.store(size, length)
            }
            _ => return Ok(None),
        }))
    }
}

pub(super) fn field_named(b: &mut Builder, object: Value, name: &str) -> Result<Value> {
    let owner = b.pointee(object);
    let index = b.types().layout(owner)?.fields.iter().position(|field| *field.name == *name);
    let index =
        index.ok_or_else(|| problem!(UnsupportedType, "this version of .NET has a List<T> that we do not know"))?;
    Ok(b.field_address(object, Field { owner, index: index as u32 }))
}

fn is_items(types: &Types, ty: Ty) -> bool {
    types.is(ty, &format!("{RUNTIME}.Substitutes.Linq.Items`2"))
}

fn is_lambda(types: &Types, declared: Ty) -> bool {
    types.repr(declared) == Ty::DELEGATE
}

fn sources(types: &Types, name: &str) -> Vec<Method> {
    helper_class(types, "Linq.Sources", &[]).map_or_else(Vec::new, |class| types.methods_named(class, name))
}

fn unknown_source(types: &Types, declared: Ty) -> Option<Method> {
    if types.is(declared, "System.Collections.IEnumerable") {
        return sources(types, "Untyped").pop();
    }
    let arguments = types.arguments(declared);
    let enumerable = types.system("Collections.Generic.IEnumerable`1", &arguments).ok()?;
    (arguments.len() == 1 && types.is_assignable(declared, enumerable) == Ok(true)).then_some(())?;
    Some(Method { arguments: types.list(&arguments), ..sources(types, "Inspect").pop()? })
}

/// An array has only its representation, so its declared type comes from the type of items that is wanted.
fn class_of(b: &Builder, arg: Value, item: Option<Ty>) -> Option<Ty> {
    let types = b.types();
    let Some((element, _)) = types.as_array(b.ty(arg)) else { return types.class_of(b.ty(b.func.unless_null(arg))) };
    let own = item.filter(|&item| types.repr(item) == element).or(types.class_of(element));
    Some(types.array(own.unwrap_or(element), 1))
}

/// An argument that is not null as the type that a member of `Sources` takes.
fn as_declared(b: &mut Builder, arg: Value, declared: Ty) -> Value {
    let (types, ty) = (b.types(), b.types().repr(declared));
    match (types.as_array(b.ty(arg)), types.class_of(ty)) {
        (Some(_), Some(_)) => b.box_array(arg, declared).unwrap_or(arg),
        (Some((_, 1)), None) => arg,
        (Some(_), None) => {
            let (data, count) = (b.extract(arg, 0), b.element_count(arg));
            let length = b.convert(count, Ty::I32);
            b.array_of(ty, &[data, length])
        }
        (None, Some(_)) => b.func.unless_null(arg),
        (None, None) => {
            let address = b.unboxed(b.func.unless_null(arg), declared);
            b.load(address)
        }
    }
}

/// The first overload that fits .NET's method, where these members of `Sources` have made some of the arguments.
fn choose(types: &Types, method: Method, overloads: &[Method], sources: &[Option<Method>]) -> Option<Method> {
    let mut wanted = types.parameters(method).ok()?;
    for (declared, source) in wanted.iter_mut().zip(sources) {
        *declared = source.map_or(Some(*declared), |source| Some(types.signature(source).ok()?.result))?;
    }
    overloads.iter().find_map(|&overload| {
        let (signature, assembly) = (types.signature(overload).ok()?, types.assembly(overload.def));
        let is_optional =
            |position| assembly.parameter(overload.def.row(), position).is_some_and(|row| row.is_optional);
        let count = signature.parameters.len();
        (count >= wanted.len() && (wanted.len()..count).all(is_optional)).then_some(())?;
        let pairs = signature.parameters.iter().copied().zip(wanted.iter().copied());
        let results = (signature.result, types.signature(method).ok()?.result);
        instantiate(types, overload, &pairs.chain([results]).collect::<Vec<_>>())
    })
}

/// The instance of a generic method under which each pair's first type is its second.
pub fn instantiate(types: &Types, method: Method, pairs: &[(Ty, Ty)]) -> Option<Method> {
    let mut arguments = vec![None; types.signature(method).ok()?.generic_count as usize];
    pairs.iter().all(|&(open, closed)| unify(types, open, closed, &mut arguments)).then_some(())?;
    Some(Method { arguments: types.list(&arguments.into_iter().collect::<Option<Vec<_>>>()?), ..method })
}

fn unify(types: &Types, open: Ty, closed: Ty, arguments: &mut [Option<Ty>]) -> bool {
    match (types.kind(open), types.kind(closed)) {
        (TyKind::MethodParameter(index), _) => *arguments[index as usize].get_or_insert(closed) == closed,
        (TyKind::Named(def, list), TyKind::Named(other, others)) if def == other => {
            types.items(list).iter().zip(&*types.items(others)).all(|(&a, &b)| unify(types, a, b, arguments))
        }
        (TyKind::Array(open, 1), TyKind::Array(closed, 1)) | (TyKind::ByRef(open), TyKind::ByRef(closed)) => {
            unify(types, open, closed, arguments)
        }
        _ => open == closed,
    }
}

fn call_overload(b: &mut Builder, overload: Method, sources: &[Option<Method>], args: &[Value]) -> Result<Value> {
    let types = b.types();
    let mut operands = Vec::new();
    for (position, declared) in types.parameters(overload)?.into_iter().enumerate() {
        operands.push(match sources.get(position) {
            None => b.zero(types.repr(declared)),
            Some(None) => args[position],
            Some(&Some(source)) => {
                let arg = as_declared(b, args[position], types.parameters(source)?[0]);
                b.call(source, &[&[arg], &args[sources.len()..]].concat())?
            }
        });
    }
    b.call(overload, &[&operands, &args[sources.len()..]].concat())
}
