//! Random LINQ chains: a source, some operators, and something that consumes them.
//!
//! `trace[0]` gets the result. In some kernels the lambdas record their calls in the rest, in order, and in some they throw.
//! Others are queries for the whole GPU, some with PLINQ: at the top, and mostly of operators that have a parallel form.
//! `chains.cs` has the sources and the arguments. Only an explicit `throw` may fail, since one build has no checks.

use super::types::Rng;
use super::{Kernel, Subject};

#[derive(Clone, Copy, PartialEq)]
enum Item {
    Int,
    Long,
    Float,
    Double,
    Maybe,
    Pair,
    Thing,
}

use Item::*;

const NUMBERS: [Item; 7] = [Int, Int, Int, Long, Float, Double, Maybe];
const KEYS: [Item; 6] = [Int, Int, Int, Float, Maybe, Pair];

impl Item {
    fn name(self) -> &'static str {
        ["int", "long", "float", "double", "int?", "(int, int)", "Thing"][self as usize]
    }

    /// An `int` that tells most values apart.
    fn number(self, value: &str) -> String {
        match self {
            Int => value.into(),
            Long => format!("(int)({value} % 1009)"),
            Float | Double => format!("Whole({value})"),
            Maybe => format!("({value} ?? -7)"),
            Pair => format!("({value}.Item1 * 3 + {value}.Item2)"),
            Thing => format!("({value}?.Weight ?? -9)"),
        }
    }

    fn of(self, number: &str) -> String {
        match self {
            Int => format!("({number})"),
            Long => format!("(({number}) * 300000000000000007L)"),
            Float => format!("Fraction({number})"),
            Double => format!("(Fraction({number}) * 1.1)"),
            Maybe => format!("(({number}) is int v && v % 4 != 1 ? v : (int?)null)"),
            Pair => format!("Math.DivRem({number}, 3)"),
            Thing => format!("new Thing({number})"),
        }
    }
}

struct Chain {
    text: String,
    item: Item,
}

struct Generator {
    rng: Rng,
    records_calls: bool,
    may_throw: bool,
    is_query: bool,
    has_plinq: bool,
    /// How many lambdas and variables have been made up.
    names: usize,
}

pub fn generate(seed: u64) -> Kernel {
    let mut rng = Rng(seed.rotate_left(23));
    let (is_query, name) = (rng.one_in(6), format!("Chain{seed}_"));
    let has_plinq = is_query && rng.one_in(3);
    let (records_calls, may_throw) =
        (!has_plinq && rng.one_in(if is_query { 8 } else { 2 }), !has_plinq && rng.one_in(5));
    let mut g = Generator { rng, records_calls, may_throw, is_query, has_plinq, names: 0 };
    let links = g.rng.below(4);
    let chain = g.chain(links);
    let mut body = g.consumer(&chain);
    if g.rng.one_in(5) {
        let stored = Chain { text: "stored".into(), item: chain.item };
        body = format!(
            "var stored = {}; {} d.B.AsSpan().Reverse(); {}",
            chain.text,
            g.consumer(&stored),
            g.consumer(&stored)
        );
    }
    if !is_query && g.rng.one_in(4) {
        body = format!("try {{ {body} }} catch (Exception error) {{ trace[0] = Mix(trace[0], KindOf(error)); }}");
    }
    body = match !is_query && g.rng.below(3) > 0 {
        true => format!("Parallel.For(0, traces.Length, i => {{ long[] trace = traces[i]; {body} }});"),
        false => format!("long[] trace = traces[0]; {body}"),
    };
    let source = format!(
        "    [EntryPoint]\n    public static void {name}(Sources d, long[][] traces, int k, int m) {{\n        {body}\n    }}\n"
    );
    let checks = format!("        CheckChain(check, \"{name}\", {seed});\n");
    Kernel { subject: Subject::Chains, seed, name, source, checks }
}

impl Generator {
    fn name(&mut self) -> String {
        self.names += 1;
        format!("x{}", self.names)
    }

    /// What a lambda does with its argument's number.
    fn seen(&mut self, number: String) -> String {
        let number = if self.records_calls { format!("See(trace, {}, {number})", self.names) } else { number };
        if self.may_throw && self.rng.one_in(2) { format!("Unless({number}, m + 2)") } else { number }
    }

    fn make(&mut self, item: Item, number: &str) -> String {
        let variable = self.name();
        item.of(number).replace(" v ", &format!(" {variable} "))
    }

