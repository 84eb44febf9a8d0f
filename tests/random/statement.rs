//! Random statements. `depth` is how much deeper blocks may nest.

use super::kernel::{Generator, Variable};
use super::types::{INT, Type};

impl Generator {
    pub fn statements(&mut self, count: usize, depth: usize) {
        for _ in 0..count {
            match self.rng.below(if depth == 0 { 11 } else { 24 }) {
                0..=4 => self.effect(),
                5 | 6 => {
                    let ty = self.any_type();
                    let value = self.expression(ty, 3);
                    self.declare(ty, &value);
                }
                7 => self.reference(),
                8 => self.array(),
                9 | 10 => self.jump(),
                11..=13 => self.branch(depth - 1),
                14..=18 if self.scope.loops < 3 => self.repeat(depth - 1),
                19 => self.switch(depth - 1),
                20 => self.try_finally(depth - 1),
                21 => self.labelled(depth - 1),
                22 if self.scope.loops < 2 => self.irreducible(depth - 1),
                23 if self.scope.loops < 2 => self.closure(),
                _ => self.effect(),
            }
        }
    }

    /// Statements whose variables show in the trace.
    pub fn block(&mut self, count: usize, depth: usize) {
        let first = self.scope.variables.len();
        self.statements(count, depth);
        self.observe(first);
    }

    fn body(&mut self, depth: usize) {
        let count = 1 + self.rng.below(3);
        self.block(count, depth);
        // A trace that every body changes would hide the shapes that empty and one-line bodies take.
        if self.rng.one_in(2) {
            let ty = self.primitive();
            let value = self.expression(ty, 0);
            self.line(format!("{0} = Mix({0}, {value});", self.scope.trace));
        }
    }

    /// Folds some parts of the variables from number `first` on into the trace.
    pub fn observe(&mut self, first: usize) {
        let leaves = self.leaves(first);
        for (leaf, _) in leaves.iter().step_by(leaves.len() / 4 + 1) {
            self.line(format!("{0} = Mix({0}, {leaf});", self.scope.trace));
        }
    }

    pub fn declare(&mut self, ty: Type, value: &str) {
        let name = self.fresh("v");
        self.line(format!("{} {name} = {value};", self.name(ty)));
        self.scope.variables.push(Variable::local(&name, ty));
    }

    pub fn exit(&mut self, ty: Type) -> String {
        let value = self.expression(ty, 2);
        format!("return {};", self.with_trace(&value, ty))
    }

    fn effect(&mut self) {
        let (ty, other) = (self.any_type(), self.any_type());
        let text = match self.rng.below(6) {
            0 | 1 if !self.scope.functions.is_empty() => {
                let function = self.rng.pick(&self.scope.functions);
                if let Some(call) = self.call(&function, 1) {
                    self.declare(function.result, &call);
                    return;
                }
                None
            }
            2 => self.place(ty, true).zip(self.place(other, true)).map(|(a, b)| {
                if ty == other {
                    return format!("({a}, {b}) = ({b}, {a})");
                }
                format!("({a}, {b}) = ({}, {})", self.expression(ty, 2), self.expression(other, 2))
            }),
            _ => None,
        };
        match text.or_else(|| self.assignment(ty, 3)) {
            Some(text) => self.line(text + ";"),
            None => {
                let value = self.expression(ty, 2);
                self.declare(ty, &value);
            }
        }
    }

    fn reference(&mut self) {
        let ty = self.any_type();
        let Some((a, b)) = self.place(ty, true).zip(self.place(ty, true)) else { return self.effect() };
        let target = if self.rng.one_in(2) { a } else { format!("({} ? ref {a} : ref {b})", self.condition(1)) };
        let name = self.fresh("r");
        self.line(format!("ref {} {name} = ref {target};", self.name(ty)));
        self.scope.variables.push(Variable { capturable: false, ..Variable::local(&name, ty) });
    }

