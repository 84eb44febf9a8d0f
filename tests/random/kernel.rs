//! One random kernel from one seed: its types, its functions and its entry point.
//!
//! Every kernel ends, cannot fault, and computes only what .NET defines: loops are counted, calls form no cycle,
//! indices are masked, divisors are guarded, and the bits of a NaN are never looked at.

use super::Subject;
use super::types::{Aggregate, INT, Kind, LONG, PRIMITIVES, Rng, Type};

pub struct Kernel {
    pub subject: Subject,
    pub seed: u64,
    /// Of the entry point. No kernel's name is a part of another's.
    pub name: String,
    /// Members of the class `Kernels`.
    pub source: String,
    /// Statements of `Main` that check it. An entry point that takes `Cases` needs none.
    pub checks: String,
}

#[derive(Clone)]
pub struct Variable {
    pub text: String,
    pub ty: Type,
    /// It is an array or span of four elements of `ty`.
    pub indexed: bool,
    pub writable: bool,
    /// Lambdas cannot capture references, spans or a struct's `this`.
    pub capturable: bool,
}

impl Variable {
    pub fn local(text: &str, ty: Type) -> Variable {
        Variable { text: text.into(), ty, indexed: false, writable: true, capturable: true }
    }

    pub fn readonly(text: &str, ty: Type) -> Variable {
        Variable { writable: false, ..Variable::local(text, ty) }
    }
}

#[derive(Clone)]
pub struct Function {
    pub name: String,
    pub receiver: Option<Type>,
    /// Each with its modifier: "", "ref ", "out " or "in ".
    pub parameters: Vec<(&'static str, Type)>,
    pub result: Type,
}

/// What the code being written can name, and where it can jump.
#[derive(Clone, Default)]
pub struct Scope {
    pub variables: Vec<Variable>,
    pub functions: Vec<Function>,
    /// The function's `long`, into which values are folded so that each one shows in the result.
    pub trace: String,
    /// None where `return` is not allowed.
    pub result: Option<Type>,
    pub labels: Vec<String>,
    pub can_continue: bool,
    /// Loops around this point, which bound what more may be nested or called.
    pub loops: usize,
}

pub struct Generator {
    pub rng: Rng,
    pub aggregates: Vec<Aggregate>,
    pub scope: Scope,
    /// Each kernel favours a few types, so that its variables often meet.
    favourites: Vec<Type>,
    size: usize,
    names: usize,
    text: String,
    indent: usize,
}

/// `size`, from 1 to 3, scales how many types, functions and statements it has, and how deeply those nest.
pub fn generate(seed: u64, size: usize) -> Kernel {
    let mut rng = Rng(seed);
    let favourites = vec![INT, rng.pick(&PRIMITIVES), rng.pick(&PRIMITIVES)];
    let (scope, text) = (Scope::default(), String::new());
    let mut generator = Generator { rng, aggregates: Vec::new(), scope, favourites, size, names: 0, text, indent: 1 };
    let name = format!("Seed{seed}_");
    let checks = if generator.rng.one_in(5) {
        generator.map(&name)
    } else {
        generator.cases(&name);
        String::new()
    };
    Kernel { subject: Subject::Language, seed, name, source: generator.text, checks }
}

impl Generator {
    pub fn line(&mut self, line: impl AsRef<str>) {
        self.text += &format!("{}{}\n", "    ".repeat(self.indent), line.as_ref());
    }

    /// Writes `head { ... }tail` in a scope of its own.
    pub fn braces(&mut self, head: impl AsRef<str>, tail: &str, inside: impl FnOnce(&mut Self)) {
        let outer = self.scope.clone();
        self.line(format!("{} {{", head.as_ref()).trim_start());
        self.indent += 1;
        inside(self);
        self.indent -= 1;
        self.line(format!("}}{tail}"));
        self.scope = outer;
    }

