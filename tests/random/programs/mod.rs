//! Random entry points with several loops: time loops, pipelines through temporaries, and sequential code between them.
//!
//! All arrays have `n = w * h` elements. `c` and `d` may be one array; the others never are, however they are swapped.
//! `programs.cs` has the types and the arguments.

mod loops;

use super::types::Rng;
use super::{Kernel, Subject};

struct Generator {
    rng: Rng,
    number: &'static str,
    /// Those in scope.
    arrays: Vec<String>,
    scalars: Vec<String>,
    /// How many names have been made up.
    names: usize,
    /// How many more loops the kernel may have.
    loops_left: usize,
    /// Whether its reductions are parallel loops.
    is_threaded: bool,
    text: String,
    indent: usize,
}

pub fn generate(seed: u64) -> Kernel {
    let mut rng = Rng(seed.rotate_left(17));
    let number = rng.pick(&["int", "int", "long", "float", "float", "double"]);
    let (loops_left, name) = (2 + rng.below(5), format!("Program{seed}_"));
    let (arrays, scalars) = (["a", "b", "c", "d"].map(String::from).to_vec(), vec!["alpha".to_owned()]);
    let is_threaded = seed % 16 > 10;
    let mut g =
        Generator { rng, number, arrays, scalars, names: 0, loops_left, is_threaded, text: String::new(), indent: 1 };
    g.entry_point(&name);
    let checks = format!("        CheckProgram(check, \"{name}\", {seed}, x => ({number})x);\n");
    Kernel { subject: Subject::Programs, seed, name, source: g.text, checks }
}

fn may_be_one(one: &str, other: &str) -> bool {
    one == other || [one, other].iter().all(|array| ["c", "d"].contains(array))
}

impl Generator {
    /// In the line, `$` stands for the type of the numbers.
    fn line(&mut self, line: impl AsRef<str>) {
        self.text += &format!("{}{}\n", "    ".repeat(self.indent), line.as_ref().replace('$', self.number));
    }

