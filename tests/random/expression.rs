//! Random expressions. Each has exactly the type asked for, and can stand as an operand without more brackets.

use super::kernel::{Function, Generator};
use super::types::{INT, Kind, LONG, Type, literal};

/// Stands for an index in a place's text until that place is chosen.
const INDEX: &str = "[#]";

impl Generator {
    pub fn expression(&mut self, ty: Type, depth: usize) -> String {
        if depth == 0 || self.rng.one_in(8) {
            return self.leaf(ty);
        }
        let depth = depth - 1;
        let special = match self.rng.below(20) {
            0 | 1 => {
                let (condition, yes, no) =
                    (self.condition(depth), self.expression(ty, depth), self.expression(ty, depth));
                Some(format!("({condition} ? {yes} : {no})"))
            }
            2 | 3 => self.assignment(ty, depth).map(|text| format!("({text})")),
            4..=6 => {
                let callable: Vec<_> = self.scope.functions.iter().filter(|f| f.result == ty).cloned().collect();
                self.rng.pick_any(&callable).and_then(|function| self.call(&function, depth))
            }
            7 if self.rng.one_in(2) => {
                let (key, name) = (self.expression(INT, depth), self.name(ty));
                let [a, b, c] = [depth, 0, 0].map(|depth| self.expression(ty, depth));
                Some(format!("(({key} % 5) switch {{ 0 or 3 => ({name}){a}, < 0 => {b}, _ => {c} }})"))
            }
            _ => None,
        };
        special.unwrap_or_else(|| match ty {
            Type::Bool => self.condition(depth),
            Type::Aggregate(index) => self.construction(index, depth),
            _ if self.rng.one_in(4) => {
                let from = self.primitive();
                let value = self.expression(from, depth);
                self.convert(&value, from, ty)
            }
            Type::Float(_) => self.float(ty, depth),
            _ => self.integer(ty, depth),
        })
    }

    fn leaf(&mut self, ty: Type) -> String {
        if !self.rng.one_in(5)
            && let Some(place) = self.place(ty, false)
        {
            return place;
        }
        if let Type::Aggregate(index) = ty {
            return self.construction(index, 0);
        }
        let from = self.primitive();
        match self.place(from, false) {
            Some(place) if self.rng.one_in(2) => self.convert(&place, from, ty),
            _ => literal(&mut self.rng, ty),
        }
    }

    /// A variable, field or element of this type, if there is one.
    pub fn place(&mut self, ty: Type, writable: bool) -> Option<String> {
        let mut places = Vec::new();
        for variable in self.scope.variables.iter().filter(|variable| variable.writable || !writable) {
            self.parts(
                format!("{}{}", variable.text, if variable.indexed { INDEX } else { "" }),
                variable.ty,
                &mut places,
            );
        }
        places.retain(|place| place.1 == ty);
        let (text, _) = self.rng.pick_any(&places)?;
        if !text.contains(INDEX) {
            return Some(text);
        }
        let index = if self.rng.one_in(2) { self.rng.below(4).to_string() } else { self.expression(INT, 1) + " & 3" };
        Some(text.replace(INDEX, &format!("[{index}]")))
    }

    /// The primitive parts of the variables from number `first` on; of an array, those of two elements.
    pub fn leaves(&self, first: usize) -> Vec<(String, Type)> {
        let mut places = Vec::new();
        for variable in &self.scope.variables[first..] {
            for index in if variable.indexed { &["[0]", "[3]"][..] } else { &[""] } {
                self.parts(format!("{}{index}", variable.text), variable.ty, &mut places);
            }
        }
        places.retain(|place| !matches!(place.1, Type::Aggregate(_)));
        places.truncate(40);
        places
    }

    fn parts(&self, text: String, ty: Type, places: &mut Vec<(String, Type)>) {
        if let Type::Aggregate(index) = ty {
            for (field, ty) in &self.aggregates[index].fields {
                self.parts(format!("{text}.{field}"), *ty, places);
            }
        }
        places.push((text, ty));
    }

