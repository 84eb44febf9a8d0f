//! Calls, constructors and delegates.

use super::Lifter;
use super::coerce::{coerce, is_misfit};
use crate::diag::{Problem, Result};
use crate::intrinsics::{check_plinq, new_string, plain_twin};
use crate::ir::{Op, Value};
use crate::metadata::{Il, Instruction};
use crate::types::{Callee, Category, Method, Ty, Types};
use crate::{problem, refuse};

pub fn no_body(types: &Types, method: Method) -> Problem {
    let name = types.display_method(method);
    match types.is_library(method.owner) {
        true => problem!(
            HostOnly,
            "'{name}' is part of the .NET runtime itself and cannot run on the device";
            "do this on the host and pass the result"
        ),
        false => problem!(
            NoBody,
            "'{name}' has no C# body to compile; give it one, or name a native function with [IntrinsicFunction]"
        ),
    }
}

impl Lifter<'_, '_> {
    pub(super) fn call(&mut self, instruction: &Instruction) -> Result<Value> {
        let assembly = self.method.def.assembly;
        let token = match instruction.il {
            Il::CallIndirect(token) => {
                let sig = self.types.assembly(self.method.def).call_site(token)?;
                let signature = self.types.instantiate_signature(assembly, &sig, self.generics)?;
                let method = self.pop().map(|method| coerce(self.b, method, Ty::I64))?;
                let null = self.b.zero(self.types.object_pointer());
                let delegate = self.b.ins(Op::Aggregate, &[null, method], Ty::DELEGATE);
                let args = self.pop_arguments(&signature.parameters)?;
                return self.call_delegate(delegate, &args, &signature.parameters, signature.result);
            }
            Il::Call(token)
            | Il::CallVirtual(token)
            | Il::NewObject(token)
            | Il::MethodAddress(token)
            | Il::VirtualMethodAddress(token) => token,
            _ => unreachable!("not a call"),
        };
        let callee = self.types.resolve_callee(assembly, token, self.generics)?;
        let handled_plinq = if let Callee::Method(method) = callee { check_plinq(self.b, method).err() } else { None };
        let mut method = match callee {
            Callee::Method(method) if self.types.is_parallel_query(method.owner) => {
                plain_twin(self.types, method).unwrap_or(method)
            }
            Callee::Method(method) => method,
            Callee::Array(declared, name, count) => return self.array_method(instruction, declared, &name, count),
        };
        let signature = self.types.signature(method)?;
        let constrained = instruction.constrained.map(|token| self.resolve_type(token)).transpose()?;
        if let Some(exact) = constrained.filter(|_| !signature.has_this) {
            method = self.implementation(exact, method)?;
        }
        match instruction.il {
            Il::MethodAddress(_) => return Ok(self.b.ins(Op::MethodId(method, false), &[], Ty::I64)),
            Il::VirtualMethodAddress(_) => {
                // A struct's method is bound to a box.
                let class = if self.types.is_reference(method.owner) { method.owner } else { self.types.object };
                let object = self.pop().map(|object| coerce(self.b, object, class))?;
                self.b.check_null(object)?;
                let known = self.devirtualize(object, method)?;
                return Ok(self.b.ins(Op::MethodId(known.unwrap_or(method), known.is_none()), &[], Ty::I64));
            }
            _ => {}
        }
        let mut args = self.pop_arguments(&signature.parameters)?;
        if let Some(problem) = handled_plinq {
            self.b.unsupported(problem, Ty::VOID);
        }
        let (result, outcome) = match instruction.il {
            Il::NewObject(_) => (method.owner, self.construct(method, args)),
            _ if !signature.has_this => (signature.result, self.call_directly(method, args)),
            _ => {
                args.insert(0, self.pop()?);
                (
                    signature.result,
                    self.call_instance(method, args, matches!(instruction.il, Il::CallVirtual(_)), constrained),
                )
            }
        };
        // Going on after a call that we refuse lets one run report the errors that follow it too.
        Ok(outcome.unwrap_or_else(|problem| self.b.unsupported(problem, self.types.repr(result))))
    }

    /// An array or a delegate passed as an object is left as it is, for an intrinsic to use.
    fn pop_arguments(&mut self, parameters: &[Ty]) -> Result<Vec<Value>> {
        let args = self.pop_many(parameters.len())?;
        Ok(args.into_iter().zip(parameters).map(|(arg, &declared)| self.pass(arg, declared)).collect())
    }

    fn pass(&mut self, arg: Value, declared: Ty) -> Value {
        if is_misfit(self.b, arg, declared) { arg } else { coerce(self.b, arg, declared) }
    }

    fn coerce_all(&mut self, args: &[Value], parameters: &[Ty]) -> Vec<Value> {
        args.iter().zip(parameters).map(|(&arg, &declared)| coerce(self.b, arg, declared)).collect()
    }

    fn implementation(&self, exact: Ty, method: Method) -> Result<Method> {
        let found = self.types.find_override(exact, method)?;
        found.ok_or_else(|| {
            problem!(
                InvalidIl,
                "'{}' does not implement '{}'",
                self.types.display(exact),
                self.types.display_method(method)
            )
        })
    }

    /// The method that a virtual call reaches, if that is known here.
    fn devirtualize(&self, object: Value, method: Method) -> Result<Option<Method>> {
        let assembly = self.types.assembly(method.def);
        let row = assembly.method(method.def.row());
        if !row.is_virtual() || row.is_final() || self.types.class_of(self.types.repr(method.owner)).is_none() {
            return Ok(Some(method));
        }
        self.b.exact_type(object).map(|exact| self.implementation(exact, method)).transpose()
    }

