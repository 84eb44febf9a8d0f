//! The loops of a random program. A parallel one reads the arrays that it writes only at its own element.

use super::{Generator, may_be_one};

/// How a loop is spelled. Each gives its body the flat index `i`.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Parallel,
    Plain,
    Rectangle,
    Rows,
    PlainRows,
}

#[derive(Clone, Copy, PartialEq)]
enum Extent {
    Whole,
    /// Up to `m`, which most often is `n`.
    Part,
    /// Without a border of this width.
    Inside(usize),
}

#[derive(Clone, Copy)]
struct Shape {
    form: Form,
    extent: Extent,
}

impl Shape {
    fn is_flat(self) -> bool {
        matches!(self.form, Form::Parallel | Form::Plain)
    }
}

impl Generator {
    fn shape(&mut self) -> Shape {
        use Form::*;
        let form = self
            .rng
            .pick(&[Parallel, Parallel, Parallel, Parallel, Plain, Plain, Rectangle, Rectangle, Rows, PlainRows]);
        Shape {
            form,
            extent: self.rng.pick(&[Extent::Whole, Extent::Whole, Extent::Whole, Extent::Part, Extent::Inside(1)]),
        }
    }

    fn over(&mut self, shape: Shape, target: &str, body: impl FnOnce(&mut Self)) {
        self.loops_left = self.loops_left.saturating_sub(1);
        let range = |size: &str| match shape.extent {
            Extent::Inside(border) => (border.to_string(), format!("{size} - {border}")),
            Extent::Part if size == "n" => ("0".into(), "m".into()),
            _ => ("0".into(), size.into()),
        };
        let size =
            if shape.extent == Extent::Whole && self.rng.one_in(3) { format!("{target}.Length") } else { "n".into() };
        let [(from, to), (top, bottom), (left, right)] = [&size[..], "h", "w"].map(range);
        let with_index = |g: &mut Self| {
            if !shape.is_flat() {
                g.line("int i = y * w + x;");
            }
            body(g);
        };
        let columns = format!("for (int x = {left}; x < {right}; x++)");
        match shape.form {
            Form::Rectangle => {
                self.braces(format!("Parallel2D.For({top}, {bottom}, {left}, {right}, (x, y) =>"), ");", with_index)
            }
            Form::Rows => {
                self.braces(format!("Parallel.For({top}, {bottom}, y =>"), ");", |g| g.braces(columns, "", with_index))
            }
            Form::PlainRows => self.braces(format!("for (int y = {top}; y < {bottom}; y++) {columns}"), "", with_index),
            Form::Parallel => self.braces(format!("Parallel.For({from}, {to}, i =>"), ");", with_index),
            Form::Plain => self.braces(format!("for (int i = {from}; i < {to}; i++)"), "", with_index),
        }
    }

    /// One to three loops, each of which most often has the shape of the one before, and reads what that wrote.
    pub(super) fn pipeline(&mut self) {
        let (mut shape, mut source, count) = (self.shape(), self.array(), 1 + self.rng.below(3));
        for position in 0..count {
            let is_private = position + 1 < count && !self.rng.one_in(3);
            let target = if is_private { self.temporary() } else { self.array() };
            // Later code seldom sees a pipeline's temporaries.
            if is_private && !self.rng.one_in(5) {
                self.arrays.pop();
            }
            let reaches = position == 0 || self.rng.one_in(2);
            self.map(shape, &target, &source, reaches);
            source = target;
            shape = match (self.rng.below(8), shape.extent) {
                (0, _) => self.shape(),
                (1 | 2, Extent::Inside(border)) => Shape { extent: Extent::Inside(border + 1), ..shape },
                (1 | 2, _) => Shape { extent: Extent::Inside(1), ..shape },
                _ => shape,
            };
        }
        if self.rng.one_in(5) {
            self.reduction_of(&source);
        }
    }

    /// Unless it `reaches`, it reads only its own element of each array.
    fn map(&mut self, shape: Shape, target: &str, source: &str, reaches: bool) {
        let written: Vec<_> = [target.to_owned()].into_iter().chain(self.rng.one_in(6).then(|| self.array())).collect();
        let may_reach = |array: &str| reaches && !written.iter().any(|own| may_be_one(own, array));
        let mut statements = Vec::new();
        for array in &written {
            let mut value = self.element(shape, source, may_reach(source));
            for _ in 0..self.rng.below(3) {
                let other = if self.rng.one_in(2) { source.to_owned() } else { self.array() };
                let operand = match self.rng.below(5) {
                    0 => self.scalar(),
                    1 if self.rng.one_in(2) => "(i & 7)".into(),
                    _ => self.element(shape, &other, may_reach(&other)),
                };
                value = match self.rng.below(6) {
                    0 => format!("({value} > {operand} ? {value} : 1)"),
                    1 => format!("({value} * {operand} / 16)"),
                    choice => format!("({value} {} {operand})", if choice == 2 { "-" } else { "+" }),
                };
            }
            // A loop can fail in only one way, since .NET could throw for any of its iterations.
            let failing = [" + keys[i + shift]", " + keys[i] / divisor"]
                .get(self.rng.below(14))
                .filter(|_| statements.is_empty());
            let guard = if self.rng.one_in(8) { "if (keys[i] % 3 != 0) " } else { "" };
            let operator = self.rng.pick(&["=", "=", "=", "=", "+="]);
            statements.push(format!("{guard}{array}[i] {operator} {value}{};", failing.unwrap_or(&"")));
        }
        self.over(shape, target, |g| statements.iter().for_each(|statement| g.line(statement)));
    }

