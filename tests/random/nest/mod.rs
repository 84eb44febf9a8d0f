//! Random loop nests: `Parallel.For` around plain loops, as a safety net for the passes that reschedule those.
//!
//! A nest has no race, so .NET's answer is the only right one: an iteration of a parallel loop writes only the elements
//! that it [owns](operand::Operand::owners). Its inner loops are another matter. In half of the nests one of them is
//! independent as written. In the others they carry dependences, and in all the host may add some by overlapping arrays.

mod loops;
mod operand;
pub mod shape;
mod statement;

use super::types::Rng;
use super::{Kernel, Subject};
use operand::{Dimension, Element, MAX_RANK, Operand, SIZES, STRUCTS, choose_form};

/// The index of each level.
const INDICES: [&str; 5] = ["i", "j", "k", "l", "q"];

/// What `launches.cs` can pass besides the sizes and the operands. A kernel declares those that it uses.
const EXTRAS: [(&str, &str); 10] = [
    ("int", "step"),
    ("int", "stop"),
    ("int", "pole"),
    ("int", "origin"),
    ("int", "radius"),
    ("int", "width"),
    ("int[]", "starts"),
    ("int[]", "lengths"),
    ("int[]", "picks"),
    ("int[]", "totals"),
];

/// Writes what is inside a loop.
type Body<'a> = &'a dyn Fn(&mut Nest);

#[derive(Clone)]
struct Level {
    /// An index into `SIZES`. The level's loops run over some of the numbers below that size.
    size: usize,
    is_parallel: bool,
    /// The start and the end that all its loops must have, if they are not left to chance.
    bounds: Option<[String; 2]>,
}

/// How far a loop's index stays from each end of its size, and so what a subscript may subtract and add.
#[derive(Clone, Copy, Default)]
struct Slack {
    below: i32,
    above: i32,
}

/// A shorter way to spell some of an operand's elements, such as a row in a variable or a running offset.
#[derive(Clone)]
struct Shortcut {
    operand: usize,
    /// All of an element's subscripts, or all but the last for a row.
    subscripts: Vec<String>,
    text: String,
}

#[derive(Clone)]
struct Local {
    name: String,
    /// How many loops are around its declaration.
    depth: usize,
}

#[derive(Clone, Default)]
struct Scope {
    /// One for each open loop. Those are always the outermost levels.
    loops: Vec<Slack>,
    locals: Vec<Local>,
    shortcuts: Vec<Shortcut>,
    /// Whether the innermost loop is a statement of the current function, which `break` can leave.
    can_break: bool,
}

struct Nest {
    rng: Rng,
    levels: Vec<Level>,
    /// The plain loop whose iterations must not depend on each other, if there is one.
    independent: Option<usize>,
    /// The type that the arithmetic is in.
    number: &'static str,
    operands: Vec<Operand>,
    scope: Scope,
    /// The sizes that must not be 0 for the statement being written.
    needed_sizes: Vec<usize>,
    throws: bool,
    throws_in_one_point: bool,
    /// How many times rarer than in a free nest an unusual range, step or subscript is.
    plainness: usize,
    /// Whether its sums may go in any order. They are then of small whole numbers, so that all orders give the same.
    reassociates: bool,
    /// For each size, the constant that it is, or 0.
    constants: [usize; SIZES.len()],
    names: usize,
    text: String,
    indent: usize,
}

pub fn generate(seed: u64) -> Kernel {
    let mut rng = Rng(!seed);
    let levels = choose_levels(&mut rng);
    let inner: Vec<_> = (1..levels.len()).filter(|&level| !levels[level].is_parallel).collect();
    let independent = rng.one_in(2).then(|| if rng.one_in(3) { rng.pick(&inner) } else { inner[0] });
    let mut nest = Nest { independent, ..Nest::new(rng, levels) };
    nest.choose_operands();
    if let Some(level) = nest.independent {
        nest.line(format!("// The loops over {} are independent, unless arrays overlap.", INDICES[level]));
    }
    nest.block();
    let sizing = format!("new Sizing({:?})", nest.level_sizes());
    nest.into_kernel(Subject::Nests, seed, &sizing)
}

/// One to three parallel loops, and one to three plain ones inside. Now and then a plain one comes between or before.
fn choose_levels(rng: &mut Rng) -> Vec<Level> {
    // Outermost first: P for Parallel.For, and f for a plain loop.
    const KINDS: [&str; 20] = [
        "Pf", "Pf", "Pf", "Pf", "Pf", "Pff", "Pff", "Pff", "Pff", "Pff", "Pff", "Pfff", "Pfff", "PPf", "PPf", "PPff",
        "PPPf", "PfPf", "fPf", "fPff",
    ];
    let kinds = rng.pick(&KINDS);
    let level = |(depth, kind)| {
        let size = if depth >= MAX_RANK || rng.one_in(5) { rng.below(MAX_RANK) } else { depth };
        Level { size, is_parallel: kind == 'P', bounds: None }
    };
    kinds.chars().enumerate().map(level).collect()
}

impl Nest {
    fn new(mut rng: Rng, levels: Vec<Level>) -> Nest {
        Nest {
            number: rng.pick(&["float", "float", "float", "int", "int", "double"]),
            throws: rng.one_in(6),
            throws_in_one_point: false,
            rng,
            levels,
            independent: None,
            plainness: 1,
            reassociates: false,
            constants: Default::default(),
            operands: Vec::new(),
            scope: Scope::default(),
            needed_sizes: Vec::new(),
            names: 0,
            text: String::new(),
            indent: 2,
        }
    }

