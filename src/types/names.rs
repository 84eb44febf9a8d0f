//! The names of types and methods, for people and for reflection.

use super::{FieldRef, Method, Ty, TyKind, Types};
use crate::metadata::{Assembly, Primitive};

const NAMES: [(&str, &str); 15] = [
    ("Void", "void"),
    ("Boolean", "bool"),
    ("Char", "char"),
    ("SByte", "sbyte"),
    ("Byte", "byte"),
    ("Int16", "short"),
    ("UInt16", "ushort"),
    ("Int32", "int"),
    ("UInt32", "uint"),
    ("Int64", "long"),
    ("UInt64", "ulong"),
    ("Single", "float"),
    ("Double", "double"),
    ("IntPtr", "nint"),
    ("UIntPtr", "nuint"),
];

/// How the source refers to a method. Each name includes the class.
pub enum SourceName {
    Member(String),
    Lambda {
        within: String,
    },
    Constructor {
        class: String,
    },
    /// `MoveNext`, `Current` and the rest of the class that stands for a method with `yield`.
    Iterator {
        within: String,
        member: String,
    },
}

pub(super) fn system_name(primitive: Primitive) -> &'static str {
    NAMES[primitive as usize].0
}

pub(super) fn full_name(assembly: &Assembly, row: u32) -> String {
    let rows = std::iter::successors(Some(row), |&row| assembly.enclosing_type(row));
    let mut names: Vec<_> = rows.map(|row| assembly.type_def(row)).collect();
    names.reverse();
    let path = names.iter().map(|row| row.name).collect::<Vec<_>>().join("+");
    if names[0].namespace.is_empty() { path } else { format!("{}.{path}", names[0].namespace) }
}

fn rank_suffix(rank: u32) -> String {
    format!("[{}]", ",".repeat(rank as usize - 1))
}