    fn element(&mut self, shape: Shape, array: &str, may_reach: bool) -> String {
        let index = match (self.rng.below(12), shape.extent) {
            _ if !may_reach => "i",
            (0..=7, Extent::Inside(_)) if shape.is_flat() => self.rng.pick(&["i - 1", "i + 1"]),
            (0..=7, Extent::Inside(_)) => self.rng.pick(&["i - 1", "i + 1", "i - w", "(y + 1) * w + x"]),
            (0 | 1, _) if shape.is_flat() => self.rng.pick(&["Math.Max(i - 1, 0)", "Math.Min(i + 2, n - 1)"]),
            (0 | 1, _) => self.rng.pick(&["Math.Max(y - 1, 0) * w + x", "y * w + Math.Min(x + 1, w - 1)", "x * h + y"]),
            (2, _) => return format!("(i > 0 ? {array}[i - 1] : 5)"),
            (3, _) => self.rng.pick(&["n - 1 - i", "keys[i]", "i / 2", "(i + 1) % n", "0"]),
            _ => "i",
        };
        format!("{array}[{index}]")
    }

    pub(super) fn reduction(&mut self) {
        let array = self.array();
        self.reduction_of(&array);
    }

    fn reduction_of(&mut self, array: &str) {
        if self.is_threaded {
            return self.threaded_reduction(array);
        }
        let (total, other) = (self.name("total"), self.array());
        let shape =
            Shape { form: self.rng.pick(&[Form::Plain, Form::Plain, Form::Plain, Form::PlainRows]), ..self.shape() };
        let step = match self.rng.below(7) {
            0 => format!("if ({array}[i] > {total}) {total} = {array}[i];"),
            1 => format!("{total} = Math.Max({total}, {array}[i] - {other}[i]);"),
            2 => format!("if ({array}[i] < {other}[i]) {total}++;"),
            3 => format!("{{ {other}[i] += 1; {total} += {array}[i]; }}"),
            _ => format!("{total} += {array}[i] * {other}[i];"),
        };
        if self.rng.one_in(5) {
            self.loops_left = self.loops_left.saturating_sub(1);
            self.line(format!("$ {total} = Dot({array}, {other});"));
        } else {
            self.line(format!("$ {total} = 1;"));
            self.over(shape, array, |g| g.line(step));
        }
        self.line(format!("trace[2] = Mix(trace[2], {total});"));
        self.scalars.push(total);
    }

    /// Its terms are small whole numbers, so every order gives the same result.
    fn threaded_reduction(&mut self, array: &str) {
        self.loops_left = self.loops_left.saturating_sub(1);
        let (total, other) = (self.name("total"), self.array());
        let term = format!("({array}[i] < {other}[i] ? keys[i] & 7 : -1)");
        let (start, step, merge) = match self.rng.below(6) {
            0 => ("0", format!("own = Math.Max(own, {term});"), format!("{total} = Math.Max({total}, own);")),
            1 => ("(A: 0, B: 0f)", format!("own = (own.A ^ i, own.B + {term});"), format!("{total} += ($)own.B;")),
            2 => ("new long[8]", format!("own[keys[i] & 7] += {term};"), format!("{total} += ($)own[1];")),
            3 => ("new double[8]", format!("own[keys[i] & 7] -= {term};"), format!("{total} += ($)own[0];")),
            _ => ("0", format!("if (keys[i] % 3 != 0) own += {term};"), format!("{total} += own;")),
        };
        let store = if self.rng.one_in(4) { format!("{other}[i] += 1; ") } else { String::new() };
        let (body, merge) = (format!("{store}{step}"), format!("lock (trace) {merge}"));
        let threaded = |head: &str, index: &str, body: &str| {
            format!(
                "Parallel.{head}, () => {start}, ({index}, _, own) => {{ {body} return own; }}, own => {{ {merge} }});"
            )
        };
        self.line(format!("$ {total} = 1;"));
        let text = match self.rng.below(5) {
            0 => threaded("For(0, h", "y", &format!("for (int x = 0; x < w; x++) {{ int i = y * w + x; {body} }}")),
            1 => threaded("ForEach(System.Linq.Enumerable.Range(0, m)", "i", &body),
            2 => format!("Parallel.For(0, n, i => {{ {store}$ term = {term}; lock (trace) {total} += term; }});"),
            _ => threaded("For(0, n", "i", &body),
        };
        self.line(text);
        self.line(format!("trace[2] = Mix(trace[2], {total});"));
        self.scalars.push(total);
    }

    /// A plain loop whose iterations depend on each other, or do if its two arrays are one.
    pub(super) fn dependent_loop(&mut self) {
        self.loops_left -= 1;
        let (to, from) = (self.array(), self.array());
        let (to, from) = self.rng.pick(&[(&to[..], &from[..]), (&to, &to), ("c", "d")]);
        let text = match self.rng.below(6) {
            0 => format!("for (int i = 1; i < n; i++) {to}[i] = {from}[i - 1] + 1;"),
            1 => format!("for (int i = n - 2; i >= 0; i--) {to}[i + 1] = {from}[i];"),
            2 => format!(
                "for (int i = 0; i < n; i++) {to}[keys[i]] += {};",
                self.rng.pick(&["1".into(), format!("{from}[i]")])
            ),
            3 => format!("for (int i = 0; i < n / 2; i++) {to}[i + m / 2] = {from}[i] * 2;"),
            4 => format!("for (int i = 0; i < n; i++) {{ if ({from}[i] > 45) break; {to}[i] = 1; }}"),
            _ => format!(
                "for (int y = 1; y < h; y++) for (int x = 0; x < w; x++) {to}[y * w + x] += {from}[(y - 1) * w + x];"
            ),
        };
        self.line(text);
    }
}
