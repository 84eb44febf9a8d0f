//! Random kernels whose atomics are on targets chosen at run time: through `ref`s, spans, arrays and object graphs.
//!
//! A GPU has other instructions for each kind of memory, so these mix locals, the stack, the arena and the host's data.
//! The order of iterations cannot show: all changes to what they share commute, and the results of those are dropped.
//! `atomics.cs` has the types and the arguments.

use super::types::Rng;
use super::{Kernel, Subject};

/// Which iterations may reach a place.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    /// Only this one, so any operation has a defined result.
    Own,
    Any,
}

/// The one kind of change that a kernel makes to shared places.
#[derive(Clone, Copy)]
enum Change {
    Add,
    Or,
    And,
    /// By a loop of `CompareExchange`, which every type has.
    AddInLoop,
}

struct Generator {
    rng: Rng,
    number: &'static str,
    change: Change,
    /// Whether code before the loop makes variables and objects for all its iterations.
    has_prelude: bool,
    /// How many plain loops are open. Their counters are `k0`, `k1` and so on.
    loops: usize,
    text: String,
    indent: usize,
}

pub fn generate(seed: u64) -> Kernel {
    let mut rng = Rng(seed.rotate_left(32));
    let number = rng.pick(&["int", "int", "int", "long", "long", "uint", "ulong", "float", "double", "short", "byte"]);
    let change = match has_arithmetic(number) {
        true => rng.pick(&[Change::Add, Change::Add, Change::Add, Change::Or, Change::And, Change::AddInLoop]),
        false => Change::AddInLoop,
    };
    let has_prelude = rng.one_in(4);
    let mut generator = Generator { rng, number, change, has_prelude, loops: 0, text: String::new(), indent: 1 };
    let name = format!("Atomics{seed}_");
    generator.entry_point(&name);

    let count = 33 + generator.rng.below(300);
    let arguments = format!("GraphArguments({seed}, {count}, n => ({number})n, values => new Hub<{number}>(values))");
    let checks = format!("        check.Same(\"{name}\", _ => {arguments});\n");
    Kernel { subject: Subject::Atomics, seed, name, source: generator.text, checks }
}

/// Whether `Interlocked` has `Add`, `And` and `Or` for the type.
fn has_arithmetic(number: &str) -> bool {
    matches!(number, "int" | "long" | "uint" | "ulong")
}

impl Generator {
    /// In the line, `$` stands for the type of the numbers.
    fn line(&mut self, line: impl AsRef<str>) {
        self.text += &format!("{}{}\n", "    ".repeat(self.indent), line.as_ref().replace('$', self.number));
    }

    fn braces(&mut self, head: impl AsRef<str>, tail: &str, inside: impl FnOnce(&mut Self)) {
        self.line(format!("{} {{", head.as_ref()));
        self.indent += 1;
        inside(self);
        self.indent -= 1;
        self.line(format!("}}{tail}"));
    }

    fn entry_point(&mut self, name: &str) {
        let parameters = "int[] keys, long[] traces, Cell<$>[] own, $[] a, $[] b, $[][] rows, $[,] grid, Cell<$>[] cells, \
                          Vertex<$> root, Vertex<$>[] vertices";
        self.line("[EntryPoint]");
        self.braces(format!("public static void {name}({parameters})"), "", |g| {
            if let Change::AddInLoop = g.change {
                g.braces("static void Add(ref $ at, $ value)", "", |g| {
                    g.line("for ($ old = at, seen; (seen = Interlocked.CompareExchange(ref at, ($)(old + value), old)) != old;) old = seen;");
                });
            }
            if g.has_prelude {
                g.line("$ captured = 7;");
                g.line("var made = new Vertex<$>(new $[4]) { Right = root };");
            }
            g.braces("Parallel.For(0, keys.Length, i =>", ");", Self::iteration);
            if g.has_prelude {
                g.line("long last = Mix(Mix(Mix(0, captured), made.Value), made.Cell.Value);");
                g.line("foreach ($ value in made.Values) last = Mix(last, value);");
                g.line("traces[keys.Length] = last;");
            }
        });
    }

