//! Nests with the shapes that the GPU's schedules are for. Their loops and arrays are spelled as freely as those of any
//! nest, and now and then one has something that must keep a schedule from applying.

mod contraction;
mod reduction;
mod rows;
mod stencil;

use super::operand::{Dimension, Element, Layout, Operand, SIZES, Spelling, choose_form};
use super::statement::convert;
use super::{INDICES, Level, Nest};
use crate::generator::types::Rng;
use crate::generator::{Kernel, Subject};

/// Seeds take these in turn, so that a short run has them all.
const SHAPES: [fn(&mut Nest) -> Demands; 14] = [
    |nest| contraction::product(nest, false),
    |nest| rows::dense(nest, false),
    |nest| stencil::window(nest, ("Nm", &[0, 1])),
    rows::sparse,
    |nest| stencil::taps(nest, ("Nm", &[0, 1])),
    |nest| contraction::product(nest, true),
    |nest| rows::dense(nest, true),
    stencil::transpose,
    contraction::nearest_centre,
    rows::all_pairs,
    |nest| stencil::window(nest, ("Nm", &[1])),
    rows::ragged,
    |nest| stencil::taps(nest, ("Nmp", &[0, 1])),
    rows::few_and_long,
];
/// The first turn of each so many seeds is written as in a textbook, and is sure to be scheduled.
const TEXTBOOK_PERIOD: u64 = 500;

/// What a shape asks of the host's choice of sizes. The same as in `Sizing`, in `sizing.cs`.
#[derive(Default)]
struct Demands {
    /// The sizes whose product is the amount of work, if not those of all the levels.
    levels: Option<Vec<usize>>,
    /// What each iteration of those counts for, beyond 1.
    extra_work: usize,
    /// No size of a level is between 0 and this.
    least: usize,
    /// The greatest radius that a window may be given.
    radius: usize,
    /// Sizes past the highest threshold of any schedule for this shape.
    large: Vec<usize>,
}

pub fn generate(seed: u64) -> Kernel {
    let turn = (seed % TEXTBOOK_PERIOD + TEXTBOOK_PERIOD - 1) % TEXTBOOK_PERIOD;
    let mut nest = Nest::new(Rng(seed.rotate_left(32)), Vec::new());
    nest.plainness = nest.rng.pick(&[2, 6, 20, 20]);
    if turn < SHAPES.len() as u64 {
        (nest.plainness, nest.number, nest.throws) = (usize::MAX, "float", false);
    }
    nest.throws_in_one_point = nest.rng.one_in(2);
    nest.reassociates = nest.number != "int" && nest.sometimes(8);
    let Demands { levels, extra_work, least, radius, large } = SHAPES[turn as usize % SHAPES.len()](&mut nest);
    let sizing = format!(
        "new EdgeSizing({:?}, {:?}, {}, {least}, {radius}, {large:?}, {})",
        levels.unwrap_or(nest.level_sizes()),
        nest.constants,
        1 + extra_work,
        matches!(turn, 0 | 5 | 13)
    );
    nest.into_kernel(Subject::Schedules, seed, &sizing)
}

impl Nest {
    /// True once in so many times, and never in a textbook's nest.
    fn sometimes(&mut self, odds: usize) -> bool {
        !self.is_textbook() && self.rng.one_in(odds)
    }

    /// The first is the textbook's.
    fn choose<T: Clone>(&mut self, choices: &[T]) -> T {
        if self.is_textbook() { choices[0].clone() } else { self.rng.pick(choices) }
    }

    /// Each letter names a size, and is a capital if its loop is parallel. Sometimes makes the last size a constant.
    fn set_levels(&mut self, letters: &str) {
        let level = |letter: char| Level {
            size: SIZES.iter().position(|size| size.starts_with(letter.to_ascii_lowercase())).expect("a size's name"),
            is_parallel: letter.is_ascii_uppercase(),
            bounds: None,
        };
        self.levels = letters.chars().map(level).collect();
        if self.sometimes(8) {
            self.constants[self.levels[letters.len() - 1].size] = self.rng.pick(&[2, 3, 4, 8, 9, 16, 33, 64]);
        }
    }

    fn parallel_levels(&self) -> Vec<usize> {
        (0..self.levels.len()).filter(|&level| self.levels[level].is_parallel).collect()
    }

    /// An operand with a dimension for each of these levels. Gives its position.
    fn array(&mut self, levels: &[usize], is_output: bool) -> usize {
        let dimensions = levels.iter().map(|&level| Dimension { level, size: self.levels[level].size }).collect();
        let owners = Some(self.parallel_levels()).filter(|owners| owners.iter().all(|level| levels.contains(level)));
        self.push_operand(dimensions, owners.unwrap_or_default(), is_output)
    }

    /// An input of the last size, which no loop of the nest runs along.
    fn table(&mut self, rank: usize) -> usize {
        self.push_operand(vec![Dimension { level: usize::MAX, size: SIZES.len() - 1 }; rank], Vec::new(), false)
    }

    fn push_operand(&mut self, dimensions: Vec<Dimension>, owners: Vec<usize>, is_output: bool) -> usize {
        let is_mixed = !self.reassociates && self.sometimes(3);
        let element = if is_mixed { self.choose_element() } else { Element::Number(self.number) };
        let (layout, spelling) = match self.sometimes(3) {
            true => choose_form(&mut self.rng, dimensions.len()),
            false => (Layout::RowMajor, Spelling::Subscript),
        };
        let name = self.operand_name(is_output);
        self.operands.push(Operand { name, element, layout, spelling, dimensions, owners, is_output });
        self.operands.len() - 1
    }

