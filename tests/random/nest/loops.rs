//! The loops of a nest: their ranges, and the ways to spell them.

use super::operand::{Layout, SIZES, Spelling};
use super::{Body, INDICES, Nest, Shortcut, Slack};

/// The numbers from `from` up to, but without, `to`.
struct Range {
    from: String,
    to: String,
    slack: Slack,
}

impl Nest {
    /// A loop of the next level, with all that is inside it.
    pub(super) fn next_loop(&mut self) {
        self.one_loop(self.levels.len(), &Nest::block);
    }

    /// Loops for all the levels from the next to before `depth`, with nothing between them.
    pub(super) fn loops_to(&mut self, depth: usize, body: Body) {
        if self.depth() == depth { body(self) } else { self.one_loop(depth, &|nest| nest.loops_to(depth, body)) }
    }

    /// It may stand for two levels, if both are before `depth`.
    fn one_loop(&mut self, depth: usize, body: Body) {
        let level = self.depth();
        let is_parallel = self.levels[level].is_parallel;
        let can_join = level + 1 < depth && self.levels[level + 1].is_parallel == is_parallel;
        let can_flatten = can_join && self.levels[level..level + 2].iter().all(|level| level.bounds.is_none());
        match (is_parallel, self.rng.below(12)) {
            (_, 11) if !self.is_textbook() && self.rng.one_in(2) => self.shifted_loop(body),
            (_, 10) if !self.is_textbook() && self.rng.one_in(2) => self.chunked_loop(body),
            (true, 0..=3) if can_join => self.parallel_2d(body),
            (true, 4 | 5) | (false, 0) if can_flatten => self.flat_loop(body),
            (true, _) => self.parallel_for(body),
            (false, 1) => {
                let helper = self.fresh("Helper");
                self.braces(format!("void {helper}()"), "", |nest| {
                    nest.enter_function();
                    nest.plain_loop(body);
                });
                self.line(format!("{helper}();"));
            }
            (false, _) => self.plain_loop(body),
        }
    }

    /// A lambda or a local function cannot capture a span or a `ref` variable.
    fn enter_function(&mut self) {
        let operands = &self.operands;
        self.scope.shortcuts.retain(|shortcut| operands[shortcut.operand].spelling != Spelling::Span);
        self.scope.can_break = false;
    }

    /// A level's size, perhaps as an array's length.
    fn size_of(&mut self, level: usize) -> String {
        let size = self.levels[level].size;
        let mut lengths = Vec::new();
        for operand in self.operands.iter().filter(|operand| operand.layout == Layout::Rectangular) {
            let position = operand.dimensions.iter().position(|dimension| dimension.size == size);
            lengths.extend(position.map(|position| match operand.rank() {
                1 => format!("{}.Length", operand.name),
                _ => format!("{}.GetLength({position})", operand.name),
            }));
        }
        self.rng.pick_any(&lengths).filter(|_| self.rng.one_in(2)).unwrap_or(SIZES[size].into())
    }

    fn range(&mut self, level: usize) -> Range {
        let size = self.size_of(level);
        let range = |from: &str, to: &str, below, above| Range {
            from: from.into(),
            to: to.into(),
            slack: Slack { below, above },
        };
        if let Some([from, to]) = &self.levels[level].bounds {
            return range(from, to, 0, 0);
        } else if !self.may_stray() {
            return range("0", &size, 0, 0);
        }
        let outer = (self.depth() > 0).then(|| self.rng.below(self.scope.loops.len()));
        let is_square = outer.is_some_and(|outer| self.levels[outer].size == self.levels[level].size);
        match (self.rng.below(20), outer.map(|outer| INDICES[outer])) {
            (0..=2, _) => range("1", &format!("{size} - 1"), 1, 1),
            (3, _) => range("1", &size, 1, 0),
            (4, _) => range("0", &format!("{size} - 2"), 0, 2),
            (5, _) => range("step", &size, 1, 0),
            (6, Some(outer)) if self.rng.one_in(2) => range(outer, &size, 0, 0),
            (6, Some(outer)) => range(&format!("{outer} + 1"), &size, 1, 0),
            (7 | 8, Some(outer)) if is_square && self.rng.one_in(2) => range("0", outer, 0, 1),
            (7 | 8, Some(outer)) if is_square => range("0", &format!("{outer} + 1"), 0, 0),
            (7, Some(outer)) => range("0", &format!("Math.Min({outer}, {size})"), 0, 0),
            _ => range("0", &size, 0, 0),
        }
    }

    fn parallel_for(&mut self, inside: Body) {
        let (index, Range { from, to, slack }) = (INDICES[self.depth()], self.range(self.depth()));
        let body = |nest: &mut Self| {
            nest.enter_function();
            nest.scope.loops.push(slack);
            inside(nest);
        };
        if self.rng.one_in(10) {
            let name = self.fresh("Body");
            self.braces(format!("void {name}(int {index})"), "", body);
            return self.line(format!("Parallel.For({from}, {to}, {name});"));
        }
        self.braces(format!("Parallel.For({from}, {to}, {index} =>"), ");", body);
    }