    fn array(&mut self) {
        let ty = self.any_type();
        let (element, name) = (self.name(ty), self.fresh("a"));
        let values = [(); 4].map(|()| self.expression(ty, 0)).join(", ");
        let other = self.scope.variables.iter().rfind(|other| other.indexed && other.ty == ty).cloned();
        let is_value = !self.is_class(ty);
        let (is_array, value) = match (self.rng.below(6), other) {
            (0..=2, Some(other)) if other.capturable => {
                (true, format!("{} ? {} : new {element}[] {{ {values} }}", self.condition(1), other.text))
            }
            (0..=3, Some(other)) => (false, other.text),
            (0, _) if is_value => (true, format!("new {element}[4 + ({} & 3)]", self.expression(INT, 1))),
            (1, _) if is_value && self.scope.result.is_some() => (false, format!("stackalloc {element}[4]")),
            (2, _) => (false, format!("[{values}]")),
            _ => (true, format!("[{values}]")),
        };
        self.line(if is_array {
            format!("{element}[] {name} = {value};")
        } else {
            format!("Span<{element}> {name} = {value};")
        });
        self.scope.variables.push(Variable { indexed: true, capturable: is_array, ..Variable::local(&name, ty) });
    }

    fn jump(&mut self) {
        let mut jumps: Vec<_> = self.scope.labels.iter().map(|label| format!("goto {label};")).collect();
        if self.scope.can_continue {
            jumps.extend(["break;", "continue;", "break;", "continue;"].map(String::from));
        }
        if let Some(ty) = self.scope.result.filter(|_| self.rng.one_in(3)) {
            jumps.push(self.exit(ty));
        }
        let Some(jump) = self.rng.pick_any(&jumps) else { return self.effect() };
        // A return that is often taken would leave the rest of the function untested.
        let rarely = if jump.starts_with("return") { format!("{} && ", self.condition(0)) } else { String::new() };
        let condition = self.condition(1);
        self.line(format!("if ({rarely}{condition}) {jump}"));
    }

    fn branch(&mut self, depth: usize) {
        let condition = self.condition(2);
        self.braces(format!("if ({condition})"), "", |g| g.body(depth));
        if self.rng.one_in(4) {
            let condition = self.condition(1);
            self.braces(format!("else if ({condition})"), "", |g| g.body(depth));
        }
        if self.rng.one_in(2) {
            self.braces("else", "", |g| g.body(depth));
        }
    }

    /// A loop of at most six turns, since nothing else writes its counter.
    fn repeat(&mut self, depth: usize) {
        let (i, few) = (self.fresh("i"), format!("({} & 3)", self.expression(INT, 1)));
        let mut counter = Variable::readonly(&i, INT);
        let mut tail = String::new();
        let arrays: Vec<_> = self.scope.variables.iter().filter(|variable| variable.indexed).cloned().collect();
        let head = match (self.rng.below(11), self.rng.pick_any(&arrays)) {
            (0, _) => format!("for (int {i} = 0; {i} <= {few}; {i}++)"),
            (1, _) => format!("for (int {i} = {few} * 2; {i} >= -1; {i} -= 2)"),
            (2, _) => format!("for (int {i} = int.MaxValue - {few}; {i} > 0; {i}++)"),
            (3, _) => {
                counter.ty = Type::Small("byte");
                format!("for (byte {i} = (byte)(254 + {few}); {i} != 2; {i}++)")
            }
            (4, _) => {
                counter.ty = Type::Unsigned("ulong");
                format!("for (ulong {i} = (ulong){few}; {i} < 4; {i}--)")
            }
            (5, _) => {
                self.line(format!("int {i} = 0;"));
                self.scope.variables.push(counter.clone());
                format!("while ({i}++ < 4 && {})", self.condition(1))
            }
            (6, _) => {
                self.line(format!("int {i} = {few};"));
                self.scope.variables.push(counter.clone());
                tail = format!(" while (--{i} > 0);");
                "do".into()
            }
            (7 | 8, Some(array)) => {
                counter.ty = array.ty;
                format!("foreach (var {i} in {})", array.text)
            }
            (9, _) => format!("for (int {i} = 0; {i} < 3; {i}++)"),
            _ => format!("for (int {i} = 0; {i} < {few}; {i}++)"),
        };
        self.braces(head, &tail, |g| {
            g.scope.variables.push(counter);
            g.scope.can_continue = true;
            g.scope.loops += 1;
            g.body(depth);
        });
    }

