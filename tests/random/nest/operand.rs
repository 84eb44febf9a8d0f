//! The arrays that a nest works on, and the ways to spell an access to them. `nests.cs` builds them for each launch.

use crate::generator::types::Rng;

/// The kernel's sizes. The last is for a batch or a table, and stays small.
pub const SIZES: [&str; 4] = ["n", "m", "p", "g"];
pub const MAX_RANK: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Element {
    Number(&'static str),
    /// A struct's name, and its fields with their types.
    Struct(&'static str, &'static [(&'static str, &'static str)]),
}

pub const STRUCTS: [Element; 2] = [
    Element::Struct("Sample", &[("Level", "float"), ("Count", "int")]),
    Element::Struct("Pixel", &[("R", "byte"), ("G", "byte"), ("B", "byte")]),
];

impl Element {
    pub fn name(self) -> &'static str {
        let (Element::Number(name) | Element::Struct(name, _)) = self;
        name
    }
}

/// Where the elements lie. The same as `Layout` in `nests.cs`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    /// In one flat array, with strides that follow from the sizes.
    RowMajor,
    ColumnMajor,
    /// With an offset and strides from the host, except that the last dimension's is 1.
    PaddedRows,
    /// Likewise, but the first dimension's is 1.
    PaddedColumns,
    Strided,
    /// `T[]`, `T[,]` or `T[,,]`, of exactly the sizes.
    Rectangular,
    Jagged,
}

/// How a kernel reaches the elements of a flat array.
#[derive(Clone, Copy, PartialEq)]
pub enum Spelling {
    Subscript,
    Helper,
    Span,
    StructIndexer,
    ClassIndexer,
    Fields,
}

#[derive(Clone)]
pub struct Operand {
    pub name: String,
    pub element: Element,
    pub layout: Layout,
    pub spelling: Spelling,
    pub dimensions: Vec<Dimension>,
    /// The parallel loops, outermost first, whose own index is the only subscript ever used in their dimension.
    /// The host keeps their iterations' elements apart from what others write, which is what rules out races.
    pub owners: Vec<usize>,
    pub is_output: bool,
}

#[derive(Clone, Copy)]
pub struct Dimension {
    /// The level of the nest whose loop runs along it.
    pub level: usize,
    /// An index into `SIZES`.
    pub size: usize,
}

pub fn choose_form(rng: &mut Rng, rank: usize) -> (Layout, Spelling) {
    use {Layout::*, Spelling::*};
    let layout = rng.pick(&[
        RowMajor,
        RowMajor,
        ColumnMajor,
        PaddedRows,
        PaddedRows,
        PaddedColumns,
        Strided,
        Rectangular,
        Jagged,
    ]);
    match layout {
        Jagged if rank == 1 => (Rectangular, Subscript),
        Rectangular | Jagged => (layout, Subscript),
        RowMajor | PaddedRows if rng.one_in(4) => (layout, Span),
        Strided => (layout, rng.pick(&[Subscript, Subscript, StructIndexer, Fields])),
        PaddedRows => (layout, rng.pick(&[Subscript, Helper, ClassIndexer, Fields])),
        _ => (layout, rng.pick(&[Subscript, Subscript, Subscript, Helper])),
    }
}

impl Operand {
    pub fn rank(&self) -> usize {
        self.dimensions.len()
    }