    pub fn convert(&self, value: &str, from: Type, to: Type) -> String {
        match (from, to) {
            (Type::Bool, Type::Bool) => value.into(),
            (Type::Bool, _) => format!("({})({value} ? 1 : 0)", self.name(to)),
            (_, Type::Bool) => format!("({value} > 0)"),
            _ => format!("({})({value})", self.name(to)),
        }
    }

    fn integer(&mut self, ty: Type, depth: usize) -> String {
        // Mixed small operands promote to int, each by its own sign.
        let mut operand = || if ty == INT && self.rng.one_in(3) { self.small() } else { ty };
        let (left, right) = (operand(), operand());
        let a = self.expression(left, depth);
        let text = match self.rng.below(12) {
            0 => format!("~{a}"),
            1 if !matches!(ty, Type::Unsigned(_)) => format!("-{a}"),
            2 | 3 => format!("{a} {} {}", self.rng.pick(&["<<", ">>", ">>>"]), self.expression(INT, depth)),
            4 if self.rng.one_in(2) => {
                format!("{a} {} {}", self.rng.pick(&["/", "%"]), self.rng.pick(&[2, 3, 8, 10, 255]))
            }
            4 => {
                let promoted = if matches!(right, Type::Small(_)) { INT } else { right };
                let b = self.expression(right, depth);
                format!("{a} {} Divisor({})", self.rng.pick(&["/", "%"]), self.convert(&b, right, promoted))
            }
            5 if left == ty && right == ty => {
                format!("Math.{}({a}, {})", self.rng.pick(&["Min", "Max"]), self.expression(ty, depth))
            }
            // An odd number is never the one whose negation overflows.
            6 if !matches!(ty, Type::Unsigned(_)) => format!("Math.Abs({a} | 1)"),
            _ => format!(
                "{a} {} {}",
                self.rng.pick(&["+", "+", "-", "-", "*", "*", "&", "|", "^"]),
                self.expression(right, depth)
            ),
        };
        if matches!(ty, Type::Small(_)) { self.convert(&text, INT, ty) } else { format!("({text})") }
    }

    fn small(&mut self) -> Type {
        Type::Small(self.rng.pick(&["sbyte", "byte", "short", "ushort", "char"]))
    }

    fn float(&mut self, ty: Type, depth: usize) -> String {
        let math = if ty == Type::Float("float") { "MathF" } else { "Math" };
        let a = self.expression(ty, depth);
        match self.rng.below(10) {
            0 => format!("(-{a})"),
            1 => format!(
                "{math}.{}({a})",
                self.rng.pick(&["Abs", "Abs", "Sqrt", "Floor", "Ceiling", "Round", "Truncate"])
            ),
            2 => format!("{math}.{}({a}, {})", self.rng.pick(&["Min", "Max"]), self.expression(ty, depth)),
            _ => format!(
                "({a} {} {})",
                self.rng.pick(&["+", "+", "+", "-", "-", "*", "*", "*", "/", "%"]),
                self.expression(ty, depth)
            ),
        }
    }

    /// A `bool` that seldom is a constant.
    pub fn condition(&mut self, depth: usize) -> String {
        let ty = self.primitive();
        if depth > 0 && self.rng.one_in(3) {
            let (a, b) = (self.expression(Type::Bool, depth - 1), self.condition(depth - 1));
            let not = self.rng.pick(&["", "", "!"]);
            return format!("{not}({a} {} {b})", self.rng.pick(&["&&", "&&", "||", "||", "&", "|", "^"]));
        }
        let a = match self.place(ty, false) {
            Some(place) if depth == 0 => place,
            _ => self.expression(ty, depth),
        };
        if !matches!(ty, Type::Bool | Type::Float(_)) && self.rng.one_in(4) {
            return format!("(({a} & {}) {} 0)", self.rng.pick(&[1, 2, 3, 8]), self.rng.pick(&["==", "!="]));
        }
        let operators =
            if ty == Type::Bool { &["==", "!="][..] } else { &["<", "<=", ">", ">=", "<", ">", "==", "!="] };
        let (not, operator) = (self.rng.pick(&["", "", "", "!"]), self.rng.pick(operators));
        format!("{not}({a} {operator} {})", self.expression(ty, depth))
    }

