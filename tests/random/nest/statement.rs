//! What a nest does before, between, after and inside its loops.

use super::operand::{Element, SIZES, Spelling};
use super::{INDICES, Local, Nest, Slack};

impl Nest {
    /// The body of the current loop, or of the entry point.
    pub(super) fn block(&mut self) {
        let depth = self.depth();
        if depth == self.levels.len() {
            return self.innermost();
        }
        // Most nests are one parallel loop and nothing else, which is the form that needs no forking.
        let rarity = if self.is_in_parallel_loop() { 1 } else { 4 };
        if self.rng.one_in(10 * rarity) {
            self.early_exit();
        }
        if self.rng.one_in(5 * rarity) {
            self.store(None);
        }
        let is_summed_inside = !self.levels[depth].is_parallel && self.independent != Some(depth);
        let local = self.rng.one_in(if is_summed_inside { 2 } else { 4 } * rarity).then(|| self.declare());
        self.next_loop();
        if self.rng.one_in(7 * rarity) {
            if self.rng.one_in(2) {
                self.store(None);
            }
            self.next_loop();
        }
        if local.is_some() && is_summed_inside || self.rng.one_in(7 * rarity) {
            self.store(local);
        }
    }

    fn innermost(&mut self) {
        if self.rng.one_in(8) {
            self.early_exit();
        }
        let sums = self.writable_locals();
        for sum in &sums {
            self.accumulate(sum);
        }
        // A sum in a local is stored after the loop, and then the loop mostly does nothing else.
        if sums.is_empty() || self.rng.one_in(3) {
            self.store(None);
        }
        if self.rng.one_in(5) {
            self.store(None);
        }
        if self.throws {
            let (position, value) = (INDICES[..self.depth()].join(" + "), self.rng.one_in(2).then(|| self.condition()));
            let test = value.map_or(String::new(), |condition| format!(" && {condition}"));
            self.statement(format!("if ({position} == stop{test}) throw new InvalidOperationException();"));
        } else if self.rng.one_in(12) {
            self.early_exit();
        }
    }

    /// Writes a statement, under a test of the sizes that its subscripts need.
    pub(super) fn statement(&mut self, text: String) {
        let guard = self.take_guard();
        self.line(guard.map_or(text.clone(), |guard| format!("if ({guard}) {{ {text} }}")));
    }

    pub(super) fn take_guard(&mut self) -> Option<String> {
        let needed = std::mem::take(&mut self.needed_sizes);
        let tests: Vec<_> =
            (0..SIZES.len()).filter(|size| needed.contains(size)).map(|size| format!("{} > 0", SIZES[size])).collect();
        (!tests.is_empty()).then(|| tests.join(" && "))
    }

    fn open_parallel_levels(&self) -> impl Iterator<Item = usize> {
        (0..self.depth()).filter(|&level| self.levels[level].is_parallel)
    }

    fn is_in_parallel_loop(&self) -> bool {
        self.open_parallel_levels().next().is_some()
    }

    /// The open loops whose iterations must not write the same variable or element.
    fn unordered_levels(&self) -> Vec<usize> {
        self.open_parallel_levels().chain(self.independent.filter(|&level| level < self.depth())).collect()
    }

    fn writable_locals(&self) -> Vec<String> {
        let unordered = self.unordered_levels();
        let locals = self.scope.locals.iter().filter(|local| unordered.iter().all(|&level| level < local.depth));
        locals.map(|local| local.name.clone()).collect()
    }

    fn declare(&mut self) -> String {
        let (name, mut value) = (self.fresh("s"), if self.rng.one_in(2) { "0".into() } else { self.term() });
        if let Some(guard) = self.take_guard() {
            value = format!("{guard} ? {value} : 1");
        }
        self.line(format!("{} {name} = {value};", self.number));
        self.scope.locals.push(Local { name: name.clone(), depth: self.depth() });
        name
    }

