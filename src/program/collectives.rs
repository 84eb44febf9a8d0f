//! Finds the collectives that the host code runs on resident arrays. A satellite holds those and no others.

use super::{Argument, EntryPoint, Program, crossing};
use crate::diag::{Diagnostics, Result};
use crate::ir::{FuncId, Function, Loc, NamedFields, Place, Role};
use crate::metadata::Token;
use crate::opt::World;
use crate::refuse;
use crate::types::{Method, RUNTIME, Ty, Types};

const CLASS: &str = "ArrayCollectives";
/// A scan keeps a tile of items in a block's shared memory, and several in each thread's registers.
const MAX_ITEM_BYTES: u32 = 64;

#[derive(Clone, Copy)]
pub enum Operator {
    /// `sum`, `min` or `max`.
    Standard(&'static str),
    /// A function of the operator's struct and two items.
    Custom(FuncId),
}

#[derive(Clone, Copy)]
pub enum Algorithm {
    Reduce(Operator),
    Scan { operator: Operator, inclusive: bool },
    Sort { descending: bool },
    Top,
}

pub struct Collective {
    /// The method's name, without the `Into` of one that leaves its result on the device.
    pub name: String,
    /// The items' type, then that of the operator or the values, if there is one.
    pub arguments: Vec<Ty>,
    pub algorithm: Algorithm,
    pub call: Loc,
}

pub fn is_collective(types: &Types, method: Method) -> bool {
    let info = types.def(method.owner).map(|def| types.info(def));
    info.is_some_and(|info| info.full_name.strip_prefix(RUNTIME).and_then(|rest| rest.strip_prefix('.')) == Some(CLASS))
}

/// Whether it is worth searching the host code.
pub fn are_mentioned(types: &Types) -> bool {
    let mut assemblies = types.loader.application().into_iter().map(|id| types.loader.get(id));
    assemblies.any(|assembly| assembly.rows(Token::TYPE_REF).any(|row| assembly.type_ref(row).2 == CLASS))
}

/// Each C# operator joins `entries`, to be lowered as a kernel is, until the last pass removes it.
pub fn find(program: &Program, entries: &mut Vec<EntryPoint>, diagnostics: &mut Diagnostics) -> Vec<Collective> {
    let (module, types) = (program.module, program.module.types);
    let mut found = Vec::<Collective>::new();
    if !are_mentioned(types) {
        return found;
    }
    for &(method, within, offset) in &program.host().collectives {
        let name = types.method_name(method).trim_end_matches("Into").to_owned();
        let arguments = types.items(method.arguments).to_vec();
        if found.iter().any(|known| known.name == name && known.arguments == arguments) {
            continue;
        }
        let call = module.loc(Place { method: within, offset, inlined_at: Loc::NONE });
        match describe(program, method, &name, entries) {
            Ok(algorithm) => found.push(Collective { name, arguments, algorithm, call }),
            Err(problem) => diagnostics.push(module.locate(problem, &[call])),
        }
    }
    found
}

fn describe(program: &Program, method: Method, name: &str, entries: &mut Vec<EntryPoint>) -> Result<Algorithm> {
    let types = program.module.types;
    let arguments = types.items(method.arguments);
    let is_custom = matches!(name, "Reduce" | "InclusiveScan" | "ExclusiveScan");
    for (position, &ty) in arguments.iter().enumerate() {
        let (shown, repr) = (types.display(ty), types.repr(ty));
        crossing::check(types, &NamedFields::all(), ty, &format!("a type argument of '{name}'"), &mut Vec::new())?;
        if position == 0 && !is_custom && !repr.is_integer() && !repr.is_float() {
            refuse!(
                UnsupportedType,
                "'{name}' takes integers of up to 64 bits, enums, float and double, not '{shown}'; convert the items, \
                 or reduce and scan them with an operator of your own"
            );
        }
        if types.size(repr) > MAX_ITEM_BYTES && !(is_custom && position == 1) {
            refuse!(UnsupportedType, "'{name}' takes items of up to {MAX_ITEM_BYTES} bytes, and '{shown}' is larger");
        }
    }
    let mut operator =
        || if is_custom { custom_operator(program, method, entries) } else { Ok(Operator::Standard("sum")) };
    Ok(match name {
        "Sum" | "Reduce" => Algorithm::Reduce(operator()?),
        "Min" => Algorithm::Reduce(Operator::Standard("min")),
        "Max" => Algorithm::Reduce(Operator::Standard("max")),
        "InclusiveSum" | "InclusiveScan" => Algorithm::Scan { operator: operator()?, inclusive: true },
        "ExclusiveSum" | "ExclusiveScan" => Algorithm::Scan { operator: operator()?, inclusive: false },
        "Sort" | "SortPairs" => Algorithm::Sort { descending: false },
        "SortDescending" | "SortPairsDescending" => Algorithm::Sort { descending: true },
        "TopK" | "TopKPairs" => Algorithm::Top,
        _ => refuse!(NoBody, "this compiler does not know the collective '{name}'; update it to the runtime's version"),
    })
}

fn custom_operator(program: &Program, collective: Method, entries: &mut Vec<EntryPoint>) -> Result<Operator> {
    let (module, types) = (program.module, program.module.types);
    let Some(&open) = types.methods_named(collective.owner, "Apply").first() else {
        refuse!(NoBody, "the runtime has no '{CLASS}.Apply'; reference the one that came with this compiler");
    };
    let method = Method { arguments: collective.arguments, ..open };
    if let Some(known) = entries.iter().find(|entry| entry.method == method) {
        return Ok(Operator::Custom(known.kernel));
    }
    let mut function = Function::clone(&program.body(module.declare(method)).expect("nothing else is being compiled"));
    function.role = Role::Operator;
    function.label = Some(format!("{}_apply", types.display(types.items(method.arguments)[1])));
    let kernel = module.add(function);
    let arguments = Argument::of_method(types, method)?.into();
    entries.push(EntryPoint {
        method,
        kernel,
        arguments,
        call: None,
        label: None,
        float_mode: None,
        launch_bounds: (0, 0),
        execution: None,
    });
    Ok(Operator::Custom(kernel))
}

impl Collective {
    pub fn custom_operator(&self) -> Option<FuncId> {
        match self.algorithm {
            Algorithm::Reduce(Operator::Custom(id)) | Algorithm::Scan { operator: Operator::Custom(id), .. } => {
                Some(id)
            }
            _ => None,
        }
    }
}