    fn call_instance(
        &mut self,
        mut method: Method,
        mut args: Vec<Value>,
        is_virtual: bool,
        constrained: Option<Ty>,
    ) -> Result<Value> {
        let types = self.types;
        let is_this = self.this.contains(&args[0]);
        if let Some(exact) = constrained {
            let address = coerce(self.b, args[0], types.pointer(exact));
            let own = if types.is_reference(exact) { None } else { types.find_override(exact, method)? };
            if let Some(own) = own.filter(|own| own.owner == exact) {
                args[0] = address;
                return self.call_directly(own, args);
            }
            let value = self.b.load(address);
            args[0] = self.box_value(value, exact)?;
        }
        let parameters = types.parameters(method)?;
        args[0] = self.pass(args[0], parameters[0]);
        if types.category(method.owner) == Some(Category::Delegate) && types.method_name(method) == "Invoke" {
            return self.call_delegate(args[0], &args[1..], &parameters[1..], types.signature(method)?.result);
        }
        // Neither an array nor a delegate has a class of the user's that could override `Equals`.
        let is_plain_equals = method.owner == types.object
            && types.method_name(method) == "Equals"
            && args.iter().all(|&arg| is_misfit(self.b, arg, types.object));
        if is_virtual && types.is_reference(method.owner) && !is_plain_equals {
            if !is_this && types.class_of(self.b.ty(args[0])).is_some() {
                self.b.check_null(args[0])?;
            }
            let Some(target) = self.devirtualize(args[0], method)? else {
                let args = self.coerce_all(&args, &parameters);
                return Ok(self.b.ins(Op::CallVirtual(method), &args, types.repr(types.signature(method)?.result)));
            };
            if target != method {
                let object = coerce(self.b, args[0], types.object);
                args[0] = if types.is_reference(target.owner) {
                    coerce(self.b, object, target.owner)
                } else {
                    self.b.unboxed(object, target.owner)
                };
                method = target;
            }
        }
        self.call_directly(method, args)
    }

    fn call_directly(&mut self, method: Method, args: Vec<Value>) -> Result<Value> {
        let method = self.intrinsics.substitute(self.types, method).unwrap_or(method);
        if let Some(result) = self.intrinsics.expand(self.b, method, &args)? {
            return Ok(result);
        }
        if !self.types.assembly(method.def).method(method.def.row()).has_body {
            return Err(no_body(self.types, method));
        }
        let args = self.coerce_all(&args, &self.types.parameters(method)?);
        self.b.call(method, &args)
    }

    fn call_delegate(&mut self, delegate: Value, args: &[Value], parameters: &[Ty], result: Ty) -> Result<Value> {
        self.b.check_null(delegate)?;
        let args = [vec![delegate], self.coerce_all(args, parameters)].concat();
        Ok(self.b.ins(Op::CallDelegate, &args, self.types.repr(result)))
    }

    fn construct(&mut self, constructor: Method, mut args: Vec<Value>) -> Result<Value> {
        let (types, class) = (self.types, constructor.owner);
        let ty = types.repr(class);
        if let (Ty::DELEGATE, &[target, method]) = (ty, &args[..]) {
            let fields = [coerce(self.b, target, types.object), coerce(self.b, method, Ty::I64)];
            return Ok(self.b.ins(Op::Aggregate, &fields, ty));
        }
        if !types.is_reference(class) {
            let zero = types.layout(ty).map(|_| self.b.zero(ty))?;
            let value = self.b.spill(zero);
            args.insert(0, value);
            return self.call_directly(constructor, args).map(|_| self.b.load(value));
        }
        // The author's constructor may itself throw to a handler.
        let may_be_caught = self.b.handlers.as_ref().is_some_and(|it| it.catch_of(types, class).is_some());
        if types.derives_from(class, "System.Exception") && (types.is_library(class) || !may_be_caught) {
            let args = self.coerce_all(&args, &types.signature(constructor)?.parameters);
            return Ok(self.b.new_exception(constructor, &args));
        }
        if class == types.string {
            return new_string(self.b, constructor, &args);
        }
        if types.class_of(ty) != Some(class) {
            refuse!(HostOnly, "a '{}' can only be made on the host", types.display(class); "pass it to the kernel");
        }
        types.layout(types.image(class))?;
        let object = self.b.new_object(class);
        args.insert(0, object);
        self.call_directly(constructor, args).map(|_| object)
    }

    fn array_method(&mut self, instruction: &Instruction, declared: Ty, name: &str, count: usize) -> Result<Value> {
        let (element, rank) = self.types.as_array(declared).expect("the owner is an array");
        if element == Ty::VOID || count != rank as usize + usize::from(name == "Set") {
            refuse!(UnsupportedType, "arrays with lower bounds do not exist on the device");
        }
        let stored = if name == "Set" { Some(self.pop()?) } else { None };
        let mut indices = (0..rank).map(|_| self.pop_index()).collect::<Result<Vec<_>>>()?;
        indices.reverse();
        if name == ".ctor" {
            return self.b.new_array(self.types.repr(declared), &indices);
        }
        let array = self.pop_array_of_rank(rank)?;
        let address = self.b.element_address(array, &indices)?;
        let address = self.b.cast_pointer(address, self.types.repr(element));
        Ok(match (name, stored) {
            (_, Some(value)) => {
                let value = coerce(self.b, value, element);
                self.b.check_array_store(array, value, "ArrayTypeMismatchException")?;
                self.b.store(address, value)
            }
            ("Get", _) => {
                let value = self.b.load(address);
                self.b.as_element_of(value, array)
            }
            _ if instruction.readonly => address,
            _ => self.b.check_exact_array(array).map(|()| address)?,
        })
    }
}