    /// What a kernel does not use is folded away, so some have no allocation or no stack at all.
    fn iteration(&mut self) {
        self.line("int key = keys[i];");
        self.line("long trace = 0;");
        self.line("$ local = 3;");
        self.line("var cell = new Cell<$> { Value = 5 };");
        self.line("Span<$> stack = stackalloc $[4];");
        self.line("var scratch = new $[4];");
        self.line("Vertex<$> fresh = new(scratch), hub = new Hub<$>(scratch), cursor = root;");
        self.line("scoped ref $ mine = ref own[i].Value;");
        self.line("scoped ref $ any = ref a[0];");
        for _ in 0..2 + self.rng.below(6) {
            self.statement(2);
        }
        let places =
            ["local", "cell.Value", "fresh.Value", "fresh.Cell.Value", "hub.Value", "hub.Slot(0)", "hub.Slot(2)"];
        self.line(format!(
            "traces[i] = {};",
            places.iter().fold("trace".to_owned(), |all, one| format!("Mix({all}, {one})"))
        ));
        self.line("for (int k = 0; k < 4; k++) traces[i] = Mix(Mix(traces[i], stack[k]), scratch[k]);");
    }

    fn statement(&mut self, depth: usize) {
        let text = match self.rng.below(12) {
            0 if depth > 0 => {
                let head = format!("if ({})", self.condition());
                return self.braces(head, "", |g| g.statements(depth - 1));
            }
            1 | 2 if depth > 0 => {
                let (counter, key) = (format!("k{}", self.loops), self.key());
                self.loops += 1;
                let head = format!("for (int {counter} = 0; {counter} < ({key} & 3); {counter}++)");
                self.braces(head, "", |g| g.statements(depth - 1));
                self.loops -= 1;
                return;
            }
            3 if self.rng.one_in(2) => format!("mine = ref {};", self.place(Reach::Own, 1)),
            3 => format!("any = ref {};", self.place(Reach::Any, 2)),
            4 => {
                let link = self.rng.pick(&["cursor", "cursor", "fresh.Left", "hub.Right"]);
                format!("{link} = {};", self.vertex(Reach::Any, 2))
            }
            5 | 6 => format!("trace = Mix(trace, {});", self.own_operation()),
            _ => self.shared_change(),
        };
        self.line(text);
    }

    fn statements(&mut self, depth: usize) {
        for _ in 0..1 + self.rng.below(3) {
            self.statement(depth);
        }
    }

    fn shared_change(&mut self) -> String {
        let (place, key) = (self.place(Reach::Any, 2), self.key());
        match (self.change, self.rng.below(4)) {
            (Change::Add, 0) => format!("Interlocked.Increment(ref {place});"),
            (Change::Add, 1) => format!("Interlocked.Decrement(ref {place});"),
            (Change::Add, _) => format!("Interlocked.Add(ref {place}, ($){key});"),
            // Few iterations take part, or every bit would soon be changed.
            (Change::Or, _) => format!("Interlocked.Or(ref {place}, ($)(i % 16 == 0 ? 1 : 0) << {key});"),
            (Change::And, _) => format!("Interlocked.And(ref {place}, ~(($)(i % 16 == 0 ? 1 : 0) << ({key} & 7)));"),
            // Small whole numbers keep a sum of floats exact.
            (Change::AddInLoop, _) => format!("Add(ref {place}, ($)({key} & 7));"),
        }
    }

    fn own_operation(&mut self) -> String {
        let (place, value) = (self.place(Reach::Own, 2), format!("($)({} & 63)", self.key()));
        match self.rng.below(if has_arithmetic(self.number) { 8 } else { 4 }) {
            0 => format!("Interlocked.Exchange(ref {place}, {value})"),
            1 => format!("Interlocked.CompareExchange(ref {place}, {value}, ($){})", self.rng.pick(&[0, 3, 5])),
            2 => format!("Volatile.Read(ref {place})"),
            3 => format!("{place} += {value}"),
            4 => format!("Interlocked.Increment(ref {place})"),
            _ => format!("Interlocked.{}(ref {place}, {value})", self.rng.pick(&["Add", "And", "Or"])),
        }
    }

