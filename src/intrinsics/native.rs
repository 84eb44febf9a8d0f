//! Methods that attributes or `.builtins` files bind to C++.

use super::builtins::Key;
use super::upstream::names;
use super::{Call, Expansion, Intrinsics};
use crate::diag::Result;
use crate::ir::{Builder, Effects, Function, Native, NativeForm, Op, Register, Role, Value};
use crate::metadata::{Argument, Token};
use crate::refuse;
use crate::types::{Def, Flavor, Method, RUNTIME, Ty, TyKind, Types, is_upstream_native};
use std::rc::Rc;

/// Whether `[HybridizerIgnore]` takes a member out of this flavor.
pub fn is_ignored(types: &Types, def: Def) -> bool {
    fn names(argument: &Argument, flavor: Flavor) -> bool {
        match argument {
            Argument::Text(list) => list.split([',', ';', ' ']).any(|name| name.eq_ignore_ascii_case(flavor.name())),
            Argument::Number(number) => *number == flavor as u64 + 1,
            Argument::List(items) => items.is_empty() || items.iter().any(|item| names(item, flavor)),
            Argument::Null => true,
        }
    }
    let mut attributes = types.attributes(def, "HybridizerIgnore").into_iter();
    attributes.any(|attribute| attribute.positional.first().is_none_or(|flavors| names(flavors, types.flavor)))
}