    /// A loop whose own counter starts far from 0, perhaps near an end of `int`, or is wider than the index.
    fn shifted_loop(&mut self, body: Body) {
        let (level, counter) = (self.depth(), self.fresh("t"));
        let (is_parallel, Range { from, to, slack }) = (self.levels[level].is_parallel, self.range(level));
        let (ty, origin) =
            self.rng.pick(&[("int", "origin"), ("int", "origin"), ("long", "0L"), ("long", "2L * origin")]);
        let [from, to] = [from, to].map(|bound| format!("{bound} + {origin}"));
        let (head, tail) = match is_parallel {
            true => (format!("Parallel.For({from}, {to}, {counter} =>"), ");"),
            false => (format!("for ({ty} {counter} = {from}; {counter} < {to}; {counter}++)"), ""),
        };
        self.braces(head, tail, |nest| {
            nest.line(format!("int {} = (int)({counter} - {origin});", INDICES[level]));
            nest.scope.can_break = true;
            if is_parallel {
                nest.enter_function();
            }
            nest.scope.loops.push(slack);
            body(nest);
        });
    }

    /// A loop over chunks that were cut by hand, and one inside each.
    fn chunked_loop(&mut self, body: Body) {
        let (level, chunk, size) = (self.depth(), self.fresh("t"), self.rng.pick(&["4", "16", "step"]));
        let (is_parallel, Range { from, to, slack }) = (self.levels[level].is_parallel, self.range(level));
        let (index, count) = (INDICES[level], format!("({to} - ({from}) + {size} - 1) / {size}"));
        let (head, tail) = match is_parallel {
            true => (format!("Parallel.For(0, {count}, {chunk} =>"), ");"),
            false => (format!("for (int {chunk} = 0; {chunk} < {count}; {chunk}++)"), ""),
        };
        self.braces(head, tail, |nest| {
            if is_parallel {
                nest.enter_function();
            }
            let start = format!("{from} + {chunk} * {size}");
            let head = format!("for (int {index} = {start}; {index} < Math.Min({start} + {size}, {to}); {index}++)");
            nest.braces(head, "", |nest| nest.loop_body(slack, body));
        });
    }

    fn parallel_2d(&mut self, body: Body) {
        let level = self.depth();
        let (outer, inner) = (self.range(level), self.range(level + 1));
        let mut axes = [(&outer, INDICES[level]), (&inner, INDICES[level + 1])];
        if self.rng.one_in(2) {
            axes.reverse();
        }
        // The first range is that of the lambda's second parameter.
        let [(x, second), (y, first)] = axes;
        let head = format!("Parallel2D.For({}, {}, {}, {}, ({first}, {second}) =>", x.from, x.to, y.from, y.to);
        self.braces(head, ");", |nest| {
            nest.enter_function();
            nest.scope.loops.extend([outer.slack, inner.slack]);
            body(nest);
        });
    }

    /// Two levels as one loop, whose index is taken apart with `/` and `%`.
    fn flat_loop(&mut self, body: Body) {
        let (level, flat) = (self.depth(), self.fresh("t"));
        let [rows, columns] = [level, level + 1].map(|level| SIZES[self.levels[level].size]);
        let is_parallel = self.levels[level].is_parallel;
        let (head, tail) = match is_parallel {
            true => (format!("Parallel.For(0, {rows} * {columns}, {flat} =>"), ");"),
            false => (format!("for (int {flat} = 0; {flat} < {rows} * {columns}; {flat}++)"), ""),
        };
        self.braces(head, tail, |nest| {
            let (row, column) = (INDICES[level], INDICES[level + 1]);
            let remainder = nest.rng.pick(&[format!("{flat} % {columns}"), format!("{flat} - {row} * {columns}")]);
            nest.line(format!("int {row} = {flat} / {columns}, {column} = {remainder};"));
            if is_parallel {
                nest.enter_function();
            }
            // A `break` here would leave both levels, of which the outer may have to be independent.
            nest.scope.can_break = !is_parallel && nest.independent.is_none();
            for (position, operand) in nest.operands.iter().enumerate() {
                let levels = operand.dimensions.iter().map(|dimension| dimension.level);
                if let (Some(data), Layout::RowMajor, true) =
                    (operand.data(), operand.layout, levels.eq([level, level + 1]))
                {
                    let (subscripts, text) = (vec![row.into(), column.into()], format!("{data}[{flat}]"));
                    nest.scope.shortcuts.push(Shortcut { operand: position, subscripts, text });
                }
            }
            nest.scope.loops.extend([Slack::default(); 2]);
            body(nest);
        });
    }

