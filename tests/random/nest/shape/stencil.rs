//! Nests in which a point reads its neighbours, or its mirror image.

use super::reduction::SUM;
use super::{Demands, Element, INDICES, Nest, SIZES};
use crate::generator::nest::operand::STRUCTS;

/// For a window of one, two and three dimensions.
const MAX_RADII: [usize; 3] = [8, 4, 2];

/// What becomes of a neighbour beyond an edge.
#[derive(Clone, Copy, PartialEq)]
enum Border {
    /// A formula of the position `$x` and the size `$n` gives one inside.
    Moved(&'static str),
    /// The same, but only for neighbours that are less than a size away.
    MovedOnce(&'static str),
    /// The loops stay away from the edges.
    Avoided,
    /// The points near an edge get another value.
    Tested,
    Skipped,
}

const BORDERS: [Border; 14] = [
    Border::Moved("Math.Clamp($x, 0, $n - 1)"),
    Border::Moved("Math.Min(Math.Max($x, 0), $n - 1)"),
    Border::Moved("($x < 0 ? 0 : $x >= $n ? $n - 1 : $x)"),
    Border::MovedOnce("(($x + $n) % $n)"),
    Border::Moved("(($x % $n + $n) % $n)"),
    Border::MovedOnce("($x < 0 ? $x + $n : $x >= $n ? $x - $n : $x)"),
    Border::MovedOnce("($x < 0 ? -$x : $x >= $n ? 2 * $n - 2 - $x : $x)"),
    Border::Moved("($x & ($n - 1))"),
    Border::Moved("Math.Clamp(2 * $x, 0, $n - 1)"),
    Border::Avoided,
    Border::Avoided,
    Border::Tested,
    Border::Skipped,
    Border::Skipped,
];

/// The levels, as [`Nest::set_levels`] takes them, and those along which there are neighbours.
type Form = (&'static str, &'static [usize]);

struct Image {
    from: usize,
    to: usize,
    /// The levels along which it has neighbours.
    axes: Vec<usize>,
    border: Border,
    /// How far the neighbours are at most.
    reach: String,
}

/// Neighbours that are written out one by one.
pub fn taps(nest: &mut Nest, usual: Form) -> Demands {
    let reach = nest.choose(&[1, 1, 1, 2]);
    let (image, demands) = nest.image(reach.to_string(), usual);
    nest.points(&image, &|nest| {
        let tap = |nest: &mut Nest| {
            let offset = |_| (nest.rng.below(2 * reach + 1) as i32 - reach as i32).to_string();
            let offsets: Vec<_> = image.axes.iter().map(offset).collect();
            let (value, is_inside) = nest.neighbour(&image, &offsets);
            let value = is_inside.map_or(value.clone(), |test| format!("({test} ? {value} : 0)"));
            if nest.rng.one_in(3) { nest.define(&value) } else { value }
        };
        let first = tap(nest);
        (0..2 + nest.rng.below(8)).fold(first, |sum, _| {
            let (value, constant) = (tap(nest), nest.constant());
            let ways = [
                format!("{sum} + {value}"),
                format!("{sum} - {constant} * {value}"),
                format!("Math.Max({sum}, {value})"),
            ];
            nest.rng.pick(&ways)
        })
    });
    Demands { extra_work: 1, ..demands }
}

/// Neighbours that loops run over.
pub fn window(nest: &mut Nest, usual: Form) -> Demands {
    // The first and the last of a loop's counter, what is added to it for an offset, and the furthest that leads.
    let [first, last, shift, reach] = nest.choose(&[
        ["-radius", "<= radius", "0", "radius"],
        ["-radius", "<= radius", "0", "radius"],
        ["0", "< 2 * radius + 1", "-radius", "radius"],
        ["0", "< width", "-(width / 2)", "(width / 2)"],
        ["0", "<= radius", "0", "radius"],
        ["-1", "<= 1", "0", "1"],
        ["0", "< 5", "-2", "2"],
    ]);
    let (image, demands) = nest.image(reach.into(), usual);
    nest.constants[SIZES.len() - 1] = 2 * demands.radius + 1;
    let weights = (!nest.sometimes(3)).then(|| nest.table(image.axes.len()));
    nest.points(&image, &|nest| {
        let sum = nest.begin_reduction(SUM);
        let counters: Vec<_> = image.axes.iter().map(|&axis| format!("d{}", INDICES[axis])).collect();
        // A loop may run over the positions themselves, and then keep them inside the image.
        let (is_absolute, is_cut) = (nest.sometimes(4), image.border == Border::Skipped && nest.rng.one_in(2));
        let one_loop = |(d, &axis): (&String, &usize)| {
            let (centre, size) = (format!("{} + {shift}", INDICES[axis]), SIZES[nest.levels[axis].size]);
            let (test, end) = last.split_once(' ').expect("a comparison and a bound");
            let (mut start, mut end) = (format!("{centre} + {first}"), format!("{centre} + {end}"));
            if is_cut {
                let edge = if test == "<" { size.into() } else { format!("{size} - 1") };
                (start, end) = (format!("Math.Max({start}, 0)"), format!("Math.Min({end}, {edge})"));
            }
            match is_absolute {
                true => format!("for (int at{d} = {start}; at{d} {test} {end}; at{d}++)"),
                false => format!("for (int {d} = {first}; {d} {last}; {d}++)"),
            }
        };
        let loops: Vec<_> = counters.iter().zip(&image.axes).map(one_loop).collect();
        nest.braces(loops.join(" "), "", |nest| {
            for (d, &axis) in counters.iter().zip(&image.axes).filter(|_| is_absolute) {
                nest.line(format!("int {d} = at{d} - ({} + {shift});", INDICES[axis]));
            }
            let offsets: Vec<_> = counters.iter().map(|counter| format!("{counter} + {shift}")).collect();
            let (value, is_inside) = nest.neighbour(&image, &offsets);
            is_inside
                .into_iter()
                .filter(|_| !(is_absolute && is_cut))
                .for_each(|test| nest.line(format!("if (!({test})) continue;")));
            let term = weights.map_or(value.clone(), |weights| {
                let subscripts: Vec<_> = counters.iter().map(|counter| format!("({counter} - {first})")).collect();
                let weight = nest.operands[weights].access(&subscripts);
                let weight = nest.number_in(weights, &weight);
                nest.combine(&value, &weight)
            });
            nest.reduce(&sum, &term, &value);
        });
        sum.result
    });
    Demands { extra_work: 2usize.pow(image.axes.len() as u32), ..demands }
}

pub fn transpose(nest: &mut Nest) -> Demands {
    let letters = nest.choose(&["Nm", "Nm", "NM", "NM", "Pnm", "NMp", "Nmp"]);
    nest.set_levels(letters);
    let mut orders = [(); 2].map(|()| Vec::from_iter(0..letters.len()));
    let swapped = nest.rng.below(letters.len() - 1);
    orders[nest.rng.below(2)].swap(swapped, swapped + 1);
    let (to, from) = (nest.array(&orders[0], true), nest.array(&orders[1], false));
    // A subscript that no iteration owns may run backwards, as in a rotation.
    nest.operands[from].owners.clear();
    let (other, second) = (nest.twin_of(to), nest.sometimes(5).then(|| nest.array(&orders[1], true)));
    nest.loops_to(letters.len(), &|nest| {
        let mut value = nest.read(from);
        if nest.sometimes(3) {
            let other = nest.read(other);
            value = nest.combine(&value, &other);
        }
        if !nest.reassociates && nest.sometimes(3) {
            value = nest.iterate(&value);
        }
        nest.side_effect();
        let operator = nest.choose(&["=", "=", "=", "+="]);
        [to].into_iter().chain(second).for_each(|output| nest.put(output, operator, &value));
    });
    Demands { large: large_image(letters.len()), ..Demands::default() }
}

/// With enough points for a thread to take several rows.
fn large_image(rank: usize) -> Vec<usize> {
    [vec![3_000_001, 1, 1, 1], vec![2051, 2100, 1, 1], vec![301, 260, 57, 1]][rank - 1].clone()
}

impl Nest {
    fn image(&mut self, reach: String, usual: Form) -> (Image, Demands) {
        let (letters, axes) = self.choose(&[
            usual,
            usual,
            usual,
            ("Nm", &[0, 1]),
            ("NM", &[0, 1]),
            ("NM", &[0, 1]),
            ("Nm", &[0]),
            ("Nm", &[1]),
            ("N", &[0]),
            ("Nmp", &[0, 1]),
            ("NMp", &[0, 1]),
            ("Pnm", &[1, 2]),
            ("Npm", &[0, 1, 2]),
        ]);
        self.set_levels(letters);
        let (border, all) = (self.choose(&BORDERS), Vec::from_iter(0..letters.len()));
        // Interleaved channels, or no size too small for the border's formula.
        self.constants = Default::default();
        if letters.ends_with('p') && self.sometimes(2) {
            self.constants[2] = self.rng.pick(&[3, 4]);
        }
        let to = self.array(&all, true);
        if self.sometimes(3) || letters.ends_with('p') && !self.sometimes(3) {
            self.operands[to].element = self.choose(&[Element::Number("byte"), Element::Number("byte"), STRUCTS[1]]);
        }
        let from = if self.sometimes(4) { self.array(&all, false) } else { self.twin_of(to) };
        // Only a row that one iteration has to itself can be filtered in place.
        if axes.iter().any(|&axis| self.levels[axis].is_parallel) {
            self.operands[from].owners.clear();
        }
        for &axis in axes.iter().filter(|_| border == Border::Avoided) {
            self.levels[axis].bounds = Some([reach.clone(), format!("{} - {reach}", SIZES[self.levels[axis].size])]);
        }
        let radius = MAX_RADII[axes.len() - 1];
        let least = if matches!(border, Border::MovedOnce(_)) { radius + 1 } else { 0 };
        let demands = Demands { least, radius, large: large_image(letters.len()), ..Demands::default() };
        (Image { from, to, axes: axes.to_vec(), border, reach }, demands)
    }

    /// `compute` writes what it needs, and gives a point's value.
    fn points(&mut self, image: &Image, compute: &dyn Fn(&mut Nest) -> String) {
        let second = self.sometimes(6).then(|| self.array(&Vec::from_iter(0..self.levels.len()), true));
        self.loops_to(self.levels.len(), &|nest| {
            let mut test = String::new();
            if image.border == Border::Tested {
                let is_near_edge = |&axis: &usize| {
                    let (index, size, reach) = (INDICES[axis], SIZES[nest.levels[axis].size], &image.reach);
                    format!("{index} < {reach} || {index} >= {size} - {reach}")
                };
                let edges = image.axes.iter().map(is_near_edge).collect::<Vec<_>>().join(" || ");
                nest.braces(format!("if ({edges})"), "", |nest| {
                    let value = nest.read(image.from);
                    nest.put(image.to, "=", &value);
                });
                test = "else".into();
            }
            nest.braces(test, "", |nest| {
                let value = compute(nest);
                let (value, operator) = (nest.define(&value), nest.choose(&["=", "=", "=", "+="]));
                nest.side_effect();
                nest.put(image.to, operator, &value);
                if let Some(second) = second {
                    nest.braces(format!("if ({value} > 0)"), "", |nest| nest.put(second, "+=", &value));
                }
            });
        });
    }

    /// Its value, and the test that must come first if there is one.
    fn neighbour(&mut self, image: &Image, offsets: &[String]) -> (String, Option<String>) {
        let (mut subscripts, mut tests) = (Vec::new(), Vec::new());
        for (&axis, offset) in image.axes.iter().zip(offsets).filter(|(_, offset)| *offset != "0") {
            let (position, size) = (format!("({} + {offset})", INDICES[axis]), SIZES[self.levels[axis].size]);
            let ways = [format!("{position} >= 0 && {position} < {size}"), format!("(uint){position} < (uint){size}")];
            tests.extend((image.border == Border::Skipped).then(|| self.rng.pick(&ways)));
            subscripts.push(match image.border {
                Border::Moved(formula) | Border::MovedOnce(formula) => {
                    (axis, formula.replace("$x", &position).replace("$n", size))
                }
                _ => (axis, position),
            });
        }
        let element = self.element_at(image.from, &subscripts);
        (self.number_in(image.from, &element), (!tests.is_empty()).then(|| tests.join(" && ")))
    }
}