impl Intrinsics<'_> {
    pub(super) fn expand_native(&self, call: &mut Call) -> Expansion {
        let types = call.types();
        if !types.assembly(call.method.def).is_framework && is_ignored(types, call.method.def) {
            if call.result() != Ty::VOID {
                refuse!(
                    NoBody,
                    "'{}' is left out of the {} flavor by [HybridizerIgnore], but this needs its result",
                    call.display(),
                    types.flavor.name()
                );
            }
            return Ok(Some(call.b.nothing()));
        }
        if let Some((name, _)) = self.bound_name(call)
            && let Some(value) = names::expand(call, &name)?.or_else(|| unnamed(call, &name))
        {
            return Ok(Some(value));
        }
        let Some(native) = self.natives.get(call.method, || self.find_native(call))? else { return Ok(None) };
        if let Some((register, axis)) = as_register(&native.name).filter(|_| call.result().is_integer()) {
            let index = call.b.ins(Op::Register(register, axis), &[], Ty::U32);
            return Ok(Some(call.b.convert(index, call.result())));
        }
        let mut args = Vec::new();
        for (&arg, declared) in
            call.args.iter().zip(types.parameters(call.method)?).filter(|_| native.form != NativeForm::Constant)
        {
            args.push(match call.b.ty(arg) {
                Ty::DELEGATE => as_lambda(call.b, arg, declared)?,
                ty if types.as_array(ty).is_some() => call.b.extract(arg, 0),
                _ => arg,
            });
        }
        if types.as_array(call.result()).is_some() || call.result() == Ty::DELEGATE {
            refuse!(
                BadIntrinsic,
                "the native function '{}' cannot return an array or a delegate; return a pointer",
                native.name
            );
        }
        Ok(Some(call.b.ins(Op::Native(native), &args, call.result())))
    }

    fn find_native(&self, call: &Call) -> Result<Option<Rc<Native>>> {
        let (types, method) = (call.types(), call.method);
        let Some((name, form)) = self.bound_name(call) else { return Ok(None) };
        let has_body = types.assembly(method.def).method(method.def.row()).has_body;
        let mut includes: Vec<_> = [types.def(method.owner), Some(method.def)]
            .into_iter()
            .flatten()
            .flat_map(|def| types.includes(def))
            .collect();
        // A `.builtins` file cannot name a header, so its function may be in any that the program includes.
        if !self.support.knows(&name) && self.mapped_name(types, method).is_some() {
            includes = all_includes(types);
        }
        if name.contains(char::is_control)
            || includes.iter().any(|file| file.contains(|c: char| c.is_control() || c == '"'))
        {
            refuse!(
                BadIntrinsic,
                "the native name or header of '{}' has a line break or a quote in it",
                call.display()
            );
        }
        let known = self.support.effects(&name).or(as_register(&name).map(|_| Effects::LANE));
        let has_own_header = !includes.is_empty() && types.assembly(method.def).name() != RUNTIME;
        if known.is_none() && types.flavor == Flavor::Omp && !has_own_header {
            if has_body {
                return Ok(None);
            }
            refuse!(
                NoBody,
                "the CPU flavor does not know the native '{name}'; give '{}' a C# body, or a header with [IntrinsicIncludeOMP]",
                call.display()
            );
        }
        if known.is_none() && !has_own_header && is_upstream_native(&name) {
            refuse!(
                BadIntrinsic,
                "the native '{name}' of '{}' comes with Hybridizer's compiler, and this one has none that fits; remove the attribute, or name a header that defines it",
                call.display()
            );
        }
        // Hybridizer's headers have operators for CUDA's vectors, and CUDA's do not.
        let is_operator = name
            .strip_prefix("operator")
            .is_some_and(|rest| rest.starts_with(|c: char| c != '_' && c.is_ascii_punctuation()));
        if is_operator && has_body && all_includes(types).is_empty() {
            return Ok(None);
        }
        let effects = known.unwrap_or(Effects::MEMORY | Effects::FOREIGN);
        let (name, type_arguments) = match name.strip_suffix("<>") {
            Some(template) => (template, call.type_arguments().iter().map(|&ty| types.repr(ty)).collect()),
            None => (name.as_str(), Vec::new()),
        };
        let mut native = Native { form, type_arguments, includes, ..Native::new(name, effects) };
        let operands: Vec<_> = types.parameters(method)?.into_iter().map(|ty| types.repr(ty)).collect();
        let pointee = operands.first().and_then(|&first| types.pointee(first));
        native.builtin.take_if(|builtin| known.is_none() || !builtin.fits(pointee, &operands, call.result()));
        counterparts(types, method, &mut native)?;
        Ok(Some(Rc::new(native)))
    }

    fn bound_name(&self, call: &Call) -> Option<(String, NativeForm)> {
        let (types, method) = (call.types(), call.method);
        if let Some(name) = self.mapped_name(types, method) {
            return Some((name.to_owned(), NativeForm::Function));
        }
        let assembly = Some(types.assembly(method.def)).filter(|assembly| !assembly.is_framework)?;
        let name = |attribute: &crate::metadata::Attribute| attribute.text("Name", 0).unwrap_or(call.name).to_owned();
        if let Some(attribute) = types.flavored_attribute(method.def, "IntrinsicFunction") {
            let is_member = attribute.number("IsMember", usize::MAX) == Some(1)
                && call.args.first().is_some_and(|&object| types.pointee(call.b.ty(object)).is_some());
            return Some((name(&attribute), if is_member { NativeForm::Member } else { NativeForm::Function }));
        }
        let property = || assembly.property_of(method.def.row()).map(|token| Def { token, ..method.def });
        let on_property =
            || types.flavored_attribute(call.name.starts_with("get_").then(property)??, "IntrinsicConstant");
        let attribute = types.flavored_attribute(method.def, "IntrinsicConstant").or_else(on_property)?;
        Some((name(&attribute), NativeForm::Constant))
    }

    /// The user's mapping, or else ours.
    pub(super) fn mapped_name(&self, types: &Types, method: Method) -> Option<&str> {
        let owner = types.def(method.owner)?;
        let declaring_type = || types.info(owner).full_name.clone();
        if !self
            .is_mapped
            .get(owner, || [&self.standard, self.users].iter().any(|builtins| builtins.maps_type(&declaring_type())))
        {
            return None;
        }
        let parameters = types.signature(method).ok()?.parameters.iter().map(|&ty| types.full_name(ty)).collect();
        let key = Key { declaring_type: declaring_type(), method: types.method_name(method), parameters };
        let Some(standard) = self.standard.get(&key) else { return self.users.get(&key).or(self.users.fallback(&key)) };
        let can_replace = |name: &&str| {
            // Hybridizer's samples map `Interlocked.Add` to `atomicAdd`, which gives the old value instead of the new.
            let is_stand_in = key.declaring_type == "System.Threading.Interlocked" && name.starts_with("atomic");
            let may_exist = self.support.knows(name)
                || !is_upstream_native(name) && (types.flavor == Flavor::Cuda || !all_includes(types).is_empty());
            may_exist && !is_stand_in
        };
        Some(self.users.get(&key).filter(can_replace).unwrap_or(standard))
    }
}