    /// Makes an entry point of what has been written. `sizing` is C# that tells the host how to choose sizes.
    fn into_kernel(self, subject: Subject, seed: u64, sizing: &str) -> Kernel {
        let (name, mut parameters, mut constants) = (format!("Nest{seed}_"), Vec::new(), String::new());
        for (size, constant) in SIZES.iter().zip(self.constants) {
            match constant {
                0 => parameters.push(format!("int {size}")),
                _ => constants += &format!("        const int {size} = {constant};\n"),
            }
        }
        let used = EXTRAS.iter().filter(|(_, extra)| self.text.contains(extra));
        parameters.extend(used.map(|(ty, extra)| format!("{ty} {extra}")));
        parameters.extend(self.operands.iter().flat_map(Operand::parameters));
        let mode = if self.reassociates { ", FloatMode(FloatMode.Reassociate)" } else { "" };
        let head = format!("    [EntryPoint{mode}]\n    public static void {name}({})", parameters.join(", "));

        let operands: Vec<_> = self.operands.iter().map(Operand::description).collect();
        let arguments: Vec<_> = (0..parameters.len()).map(|position| format!("a[{position}]")).collect();
        let checks = format!(
            "        Nests.Check(check, \"{name}\", {seed}, {sizing}, [{}], (k, a) => k.{name}({}));\n",
            operands.join(", "),
            arguments.join(", ")
        );
        Kernel { subject, seed, name, source: format!("{head} {{\n{constants}{}    }}\n", self.text), checks }
    }

    fn level_sizes(&self) -> Vec<usize> {
        self.levels.iter().map(|level| level.size).collect()
    }

    fn is_textbook(&self) -> bool {
        self.plainness == usize::MAX
    }

    /// Whether to leave the usual way here.
    fn may_stray(&mut self) -> bool {
        self.rng.one_in(self.plainness)
    }

    fn choose_operands(&mut self) {
        let (parallel, plain): (Vec<_>, Vec<_>) =
            (0..self.levels.len()).partition(|&level| self.levels[level].is_parallel);
        let first = self.independent.unwrap_or(self.rng.pick(&plain));
        if parallel.len() == MAX_RANK {
            self.independent = None;
        }
        let mut levels = [&parallel[..], &[first]].concat();
        levels.extend(plain.iter().filter(|&&level| level != first && self.rng.one_in(3)));
        levels.truncate(MAX_RANK);
        self.add_operand(&levels, &parallel, true);
        // A second output is like the first, or has one element for each iteration of some of the parallel loops.
        match self.rng.below(4) {
            0 => self.add_operand(&levels, &parallel, true),
            1 => self.add_operand(&parallel, &parallel, true),
            2 => self.add_operand(&parallel[..1], &parallel[..1], true),
            _ => {}
        }
        for _ in 0..1 + self.rng.below(3) {
            // Only an input that is shaped like an output can be the same array.
            if self.rng.one_in(3) {
                let owners = if self.rng.one_in(4) { Vec::new() } else { parallel.clone() };
                let twin =
                    Operand { name: self.operand_name(false), owners, is_output: false, ..self.operands[0].clone() };
                self.operands.push(twin);
                continue;
            }
            let mut levels: Vec<_> = (0..self.levels.len()).collect();
            let rank = self.rng.pick(&[1, 2, 2, 2, 3]);
            while levels.len() > rank {
                levels.remove(self.rng.below(levels.len()));
            }
            let is_owned = parallel.iter().all(|level| levels.contains(level)) && self.rng.one_in(2);
            self.add_operand(&levels, if is_owned { &parallel } else { &[] }, false);
        }
    }

    fn add_operand(&mut self, levels: &[usize], owners: &[usize], is_output: bool) {
        let mut dimensions: Vec<_> =
            levels.iter().map(|&level| Dimension { level, size: self.levels[level].size }).collect();
        dimensions.sort_by_key(|dimension| dimension.level);
        if self.rng.one_in(6) {
            dimensions.reverse();
        }
        let element = self.choose_element();
        let ((layout, spelling), name) = (choose_form(&mut self.rng, levels.len()), self.operand_name(is_output));
        self.operands.push(Operand { name, element, layout, spelling, dimensions, owners: owners.to_vec(), is_output });
    }

    fn choose_element(&mut self) -> Element {
        match self.rng.below(10) {
            0 => self.rng.pick(&STRUCTS),
            1 => Element::Number("byte"),
            2 => Element::Number(self.rng.pick(&["byte", "short", "int", "float", "double"])),
            _ => Element::Number(self.number),
        }
    }

    fn operand_name(&self, is_output: bool) -> String {
        let count = self.operands.iter().filter(|operand| operand.is_output == is_output).count();
        if is_output { ["x", "y", "z"][count] } else { ["a", "b", "c", "d", "e"][count] }.into()
    }

    fn depth(&self) -> usize {
        self.scope.loops.len()
    }

    fn line(&mut self, line: impl AsRef<str>) {
        self.text += &format!("{}{}\n", "    ".repeat(self.indent), line.as_ref());
    }

    /// Writes `head { ... }tail` in a scope of its own.
    fn braces(&mut self, head: impl AsRef<str>, tail: &str, inside: impl FnOnce(&mut Self)) {
        let outer = self.scope.clone();
        self.line(format!("{} {{", head.as_ref()).trim_start());
        self.indent += 1;
        inside(self);
        self.indent -= 1;
        self.line(format!("}}{tail}"));
        self.scope = outer;
    }

    fn fresh(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }
}
