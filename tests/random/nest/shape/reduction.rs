//! The ways in which a loop takes in its terms.

use super::{INDICES, Nest};

/// C# for the variables, one step, and the result. `$s`, `$t` and `$u` are the variables, `$v` is the term, `$if` a test
/// of it or of the index `$k`, `$T` the type, `$wide` a wider one, `$0` any start, `$c` a constant, and `$<` a comparison.
pub type Recipe = [&'static str; 3];

pub const MAXIMUM: Recipe = ["$T $s = $0;", "$s = Math.Max($s, $v);", "$s"];
pub const SUM: Recipe = ["$T $s = $0;", "$s += $v;", "$s"];
const FOR_ANY_TYPE: &[Recipe] = &[
    ["$T $s = $0;", "$s -= $v;", "$s"],
    ["$T $s = $0;", "$s = $v - $s;", "$s"],
    ["$T $s = $0;", "$s = $s * $c + $v;", "$s"],
    ["$T $s = $T.MaxValue;", "$s = Math.Min($v, $s);", "$s"],
    ["$T $s = $0;", "if ($v $< $s) $s = $v;", "$s"],
    ["$T $s = $0;", "$s = $s $< $v ? $s : $v;", "$s"],
    ["$T $s = $0;", "if (!($v $< $s)) $s = $v;", "$s"],
    ["$T $s = $0; int $t = -1;", "if ($v $< $s) { $s = $v; $t = $k; }", "($s + $t)"],
    ["$T $s = $T.MaxValue; int $t = 0;", "if ($v < $s) { $t = $k; $s = $v; }", "($T)$t"],
    ["$T $s = $T.MinValue; int $t = 0;", "if ($v >= $s) ($s, $t) = ($v, $k);", "($T)$t"],
    ["$T $s = 0; int $t = -1;", "if ($t < 0 || $v $< $s) { $s = $v; $t = $k; }", "($T)$t"],
    ["$T $s = $0; int $t = -1;", "if ($if && $v $< $s) { $s = $v; $t = -$k; }", "($T)$t"],
    ["$T $s = $0, $u = $0;", "if ($v < $s) $s = $v; else if ($v > $u) $u = $v;", "($u - $s)"],
    ["$T $s = $0, $u = $0;", "$s = Math.Min($s, $v); $u = Math.Max($u, $v);", "($u - $s)"],
    ["$T $s = $0, $u = $0;", "if ($v > $s) { $u = $s; $s = $v; } else if ($v > $u) $u = $v;", "$u"],
    ["$T $s = 0, $u = 0;", "$s += $v; $u += $v * $v;", "($u - $s * $s)"],
    ["$T $s = 0, $u = 0;", "$s += $v; $u += $s;", "$u"],
    ["$T $s = 0, $u = $0;", "$s += $v * $u; $u = $v;", "$s"],
    ["$T $s = $0;", "if ($if) $s += $v;", "$s"],
    ["$T $s = $0;", "if ($if) $s += $v; else $s -= $c;", "$s"],
    ["$T $s = $0;", "$s += $if ? $v : 0;", "$s"],
    ["$T $s = $0;", "if ($if) continue; $s += $v;", "$s"],
    ["$T $s = $0;", "if ($s < 1) $s += $v;", "$s"],
    ["$T $s = $0;", "$s = $v;", "$s"],
    ["$T $s = 0; int $t = 1;", "if ($if) { $s += $v; $t++; }", "($s * $t)"],
    ["int $t = 0;", "if ($v $< $c) $t++;", "($T)$t"],
    ["int $t = -1;", "if ($v $< $c) $t = $k;", "($T)$t"],
    ["int $t = -1;", "if ($t < 0 && $v $< $c) $t = $k;", "($T)$t"],
    ["bool $t = false;", "$t |= $v > 90 * $c;", "($t ? $c : 0)"],
    ["bool $t = true;", "if ($v == 0) $t = !$t;", "($t ? $c : 0)"],
    ["short $t = 1;", "$t += (short)($v $< $c ? 999 : $k);", "($T)$t"],
    ["$wide $s = $0;", "$s += $v;", "($T)$s"],
    ["Sample $t = default;", "$t.Level += (float)($v); $t.Count += $k;", "($T)($t.Level + $t.Count)"],
    ["$T $s = $0;", "$s += $v; if ($s > 90 * $c) break;", "$s"],
    ["$T $s = $0;", "if ($k > 19 && $if) break; $s += $v;", "$s"],
];
const FOR_ANY_ORDER: &[Recipe] = &[
    SUM,
    SUM,
    ["$T $s = -0f;", "$s += $v;", "$s"],
    ["$T $s = $0;", "$s -= $v;", "$s"],
    ["$T $s = $0;", "$s = $v - $s;", "$s"],
    ["$T $s = $0;", "$s = $s + $v + 1;", "$s"],
    ["$T $s = $0;", "if ($if) $s += $v;", "$s"],
    ["$T $s = $0;", "if ($s < 1) $s += $v;", "$s"],
    ["$T $s = 0, $u = 0;", "$s += $v; $u = Math.Max($u, $s);", "($u + $s)"],
    ["$T $s = 0, $u = $0; int $t = 0;", "$s += $v; $u += Math.Abs($v); if ($if) $t++;", "($s - $u + $t)"],
];
const FOR_FLOATS: &[Recipe] = &[
    ["$T $s = 0, $u = 0;", "{ $T term = $v - $u, sum = $s + term; $u = sum - $s - term; $s = sum; }", "$s"],
    ["$T $s = 0; int $t = 0;", "$t++; $s += ($v - $s) / $t;", "$s"],
    ["$T $s = 1;", "$s *= 1 + $v * $c;", "$s"],
    ["$T $s = -0f;", "$s += $v;", "$s"],
    ["$T $s = $T.NaN;", "$s = $T.MaxNumber($s, $v);", "$s"],
    ["$T $s = $0;", "$s = $T.MinMagnitude($s, $v);", "$s"],
    ["$T $s = 0;", "$s = Math.Max($s, Math.Abs($v));", "$s"],
    ["$T $s = $0;", "$s = $T.FusedMultiplyAdd($v, $c, $s);", "$s"],
];
const FOR_INTEGERS: &[Recipe] = &[
    ["int $s = $0;", "$s ^= $v;", "$s"],
    ["int $s = $0;", "$s |= 1 << $v;", "$s"],
    ["int $s = -1;", "$s &= ~(1 << $v);", "$s"],
    ["int $s = 1;", "$s *= $v | 1;", "$s"],
    ["uint $s = 5;", "$s = Math.Max($s, (uint)($v));", "(int)$s"],
    ["long $s = $0;", "$s = Math.Min($s, (long)($v) << 20 | (uint)$k);", "(int)$s"],
];

pub struct Reduction {
    /// With only the term, its test and the index left to fill in.
    step: String,
    pub result: String,
}

impl Nest {
    /// Declares its variables.
    pub(super) fn begin_reduction(&mut self, usual: Recipe) -> Reduction {
        let own = if self.number == "int" { FOR_INTEGERS } else { FOR_FLOATS };
        let recipe = match self.reassociates {
            true => self.rng.pick(FOR_ANY_ORDER),
            false if self.is_textbook() || self.rng.one_in(3) => usual,
            false => self.rng.pick(&[FOR_ANY_TYPE, own].concat()),
        };
        let index = format!("({}){}", self.number, INDICES[self.depth() - 1]);
        let words = [
            ("$s", self.fresh("s")),
            ("$t", self.fresh("t")),
            ("$u", self.fresh("u")),
            ("$T", self.number.into()),
            ("$wide", if self.number == "int" { "long" } else { "double" }.into()),
            ("$0", self.choose(&["0", "0", "1", "-1", &index]).into()),
            ("$c", self.constant().into()),
            ("$<", self.rng.pick(&["<", ">", "<=", ">="]).into()),
        ];
        let [variables, step, result] =
            recipe.map(|text| words.iter().fold(text.to_owned(), |text, (word, value)| text.replace(word, value)));
        self.line(variables);
        Reduction { step, result }
    }

    /// The term is computed once, or wherever it is used. `other` is another number that a test may look at.
    pub(super) fn reduce(&mut self, reduction: &Reduction, term: &str, other: &str) {
        let term = if self.rng.one_in(2) { self.define(term) } else { format!("({term})") };
        let index = INDICES[self.depth() - 1];
        let tests =
            [format!("{term} > 0"), format!("{other} > 0"), format!("{index} != i"), format!("{index} % 3 != 1")];
        let test = self.rng.pick(&tests);
        self.statement(reduction.step.replace("$if", &test).replace("$v", &term).replace("$k", index));
    }
}