/// With an empty name, a call is dropped, or stands for its argument.
fn unnamed(call: &mut Call, name: &str) -> Option<Value> {
    match call.args {
        _ if !name.is_empty() => None,
        _ if call.result() == Ty::VOID => Some(call.b.nothing()),
        &[only] => Some(only).filter(|&only| call.b.ty(only) == call.result()),
        _ => None,
    }
}

/// Gives a native function CUDA's types in place of those of Hybridizer's runtime library.
pub(super) fn counterparts(types: &Types, method: Method, native: &mut Native) -> Result<()> {
    let mut declared = types.parameters(method)?;
    declared.push(types.signature(method)?.result);
    for ty in declared {
        let (inner, star) = match types.kind(ty) {
            TyKind::Pointer(inner) | TyKind::ByRef(inner) | TyKind::Array(inner, _) => (inner, "*"),
            _ => (ty, ""),
        };
        if types.lacks_counterpart(inner) {
            refuse!(
                BadIntrinsic,
                "a '{}' has no C++ type to give the native '{}'; pass its fields",
                types.display(inner),
                native.name
            );
        }
        let counterpart = types.counterpart(inner);
        native.includes.extend(counterpart.iter().filter_map(|(_, header)| header.map(str::to_owned)));
        native.counterparts.push(counterpart.map(|(name, _)| format!("::{name}{star}")));
    }
    Ok(())
}

fn all_includes(types: &Types) -> Vec<String> {
    let inputs = types.loader.inputs().iter().filter(|&&id| types.loader.get(id).name() != RUNTIME);
    let members = inputs.flat_map(|&id| {
        [Token::TYPE_DEF, Token::METHOD_DEF]
            .map(|table| types.loader.get(id).rows(table).map(move |row| Def::new(id, table, row)))
    });
    members.flatten().flat_map(|def| types.includes(def)).collect()
}

/// Reads `threadIdx.x`, and upstream's `__hybridizer_threadIdxX`.
pub(super) fn as_register(name: &str) -> Option<(Register, u8)> {
    let name = name.trim_start_matches("__hybridizer_").trim_end_matches("X64");
    Register::ALL.into_iter().find_map(|register| {
        let axis = name.strip_prefix(register.name())?.trim_start_matches('.').to_ascii_lowercase();
        Some((register, ["x", "y", "z"].iter().position(|&found| found == axis)? as u8))
    })
}

pub(super) fn as_lambda(b: &mut Builder, delegate: Value, declared: Ty) -> Result<Value> {
    let types = b.types();
    let Some(&invoke) = types.methods_named(declared, "Invoke").first() else {
        refuse!(BadIntrinsic, "a native function needs the exact type of its delegate parameter");
    };
    let signature = types.signature(invoke)?;
    let mut function = Function::new(b.func.method, Role::Operator, types.repr(signature.result));
    let inner = &mut Builder::new(b.module, &mut function, crate::ir::Block::ENTRY, b.loc);
    let parameters = [declared].into_iter().chain(signature.parameters.iter().copied());
    let args: Vec<_> = parameters.map(|ty| inner.func.add_param(inner.block, types.repr(ty), None)).collect();
    let result = inner.ins(Op::CallDelegate, &args, inner.func.result);
    inner.ret(result);
    Ok(b.ins(Op::Lambda(b.module.add(function)), &[delegate], Ty::DELEGATE))
}