    fn size(&self, dimension: usize) -> &'static str {
        SIZES[self.dimensions[dimension].size]
    }

    /// The class or struct of `nests.cs` that holds the array, its offset and its strides.
    fn holder(&self) -> Option<&'static str> {
        match self.spelling {
            Spelling::StructIndexer => Some("Grid"),
            Spelling::ClassIndexer | Spelling::Fields => Some("Matrix"),
            Spelling::Subscript | Spelling::Helper | Spelling::Span => None,
        }
    }

    fn has_run_time_strides(&self) -> bool {
        matches!(self.layout, Layout::PaddedRows | Layout::PaddedColumns | Layout::Strided)
    }

    /// As an entry point declares them.
    pub fn parameters(&self) -> Vec<String> {
        let (name, element, more) = (&self.name, self.element.name(), self.rank() - 1);
        let mut parameters = vec![match (self.holder(), self.layout) {
            (Some(holder), _) => format!("{holder}<{element}> {name}"),
            (_, Layout::Rectangular) => format!("{element}[{}] {name}", ",".repeat(more)),
            (_, Layout::Jagged) => format!("{element}[]{} {name}", "[]".repeat(more)),
            _ => format!("{element}[] {name}"),
        }];
        if self.holder().is_none() && self.has_run_time_strides() {
            parameters.push(format!("int {name}Offset"));
            parameters.extend((0..self.rank()).map(|dimension| format!("int {name}Stride{dimension}")));
        }
        parameters
    }

    /// The C# expression that tells the host about it.
    pub fn description(&self) -> String {
        let sizes: Vec<_> = self.dimensions.iter().map(|dimension| dimension.size).collect();
        let position = |&level: &usize| self.dimensions.iter().position(|dimension| dimension.level == level);
        let owners: Vec<_> =
            self.owners.iter().map(|level| position(level).expect("an owner has a dimension")).collect();
        let (element, holder) = (self.element.name(), self.holder().unwrap_or("None"));
        format!(
            "new Operand<{element}>(Layout.{:?}, Holder.{holder}, {sizes:?}, {owners:?}, {})",
            self.layout, self.is_output
        )
    }

    /// The flat array, if the kernel works out positions in it by itself.
    pub fn data(&self) -> Option<String> {
        match (self.layout, self.spelling) {
            (Layout::Rectangular | Layout::Jagged, _) => None,
            (_, Spelling::Subscript | Spelling::Helper) => Some(self.name.clone()),
            (_, Spelling::Fields) => Some(format!("{}.Data", self.name)),
            (_, Spelling::Span | Spelling::StructIndexer | Spelling::ClassIndexer) => None,
        }
    }

    /// `Offset` or one of the strides, as a parameter or as a field.
    fn member(&self, member: &str) -> String {
        format!("{}{}{member}", self.name, if self.holder().is_some() { "." } else { "" })
    }

    pub fn stride(&self, dimension: usize) -> String {
        let product = |dimensions: std::ops::Range<usize>| {
            let sizes: Vec<_> = dimensions.map(|dimension| self.size(dimension)).collect();
            if sizes.is_empty() { "1".into() } else { sizes.join(" * ") }
        };
        match self.layout {
            Layout::RowMajor => product(dimension + 1..self.rank()),
            Layout::ColumnMajor => product(0..dimension),
            Layout::PaddedRows if dimension + 1 == self.rank() => "1".into(),
            Layout::PaddedColumns if dimension == 0 => "1".into(),
            _ => self.member(&format!("Stride{dimension}")),
        }
    }

    /// The position in the flat array. Subscripts that are left off the end are 0.
    pub fn position(&self, subscripts: &[String]) -> String {
        if let (Layout::RowMajor, [plane, row, column]) = (self.layout, subscripts) {
            return format!("({plane} * {} + {row}) * {} + {column}", self.size(1), self.size(2));
        }
        let mut terms = Vec::from_iter(self.has_run_time_strides().then(|| self.member("Offset")));
        for (dimension, subscript) in subscripts.iter().enumerate() {
            let stride = self.stride(dimension);
            terms.push(if stride == "1" { subscript.clone() } else { format!("{subscript} * {stride}") });
        }
        if terms.is_empty() { "0".into() } else { terms.join(" + ") }
    }

    /// The array or span of the elements that differ only in their last subscript, where the spelling has one.
    pub fn row(&self, leading: &[String]) -> Option<String> {
        let (name, length) = (&self.name, self.size(self.rank() - 1));
        match (self.layout, self.spelling) {
            (_, Spelling::Span) if self.layout == Layout::RowMajor => {
                Some(format!("{name}.AsSpan({}, {length})", self.position(leading)))
            }
            (_, Spelling::Span) => {
                Some(format!("new Span<{}>({name}).Slice({}, {length})", self.element.name(), self.position(leading)))
            }
            (Layout::Jagged, _) => Some(format!("{name}[{}]", leading.join("]["))),
            (Layout::Rectangular, _) if leading.is_empty() => Some(name.clone()),
            _ => None,
        }
    }

    pub fn access(&self, subscripts: &[String]) -> String {
        let (last, leading) = subscripts.split_last().expect("an operand has a dimension");
        match (self.row(leading), self.data()) {
            (Some(row), _) => format!("{row}[{last}]"),
            (_, Some(data)) if self.spelling == Spelling::Helper => {
                format!("At({data}, {}, {last}, {})", self.position(leading), self.stride(leading.len()))
            }
            (_, Some(data)) => format!("{data}[{}]", self.position(subscripts)),
            _ => format!("{}[{}]", self.name, subscripts.join(", ")),
        }
    }
}
