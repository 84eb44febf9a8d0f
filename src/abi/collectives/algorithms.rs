//! Which kernels of `builtins/common/array-*.h` each collective launches, and on which buffers.

use super::forms::{Array, Buffer, Form, Length, Operand, Step, Tiles};
use super::shapes::{self, Shape};
use crate::program::collectives::{Algorithm, Operator};
use serde::Serialize;

/// What a collective works on.
pub struct Items {
    /// In C++.
    pub name: String,
    pub bytes: u32,
    /// Zero if a sort has no values.
    pub value_bytes: u32,
    /// The C++ type that calls the user's.
    pub custom_operator: Option<String>,
}

#[derive(Serialize, PartialEq, Eq, Hash)]
pub struct Kernel {
    pub role: &'static str,
    threads: u32,
    resident_blocks: u32,
    operands: Vec<Operand>,
    /// Its one statement.
    call: String,
}

/// An array of keys, and that of their values.
type Pair = [Array; 2];

const NO_PAIR: Pair = [Array::None; 2];
const INPUT: Pair = [Array::Items, Array::Values];
const OUTPUT: Pair = [Array::Results, Array::ResultValues];

#[derive(Clone, Copy)]
struct Sort {
    descending: bool,
    from: Pair,
    length: Length,
    to: Pair,
    /// How many of the first keys are wanted.
    limit: Length,
}

pub struct Planner<'a> {
    pub items: &'a Items,
    /// Gives a kernel its number and its name.
    pub number: &'a mut dyn FnMut(Kernel) -> (usize, String),
}

impl Items {
    pub fn custom_operator(&self) -> Option<Operand> {
        self.custom_operator.clone().map(|ty| Operand { ty, name: "op" })
    }

    /// As a kernel writes it.
    pub fn operator(&self, operator: Operator) -> String {
        match operator {
            Operator::Standard(name) => format!("hyb::collective_{name}<{}>{{}}", self.name),
            Operator::Custom(_) => "op".into(),
        }
    }

    fn operands(&self, has_initial: bool) -> Vec<Operand> {
        let initial = has_initial.then(|| Operand { ty: self.name.clone(), name: "initial" });
        self.custom_operator().into_iter().chain(initial).collect()
    }
}

fn arrays(from: Pair, to: Pair, state: Array) -> [Array; 5] {
    [from[0], from[1], to[0], to[1], state]
}

/// Room for a `hyb::tile_totals`, after `header` bytes. Each level is a 32nd of the one below, and rounds up to 32.
fn tile_totals(header: u32, total_bytes: u32, tiles: Tiles) -> Buffer {
    let words = total_bytes.div_ceil(4);
    Buffer { bytes: header + 6 * 32 * 8 * words, bytes_per_tile: 9 * words, tiles }
}