    fn switch(&mut self, depth: usize) {
        let (key, first, spacing) =
            (self.expression(INT, 2), self.rng.below(4) as i32 - 2, self.rng.pick(&[1, 1, 1, 37]));
        let mut labels: Vec<_> =
            (0..2 + self.rng.below(3) as i32).map(|n| format!("case {}", (first + n) * spacing)).collect();
        if self.rng.one_in(2) {
            labels.insert(self.rng.below(labels.len()), "default".into());
        }
        self.braces(format!("switch ({key} % 4 * {spacing})"), "", |g| {
            for (index, label) in labels.iter().enumerate() {
                let onward = g.rng.pick_any(&labels[index + 1..]).filter(|_| g.rng.one_in(3));
                g.braces(format!("{label}:"), "", |g| {
                    g.block(1, depth);
                    g.line(onward.map_or("break;".into(), |label| format!("goto {label};")));
                });
            }
        });
    }

    fn try_finally(&mut self, depth: usize) {
        self.braces("try", "", |g| {
            g.body(depth);
            g.jump();
        });
        self.braces("finally", "", |g| {
            (g.scope.result, g.scope.labels, g.scope.can_continue) = (None, Vec::new(), false);
            g.body(depth.min(1));
        });
    }

    fn labelled(&mut self, depth: usize) {
        let label = self.fresh("done");
        self.braces("", "", |g| {
            g.scope.labels.push(label.clone());
            g.body(depth + 1);
            g.jump();
            g.effect();
        });
        self.line(format!("{label}:;"));
    }

    /// A cycle that can be entered at each of its parts.
    fn irreducible(&mut self, depth: usize) {
        let fuel = self.fresh("fuel");
        let labels: Vec<_> = (0..2 + self.rng.below(2)).map(|_| self.fresh("part")).collect();
        self.line(format!("int {fuel} = 4;"));
        for label in &labels[1..] {
            let condition = self.condition(0);
            self.line(format!("if ({condition}) goto {label};"));
        }
        for label in &labels {
            self.braces(format!("{label}:"), "", |g| {
                g.scope.loops += 2;
                g.body(depth.min(1));
            });
            let (condition, target) = (self.condition(0), self.rng.pick(&labels));
            self.line(format!("if ({fuel}-- > 0 && {condition}) goto {target};"));
        }
        self.line(format!("if ({fuel}-- > 2) goto {};", labels[0]));
    }

    /// A local function, or a delegate that holds one of one or two lambdas.
    fn closure(&mut self) {
        let function = self.signature(None, &[""]);
        let outer = self.scope.clone();
        self.scope.variables.retain(|variable| variable.capturable);
        let types = function.parameters.iter().map(|parameter| parameter.1).chain([function.result]);
        let delegate = format!("Func<{}>", types.map(|ty| self.name(ty)).collect::<Vec<_>>().join(", "));
        if self.rng.one_in(3) {
            self.function("", &function, 2);
        } else {
            self.function_as((&format!("{delegate} {} = ", function.name), " =>", ";"), &function, 2);
            if self.rng.one_in(2) {
                let head = format!("if ({}) {} = ", self.condition(0), function.name);
                self.function_as((&head, " =>", ";"), &function, 2);
            }
        }
        self.scope = outer;
        if let Some(call) = self.call(&function, 1) {
            self.declare(function.result, &call);
        }
        self.scope.functions.push(function);
    }
}
