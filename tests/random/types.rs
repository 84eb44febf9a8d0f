//! The C# types that random kernels use, and the seeded source of choices.

/// SplitMix64: the same seed gives the same kernel everywhere.
pub struct Rng(pub u64);

impl Rng {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        z ^ (z >> 31)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.bits() % bound as u64) as usize
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    pub fn pick_any<T: Clone>(&mut self, choices: &[T]) -> Option<T> {
        (!choices.is_empty()).then(|| self.pick(choices))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Bool,
    /// Narrower than `int`, to which C# promotes it.
    Small(&'static str),
    Signed(&'static str),
    Unsigned(&'static str),
    Float(&'static str),
    /// An index into the kernel's aggregates.
    Aggregate(usize),
}

pub const INT: Type = Type::Signed("int");
pub const LONG: Type = Type::Signed("long");

/// The common types are listed twice.
pub const PRIMITIVES: [Type; 18] = [
    Type::Bool,
    Type::Small("sbyte"),
    Type::Small("byte"),
    Type::Small("short"),
    Type::Small("ushort"),
    Type::Small("char"),
    INT,
    INT,
    LONG,
    LONG,
    Type::Signed("nint"),
    Type::Unsigned("uint"),
    Type::Unsigned("uint"),
    Type::Unsigned("ulong"),
    Type::Unsigned("nuint"),
    Type::Float("float"),
    Type::Float("float"),
    Type::Float("double"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Struct,
    Tuple,
    /// Never null. It has a subclass, whose name ends in `Sub`.
    Class,
}

#[derive(Clone)]
pub struct Aggregate {
    pub name: String,
    pub kind: Kind,
    pub fields: Vec<(String, Type)>,
}

/// A literal of a primitive type, for an `unchecked` context.
pub fn literal(rng: &mut Rng, ty: Type) -> String {
    const REALS: [&str; 14] =
        ["0", "-0.0", "1", "-1", "0.5", "2", "0.1", "-2.5", "3.7", "255.5", "1e10", "-3e38", "1e-40", "2147483648"];
    match ty {
        Type::Bool => rng.pick(&["true", "false"]).into(),
        Type::Float(name) if rng.one_in(16) => format!("{name}.{}", rng.pick(&["NaN", "NegativeInfinity", "MaxValue"])),
        Type::Float(name) => format!("({}{})", rng.pick(&REALS), &name[..1]),
        Type::Small(name) | Type::Signed(name) | Type::Unsigned(name) => {
            let value = match rng.below(5) {
                0 => (1i64 << rng.pick(&[5, 7, 8, 15, 16, 31, 32, 63])).wrapping_sub(rng.below(2) as i64),
                1 => rng.bits() as i64 >> rng.below(64),
                _ => rng.below(12) as i64 - 3,
            };
            if ty == INT { format!("({})", value as i32) } else { format!("({name})({value})") }
        }
        Type::Aggregate(_) => unreachable!("an aggregate has no literal"),
    }
}