    /// A lambda of some items, whose body is made from one number.
    fn lambda(&mut self, items: &[Item], body: impl FnOnce(&mut Self, String) -> String) -> String {
        let names: Vec<_> = items.iter().map(|_| self.name()).collect();
        let numbers: Vec<_> = items.iter().zip(&names).map(|(item, name)| item.number(name)).collect();
        let number = self.seen(format!("({})", numbers.join(" * 2 + ")));
        let params: Vec<_> = items.iter().zip(&names).map(|(item, name)| format!("{} {name}", item.name())).collect();
        format!("({}) => {}", params.join(", "), body(self, number))
    }

    fn map(&mut self, items: &[Item], to: Item) -> String {
        let tail = self.rng.pick(&["", " + k", " % 3", " % 5", " / 2", " * 3 - m", " * 100000007"]);
        self.lambda(items, |g, number| g.make(to, &format!("{number}{tail}")))
    }

    fn test(&mut self, items: &[Item]) -> String {
        let tail = self.rng.pick(&["> k", "% 2 == 0", "% 3 != 1", "< m + 3", "== m", "!= k"]);
        self.lambda(items, |_, number| format!("{number} {tail}"))
    }

    fn count(&mut self) -> &'static str {
        self.rng.pick(&["k", "k", "m", "1", "2", "3", "0"])
    }

    fn index(&mut self) -> String {
        format!("{}{}", self.rng.pick(&["", "^"]), self.rng.pick(&["m", "1", "3", "(m / 2)", "0"]))
    }

    fn maybe_index(&mut self, item: Item) -> Vec<Item> {
        if self.rng.one_in(4) { vec![item, Int] } else { vec![item] }
    }

    fn source(&mut self) -> Chain {
        let sources = [
            ("d.A", Int),
            ("d.A", Int),
            ("d.B", Int),
            ("d.List", Int),
            ("d.List", Int),
            ("d.Floats", Float),
            ("d.Things", Thing),
            ("Enumerable.Range(k, m)", Int),
            ("Enumerable.Repeat(m, k)", Int),
            ("d.Queue", Int),
            ("d.Any", Int),
            ("d.Things.OfType<HeavyThing>().Cast<Thing>()", Thing),
            ("d.Grid.Cast<int>()", Int),
            ("d.Text.Select(c => c - 'e')", Int),
            ("d.Rows.SelectMany(row => row)", Int),
            ("Countdown(m)", Int),
            ("Around(k)", Int),
        ];
        let (text, item) = self.rng.pick(if self.is_query { &sources[..10] } else { &sources });
        let source = Chain { text: text.into(), item };
        if self.has_plinq { self.through_plinq(source) } else { source }
    }

    /// Only by operators whose results .NET fixes.
    fn through_plinq(&mut self, Chain { text, item }: Chain) -> Chain {
        let mut chain = Chain { text: format!("{text}.AsParallel().AsOrdered()"), item };
        for _ in 0..self.rng.below(3) {
            let kind = self.rng.below(12);
            chain = self.link_of_kind(chain, kind);
        }
        Chain { text: format!("{}.AsSequential()", chain.text), ..chain }
    }

    fn chain(&mut self, links: usize) -> Chain {
        (0..links).fold(self.source(), |chain, _| self.link(chain))
    }

    /// A short chain of this type.
    fn other(&mut self, item: Item) -> String {
        let links = self.rng.below(3) / 2;
        let chain = self.chain(links);
        if chain.item == item {
            chain.text
        } else {
            format!("{}.Select({})", chain.text, self.map(&[chain.item], item))
        }
    }

    fn link(&mut self, chain: Chain) -> Chain {
        let kind = match self.is_query && !self.rng.one_in(6) {
            true => self.rng.pick(&[0, 0, 5, 5, 9, 9, 15, 19, 20, 20, 23, 24, 25, 25]),
            false => self.rng.below(30),
        };
        self.link_of_kind(chain, kind)
    }

    fn link_of_kind(&mut self, Chain { text, item }: Chain, kind: usize) -> Chain {
        let (to, key) =
            (self.rng.pick(&[Int, Int, Int, Int, Long, Float, Double, Maybe, Pair, Thing]), self.rng.pick(&KEYS));
        let (with_index, can_compare) = (self.maybe_index(item), item != Thing);
        let (call, item) = match kind {
            0..=4 => (format!("Select({})", self.map(&with_index, to)), to),
            5..=8 => (format!("Where({})", self.test(&with_index)), item),
            9..=11 => (format!("{}({})", self.rng.pick(&["Skip", "Take"]), self.count()), item),
            12 => (format!("{}({})", self.rng.pick(&["SkipLast", "TakeLast"]), self.count()), item),
            13 => (format!("Take({}..{})", self.index(), self.index()), item),
            14 => (format!("{}({})", self.rng.pick(&["SkipWhile", "TakeWhile"]), self.test(&with_index)), item),
            15 | 16 => (format!("Zip({}, {})", self.other(Int), self.map(&[item, Int], to)), to),
            17 => (format!("Concat({})", self.other(item)), item),
            18 => {
                (format!("{}({})", self.rng.pick(&["Append", "Prepend", "DefaultIfEmpty"]), self.make(item, "k")), item)
            }
            19 => return Chain { text: format!("Enumerable.Reverse({text})"), item },
            20 | 21 => return Chain { text: self.ordered(&text, item), item },
            22 => self.flattened(&with_index),
            23 if can_compare && self.rng.one_in(2) => ("Distinct()".into(), item),
            23 if can_compare => {
                (format!("{}({})", self.rng.pick(&["Union", "Except", "Intersect"]), self.other(item)), item)
            }
            23 | 24 => (self.by_key(item, key), item),
            25 | 26 => (self.grouped(item, key), Int),
            27 => return Chain { text: format!("Guarded({text}, trace)"), item },
            28 => return Chain { text: format!("Hidden({text})"), item },
            _ => return Chain { text: format!("(k > 1 ? {text}.AsEnumerable() : {})", self.other(item)), item },
        };
        Chain { text: format!("{text}.{call}"), item }
    }

    fn ordered(&mut self, source: &str, item: Item) -> String {
        let by = |g: &mut Self, name: &str| {
            let key = g.rng.pick(&KEYS);
            format!("{name}{}({})", g.rng.pick(&["", "Descending"]), g.map(&[item], key))
        };
        let mut text = match item != Thing && self.rng.one_in(4) {
            true => format!("{source}.{}()", self.rng.pick(&["Order", "OrderDescending"])),
            false => format!("{source}.{}", by(self, "OrderBy")),
        };
        while self.rng.one_in(3) {
            let so_far = if self.rng.one_in(4) { format!("StillOrdered({text})") } else { text };
            text = format!("{so_far}.{}", by(self, "ThenBy"));
        }
        if self.rng.one_in(3) { format!("{text}.Take({})", self.count()) } else { text }
    }

    fn flattened(&mut self, params: &[Item]) -> (String, Item) {
        let inner = self.rng.pick(&["Enumerable.Range(k, # & 3)", "Around(#)", "new[] { #, k }", "d.B.Take(# % 3)"]);
        let selector = self.lambda(params, |_, number| inner.replace('#', &number));
        match self.rng.one_in(2) {
            true => (format!("SelectMany({selector})"), Int),
            false => (format!("SelectMany({selector}, {})", self.map(&[params[0], Int], Pair)), Pair),
        }
    }

    fn by_key(&mut self, item: Item, key: Item) -> String {
        let key_of = self.map(&[item], key);
        match self.rng.pick(&["DistinctBy", "UnionBy", "ExceptBy", "IntersectBy"]) {
            "DistinctBy" => format!("DistinctBy({key_of})"),
            name => format!("{name}({}, {key_of})", self.other(if name == "UnionBy" { item } else { key })),
        }
    }

    /// Operators whose results have a type of their own, and a `Select` that makes numbers of those.
    fn grouped(&mut self, item: Item, key: Item) -> String {
        let (key_of, group, member) = (self.map(&[item], key), self.name(), self.name());
        let hash = format!("Hash({group}, {member} => {})", item.number(&member));
        let (key_number, own) = (key.number(&format!("{group}.Key")), self.name());
        match self.rng.below(9) {
            0 => format!("GroupBy({key_of}).Select({group} => {key_number} + {hash})"),
            1 => format!(
                "GroupBy({key_of}, {}).Select({group} => {key_number} + {group}.Max() + {group}.Count())",
                self.map(&[item], Int)
            ),
            2 => format!("GroupBy({key_of}, ({own}, {group}) => {} + {hash})", key.number(&own)),
            3 => format!("ToLookup({key_of}).Select({group} => {key_number} + {hash})"),
            4 => format!("CountBy({key_of}).Select({group} => {key_number} * 7 + {group}.Value)"),
            5 => format!(
                "AggregateBy({key_of}, k, {}).Select({group} => {key_number} + {group}.Value)",
                self.map(&[Int, item], Int)
            ),
            6 => format!("Chunk({}).Select({group} => {hash})", self.count()),
            7 => format!("Index().Select({group} => {group}.Index * 5 + {})", item.number(&format!("{group}.Item"))),
            _ => {
                let head = format!("({}, {key_of}, {}", self.other(Int), self.map(&[Int], key));
                match self.rng.pick(&["Join", "LeftJoin", "RightJoin", "GroupJoin"]) {
                    "GroupJoin" => {
                        format!("GroupJoin{head}, ({own}, {group}) => {} + {group}.LastOrDefault())", item.number(&own))
                    }
                    name => format!("{name}{head}, {})", self.map(&[item, Int], Int)),
                }
            }
        }
    }

    /// A statement.
    fn consumer(&mut self, chain: &Chain) -> String {
        let Chain { text, item } = chain;
        let (item, each, result) = (*item, self.name(), self.name());
        let number = item.number(&each);
        if self.rng.one_in(5) {
            let last = self.rng.pick(&[
                "",
                "",
                "if (# == m) break;",
                "if (# == k) d.List.Reverse();",
                "if (# == m && d.A.Length > 0) d.A[^1] = 3;",
            ]);
            return format!(
                "foreach (var {each} in {text}) {{ trace[0] = Mix(trace[0], {number}); {} }}",
                // PLINQ reads its source while the loop runs.
                if self.has_plinq { String::new() } else { last.replace('#', &number) }
            );
        }
        let (call, ty) = self.terminal(item, &format!("{each} => {number}"));
        let value = match ty {
            Some(Long | Float | Double) | None => result.clone(),
            Some(other) => other.number(&result),
        };
        format!("var {result} = {}; trace[0] = Mix(trace[0], {value});", call.replace('#', text))
    }

    /// With `#` for the chain, and the result's type unless `Mix` takes that.
    fn terminal(&mut self, item: Item, number: &str) -> (String, Option<Item>) {
        let (to, key) = (self.rng.pick(&NUMBERS), self.rng.pick(&KEYS));
        let (is_number, or_default) = (NUMBERS.contains(&item), self.rng.pick(&["", "OrDefault"]));
        let test = if self.rng.one_in(2) { self.test(&[item]) } else { String::new() };
        let (selector, summed) =
            if is_number && self.rng.one_in(2) { (String::new(), item) } else { (self.map(&[item], to), to) };
        match self.rng.below(20) {
            0..=3 => (format!("#.{}({selector})", self.rng.pick(&["Sum", "Sum", "Min", "Max"])), Some(summed)),
            4 => (format!("#.Average({selector}){}", if summed == Maybe { " ?? 0.5" } else { "" }), None),
            5 | 6 => (format!("#.{}({test})", self.rng.pick(&["Count", "Count", "Any", "Any", "LongCount"])), None),
            7..=9 => {
                (format!("#.{}{or_default}({test})", self.rng.pick(&["First", "Last", "Last", "Single"])), Some(item))
            }
            10 => (
                format!(
                    "#.ElementAt{or_default}({})",
                    if self.rng.one_in(3) { self.index() } else { self.count().into() }
                ),
                Some(item),
            ),
            11 => (format!("#.{}({})", self.rng.pick(&["MinBy", "MaxBy"]), self.map(&[item], key)), Some(item)),
            12 => (format!("#.Aggregate({})", self.map(&[item, item], item)), Some(item)),
            13 => (format!("#.Aggregate(k, {})", self.map(&[Int, item], Int)), None),
            14 if item != Thing && self.rng.one_in(2) => (format!("#.Contains({})", self.make(item, "m")), None),
            14 if item != Thing => (format!("#.SequenceEqual({})", self.other(item)), None),
            14 | 15 => (format!("#.All({})", self.test(&[item])), None),
            16 if self.rng.one_in(2) => {
                (format!("Hash(#.ToDictionary({}).Values, {number})", self.map(&[item], Int)), None)
            }
            16 if item != Thing => (format!("Hash(#.ToHashSet(), {number})"), None),
            _ => (format!("Hash(#.{}(), {number})", self.rng.pick(&["ToArray", "ToList"])), None),
        }
    }
}