    fn accumulate(&mut self, sum: &str) {
        let value = self.value();
        let text = match self.rng.below(8) {
            0 => format!("{sum} = {sum} * {} + {value};", self.constant()),
            1 => format!("if ({value} > {sum}) {sum} = {value};"),
            2 => format!("if ({}) {sum} = {value};", self.condition()),
            _ => format!("{sum} += {value};"),
        };
        self.statement(text);
    }

    pub(super) fn early_exit(&mut self) {
        let mut exits = Vec::new();
        if self.scope.can_break {
            exits.push("continue");
            exits.extend((self.independent != Some(self.depth() - 1)).then_some("break"));
        }
        if self.independent.is_none_or(|level| level >= self.depth()) {
            exits.push("return");
        }
        if let Some(exit) = self.rng.pick_any(&exits) {
            let condition = self.condition();
            self.statement(format!("if ({condition}) {exit};"));
        }
    }

    /// Stores a new value, or one that holds `local`, in an output that this iteration may write.
    fn store(&mut self, local: Option<String>) {
        let unordered = self.unordered_levels();
        let is_writable = |&position: &usize| {
            let operand = &self.operands[position];
            let has_dimension = |&level: &usize| operand.dimensions.iter().any(|dimension| dimension.level == level);
            operand.is_output && unordered.iter().all(has_dimension)
        };
        let outputs: Vec<_> = (0..self.operands.len()).filter(is_writable).collect();
        let Some(output) = self.rng.pick_any(&outputs) else { return };
        let (place, operand) = (self.element(output), self.operands[output].clone());
        let value = match local {
            Some(local) if self.rng.one_in(3) => format!("{local} + {}", self.term()),
            Some(local) => local,
            None => self.value(),
        };
        // A plain store in a loop that the output has no dimension for would hide all its turns but the last.
        let is_repeated = (0..self.depth()).any(|level| operand.dimensions.iter().all(|found| found.level != level));
        let mut text = match operand.element {
            Element::Number(ty) => self.assignment(output, &place, ty, &value, is_repeated),
            Element::Struct(_, fields) if operand.spelling != Spelling::ClassIndexer && !self.rng.one_in(3) => {
                let (field, ty) = self.rng.pick(fields);
                self.assignment(output, &format!("{place}.{field}"), ty, &value, is_repeated)
            }
            Element::Struct(_, fields) => {
                let ((field, ty), original) = (self.rng.pick(fields), self.element(output));
                format!("{place} = {original} with {{ {field} = {} }};", convert(&value, self.number, ty))
            }
        };
        if self.rng.one_in(10) {
            text = format!("if ({}) {text}", self.condition());
        }
        self.statement(text);
    }

    fn assignment(&mut self, output: usize, place: &str, ty: &str, value: &str, is_repeated: bool) -> String {
        let (operator, value) = match self.rng.below(6) {
            0 | 1 if self.independent.is_none() => {
                ("=", format!("{} * {} + {value}", self.read(output), self.constant()))
            }
            2 => ("+=", value.into()),
            3 | 4 if is_repeated => ("+=", value.into()),
            0 | 1 if is_repeated => ("-=", value.into()),
            _ => ("=", value.into()),
        };
        format!("{place} {operator} {};", convert(&value, self.number, ty))
    }

    fn value(&mut self) -> String {
        let first = self.input();
        match self.rng.below(6) {
            0 => format!("{first} + {}", self.term()),
            1 => format!("({first} + {} - {}) * {}", self.term(), self.term(), self.constant()),
            2 => format!("{first} * {} + {}", self.constant(), self.term()),
            _ => format!("{first} * {}", self.term()),
        }
    }

    fn term(&mut self) -> String {
        let locals: Vec<_> = self.scope.locals.iter().map(|local| local.name.clone()).collect();
        match (self.rng.below(10), self.rng.pick_any(&locals)) {
            (0..=2, Some(local)) => local,
            (3, _) if self.depth() > 0 => {
                convert(self.rng.pick(&INDICES[..self.scope.loops.len()]), "int", self.number)
            }
            (4, _) => self.read(0),
            _ => self.input(),
        }
    }

