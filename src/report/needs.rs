//! Puts the conditions on which a faster form runs in the author's terms.

use super::source::{Source, comparison};
use super::verdicts::list;
use crate::ir::{Binary, Compare, Function, Module, Op, Value};
use indexmap::IndexSet;

/// A greater number is a limit of the machine's, which the author would not recognise.
const MAX_TOLD_SIZE: u64 = 1 << 24;
/// For an array that has no name in the C#.
const UNNAMED: &str = "another array";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Need {
    /// Two arrays, which may also be the very same if that is allowed.
    Apart {
        names: [String; 2],
        may_coincide: bool,
    },
    /// `cols >= 16`.
    Size(String, Compare, u64),
    Other(String),
}

/// The code that tests some conditions.
pub struct Test<'a> {
    pub module: &'a Module<'a>,
    pub func: &'a Function,
}

impl Test<'_> {
    /// Names the arrays that must not overlap, and the sizes too if it `tells_sizes`. `other` stands for all the rest.
    pub fn needs(&self, condition: Value, tells_sizes: bool, other: &str) -> Vec<Need> {
        let told = |part| self.apart(part).map(|need| vec![need]).or_else(|| self.sizes(part).filter(|_| tells_sizes));
        let parts = self.operands(condition, Binary::And).into_iter();
        parts.flat_map(|part| told(part).unwrap_or_else(|| vec![Need::Other(other.into())])).collect()
    }

    /// The operands of a chain of one operator.
    fn operands(&self, value: Value, op: Binary) -> Vec<Value> {
        let (mut work, mut found) = (vec![value], Vec::new());
        while let Some(value) = work.pop() {
            match self.func[value].op == Op::Binary(op) {
                true => work.extend(self.func[value].args.iter().rev()),
                false => found.push(value),
            }
        }
        found
    }

    /// Two arrays are apart if one ends before the other starts, or the other way round.
    fn apart(&self, condition: Value) -> Option<Need> {
        let (func, options) = (self.func, self.operands(condition, Binary::Or));
        let is_pointer = |value: Value| self.module.types.pointee(func[value].ty).is_some();
        let started = |&option: &Value| {
            let start = &func[*func[option].args.get(1).filter(|_| func[option].op == Op::Compare(Compare::Le))?];
            let data = *start.args.first().filter(|&&data| start.op == Op::Convert && is_pointer(data))?;
            Some(Source::of_test(self.module, func).value(data).unwrap_or(UNNAMED.into()))
        };
        let mut names: [String; 2] = options.iter().filter_map(started).collect::<Vec<_>>().try_into().ok()?;
        names.sort();
        let is_equality = |&part: &Value| func[part].op == Op::Compare(Compare::Eq);
        let may_coincide = options.iter().any(|&option| self.operands(option, Binary::And).iter().all(is_equality));
        Some(Need::Apart { names, may_coincide })
    }

    fn sizes(&self, condition: Value) -> Option<Vec<Need>> {
        let (&Op::Compare(op), &[size, limit]) = (&self.func[condition].op, &self.func[condition].args[..]) else {
            return None;
        };
        let limit = self.func.bits(limit).filter(|&limit| limit <= MAX_TOLD_SIZE && self.func[size].ty.is_integer())?;
        // The least of some sizes is large enough if each is.
        let sizes = if op == Compare::Ge { self.operands(size, Binary::Min) } else { vec![size] };
        sizes
            .into_iter()
            .map(|size| Some(Need::Size(Source::of_test(self.module, self.func).value(size)?, op, limit)))
            .collect()
    }
}

/// `c does not overlap a or b, and cols >= 16`.
pub(super) fn describe(needs: &IndexSet<Need>) -> String {
    let mut clauses = Vec::new();
    for (partly, verb) in [(false, "does not overlap"), (true, "does not partly overlap")] {
        let is_implied =
            |names: &[String; 2]| partly && needs.contains(&Need::Apart { names: names.clone(), may_coincide: false });
        let pair = |need| match need {
            &Need::Apart { ref names, may_coincide } if may_coincide == partly && !is_implied(names) => Some(names),
            _ => None,
        };
        let mut pairs: Vec<_> = needs.iter().filter_map(pair).collect();
        let count = |pairs: &[&[String; 2]], name: &String| pairs.iter().filter(|pair| pair.contains(name)).count();
        while let Some(subject) = pairs.iter().copied().flatten().max_by_key(|name| count(&pairs, name)) {
            let others = pairs.extract_if(.., |pair| pair.contains(subject));
            let others = others.map(|[one, other]| if one == subject { other } else { one });
            let is_namesake = |other: &String| other == subject && subject != UNNAMED;
            let mut others: Vec<_> = others
                .map(|other| if is_namesake(other) { format!("another object's {other}") } else { other.clone() })
                .collect();
            others.sort();
            let subject = if subject == UNNAMED { "an array" } else { subject };
            clauses.push(format!("{subject} {verb} {}", list(&others, "or")));
        }
    }
    for need in needs {
        let Need::Size(size, op, limit) = need else { continue };
        let is_stronger =
            |other: &Need| matches!(other, Need::Size(same, Compare::Ge, higher) if same == size && higher > limit);
        if *op != Compare::Ge || !needs.iter().any(is_stronger) {
            clauses.push(format!("{size} {} {limit}", comparison(*op)));
        }
    }
    clauses
        .extend(needs.iter().filter_map(|need| if let Need::Other(text) = need { Some(text.clone()) } else { None }));
    list(&clauses, "and")
}
