//! Random nests of `try`, across calls of every kind, in which anything may throw: filters and `finally` blocks too.
//!
//! Each function has the variables `a` and `b`. `trace` records what ran, in order. `handlers.cs` has the helpers.

use super::types::Rng;
use super::{Kernel, Subject};

const CAUGHT: [&str; 8] = [
    "Exception",
    "Exception",
    "Trouble",
    "Trouble",
    "WorseTrouble",
    "ArithmeticException",
    "IndexOutOfRangeException",
    "SystemException",
];

/// What a statement may do where it stands.
#[derive(Clone, Copy, Default)]
struct Scope {
    depth: usize,
    can_return: bool,
    can_break: bool,
    can_rethrow: bool,
    can_yield: bool,
    /// The number in the name of a caught exception.
    caught: Option<usize>,
}

struct Generator {
    rng: Rng,
    names: usize,
    /// Expressions that call the functions made so far, with `#` for the arguments.
    calls: Vec<String>,
    iterator: Option<String>,
}

pub fn generate(seed: u64) -> Kernel {
    let mut g = Generator { rng: Rng(seed.rotate_left(41)), names: 0, calls: Vec::new(), iterator: None };
    let (name, top) = (format!("Handle{seed}_"), Scope { depth: 2, ..Scope::default() });
    let mut source = String::new();
    for index in 0..g.rng.below(3) {
        let own = format!("{name}{index}");
        if g.rng.one_in(5) {
            let body = g.block(Scope { can_yield: true, ..top });
            source += &format!(
                "    static IEnumerable<int> {own}(long[] trace, int a, int b) {{ {body} yield return a; }}\n"
            );
            g.iterator = Some(own);
            continue;
        }
        let body = g.block(Scope { can_return: true, ..top });
        let attribute = g.rng.pick(&["", "[HybNoInline] "]);
        source +=
            &format!("    {attribute}static int {own}(long[] trace, ref int a, int b) {{ {body} return a - b; }}\n");
        g.calls.push(g.rng.pick(&["@(#)", "@(#)", "Either(@, b)(#)", "Through(@, b).Run(#)"]).replace('@', &own));
    }
    let mut body = format!(
        "int a = k, b = m; try {{ {} {} }} catch (Exception e) {{ Log(trace, Kind(e)); }} Log(trace, a * 31 + b);",
        g.attempt(top),
        g.block(top)
    );
    if g.rng.one_in(2) {
        body = format!("Parallel.For(0, 1, _ => {{ {body} }});");
    }
    source += &format!(
        "    [EntryPoint]\n    public static void {name}(long[] trace, int k, int m) {{\n        {body}\n    }}\n"
    );
    let checks = format!("        CheckHandlers(check, \"{name}\");\n");
    Kernel { subject: Subject::Handlers, seed, name, source, checks }
}

impl Generator {
    fn name(&mut self) -> usize {
        self.names += 1;
        self.names
    }

    fn plain(&mut self) -> String {
        format!("({} + {})", self.rng.pick(&["a", "b", "a + b", "a * 3 - b"]), self.rng.below(7))
    }

    fn test(&mut self) -> String {
        format!("({} & {}) == 0", self.plain(), self.rng.pick(&[1, 2, 3]))
    }

    /// An `int` whose computation may throw.
    fn value(&mut self) -> String {
        let plain = self.plain();
        if let Some(call) = self.rng.pick_any(&self.calls).filter(|_| self.rng.one_in(2)) {
            return call.replace('#', &format!("trace, ref {}, {plain}", self.rng.pick(&["a", "b"])));
        }
        let forms = [
            "#",
            "Risky(#)",
            "Risky(#)",
            "60 / (# & 3)",
            "(int)trace[# & 3] % 5",
            "checked((# & 3) * 800000000) % 7",
            "((# & 3) == 0 ? null : trace).Length",
            "Math.Clamp(2, 1, # & 3)",
        ];
        self.rng.pick(&forms).replace('#', &plain)
    }

    fn block(&mut self, scope: Scope) -> String {
        (0..1 + self.rng.below(2)).map(|_| self.statement(scope)).collect::<Vec<_>>().join(" ")
    }

    fn statement(&mut self, scope: Scope) -> String {
        if scope.depth == 0 || self.rng.one_in(3) {
            return self.simple(scope);
        }
        let (inner, name) = (Scope { depth: scope.depth - 1, ..scope }, self.name());
        let looped = Scope { can_break: true, ..inner };
        match (self.rng.below(8), self.iterator.clone()) {
            (0, _) => format!("if ({}) {{ {} }} else {{ {} }}", self.test(), self.block(inner), self.block(inner)),
            (1, _) => format!("for (int i{name} = b & 3; i{name} < 4; i{name}++) {{ a++; {} }}", self.block(looped)),
            (2, _) => format!("using (new Logged(trace, {})) {{ {} }}", self.plain(), self.block(inner)),
            (3 | 4, Some(iterator)) => {
                format!("foreach (int i{name} in {iterator}(trace, b, a)) {{ b += i{name}; {} }}", self.block(looped))
            }
            _ => self.attempt(inner),
        }
    }

    fn simple(&mut self, scope: Scope) -> String {
        let test = self.test();
        match (self.rng.below(12), scope.caught) {
            (0 | 1, _) if scope.can_yield => format!("yield return {};", self.value()),
            (0, _) if scope.can_return => format!("if ({test}) return {};", self.value()),
            (1 | 2, _) if scope.can_break => format!("if ({test}) {};", self.rng.pick(&["break", "continue"])),
            (3 | 4, _) if scope.can_rethrow => format!("if ({test}) throw;"),
            (5, Some(e)) => format!("if ({test}) throw {};", self.rng.pick(&["e#", "new Trouble(b, e#)"]))
                .replace('#', &e.to_string()),
            (6 | 7, Some(e)) => format!("b += Kind(e{e});"),
            (5 | 6, None) => format!("if ({test}) throw new {}(a);", self.rng.pick(&["Trouble", "WorseTrouble"])),
            (8, _) => format!("Log(trace, {});", self.value()),
            _ => format!("{} += {};", self.rng.pick(&["a", "b"]), self.value()),
        }
    }

    /// A `try` statement.
    fn attempt(&mut self, scope: Scope) -> String {
        let clauses = self.rng.pick(&[0, 1, 1, 1, 2]);
        let guarded = Scope { can_yield: scope.can_yield && clauses == 0, ..scope };
        let mut text = format!("try {{ {} a += {}; }}", self.block(guarded), self.value());
        let handling = Scope { depth: scope.depth.min(self.rng.below(2)), can_yield: false, ..scope };
        for clause in 1..=clauses {
            let (class, e) = (self.rng.pick(&CAUGHT), self.name());
            // C# refuses a clause that an earlier one without a filter hides.
            let filter = match self.rng.below(if clause == clauses { 8 } else { 4 }) {
                0 => format!("when ({})", self.test()),
                1 => format!("when (Log(trace, Kind(e{e}) + a) % 3 != 0)"),
                2 => "when ((++b & 3) != 0)".into(),
                3 => format!("when (({} & 3) != 1)", self.value()),
                _ => String::new(),
            };
            let body = self.block(Scope { can_rethrow: true, caught: Some(e), ..handling });
            text += &format!(" catch ({class} e{e}) {filter} {{ Log(trace, a + {e}); {body} }}");
        }
        if clauses == 0 || self.rng.one_in(3) {
            let body = self.block(Scope { can_return: false, can_break: false, can_rethrow: false, ..handling });
            text += &format!(" finally {{ Log(trace, b++); {body} }}");
        }
        text
    }
}