    /// An input that the host can make the same array as an output.
    fn twin_of(&mut self, output: usize) -> usize {
        self.operands.push(Operand {
            name: self.operand_name(false),
            is_output: false,
            ..self.operands[output].clone()
        });
        self.operands.len() - 1
    }

    /// An element that has other subscripts for some levels than their indices.
    fn element_at(&self, operand: usize, others: &[(usize, String)]) -> String {
        let subscript = |dimension: &Dimension| match others.iter().find(|(level, _)| *level == dimension.level) {
            Some((_, other)) => other.clone(),
            None => INDICES[dimension.level].into(),
        };
        self.operands[operand].access(&self.operands[operand].dimensions.iter().map(subscript).collect::<Vec<_>>())
    }

    /// Puts a number in a new variable, and gives its name.
    fn define(&mut self, value: &str) -> String {
        let (name, guard) = (self.fresh("v"), self.take_guard());
        let value = guard.map_or(value.into(), |guard| format!("{guard} ? {value} : 1"));
        self.line(format!("{} {name} = {value};", self.number));
        name
    }

    /// Assigns to an output's element, with `=` or another operator.
    fn put(&mut self, output: usize, operator: &str, value: &str) {
        let place = self.element(output);
        let text = self.assignment_to(output, &place, operator, value);
        self.statement(text);
    }

    fn assignment_to(&mut self, output: usize, place: &str, operator: &str, value: &str) -> String {
        match self.operands[output].element {
            Element::Number(ty) => format!("{place} {operator} {};", convert(value, self.number, ty)),
            Element::Struct(_, fields) => {
                let (field, ty) = self.rng.pick(fields);
                let value = convert(value, self.number, ty);
                let all = fields.iter().zip(0..).map(|((name, its), n)| format!("{name} = ({its})({value} + {n})"));
                let all: Vec<_> = all.collect();
                match (self.rng.below(4), self.operands[output].spelling) {
                    (0, _) => format!("{place} = new() {{ {} }};", all.join(", ")),
                    (1, _) | (_, Spelling::ClassIndexer) => format!("{place} = {place} with {{ {field} = {value} }};"),
                    (2, _) => format!("{{ {place}.{}; }}", all.join(&format!("; {place}."))),
                    _ => format!("{place}.{field} {operator} {value};"),
                }
            }
        }
    }

    /// Two numbers in one, by more than a product.
    fn combine(&mut self, left: &str, right: &str) -> String {
        let (index, constant) = (convert(INDICES[self.depth() - 1], "int", self.number), self.constant());
        let (product, square) = (format!("{left} * {right}"), format!("({left} - {right}) * ({left} - {right})"));
        if self.reassociates {
            return product;
        }
        let special = match self.number {
            "int" => format!("({left} ^ {right})"),
            number => format!("{left} / {number}.Sqrt({square} + 1)"),
        };
        self.choose(&[
            product.clone(),
            product.clone(),
            product.clone(),
            format!("({left} + {right})"),
            format!("Math.Min({left}, {right})"),
            format!("({left} > {right} ? {left} : {constant})"),
            format!("({left} * {constant} + {index}) * {right}"),
            square,
            special,
        ])
    }

    /// A loop that only computes from a number, and may end early. Gives what it comes to.
    fn iterate(&mut self, value: &str) -> String {
        let (state, count) = (self.define(value), self.fresh("t"));
        let (next, goes_on) = match self.number {
            "int" => (format!("{state} * 5 + 3"), format!("({state} & 31) != 7")),
            _ => (format!("{state} * 1.1f + 0.001f"), format!("{state} < 9")),
        };
        let end = self.rng.pick(&["< Math.Min(m, 99)", "<= n % 64", "< 50", "< i % 99"]);
        self.line(format!("int {count} = 0;"));
        let ways = [
            format!("for (; {count} {end} && {goes_on}; {count}++) {state} = {next};"),
            format!("while ({goes_on} && {count} {end}) {{ {state} = {next}; {count} += 3; }}"),
            format!("do {{ {state} = {next}; if (!({goes_on})) break; }} while (++{count} {end});"),
        ];
        let way = self.rng.pick(&ways);
        self.line(way);
        format!("({state} + {count})")
    }

    /// .NET does not say which point's exception comes first. So either all are of one kind, or only one point has any.
    fn fault(&mut self) {
        let (parallel, plain): (Vec<_>, Vec<_>) = (0..self.depth()).partition(|&level| self.levels[level].is_parallel);
        let (mut position, mut divides) = (INDICES[..self.depth()].join(" + "), self.number == "int");
        if self.throws_in_one_point {
            if parallel.len() < self.parallel_levels().len() {
                return;
            }
            let is_chosen: Vec<_> = parallel.iter().map(|&level| format!("{} == 1", INDICES[level])).collect();
            let within: String = plain.iter().map(|&level| format!(" + {}", INDICES[level])).collect();
            (position, divides) = (format!("({} ? 0{within} : -9)", is_chosen.join(" && ")), self.rng.one_in(2));
        }
        self.line(match divides {
            true => format!("if (100 / ({position} - pole) > 100) totals[3] = 1;"),
            false => format!("if ({position} == stop) throw new InvalidOperationException();"),
        });
    }

    /// Now and then, something that a schedule must do exactly once for each point, or must leave the nest alone for.
    fn side_effect(&mut self) {
        let position = INDICES[..self.depth()].join(" + ");
        if self.throws && self.rng.one_in(2) {
            self.fault();
        } else if self.sometimes(30) {
            self.line(format!("Interlocked.Add(ref totals[({position}) & 1], {position});"));
        } else if self.sometimes(40) {
            self.line(format!("if ({position} == 20) totals[2] = 1;"));
        } else if self.sometimes(30) {
            self.early_exit();
        }
    }
}
