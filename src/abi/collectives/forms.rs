//! A collective's launches as data. The manifest holds them for our runtime, and the export says the same in C++.

use serde::{Serialize, Serializer};

/// One way to run a collective. The first whose conditions hold is taken, and the last has none.
#[derive(Serialize, Default)]
#[serde(rename_all = "camelCase")]
pub struct Form {
    pub most_items: Option<u32>,
    pub most_k: Option<u32>,
    pub least_items_per_k: Option<u32>,
    pub buffers: Vec<Buffer>,
    pub steps: Vec<Step>,
}

#[derive(Serialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Length {
    /// The items, or their bound if the count is on the device.
    Count,
    /// The results of a top-k, which are no more than that.
    K,
}

/// A length in tiles, rounded up. There is at least one.
#[derive(Serialize, Clone, Copy)]
pub struct Tiles {
    pub of: Length,
    pub tile: u32,
    pub most: Option<u32>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Buffer {
    pub bytes: u32,
    pub bytes_per_tile: u32,
    #[serde(flatten)]
    pub tiles: Tiles,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Array {
    None,
    Items,
    Values,
    Results,
    ResultValues,
    Buffer(usize),
}

/// What a kernel takes after its `collective_step`.
#[derive(Serialize, Clone, PartialEq, Eq, Hash)]
pub struct Operand {
    #[serde(rename = "type")]
    pub ty: String,
    /// Also its member of `collective_arguments`.
    pub name: &'static str,
}

#[derive(Serialize, Clone)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub function: usize,
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    pub operands: Vec<Operand>,
    pub threads: u32,
    pub shared_bytes: u32,
    /// A block for each. Their length is the step's `count`.
    #[serde(flatten)]
    pub blocks: Tiles,
    /// `from`, `from_values`, `to`, `to_values` and `state`.
    pub arrays: [Array; 5],
    pub limit: Length,
    pub pass: u32,
}

impl Form {
    pub fn add(&mut self, buffer: Buffer) -> Array {
        self.buffers.push(buffer);
        Array::Buffer(self.buffers.len() - 1)
    }
}

impl Length {
    pub fn in_tiles(self, tile: u32) -> Tiles {
        Tiles { of: self, tile, most: None }
    }

    fn print(self) -> &'static str {
        match self {
            Length::Count => "run.count",
            Length::K => "run.k",
        }
    }
}

impl Tiles {
    pub fn at_most(self, most: u32) -> Tiles {
        Tiles { most: Some(most), ..self }
    }

    fn print(self) -> String {
        match self.most {
            Some(1) => "1".into(),
            Some(most) => format!("run.tiles({}, {}, {most})", self.of.print(), self.tile),
            None => format!("run.tiles({}, {})", self.of.print(), self.tile),
        }
    }
}

impl Array {
    /// Its number in the manifest, and its name in the export.
    fn spelling(self) -> (usize, String) {
        match self {
            Array::None => (0, "run.none".into()),
            Array::Items => (1, "run.items".into()),
            Array::Values => (2, "run.values".into()),
            Array::Results => (3, "run.results".into()),
            Array::ResultValues => (4, "run.result_values".into()),
            Array::Buffer(index) => (5 + index, format!("buffer{index}")),
        }
    }
}

impl Serialize for Array {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.spelling().0.serialize(serializer)
    }
}

impl Operand {
    /// As an export gets it.
    pub fn read(&self) -> String {
        format!("hyb::collective_value<{}>(arguments->{})", self.ty, self.name)
    }
}

impl Step {
    fn print(&self) -> String {
        let Step { name, threads, shared_bytes, pass, .. } = self;
        let (blocks, count, limit) = (self.blocks.print(), self.blocks.of.print(), self.limit.print());
        let arrays = self.arrays.map(|array| array.spelling().1).join(", ");
        let operands: String = self.operands.iter().map(|operand| ", ".to_owned() + &operand.read()).collect();
        format!(
            "run.queue<{name}>({blocks}, {threads}, {shared_bytes}, {{{arrays}}}, {count}, {limit}, {pass}{operands});"
        )
    }
}

/// The lines of C++ that choose a form and have a `hyb::collective_run` named `run` carry it out.
pub fn print(forms: &[Form]) -> Vec<String> {
    let mut lines = Vec::new();
    for form in forms {
        let conditions = [
            form.most_items.map(|most| format!("run.count <= {most}")),
            form.most_k.map(|most| format!("run.k <= {most}")),
            form.least_items_per_k.map(|least| format!("run.count / {least} >= run.k")),
        ];
        let condition = conditions.into_iter().flatten().collect::<Vec<_>>().join(" && ");
        let test = if condition.is_empty() { condition } else { format!("if ({condition}) ") };
        lines.push(format!("{}{test}{{", if lines.is_empty() { "" } else { "} else " }));
        for (index, Buffer { bytes, bytes_per_tile, tiles }) in form.buffers.iter().enumerate() {
            let fixed = if *bytes == 0 { String::new() } else { format!("{bytes} + ") };
            lines.push(format!(
                "    const auto buffer{index} = run.take({fixed}{bytes_per_tile}LL * {});",
                tiles.print()
            ));
        }
        lines.extend(form.steps.iter().map(|step| format!("    {}", step.print())));
    }
    lines.push("}".into());
    lines
}