impl Planner<'_> {
    pub fn forms(&mut self, algorithm: Algorithm) -> Vec<Form> {
        match algorithm {
            Algorithm::Reduce(operator) => self.reduce(operator),
            Algorithm::Scan { operator, inclusive } => self.scan(operator, inclusive),
            Algorithm::Sort { descending } => {
                let sort = Sort { descending, from: INPUT, length: Length::Count, to: INPUT, limit: Length::Count };
                vec![self.sort_in_block(Form::default(), sort), self.sort_in_passes(Form::default(), sort)]
            }
            Algorithm::Top => self.top(),
        }
    }

    /// A step with a block for each tile of the items, and no arrays yet.
    fn step(&mut self, role: &'static str, shape: Shape, call: String, operands: Vec<Operand>) -> Step {
        let Shape { threads, resident_blocks, shared_bytes, .. } = shape;
        let (function, name) =
            (self.number)(Kernel { role, threads, resident_blocks, operands: operands.clone(), call });
        let blocks = Tiles { of: Length::Count, tile: shape.tile, most: shape.most_blocks };
        let (arrays, limit) = ([Array::None; 5], Length::Count);
        Step { function, name, operands, threads, shared_bytes, blocks, arrays, limit, pass: 0 }
    }

    /// Adds a buffer, and the step that fills it with zeros.
    fn cleared(&mut self, form: &mut Form, buffer: Buffer) -> Array {
        let step = self.step("clear", shapes::CLEAR, "hyb::clear_state(step)".into(), Vec::new());
        let tile = buffer.tiles.tile * shapes::CLEAR.tile.div_ceil(buffer.bytes_per_tile);
        let blocks = Tiles { of: buffer.tiles.of, tile, ..step.blocks };
        let state = form.add(buffer);
        form.steps.push(Step { blocks, arrays: arrays(NO_PAIR, NO_PAIR, state), ..step });
        state
    }

    fn spare(form: &mut Form, length: Length, bytes: u32) -> Array {
        if bytes == 0 {
            Array::None
        } else {
            form.add(Buffer { bytes: 0, bytes_per_tile: bytes, tiles: length.in_tiles(1) })
        }
    }

    fn spare_pair(&self, form: &mut Form, length: Length) -> Pair {
        [self.items.bytes, self.items.value_bytes].map(|bytes| Self::spare(form, length, bytes))
    }

    fn reduce(&mut self, operator: Operator) -> Vec<Form> {
        let (items, shape) = (self.items, shapes::reduce(self.items.bytes));
        let (item, op, most) = (&items.name, items.operator(operator), shapes::MOST_REDUCING_BLOCKS);
        let call = format!("hyb::reduce_tiles<{item}, {}, {}, {most}>(step, {op}, initial)", shape.threads, shape.each);
        let step = self.step("reduce", shape, call, items.operands(true));
        let alone = Step { blocks: step.blocks.at_most(1), arrays: arrays(INPUT, OUTPUT, Array::None), ..step.clone() };

        let mut form = Form::default();
        let totals = form.add(Buffer { bytes: 0, bytes_per_tile: items.bytes, tiles: step.blocks });
        let arrays = arrays(INPUT, OUTPUT, totals);
        form.steps = vec![Step { arrays, ..step }, Step { arrays, pass: 1, ..alone.clone() }];
        let most_items = Some(shapes::TILES_REDUCED_ALONE * shape.tile);
        vec![Form { most_items, steps: vec![alone], ..Form::default() }, form]
    }

    fn scan(&mut self, operator: Operator, inclusive: bool) -> Vec<Form> {
        let (items, shape) = (self.items, shapes::scan(self.items.bytes));
        let (item, op, initial) = (&items.name, items.operator(operator), if inclusive { "" } else { ", initial" });
        let call =
            format!("hyb::scan_tiles<{item}, {inclusive}, {}, {}>(step, {op}{initial})", shape.threads, shape.each);
        let step = self.step("scan", shape, call, items.operands(!inclusive));
        let alone = Step { arrays: arrays(INPUT, OUTPUT, Array::None), ..step.clone() };

        let mut form = Form::default();
        let state = self.cleared(&mut form, tile_totals(0, items.bytes, step.blocks));
        form.steps.push(Step { arrays: arrays(INPUT, OUTPUT, state), ..step });
        vec![Form { most_items: Some(shape.tile), steps: vec![alone], ..Form::default() }, form]
    }

    fn sorting_step(&mut self, role: &'static str, shape: Shape, sort: Sort) -> Step {
        let Items { name, value_bytes, .. } = self.items;
        let call =
            format!("hyb::{role}<{name}, {value_bytes}, {}, {}, {}>(step)", sort.descending, shape.threads, shape.each);
        let step = self.step(role, shape, call, Vec::new());
        Step { blocks: Tiles { of: sort.length, ..step.blocks }, ..step }
    }

    /// Also gives the form the condition that the keys fit.
    fn sort_in_block(&mut self, mut form: Form, sort: Sort) -> Form {
        let step = self.sorting_step("sort_in_block", shapes::sort_in_block(self.items.bytes), sort);
        match sort.length {
            Length::Count => form.most_items = Some(step.blocks.tile),
            Length::K => form.most_k = Some(step.blocks.tile),
        }
        let state = Self::spare(&mut form, sort.limit, self.items.value_bytes);
        form.steps.push(Step { arrays: arrays(sort.from, sort.to, state), limit: sort.limit, ..step });
        form
    }

    fn sort_in_passes(&mut self, mut form: Form, sort: Sort) -> Form {
        let &Items { ref name, bytes: passes, value_bytes, .. } = self.items;
        let step = self.sorting_step("sort_pass", shapes::sort_pass(passes, value_bytes), sort);
        let state = self.cleared(&mut form, Buffer { bytes: 1024 * passes, bytes_per_tile: 2048, tiles: step.blocks });

        let shape = shapes::count_digits(passes);
        let call = format!("hyb::count_digits<{name}, {}, {}>(step)", shape.threads, shape.each);
        let count = self.step("count_digits", shape, call, Vec::new());
        let blocks = Tiles { of: sort.length, ..count.blocks };
        form.steps.push(Step { blocks, arrays: arrays(sort.from, NO_PAIR, state), ..count });

        // The keys go to and fro between two arrays. Those that a top-k is given cannot be one of them.
        let needs_two = sort.from == INPUT && sort.to != INPUT && passes > 2;
        let spare = self.spare_pair(&mut form, sort.length);
        let turns = [spare, if needs_two { self.spare_pair(&mut form, sort.length) } else { sort.from }];
        let mut from = sort.from;
        for pass in 0..passes {
            let is_last = pass == passes - 1;
            let to = if is_last && pass > 0 { sort.to } else { turns[pass as usize % 2] };
            let limit = if is_last { sort.limit } else { sort.length };
            form.steps.push(Step { arrays: arrays(from, to, state), limit, pass, ..step.clone() });
            from = to;
        }
        if from != sort.to {
            let call = format!("hyb::copy_sorted<{value_bytes}>(step)");
            let copy = self.step("copy", shapes::copy(value_bytes), call, Vec::new());
            let blocks = Tiles { of: sort.limit, ..copy.blocks };
            form.steps.push(Step { blocks, arrays: arrays(from, sort.to, Array::None), ..copy });
        }
        form
    }

    /// A form that picks the k greatest keys, and the sort that is left to do.
    fn select(&mut self) -> (Form, Sort) {
        let &Items { ref name, bytes, value_bytes, .. } = self.items;
        let (narrowing, gathering) = (shapes::narrow_top(bytes), shapes::gather_top(bytes));
        let call = format!("hyb::narrow_top<{name}, {}, {}>(step)", narrowing.threads, narrowing.each);
        let narrow = self.step("narrow", narrowing, call, Vec::new());
        let call = format!("hyb::gather_top<{name}, {value_bytes}, {}, {}>(step)", gathering.threads, gathering.each);
        let gather = self.step("gather", gathering, call, Vec::new());

        let mut form = Form::default();
        let state = self.cleared(&mut form, tile_totals(shapes::TOP_THRESHOLD_BYTES, 8, gather.blocks));
        let picked = self.spare_pair(&mut form, Length::K);
        let (arrays, limit) = (arrays(INPUT, picked, state), Length::K);
        for pass in 0..(8 * bytes).div_ceil(shapes::TOP_DIGIT_BITS) {
            form.steps.push(Step { arrays, limit, pass, ..narrow.clone() });
        }
        form.steps.push(Step { arrays, limit, ..gather });
        (form, Sort { descending: true, from: picked, length: Length::K, to: OUTPUT, limit })
    }

    fn top(&mut self) -> Vec<Form> {
        let of_all = Sort { descending: true, from: INPUT, length: Length::Count, to: OUTPUT, limit: Length::K };
        let ((few, of_few), (many, of_many)) = (self.select(), self.select());
        vec![
            self.sort_in_block(Form::default(), of_all),
            self.sort_in_block(few, of_few),
            // Selecting reads the keys several times, which only pays if it leaves much less to sort.
            self.sort_in_passes(Form { least_items_per_k: Some(8), ..many }, of_many),
            self.sort_in_passes(Form::default(), of_all),
        ]
    }
}
