//! Reductions along rows, down columns, over ragged and sparse rows, and over all pairs.

use super::reduction::{MAXIMUM, SUM};
use super::{Demands, INDICES, Nest};
use crate::generator::nest::operand::STRUCTS;

/// Positions among the nest's operands.
struct Rows {
    /// With an element for each term, if the terms have places of their own.
    cells: Option<usize>,
    results: usize,
    inputs: Vec<usize>,
    /// What `picks` leads into.
    table: Option<usize>,
    /// The depth at which a row's code begins.
    depth: usize,
    /// Whether a textbook would find the row's maximum, and then change each element by it.
    rescales: bool,
}

pub fn dense(nest: &mut Nest, rescales: bool) -> Demands {
    in_matrix(nest, rescales, "m")
}

/// Sums in any order, whose rows are each shared by several teams.
pub fn few_and_long(nest: &mut Nest) -> Demands {
    nest.reassociates = nest.number != "int";
    Demands { large: vec![3, 20_000, 2, 1], ..in_matrix(nest, false, "m") }
}

pub fn ragged(nest: &mut Nest) -> Demands {
    let length = nest.choose(&["length", "length", "lengths[i]"]);
    in_matrix(nest, true, length)
}

fn in_matrix(nest: &mut Nest, rescales: bool, length: &str) -> Demands {
    let (letters, depth) =
        nest.choose(&[("Nm", 1), ("Nm", 1), ("Nm", 1), ("Nm", 1), ("NPm", 2), ("Npm", 2), ("Npm", 1)]);
    nest.set_levels(letters);
    let (last, mut all) = (letters.len() - 1, Vec::from_iter(0..letters.len()));
    if length != "m" {
        nest.levels[last].bounds = Some(["0".into(), length.into()]);
    }
    // Down the columns.
    if nest.sometimes(4) {
        all.rotate_right(1);
    }
    let (cells, results) = (nest.array(&all, true), nest.array(&Vec::from_iter(0..depth), true));
    let mut inputs = vec![nest.twin_of(cells), nest.array(&[last], false)];
    inputs.extend(nest.sometimes(3).then(|| nest.array(&all, false)));
    let table = nest.sometimes(8).then(|| nest.table(1));
    nest.rows(&Rows { cells: Some(cells), results, inputs, table, depth, rescales });
    Demands { extra_work: 1, large: vec![if last == 1 { 40_000 } else { 200 }, 130, 170, 3], ..Demands::default() }
}

pub fn sparse(nest: &mut Nest) -> Demands {
    nest.set_levels("Nm");
    nest.levels[1].bounds = Some(["starts[i]".into(), "starts[i + 1]".into()]);
    let (results, inputs) = (nest.array(&[0], true), vec![nest.array(&[1], false)]);
    let table = Some(nest.table(1));
    nest.rows(&Rows { cells: None, results, inputs, table, depth: 1, rescales: false });
    Demands { levels: Some(vec![1]), extra_work: 3, large: vec![70_000, 1_000_000, 1, 999], ..Demands::default() }
}

pub fn all_pairs(nest: &mut Nest) -> Demands {
    nest.set_levels("Nm");
    let [results, own, others] =
        [(0, true), (0, false), (1, false)].map(|(level, writes)| nest.array(&[level], writes));
    if !nest.sometimes(2) {
        [own, others].iter().for_each(|&bodies| nest.operands[bodies].element = STRUCTS[0]);
    }
    nest.rows(&Rows { cells: None, results, inputs: vec![others, own], table: None, depth: 1, rescales: false });
    Demands { large: vec![5000, 600, 1, 1], ..Demands::default() }
}