    fn plain_loop(&mut self, body: Body) {
        let (level, index) = (self.depth(), INDICES[self.depth()]);
        let (outer_shortcuts, rows) = (self.scope.shortcuts.len(), self.hoist_rows());
        let whole_row = self.rng.pick_any(&rows).filter(|_| self.levels[level].bounds.is_none());
        match (self.rng.below(10), whole_row) {
            (0..=2, Some(row)) => self.for_each(row, body),
            (3, Some(row)) => {
                let head = format!("for (int {index} = 0; {index} < {}.Length; {index}++)", row.text);
                self.braces(head, "", |nest| nest.loop_body(Slack::default(), body));
            }
            (4, _) if self.rng.one_in(3) => self.braces("", "", |nest| {
                let Range { from, to, slack } = nest.range(level);
                nest.line(format!("int {index} = {from} - 1;"));
                nest.braces(format!("while (++{index} < {to})"), "", |nest| nest.loop_body(slack, body));
            }),
            _ => self.for_loop(body),
        }
        self.scope.shortcuts.truncate(outer_shortcuts);
    }

    fn loop_body(&mut self, slack: Slack, body: Body) {
        self.scope.loops.push(slack);
        self.scope.can_break = true;
        body(self);
    }

    /// The subscripts of an operand that the next loop walks along, with that loop's dimension.
    fn walk(&self, operand: usize) -> Option<(Vec<String>, usize)> {
        let dimensions = &self.operands[operand].dimensions;
        let position = dimensions.iter().position(|dimension| dimension.level == self.depth())?;
        let subscripts = dimensions.iter().map(|dimension| INDICES[dimension.level].into()).collect();
        dimensions.iter().all(|dimension| dimension.level <= self.depth()).then_some((subscripts, position))
    }

    /// Puts some of the rows that the next loop walks along in variables.
    fn hoist_rows(&mut self) -> Vec<Shortcut> {
        let mut rows = Vec::new();
        for operand in 0..self.operands.len() {
            let Some((mut subscripts, position)) = self.walk(operand) else { continue };
            subscripts.pop();
            let row = self.operands[operand].row(&subscripts);
            if let Some(row) = row.filter(|_| position == subscripts.len() && !self.rng.one_in(4)) {
                let text = self.fresh("row");
                self.line(format!("var {text} = {row};"));
                rows.push(Shortcut { operand, subscripts, text });
            }
        }
        self.scope.shortcuts.extend(rows.clone());
        rows
    }

    fn for_each(&mut self, row: Shortcut, body: Body) {
        let (index, item, operand) = (INDICES[self.depth()], self.fresh("item"), self.operands[row.operand].clone());
        let is_ref = operand.is_output && operand.spelling == Spelling::Span;
        self.braces("", "", |nest| {
            nest.line(format!("int {index} = -1;"));
            nest.braces(
                format!("foreach ({}var {item} in {})", if is_ref { "ref " } else { "" }, row.text),
                "",
                |nest| {
                    nest.line(format!("{index}++;"));
                    if is_ref || !operand.is_output {
                        let subscripts = [row.subscripts, vec![index.into()]].concat();
                        nest.scope.shortcuts.push(Shortcut { operand: row.operand, subscripts, text: item });
                    }
                    nest.loop_body(Slack::default(), body);
                },
            );
        });
    }

    fn for_loop(&mut self, body: Body) {
        let (index, Range { from, to, slack }) = (INDICES[self.depth()], self.range(self.depth()));
        let (is_downward, step) = match self.may_stray() {
            true => (self.rng.one_in(7), self.rng.pick(&["1", "1", "1", "1", "1", "1", "1", "2", "3", "step"])),
            false => (false, "1"),
        };
        let (first, test, sign) = match (is_downward, self.rng.below(8)) {
            (true, _) => (format!("{to} - 1"), format!("{index} >= {from}"), '-'),
            (_, 0) if !self.is_textbook() => (from, format!("{index} <= {to} - 1"), '+'),
            (_, 1) if from == "0" && step == "1" && SIZES.contains(&&*to) => (from, format!("{index} != {to}"), '+'),
            _ => (from, format!("{index} < {to}"), '+'),
        };
        let mut starts = format!("{index} = {first}");
        let mut advances = if step == "1" { format!("{index}{sign}{sign}") } else { format!("{index} {sign}= {step}") };
        let mut running_offsets = Vec::new();
        for operand in 0..self.operands.len() {
            let (Some((subscripts, position)), Some(data)) = (self.walk(operand), self.operands[operand].data()) else {
                continue;
            };
            if self.rng.one_in(5) {
                let (offset, operand_data) = (self.fresh("at"), &self.operands[operand]);
                starts += &format!(", {offset} = {}", operand_data.position(&subscripts));
                advances += &format!(", {offset} {sign}= {step} * {}", operand_data.stride(position));
                running_offsets.push(Shortcut { operand, subscripts, text: format!("{data}[{offset}]") });
            }
        }
        self.braces(format!("for (int {starts}; {test}; {advances})"), "", |nest| {
            nest.scope.shortcuts.extend(running_offsets);
            nest.loop_body(slack, body);
        });
    }
}
