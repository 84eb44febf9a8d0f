//! How far a kernel's floating-point results may stray from .NET's.

/// The default allows nothing, and so gives .NET's bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FloatMode {
    /// A product and a sum may be rounded once.
    pub fuses: bool,
    /// The terms of a sum may be added in any order, provided that it is the same on every run.
    pub reassociates: bool,
    /// Division and math functions may be approximate, and a sum's order may differ from run to run.
    pub is_fast: bool,
}

impl FloatMode {
    /// Fast math includes the other two.
    pub fn new(fma: bool, reassociate: bool, fast_math: bool) -> FloatMode {
        FloatMode { fuses: fma || fast_math, reassociates: reassociate || fast_math, is_fast: fast_math }
    }

    /// From the flags of C#'s `FloatMode`.
    pub fn from_attribute(flags: u64) -> FloatMode {
        const FMA: u64 = 1;
        const FAST_MATH: u64 = 2;
        const REASSOCIATE: u64 = 4;
        FloatMode::new(flags & FMA != 0, flags & REASSOCIATE != 0, flags & FAST_MATH != 0)
    }
}

/// As it is written in C#.
impl std::fmt::Display for FloatMode {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match (self.fuses, self.reassociates) {
            _ if self.is_fast => "FloatMode.FastMath",
            (true, true) => "FloatMode.Fma | FloatMode.Reassociate",
            (true, false) => "FloatMode.Fma",
            (false, true) => "FloatMode.Reassociate",
            (false, false) => "FloatMode.Exact",
        })
    }
}