    fn input(&mut self) -> String {
        let inputs: Vec<_> = (0..self.operands.len()).filter(|&operand| !self.operands[operand].is_output).collect();
        let input = self.rng.pick(&inputs);
        self.read(input)
    }

    pub(super) fn constant(&mut self) -> &'static str {
        match self.number {
            _ if self.reassociates => "-2",
            "int" => self.rng.pick(&["3", "7", "-5"]),
            "float" => self.rng.pick(&["0.5f", "0.3f", "-0.7f"]),
            _ => self.rng.pick(&["0.5", "0.3", "-0.7"]),
        }
    }

    fn condition(&mut self) -> String {
        if self.depth() > 0 && self.rng.one_in(2) {
            let (sum, modulus) = (INDICES[..self.depth()].join(" + "), self.rng.pick(&[3, 5, 17]));
            return format!("({sum}) % {modulus} == 2");
        }
        format!("{} > {}", self.input(), if self.number == "int" { "60" } else { "0.6f" })
    }

    /// An element of an operand, or one of its fields, as a number.
    pub(super) fn read(&mut self, operand: usize) -> String {
        let element = self.element(operand);
        self.number_in(operand, &element)
    }

    pub(super) fn number_in(&mut self, operand: usize, element: &str) -> String {
        match self.operands[operand].element {
            Element::Number(ty) => convert(element, ty, self.number),
            Element::Struct(_, fields) => {
                let (field, ty) = self.rng.pick(fields);
                convert(&format!("{element}.{field}"), ty, self.number)
            }
        }
    }

    pub(super) fn element(&mut self, operand: usize) -> String {
        let subscripts: Vec<_> =
            (0..self.operands[operand].rank()).map(|dimension| self.subscript(operand, dimension)).collect();
        let (last, leading) = subscripts.split_last().expect("an operand has a dimension");
        for shortcut in self.scope.shortcuts.iter().rev().filter(|shortcut| shortcut.operand == operand) {
            if shortcut.subscripts == subscripts {
                return shortcut.text.clone();
            } else if shortcut.subscripts == leading {
                return format!("{}[{last}]", shortcut.text);
            }
        }
        self.operands[operand].access(&subscripts)
    }

    /// Always within the dimension's size.
    fn subscript(&mut self, operand: usize, dimension: usize) -> String {
        let (may_stray, operand) = (self.may_stray(), &self.operands[operand]);
        let (own, size) = (operand.dimensions[dimension].level, operand.dimensions[dimension].size);
        let is_open = own < self.depth();
        let is_fixed = operand.owners.contains(&own) || operand.is_output && self.independent == Some(own);
        if is_open && (is_fixed || !may_stray) {
            return INDICES[own].into();
        }
        let alike: Vec<_> = (0..self.depth()).filter(|&level| self.levels[level].size == size).collect();
        let level = if is_open && !self.rng.one_in(8) { Some(own) } else { self.rng.pick_any(&alike) };
        let Some(level) = level else {
            self.needed_sizes.push(size);
            return self.rng.pick(&["0".into(), format!("({} - 1)", SIZES[size])]);
        };
        let (index, size, Slack { below, above }) = (INDICES[level], SIZES[size], self.scope.loops[level]);
        match self.rng.below(24) {
            0..=6 if below > 0 => format!("({index} - 1)"),
            7..=13 if above > 0 => format!("({index} + {})", 1 + self.rng.below(above as usize)),
            14 => format!("({size} - 1 - {index})"),
            15 => format!("({index} / 2)"),
            16 => format!("(({index} + step) % {size})"),
            17 => format!("Math.Max({index} - 1, 0)"),
            18 if self.rng.one_in(2) => "0".into(),
            _ => index.into(),
        }
    }
}

pub(super) fn convert(value: &str, from: &str, to: &str) -> String {
    match (from, to) {
        _ if from == to => value.into(),
        // Scaled, since most of the floats lie between -1 and 1.
        ("float" | "double", "int" | "short" | "byte") => format!("({to})(({value}) * 100)"),
        _ => format!("({to})({value})"),
    }
}