    /// A variable of the kernel's type of number.
    fn place(&mut self, reach: Reach, depth: usize) -> String {
        // A choice between a shared place and an own one is the hard case.
        let reach = if depth < 2 && self.rng.one_in(3) { Reach::Own } else { reach };
        let (key, inner) = (self.key(), depth.saturating_sub(1));
        match self.rng.below(if depth == 0 { 7 } else { 14 }) {
            0 | 1 if reach == Reach::Own => self.rng.pick(&["local", "cell.Value", "own[i].Value", "mine"]).into(),
            0 if self.has_prelude => "captured".into(),
            0 => self.rng.pick(&[format!("grid[{key} & 1, i & 3]"), format!("cells[{key} & 3].Value")]),
            1 => "any".into(),
            2 if reach == Reach::Own => format!("stack[{key} & 3]"),
            2..=4 => format!("{}[{key} & 3]", self.array(reach, depth)),
            5 | 6 => {
                let member = self.rng.pick(&["Value".into(), "Cell.Value".into(), format!("Slot({key})")]);
                format!("{}.{member}", self.vertex(reach, depth))
            }
            7 => format!("({} ? stack : {}.AsSpan())[{key} & 3]", self.condition(), self.array(reach, inner)),
            8 if reach == Reach::Any && self.rng.one_in(3) => {
                format!("Descend({}, {key} & 3)", self.vertex(reach, inner))
            }
            8 => format!("new Handle<$>(ref {}).Target", self.place(reach, inner)),
            choice => {
                let (condition, first, second) = (self.condition(), self.place(reach, inner), self.place(reach, inner));
                match choice {
                    9 => format!("Either({condition}, ref {first}, ref {second})"),
                    10 => format!("EitherOutOfLine({condition}, ref {first}, ref {second})"),
                    _ => format!("({condition} ? ref {first} : ref {second})"),
                }
            }
        }
    }

    fn array(&mut self, reach: Reach, depth: usize) -> String {
        match self.rng.below(if depth == 0 { 5 } else { 8 }) {
            0 => format!("{}.Values", self.vertex(reach, depth.saturating_sub(1))),
            choice if choice == 1 || reach == Reach::Own => "scratch".into(),
            2 => format!("rows[{} & 3]", self.key()),
            3 | 4 => self.rng.pick(&["a", "b"]).into(),
            _ => {
                format!("({} ? {} : {})", self.condition(), self.array(reach, depth - 1), self.array(reach, depth - 1))
            }
        }
    }

    fn vertex(&mut self, reach: Reach, depth: usize) -> String {
        match self.rng.below(if depth == 0 { 4 } else { 8 }) {
            4 | 5 => format!(
                "({} ? {} : {})",
                self.condition(),
                self.vertex(reach, depth - 1),
                self.vertex(reach, depth - 1)
            ),
            choice if choice == 0 || reach == Reach::Own => self.rng.pick(&["fresh", "hub"]).into(),
            1 if self.has_prelude => "made".into(),
            1 | 2 => self.rng.pick(&["root", "cursor"]).into(),
            3 => format!("vertices[{} & 7]", self.key()),
            6 => format!("{}.{}", self.vertex(reach, depth - 1), self.rng.pick(&["Left", "Right"])),
            _ => format!("Walk({}, {})", self.vertex(reach, depth - 1), self.key()),
        }
    }

    /// An `int` that depends only on the iteration.
    fn key(&mut self) -> String {
        match self.rng.below(6) {
            0 => "i".into(),
            1 | 2 if self.loops > 0 => format!("(i + k{})", self.rng.below(self.loops)),
            _ => format!("(key >> {})", self.rng.below(24)),
        }
    }

    fn condition(&mut self) -> String {
        match self.rng.below(8) {
            // The same in a whole warp, or in the whole launch.
            0 => "i < 32".into(),
            1 => "keys.Length > 150".into(),
            2 => "(trace & 2) == 0".into(),
            _ => format!("({} & 1) == 0", self.key()),
        }
    }
}