    pub fn fresh(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    pub fn name(&self, ty: Type) -> String {
        match ty {
            Type::Bool => "bool".into(),
            Type::Small(name) | Type::Signed(name) | Type::Unsigned(name) | Type::Float(name) => name.into(),
            Type::Aggregate(index) => self.aggregates[index].name.clone(),
        }
    }

    pub fn is_class(&self, ty: Type) -> bool {
        matches!(ty, Type::Aggregate(index) if self.aggregates[index].kind == Kind::Class)
    }

    pub fn primitive(&mut self) -> Type {
        if self.rng.one_in(3) { self.rng.pick(&PRIMITIVES) } else { self.rng.pick(&self.favourites) }
    }

    pub fn any_type(&mut self) -> Type {
        if !self.aggregates.is_empty() && self.rng.one_in(3) {
            return Type::Aggregate(self.rng.below(self.aggregates.len()));
        }
        self.primitive()
    }

    fn cases(&mut self, name: &str) {
        self.line("[EntryPoint]");
        self.line(format!("public static void {name}(Cases t) {{ while (t.Next()) t.Put({name}Code.Run(ref t)); }}"));
        self.braces(format!("static class {name}Code"), "", |g| {
            for kind in [Kind::Struct, Kind::Tuple, Kind::Struct, Kind::Class] {
                if g.rng.one_in(5 - g.size) {
                    g.aggregate(kind);
                }
            }
            for _ in 0..g.rng.below(g.size.max(2)) {
                let function = g.signature(None, &["", "", "ref ", "out ", "in "]);
                let attribute = g.rng.pick(&["", "[MethodImpl(MethodImplOptions.NoInlining)] "]);
                g.function(&format!("{attribute}static "), &function, 1 + g.size);
                g.scope.functions.push(function);
            }
            g.braces("public static long Run(ref Cases t)", "", |g| g.braces("unchecked", "", Self::run));
        });
    }

    fn run(&mut self) {
        self.open_function(Some(LONG));
        for index in 0..5 {
            let ty = if index < 3 { self.favourites[index] } else { self.primitive() };
            let input = match ty {
                Type::Float("float") => self.rng.pick(&["t.F", "t.G", "t.H"]),
                Type::Float(_) => self.rng.pick(&["t.D", "t.E", "t.Z"]),
                Type::Signed("long" | "nint") | Type::Unsigned("ulong" | "nuint") => self.rng.pick(&["t.L", "t.M"]),
                _ => ["t.I", "t.J", "t.K"][index % 3],
            };
            let value = self.convert(input, LONG, ty);
            self.declare(ty, &value);
        }
        let count = 1 + self.size + self.rng.below(2 * self.size);
        self.statements(count, self.size);
        for (leaf, _) in self.leaves(0) {
            self.line(format!("t.Put({leaf});"));
        }
        self.line(format!("return {};", self.scope.trace));
    }

    fn aggregate(&mut self, kind: Kind) {
        let prefix = if kind == Kind::Tuple { "Item" } else { "F" };
        let fields: Vec<_> = (1..=2 + self.rng.below(2)).map(|n| (format!("{prefix}{n}"), self.any_type())).collect();
        let name = match kind {
            Kind::Tuple => {
                format!("({})", fields.iter().map(|field| self.name(field.1)).collect::<Vec<_>>().join(", "))
            }
            _ => self.fresh("T"),
        };
        let ty = Type::Aggregate(self.aggregates.len());
        self.aggregates.push(Aggregate { name: name.clone(), kind, fields: fields.clone() });
        if kind == Kind::Tuple {
            return;
        }

        let method = self.signature(Some(ty), &["", "ref "]);
        let members = |g: &mut Self, modifiers: &str| {
            let capturable = kind == Kind::Class;
            g.scope
                .variables
                .extend(fields.iter().map(|(name, ty)| Variable { capturable, ..Variable::local(name, *ty) }));
            g.function(modifiers, &method, 2);
        };
        self.braces(format!("public {} {name}", if kind == Kind::Class { "class" } else { "struct" }), "", |g| {
            for (field, ty) in &fields {
                g.line(format!("public {} {field};", g.name(*ty)));
            }
            members(g, if kind == Kind::Class { "public virtual " } else { "public " });
        });
        if kind == Kind::Class {
            self.braces(format!("public sealed class {name}Sub : {name}"), "", |g| members(g, "public override "));
        }
        self.scope.functions.push(method);
    }

    pub fn signature(&mut self, receiver: Option<Type>, modifiers: &[&'static str]) -> Function {
        let parameters = (0..1 + self.rng.below(3)).map(|_| (self.rng.pick(modifiers), self.any_type())).collect();
        Function { name: self.fresh("f"), receiver, parameters, result: self.any_type() }
    }

    pub fn function(&mut self, modifiers: &str, function: &Function, statements: usize) {
        let head = format!("{modifiers}{} {}", self.name(function.result), function.name);
        self.function_as((&head, "", ""), function, statements);
    }

    /// The three texts go before the parameters, after them, and after the body.
    pub fn function_as(&mut self, (head, arrow, tail): (&str, &str, &str), function: &Function, statements: usize) {
        let parameters: Vec<_> = function.parameters.iter().map(|&(mode, ty)| (mode, ty, self.fresh("p"))).collect();
        let list: Vec<_> =
            parameters.iter().map(|(mode, ty, name)| format!("{mode}{} {name}", self.name(*ty))).collect();
        self.braces(format!("{head}({}){arrow}", list.join(", ")), tail, |g| {
            g.braces("unchecked", "", |g| {
                g.open_function(Some(function.result));
                g.scope.loops = g.scope.loops.max(1);
                for (mode, ty, name) in &parameters {
                    if *mode == "out " {
                        let value = g.expression(*ty, 1);
                        g.line(format!("{name} = {value};"));
                    }
                    let (writable, capturable) = (*mode != "in ", mode.is_empty());
                    g.scope.variables.push(Variable { writable, capturable, ..Variable::local(name, *ty) });
                }
                let (first, count) = (g.scope.variables.len(), 1 + g.rng.below(statements));
                g.statements(count, statements / 2);
                g.observe(first);
                let exit = g.exit(function.result);
                g.line(exit);
            });
        });
    }

    fn open_function(&mut self, result: Option<Type>) {
        let trace = self.fresh("h");
        self.line(format!("long {trace} = 0;"));
        self.scope = Scope { trace, result, labels: Vec::new(), can_continue: false, ..self.scope.clone() };
    }

    /// An entry point of `Parallel.For` loops. Turn `i` writes only element `i`, so the arrays may be the same one.
    fn map(&mut self, name: &str) -> String {
        let (first, second, scalar) = (self.primitive(), self.primitive(), self.primitive());
        let (a, c, s) = (self.name(first), self.name(second), self.name(scalar));
        self.line("[EntryPoint]");
        self.braces(format!("public static void {name}({a}[] a, {a}[] b, {c}[] c, {c}[] r, {s} s)"), "", |g| {
            for _ in 0..1 + g.rng.below(5) / 3 {
                let (range, index) = g.rng.pick(&[
                    ("0, a.Length", INT),
                    ("0, a.Length", INT),
                    ("1, a.Length - 1", INT),
                    ("a.Length / 3, c.Length", INT),
                    ("0L, b.Length", LONG),
                ]);
                g.braces(format!("Parallel.For({range}, i =>"), ");", |g| {
                    let elements = [("a[i]", first), ("b[i]", first), ("c[i]", second)];
                    g.scope.variables.extend(elements.map(|(text, ty)| Variable::local(text, ty)));
                    let others = [("i", index), ("s", scalar), ("r[i]", second), ("r[i + 1]", second)];
                    g.scope.variables.extend(others.map(|(text, ty)| Variable::readonly(text, ty)));
                    g.braces("unchecked", "", |g| g.map_body(&elements));
                });
            }
        });

        let mut checks = String::new();
        for size in [0, 1, 2 + self.rng.below(9), 65 + 2 * self.rng.below(600)] {
            let shared = self.rng.one_in(2);
            let b = if shared { "a".into() } else { self.input_array(first, size) };
            let (a, c, r) =
                (self.input_array(first, size), self.input_array(second, size), self.input_array(second, size + 1));
            let s = self.input(scalar);
            checks +=
                &format!("        check.Same(\"{name}\", d => {{ var a = {a}; return [a, {b}, {c}, {r}, {s}]; }});\n");
        }
        checks
    }

    fn map_body(&mut self, elements: &[(&str, Type)]) {
        // Straight-line bodies are the ones that loop transformations take.
        if self.rng.one_in(2) {
            self.open_function(None);
            let count = 1 + self.rng.below(4);
            self.block(count, 2);
            let (text, ty) = self.rng.pick(elements);
            let value = self.with_trace(text, ty);
            self.line(format!("{text} = {value};"));
        }
        for _ in 0..1 + self.rng.below(2) {
            let (text, ty) = self.rng.pick(elements);
            let value = self.expression(ty, 2);
            self.line(format!("{text} = {value};"));
        }
    }

    fn input(&self, ty: Type) -> String {
        match ty {
            Type::Float("float") => "d.Float()".into(),
            Type::Float(_) => "d.Double()".into(),
            _ => self.convert("d.Long()", LONG, ty),
        }
    }

    fn input_array(&self, ty: Type, size: usize) -> String {
        format!("Data.Make({size}, () => {})", self.input(ty))
    }
}