    fn construction(&mut self, index: usize, depth: usize) -> String {
        let aggregate = self.aggregates[index].clone();
        let name = &aggregate.name;
        if aggregate.kind != Kind::Class && self.rng.one_in(4) {
            let (field, ty) = self.rng.pick(&aggregate.fields);
            let original = self.place(Type::Aggregate(index), false).unwrap_or(format!("default({name})"));
            return format!("({original} with {{ {field} = {} }})", self.expression(ty, depth));
        }
        let mut values = Vec::new();
        for (field, ty) in &aggregate.fields {
            if aggregate.kind == Kind::Tuple {
                values.push(self.expression(*ty, depth));
            } else if !self.rng.one_in(5) {
                values.push(format!("{field} = {}", self.expression(*ty, depth)));
            }
        }
        let values = values.join(", ");
        match aggregate.kind {
            Kind::Tuple => format!("({values})"),
            Kind::Class if self.rng.one_in(2) => format!("(({name})new {name}Sub {{ {values} }})"),
            _ => format!("new {name} {{ {values} }}"),
        }
    }

    /// Valid as a statement, or in brackets as an operand.
    pub fn assignment(&mut self, ty: Type, depth: usize) -> Option<String> {
        let place = self.place(ty, true)?;
        let operators: &[&str] = match ty {
            Type::Aggregate(_) => &["="],
            Type::Bool => &["=", "^=", "&=", "|="],
            Type::Float(_) => &["=", "=", "+=", "-=", "*=", "/=", "++", "--"],
            _ => &["=", "=", "+=", "+=", "-=", "*=", "^=", "|=", "<<=", ">>=", ">>>=", "++", "--"],
        };
        Some(match self.rng.pick(operators) {
            step @ ("++" | "--") if self.rng.one_in(2) => format!("{place}{step}"),
            step @ ("++" | "--") => format!("{step}{place}"),
            shift @ ("<<=" | ">>=" | ">>>=") => format!("{place} {shift} {}", self.expression(INT, depth)),
            operator => format!("{place} {operator} {}", self.expression(ty, depth)),
        })
    }

    /// None if a reference has nothing to refer to, or the call would make the kernel slow.
    pub fn call(&mut self, function: &Function, depth: usize) -> Option<String> {
        if self.scope.loops > 1 {
            return None;
        }
        let receiver = function.receiver.map_or(String::new(), |ty| self.expression(ty, depth.min(1)) + ".");
        let mut arguments = Vec::new();
        for &(mode, ty) in &function.parameters {
            arguments.push(match mode {
                "ref " | "out " => format!("{mode}{}", self.place(ty, true)?),
                _ => self.expression(ty, depth),
            });
        }
        Some(format!("{receiver}{}({})", function.name, arguments.join(", ")))
    }

    /// A value that also depends on the trace.
    pub fn with_trace(&mut self, value: &str, ty: Type) -> String {
        let trace = self.scope.trace.clone();
        match ty {
            Type::Bool => format!("({value} ^ {trace} < 0)"),
            Type::Float(_) => format!("({value} + (sbyte){trace})"),
            Type::Aggregate(_) if self.is_class(ty) => value.into(),
            Type::Aggregate(index) => {
                let (field, ty) = self.aggregates[index].fields[0].clone();
                let part = self.leaf(ty);
                format!("({value} with {{ {field} = {} }})", self.with_trace(&part, ty))
            }
            _ => self.convert(&format!("{value} ^ {}", self.convert(&trace, LONG, ty)), ty, ty),
        }
    }
}