    fn braces(&mut self, head: impl AsRef<str>, tail: &str, inside: impl FnOnce(&mut Self)) {
        let (arrays, scalars) = (self.arrays.len(), self.scalars.len());
        self.line(format!("{} {{", head.as_ref()));
        self.indent += 1;
        inside(self);
        self.indent -= 1;
        self.line(format!("}}{tail}"));
        self.arrays.truncate(arrays);
        self.scalars.truncate(scalars);
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn array(&mut self) -> String {
        self.rng.pick(&self.arrays)
    }

    fn scalar(&mut self) -> String {
        self.rng.pick(&self.scalars)
    }

    fn entry_point(&mut self, name: &str) {
        let has_static = self.rng.one_in(6);
        if has_static {
            self.line(format!("static $ {name}gain;"));
        }
        let parameters = "$[] a, $[] b, $[] c, $[] d, int[] keys, Simulation<$> state, long[] trace, int w, int h, int m, \
                          int steps, int shift, int divisor";
        self.line("[EntryPoint]");
        self.braces(format!("public static void {name}({parameters})"), "", |g| {
            let length = g.rng.pick(&["w * h", "a.Length"]);
            g.line(format!("int n = {length};"));
            g.line("$ alpha = 2;");
            if has_static {
                g.line(format!("{name}gain = 3;"));
                g.scalars.push(format!("{name}gain"));
            }
            if g.rng.one_in(3) {
                g.arrays.extend(["state.U", "state.V"].map(String::from));
                g.scalars.push("state.Gain".into());
            }
            if g.rng.one_in(4) {
                g.temporary();
            }
            while g.loops_left > 0 {
                g.statement(2);
            }
            let last = g.scalar();
            if g.rng.one_in(2) {
                g.line(format!("trace[0] = Mix(trace[0], {last});"));
            }
        });
    }

    fn statements(&mut self, depth: usize) {
        for _ in 0..1 + self.rng.below(3) {
            self.statement(depth);
        }
    }

    fn statement(&mut self, depth: usize) {
        match self.rng.below(16) {
            _ if self.loops_left == 0 => self.sequential_code(),
            0..=2 if depth > 0 => self.time_loop(depth - 1),
            3 if depth > 0 => {
                let (array, scalar) = (self.array(), self.scalar());
                let test = self.rng.pick(&[
                    "steps > 1".into(),
                    "m == n".into(),
                    format!("{scalar} > 1"),
                    format!("n > 0 && {array}[n / 2] > 0"),
                ]);
                self.braces(format!("if ({test})"), "", |g| g.statements(depth - 1));
            }
            4 | 5 => self.sequential_code(),
            6 | 7 => self.reduction(),
            10 | 11 if self.is_threaded => self.reduction(),
            8 => self.library_call(),
            9 => self.dependent_loop(),
            _ => self.pipeline(),
        }
    }

    fn time_loop(&mut self, depth: usize) {
        let step = self.name("step");
        let body = |g: &mut Self| {
            if g.rng.one_in(3) {
                let scalar = g.scalar();
                g.line(format!("{scalar} = {step} + 1;"));
            }
            g.pipeline();
            (0..g.rng.below(3)).for_each(|_| g.statement(depth));
            if !g.rng.one_in(4) {
                g.swap();
            }
        };
        match self.rng.below(6) {
            0 => {
                let (changed, array) = (self.name("changed"), self.array());
                self.line(format!("bool {changed};"));
                self.line(format!("int {step} = 0;"));
                self.braces("do", &format!(" while ({changed} && ++{step} < 3 * steps);"), |g| {
                    g.line(format!("{changed} = false;"));
                    body(g);
                    g.line(format!("Parallel.For(0, n, i => {{ if ({array}[i] > 40) ({array}[i], {changed}) = ({array}[i] / 8, true); }});"));
                });
            }
            choice => self.braces(format!("for (int {step} = 0; {step} < steps; {step}++)"), "", |g| {
                body(g);
                let (array, scalar) = (g.array(), g.scalar());
                match choice {
                    1 => g.line(format!("if (n > 0 && {array}[{step} % n] < {scalar}) break;")),
                    2 => {
                        g.reduction();
                        let residual = g.scalars[g.scalars.len() - 1].clone();
                        g.line(format!("if ({residual} < {step} * n) break;"));
                    }
                    _ => {}
                }
            }),
        }
    }

    fn swap(&mut self) {
        // A temporary must not end up in a field, from which it could not come back.
        let is_swappable = |array: &&String| !may_be_one(array, "c") && !array.starts_with("state.");
        let swappable: Vec<_> = self.arrays.iter().filter(is_swappable).cloned().collect();
        let (one, other) = (self.rng.pick(&swappable), self.rng.pick(&swappable));
        let (one, other) = if one == other { ("a".into(), "b".into()) } else { (one, other) };
        let spare = self.name("spare");
        let text = match self.rng.below(4) {
            0 | 1 if self.arrays.contains(&"state.U".into()) => "state.Swap();".into(),
            0 => format!("var {spare} = {one}; {one} = {other}; {other} = {spare};"),
            _ => format!("({one}, {other}) = ({other}, {one});"),
        };
        self.line(text);
    }

    fn sequential_code(&mut self) {
        let (array, scalar, other) = (self.array(), self.scalar(), self.scalar());
        let text = match self.rng.below(7) {
            0 => format!("if (n > 0) {scalar} = {array}[n - 1];"),
            1 => format!("if (n > 0) {array}[0] = {scalar};"),
            2 => format!("{scalar} = {other} - {scalar} / 2;"),
            3 => format!("trace[1] = Mix(trace[1], {scalar});"),
            4 if self.rng.one_in(2) => format!("{scalar} += checked(int.MaxValue - 1 + shift + shift) & 1;"),
            5 => return self.swap(),
            _ => {
                let new = self.name("scale");
                self.scalars.push(new.clone());
                format!("$ {new} = 60 / (m + 1) + {other};")
            }
        };
        self.line(text);
    }

    fn temporary(&mut self) -> String {
        let name = self.name("temp");
        let length = self.rng.pick(&["n", "n", "a.Length", "w * h"]);
        self.line(format!("var {name} = new $[{length}];"));
        self.arrays.push(name.clone());
        name
    }

    fn library_call(&mut self) {
        self.loops_left -= 1;
        let (from, to, scalar) = (self.array(), self.array(), self.scalar());
        let text = match self.rng.below(7) {
            0 => format!("Array.Fill({to}, {scalar});"),
            1 => format!("Array.Clear({to}, n / 3, n / 2);"),
            2 => format!("Array.Copy({from}, {to}, n);"),
            3 => format!("Array.Copy({from}, n / 4, {to}, m / 3, n / 2);"),
            4 => format!("{from}.AsSpan(0, m).CopyTo({to}.AsSpan(n - m));"),
            5 => format!("{to}.AsSpan(m / 2).Fill({scalar});"),
            _ => {
                let copy = self.name("copy");
                self.arrays.push(copy.clone());
                format!("var {copy} = ($[]){from}.Clone();")
            }
        };
        self.line(text);
    }
}