impl Types<'_> {
    /// As C# spells it, without the namespace.
    pub fn display(&self, ty: Ty) -> String {
        match self.kind(ty) {
            TyKind::Primitive(primitive) => NAMES[primitive as usize].1.into(),
            TyKind::Named(..) if ty == self.object => "object".into(),
            TyKind::Named(..) if ty == self.string => "string".into(),
            TyKind::Named(def, arguments) => {
                let info = self.info(def);
                let outermost = info.full_name.split(['+', '<']).next().unwrap_or_default();
                let path = info.full_name[outermost.rfind('.').map_or(0, |dot| dot + 1)..].split('+');
                let names: Vec<_> = path.filter_map(|name| name.split('`').next()).collect();
                names.join(".") + &self.display_arguments(&self.items(arguments))
            }
            TyKind::Pointer(to) => {
                self.class_of_image(to).map_or_else(|| self.display(to) + "*", |class| self.display(class))
            }
            TyKind::ByRef(to) => format!("ref {}", self.display(to)),
            TyKind::Array(element, rank) => self.display(element) + &rank_suffix(rank),
            TyKind::Function(_) => "delegate*".into(),
            TyKind::TypeParameter(index) | TyKind::MethodParameter(index) => format!("T{index}"),
            TyKind::Image(class) => self.display(class),
            TyKind::Delegate => "delegate".into(),
        }
    }

    /// Names, with its article, what IL holds as a reference and we hold as `repr`. That no longer tells the declared
    /// type: a `Type` is a `long`, and a `char[]` is a `ushort[]`.
    pub fn display_reference(&self, repr: Ty) -> String {
        match self.kind(repr) {
            TyKind::Array(..) => "an array".into(),
            TyKind::Delegate => "a delegate".into(),
            _ if repr == Ty::I64 => "a 'Type'".into(),
            _ => format!("a '{}'", self.display(repr)),
        }
    }

    fn display_arguments(&self, arguments: &[Ty]) -> String {
        let names: Vec<_> = arguments.iter().map(|&ty| self.display(ty)).collect();
        if names.is_empty() { String::new() } else { format!("<{}>", names.join(", ")) }
    }

    pub fn method_name(&self, method: Method) -> String {
        self.assembly(method.def).method(method.def.row()).name.to_owned()
    }

    pub fn display_method(&self, method: Method) -> String {
        match self.source_name(method) {
            SourceName::Member(name) | SourceName::Iterator { within: name, .. } => name,
            SourceName::Lambda { within } => format!("a lambda in {within}"),
            SourceName::Constructor { class } => format!("new {class}"),
        }
    }

    /// Names what the author wrote, also where the C# compiler made the method.
    pub fn source_name(&self, method: Method) -> SourceName {
        let name = self.method_name(method);
        let owner = self.display(method.owner);
        let (outer, generated) = owner.split_once(".<").unwrap_or((&owner, ""));
        if let Some((iterator, _)) = generated.split_once(">d__") {
            let member = if name == ".ctor" { "new" } else { name.rsplit('.').next().unwrap_or(&name) };
            let member = authors_name(member.trim_start_matches("get_")).to_owned();
            return SourceName::Iterator { within: format!("{outer}.{iterator}"), member };
        }
        if let Some((within, rest)) = name.strip_prefix('<').and_then(|rest| rest.rsplit_once('>')) {
            let within = if within == "<Main>$" { "Main" } else { within };
            return match rest.strip_prefix("g__") {
                Some(local) => SourceName::Member(format!("{outer}.{}", local.split('|').next().unwrap_or(local))),
                None if rest.starts_with("b__") => SourceName::Lambda { within: format!("{outer}.{within}") },
                None => SourceName::Member(format!("{outer}.{within}")),
            };
        }
        match name.as_str() {
            ".ctor" => SourceName::Constructor { class: owner.clone() },
            _ => {
                let name = name.strip_prefix("get_").or(name.strip_prefix("set_")).unwrap_or(&name);
                SourceName::Member(format!("{owner}.{name}{}", self.display_arguments(&self.items(method.arguments))))
            }
        }
    }

    pub fn field_name(&self, field: FieldRef) -> String {
        self.assembly(field.def).field(field.def.row()).name.to_owned()
    }

    pub fn display_field(&self, field: FieldRef) -> String {
        format!("{}.{}", self.display(field.owner), authors_name(&self.field_name(field)))
    }

    /// `Type.FullName` of a type that is not generic, as `.builtins` files write it.
    pub fn full_name(&self, ty: Ty) -> String {
        self.qualify(ty, &|_| String::new())
    }

    /// What `Type.GetType` reads.
    pub fn reflection_name(&self, ty: Ty) -> String {
        self.with_assembly(ty, &|assembly| assembly.name().into())
    }

    /// `Type.FullName`, in which a type argument has the whole name of its assembly.
    pub fn runtime_name(&self, ty: Ty) -> String {
        self.with_arguments(ty, &Assembly::full_name)
    }

    fn with_assembly(&self, ty: Ty, name_of: &dyn Fn(&Assembly) -> String) -> String {
        let mut innermost = ty;
        while let TyKind::Pointer(inner) | TyKind::ByRef(inner) | TyKind::Array(inner, _) = self.kind(innermost) {
            innermost = inner;
        }
        let assembly = self.loader.get(self.def(innermost).map_or(self.core, |def| def.assembly));
        format!("{}, {}", self.with_arguments(ty, name_of), name_of(&assembly))
    }

    fn with_arguments(&self, ty: Ty, name_of: &dyn Fn(&Assembly) -> String) -> String {
        self.qualify(ty, &|arguments| {
            let names: Vec<_> = arguments.iter().map(|&ty| format!("[{}]", self.with_assembly(ty, name_of))).collect();
            format!("[{}]", names.join(","))
        })
    }

    fn qualify(&self, ty: Ty, arguments: &dyn Fn(&[Ty]) -> String) -> String {
        match self.kind(ty) {
            TyKind::Primitive(primitive) => format!("System.{}", system_name(primitive)),
            TyKind::Named(def, list) => {
                let name = self.info(def).full_name.replace(',', "\\,").replace('[', "\\[").replace(']', "\\]");
                let list = self.items(list);
                if list.is_empty() { name } else { name + &arguments(&list) }
            }
            TyKind::Pointer(to) => self.qualify(to, arguments) + "*",
            TyKind::ByRef(to) => self.qualify(to, arguments) + "&",
            TyKind::Array(element, rank) => self.qualify(element, arguments) + &rank_suffix(rank),
            TyKind::Function(_) => "System.IntPtr".into(),
            _ => self.display(ty),
        }
    }
}

/// The name in the source for a member that the compiler made: `X` for `<X>k__BackingField`.
pub fn authors_name(name: &str) -> &str {
    match name.split_once('<').and_then(|(_, rest)| rest.split_once('>')) {
        Some(("", rest)) => rest.rsplit("__").next().unwrap_or(rest),
        Some((inner, _)) => inner,
        None => name.trim_start_matches("$VB$Local_"),
    }
}

/// A field's name without the mark of a private one: `real` for `m_real` and `_real`.
pub fn plain_field_name(name: &str) -> &str {
    authors_name(name).trim_start_matches("m_").trim_start_matches('_')
}
