//! Nests in which each point combines something of its row with something of its column.

use super::reduction::{MAXIMUM, SUM};
use super::{Demands, Nest};

/// The sizes are `n` rows, `m` columns, `p` terms and `g` items of a batch.
const ORDERS: [&str; 14] =
    ["Nmp", "Nmp", "Nmp", "NMp", "NMp", "Mnp", "Npm", "Npm", "Mpn", "Gnmp", "GNmp", "GNMp", "Gnpm", "pNm"];

/// Positions among the nest's operands.
struct Factors {
    left: usize,
    right: usize,
    /// One more, which goes with the terms, the rows, the columns or several of them.
    extra: Option<usize>,
}

/// `is_thin` says whether the large launch has few columns.
pub fn product(nest: &mut Nest, is_thin: bool) -> Demands {
    let order = nest.choose(&ORDERS);
    nest.set_levels(order);
    let (term_level, last) = (nest.level_of(2), order.len() - 1);
    let results = nest.matrix([0, 1], true);
    let (old, factors) = (nest.twin_of(results), nest.factors());
    if term_level == last && !nest.sometimes(5) {
        nest.loops_to(last, &|nest| {
            let before = nest.sometimes(4).then(|| nest.read(old)).map(|value| nest.define(&value));
            let mut value = nest.sum_of_terms(&factors);
            if let Some(added) = before.or_else(|| nest.sometimes(3).then(|| nest.read(old))) {
                value = format!("{value} * {} + {added}", nest.constant());
            }
            nest.side_effect();
            let operator = nest.choose(&["=", "=", "+="]);
            let test = if nest.sometimes(8) { format!("if ({value} > 0)") } else { String::new() };
            nest.braces(test, "", |nest| nest.put(results, operator, &value));
        });
    } else {
        nest.loops_to(term_level, &|nest| nest.sum_in_output(results, &factors));
    }
    let large = match (order.len(), is_thin) {
        (3, false) => vec![1409, 1501, 17, 1],
        (3, true) => vec![32_801, 5, 9, 1],
        (_, false) => vec![770, 900, 17, 3],
        (_, true) => vec![11_000, 19, 8, 3],
    };
    Demands { large, ..Demands::default() }
}

/// The sums of a row's points are themselves reduced, and may be stored too.
pub fn nearest_centre(nest: &mut Nest) -> Demands {
    nest.set_levels("Nmp");
    let (results, factors) = (nest.array(&[0], true), nest.factors());
    let scores = nest.sometimes(4).then(|| nest.matrix([0, 1], true));
    nest.loops_to(1, &|nest| {
        let best = nest.begin_reduction(MAXIMUM);
        nest.loops_to(2, &|nest| {
            let score = nest.sum_of_terms(&factors);
            scores.into_iter().for_each(|scores| nest.put(scores, "=", &score));
            nest.reduce(&best, &score, &score);
        });
        nest.side_effect();
        nest.put(results, "=", &best.result);
    });
    Demands { large: vec![20_001, 33, 17, 1], ..Demands::default() }
}

impl Nest {
    fn level_of(&self, size: usize) -> usize {
        self.levels.iter().position(|level| level.size == size).expect("a level has the size")
    }

    /// It may be transposed, and an input may be the same for the whole batch.
    fn matrix(&mut self, sizes: [usize; 2], is_output: bool) -> usize {
        let mut levels = sizes.map(|size| self.level_of(size)).to_vec();
        if self.sometimes(if is_output { 6 } else { 3 }) {
            levels.reverse();
        }
        if self.levels.len() == 4 && (is_output || !self.sometimes(4)) {
            levels.insert(0, 0);
        }
        self.array(&levels, is_output)
    }

    fn factors(&mut self) -> Factors {
        let (left, right) = (self.matrix([0, 2], false), self.matrix([2, 1], false));
        let sizes = self.rng.pick(&[&[2][..], &[0], &[1], &[0, 1], &[0, 2], &[2, 1], &[0, 1, 2]]);
        let levels: Vec<_> = sizes.iter().map(|&size| self.level_of(size)).collect();
        Factors { left, right, extra: self.sometimes(4).then(|| self.array(&levels, false)) }
    }

    fn term_of(&mut self, factors: &Factors, left: &str) -> String {
        let right = self.read(factors.right);
        let term = self.combine(left, &right);
        let Some(extra) = factors.extra.map(|extra| self.read(extra)) else { return term };
        self.rng.pick(&[format!("{term} * {extra}"), format!("{extra} * {left} + {term}")])
    }

    fn sum_of_terms(&mut self, factors: &Factors) -> String {
        self.side_effect();
        let sum = self.begin_reduction(SUM);
        let test = self.choose(&["", "", "", "", "", "if (i != j)", "if (j <= i)", "if (step > 1)"]);
        self.braces(test, "", |nest| {
            nest.loops_to(nest.levels.len(), &|nest| {
                let left = nest.read(factors.left);
                let term = nest.term_of(factors, &left);
                nest.reduce(&sum, &term, &left);
                nest.side_effect();
            })
        });
        sum.result
    }

    /// From the loop over the terms inwards.
    fn sum_in_output(&mut self, results: usize, factors: &Factors) {
        let (depth, inner) = (self.depth(), self.levels.len());
        if depth > 0 && self.rng.one_in(2) {
            let place = self.element_at(results, &[(depth + 1, "cleared".into())]);
            let clear = self.assignment_to(results, &place, "=", "0");
            self.line(match self.levels.get(depth + 1) {
                Some(level) => {
                    format!("for (int cleared = 0; cleared < {}; cleared++) {clear}", super::SIZES[level.size])
                }
                None => clear,
            });
        }
        self.loops_to(depth + 1, &|nest| {
            let is_open = nest.operands[factors.left].dimensions.iter().all(|dimension| dimension.level <= depth);
            let early = (is_open && nest.rng.one_in(2)).then(|| nest.read(factors.left)).map(|left| nest.define(&left));
            if let Some(left) = early.as_ref().filter(|_| nest.sometimes(5)) {
                nest.line(format!("if ({left} == 0) continue;"));
            }
            nest.loops_to(inner, &|nest| {
                let left = early.clone().unwrap_or_else(|| nest.read(factors.left));
                let term = nest.term_of(factors, &left);
                match nest.sometimes(4).then(|| nest.read(results)) {
                    Some(so_far) => nest.put(results, "=", &format!("Math.Min({so_far}, {term})")),
                    None => nest.put(results, "+=", &term),
                }
                nest.side_effect();
            });
        });
    }
}