impl Nest {
    fn rows(&mut self, rows: &Rows) {
        self.loops_to(rows.depth, &|nest| {
            if nest.levels.iter().any(|level| level.bounds.as_ref().is_some_and(|[_, end]| end == "length")) {
                nest.line("int length = lengths[i];");
            }
            let mut known = Vec::new();
            for pass in 0..if rows.rescales { nest.choose(&[2, 2, 3]) } else { nest.choose(&[1, 1, 2]) } {
                nest.between_passes(rows, &mut known);
                let only_maps = pass > 0 && rows.cells.is_some() && !nest.sometimes(2);
                let count = if only_maps { 0 } else { nest.choose(&[1, 1, 1, 2]) };
                let usual = if rows.rescales && pass == 0 { MAXIMUM } else { SUM };
                let reductions: Vec<_> = (0..count).map(|_| nest.begin_reduction(usual)).collect();
                let is_skipped = nest.sometimes(12);
                nest.braces(if is_skipped { "if (i % 3 != 1)" } else { "" }, "", |nest| {
                    nest.loops_to(nest.levels.len(), &|nest| {
                        let stores = rows.cells.filter(|_| only_maps || nest.sometimes(4));
                        let stores_first = nest.rng.one_in(2);
                        let store = |nest: &mut Nest, cells| {
                            // A running sum is a near miss.
                            let running = reductions.first().filter(|_| !nest.reassociates && nest.sometimes(5));
                            let value = running.map_or_else(|| nest.row_term(rows, &known), |sum| sum.result.clone());
                            let operator = nest.choose(&["=", "=", "=", "+="]);
                            let test = if nest.sometimes(8) { format!("if ({value} > 0)") } else { String::new() };
                            nest.braces(test, "", |nest| nest.put(cells, operator, &value));
                        };
                        stores.filter(|_| stores_first).into_iter().for_each(|cells| store(nest, cells));
                        for reduction in &reductions {
                            let (term, other) = (nest.row_term(rows, &known), nest.read(rows.inputs[0]));
                            nest.reduce(reduction, &term, &other);
                        }
                        stores.filter(|_| !stores_first).into_iter().for_each(|cells| store(nest, cells));
                        nest.side_effect();
                    })
                });
                known.extend(reductions.into_iter().map(|reduction| reduction.result));
            }
            if rows.depth + 1 == nest.levels.len() && !nest.reassociates && nest.sometimes(8) {
                known.push(nest.place_of_best(rows.inputs[0]));
            }
            nest.between_passes(rows, &mut known);
            let operator = nest.choose(&["=", "=", "+="]);
            nest.put(rows.results, operator, &known.join(" + "));
        });
    }

    /// A search that keeps only an index, and loads the best element again in each step.
    fn place_of_best(&mut self, input: usize) -> String {
        let (level, best) = (self.depth(), self.fresh("t"));
        let start = self.levels[level].bounds.as_ref().map_or("0", |[from, _]| from).to_owned();
        self.line(format!("int {best} = {start};"));
        self.loops_to(level + 1, &|nest| {
            let [new, old] = [INDICES[level], &best].map(|at| nest.element_at(input, &[(level, at.into())]));
            let ([new, old], test) =
                ([new, old].map(|it| nest.number_in(input, &it)), nest.rng.pick(&["<", ">", ">="]));
            nest.line(format!("if ({new} {test} {old}) {best} = {};", INDICES[level]));
        });
        format!("({}){best}", self.number)
    }

    /// Reads or writes one element of the row, which the threads that share its loops must take turns for.
    fn between_passes(&mut self, rows: &Rows, known: &mut Vec<String>) {
        let own = rows.cells.unwrap_or(rows.results);
        if self.sometimes(4) {
            let operand = self.rng.pick(&[own, own, rows.results, rows.inputs[0]]);
            let value = self.read(operand);
            known.push(self.define(&value));
        }
        if let Some(value) = self.rng.pick_any(known).filter(|_| !self.reassociates && self.sometimes(6)) {
            let output = self.rng.pick(&[own, rows.results]);
            self.put(output, "+=", &value);
        }
        self.side_effect();
    }

    fn row_term(&mut self, rows: &Rows, known: &[String]) -> String {
        let source = rows.cells.filter(|_| self.sometimes(4)).unwrap_or(rows.inputs[0]);
        let first = self.read(source);
        let second = match (self.rng.pick_any(known).filter(|_| !self.reassociates && !self.rng.one_in(4)), rows.table)
        {
            (Some(known), _) => known,
            (None, Some(table)) => {
                let element = self.operands[table].access(&[format!("picks[{}]", INDICES[self.depth() - 1])]);
                self.number_in(table, &element)
            }
            (None, None) if self.sometimes(3) => return first,
            (None, None) => self.read(rows.inputs[rows.inputs.len() - 1]),
        };
        self.combine(&first, &second)
    }
}
