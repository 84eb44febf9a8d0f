//! Writes values as C# again, with the author's names. It gives up on what would not read well.

use crate::analysis::{LoopId, Loops};
use crate::ir::{Binary, Compare, Function, Module, Op, Value, eval};
use crate::types::{Field, Ty, authors_name};
use indexmap::IndexMap;

const MAX_DEPTH: u32 = 10;
const MAX_LENGTH: usize = 48;

#[derive(Clone, Copy)]
pub struct Source<'a> {
    module: &'a Module<'a>,
    func: &'a Function,
    /// Whether the code is a test of our own making, whose locals mean nothing to the author.
    is_ours: bool,
    /// A name that means something else where the text will stand.
    hidden: Option<&'a str>,
    depth: u32,
}

/// Terms with their factors, and a constant.
#[derive(Default)]
struct Linear(IndexMap<String, i128>, i128);

impl<'a> Source<'a> {
    pub fn new(module: &'a Module<'a>, func: &'a Function) -> Source<'a> {
        Source { module, func, is_ours: false, hidden: None, depth: 0 }
    }

    /// For conditions on sizes. It takes no loop to be empty, and so leaves out what keeps a count from being negative.
    pub fn of_test(module: &'a Module<'a>, func: &'a Function) -> Source<'a> {
        Source { is_ours: true, ..Source::new(module, func) }
    }

    pub fn value(self, value: Value) -> Option<String> {
        self.sum(&[(value, 1)], 0)
    }

    /// The number of indices from one up to another.
    pub fn size(self, [from, to]: [Value; 2]) -> Option<String> {
        self.sum(&[(to, 1), (from, -1)], 0)
    }

    /// A loop's number of iterations, give or take the rounding of a division by its step.
    pub fn trips(self, loops: &Loops, id: LoopId) -> Option<String> {
        let counter = loops.tested_counter(id)?;
        if let Some(trips) = counter.trips(self.func) {
            return Some(trips.to_string());
        }
        let sign = if counter.goes_up(self.func) { 1 } else { -1 };
        let signed = |sum: &crate::analysis::Sum, sign: i128| {
            let added = sum.added.iter().map(|&value| (value, sign));
            added.chain(sum.subtracted.iter().map(|&value| (value, -sign))).collect::<Vec<_>>()
        };
        let ends = [(counter.bound, sign), (counter.induction.start?, -sign)];
        // The start is often named after the counter.
        let before = Source { hidden: self.func[counter.induction.param].name.as_deref(), ..self };
        let distance =
            before.sum(&[&ends[..], &signed(&counter.offset, -sign)].concat(), counter.includes_bound().into())?;
        let step = self.sum(&signed(&counter.induction.step, sign), 0)?;
        Some(if step == "1" { distance } else { format!("{} / {}", enclosed(&distance), enclosed(&step)) })
    }

    /// What an address points to: `a[i - 1]`, or `points[i].X`.
    pub fn place(self, address: Value) -> Option<String> {
        let (data, inner) = (&self.func[address], self.deeper()?);
        match (&data.op, &data.args[..]) {
            (Op::Index, &[base, index]) => {
                let index = inner.subscripts(index).unwrap_or("...".into());
                Some(format!("{}[{index}]", inner.value(base)?))
            }
            (&Op::FieldAddress(field), &[base]) => {
                let is_object = self.module.types.class_of_image(field.owner).is_some();
                Some(self.member(if is_object { inner.value(base) } else { inner.place(base) }, field))
            }
            (Op::Convert, &[pointer]) => inner.place(pointer),
            (Op::Extract(0), &[array]) if self.module.types.as_array(self.func[array].ty).is_some() => {
                Some(format!("{}[0]", inner.value(array)?))
            }
            _ => data.name.as_deref().map(Into::into),
        }
    }

    fn subscripts(self, index: Value) -> Option<String> {
        let data = &self.func[index];
        let subscripts = if data.op == Op::Subscripts { &data.args[..] } else { &[index] };
        Some(subscripts.iter().step_by(2).map(|&each| self.value(each)).collect::<Option<Vec<_>>>()?.join(", "))
    }

    fn deeper(self) -> Option<Source<'a>> {
        (self.depth < MAX_DEPTH).then_some(Source { depth: self.depth + 1, ..self })
    }

    fn name(self, value: Value) -> Option<String> {
        let data = &self.func[value];
        let name = data.name.as_deref().filter(|_| !self.is_ours || data.op == Op::Param)?;
        (Some(name) != self.hidden).then(|| if name == "self" { "this" } else { name }.into())
    }

    fn integer(self, value: Value) -> Option<i128> {
        let ty = self.func[value].ty;
        self.func.bits(value).filter(|_| ty.is_integer()).map(|bits| eval::to_integer(ty, bits))
    }

    fn sum(self, terms: &[(Value, i128)], constant: i128) -> Option<String> {
        let mut sum = Linear(IndexMap::new(), constant);
        terms.iter().try_for_each(|&(value, factor)| self.add(&mut sum, value, factor))?;
        Some(sum.to_string()).filter(|text| text.len() <= MAX_LENGTH)
    }

    fn add(self, sum: &mut Linear, value: Value, factor: i128) -> Option<()> {
        let (data, inner) = (&self.func[value], self.deeper()?);
        match (&data.op, &data.args[..]) {
            // An unsigned -1 is as a rule a subtraction.
            (&Op::Const(bits), _) if data.ty.is_integer() => {
                let ty = if data.ty == Ty::U32 { Ty::I32 } else { data.ty };
                sum.1 = sum.1.checked_add(factor.checked_mul(eval::to_integer(ty, eval::normalize(ty, bits)))?)?
            }
            _ if let Some(name) = self.name(value) => *sum.0.entry(name).or_default() += factor,
            (Op::Convert, &[operand]) => self.add(sum, operand, factor)?,
            (Op::Negate, &[operand]) => inner.add(sum, operand, -factor)?,
            (Op::Binary(op @ (Binary::Add | Binary::AddExact | Binary::Sub)), &[left, right]) => {
                inner.add(sum, left, factor)?;
                inner.add(sum, right, if *op == Binary::Sub { -factor } else { factor })?;
            }
            (Op::Binary(Binary::Mul | Binary::MulExact), &[operand, scale] | &[scale, operand])
                if let Some(scale) = self.integer(scale) =>
            {
                inner.add(sum, operand, factor.checked_mul(scale)?)?
            }
            (Op::Binary(Binary::Max), &[floor, count]) if self.is_ours && self.integer(floor).is_some() => {
                inner.add(sum, count, factor)?
            }
            (Op::Binary(Binary::Max), &[count, _]) if self.is_ours => inner.add(sum, count, factor)?,
            (Op::Select, &[_, count, none]) if self.is_ours && self.integer(none) == Some(0) => {
                inner.add(sum, count, factor)?
            }
            _ => *sum.0.entry(inner.term(value)?).or_default() += factor,
        }
        Some(())
    }

    fn term(self, value: Value) -> Option<String> {
        let (data, types) = (&self.func[value], self.module.types);
        let operand = |value| self.value(value).map(|text| enclosed(&text));
        match (&data.op, &data.args[..]) {
            (Op::Load(_), &[address, ..]) => self.place(address),
            (&Op::Extract(index), &[whole]) => Some(match (types.as_array(self.func[whole].ty), index) {
                (Some(_), 0) => self.value(whole)?,
                (Some((_, 1)), _) => format!("{}.Length", self.value(whole)?),
                (Some(_), _) => format!("{}.GetLength({})", self.value(whole)?, index - 1),
                (None, _) => self.member(self.value(whole), Field { owner: self.func[whole].ty, index }),
            }),
            (Op::Binary(op @ (Binary::Min | Binary::Max)), &[left, right]) => {
                Some(format!("Math.{op:?}({}, {})", self.value(left)?, self.value(right)?))
            }
            (&Op::Binary(op), &[left, right]) => {
                let is_product =
                    |value: Value| matches!(self.func[value].op, Op::Binary(Binary::Mul | Binary::MulExact));
                let left = self
                    .value(left)
                    .filter(|text| is_product(left) && !text.contains(['+', '-']))
                    .or_else(|| operand(left));
                let text = format!("{} {} {}", left?, symbol(op)?, operand(right)?);
                Some(if matches!(symbol(op)?, "*" | "/" | "%") { text } else { format!("({text})") })
            }
            _ => None,
        }
    }

    fn member(self, owner: Option<String>, field: Field) -> String {
        let types = self.module.types;
        let is_span = types.is(field.owner, "System.Span`1") || types.is(field.owner, "System.ReadOnlySpan`1");
        let field = types.field(field);
        match (owner.filter(|owner| owner != "this"), authors_name(&field.name)) {
            (Some(span), "_length") if is_span => format!("{span}.Length"),
            (Some(span), _) if is_span => span,
            (Some(owner), name) => format!("{owner}.{name}"),
            (None, name) => name.into(),
        }
    }
}

impl std::fmt::Display for Linear {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let term = |(text, &factor): (&String, &i128)| match factor.abs() {
            1 => (factor, text.clone()),
            scale if text.contains(['/', '%']) => (factor, format!("{scale} * ({text})")),
            scale => (factor, format!("{scale} * {text}")),
        };
        let mut terms: Vec<_> = self.0.iter().map(term).chain([(self.1, self.1.abs().to_string())]).collect();
        terms.retain(|&(factor, _)| factor != 0);
        terms.sort_by_key(|&(factor, _)| factor < 0);
        let Some(((first, text), rest)) = terms.split_first() else { return f.write_str("0") };
        write!(f, "{}{text}", if *first < 0 { "-" } else { "" })?;
        rest.iter().try_for_each(|(factor, text)| write!(f, " {} {text}", if *factor < 0 { '-' } else { '+' }))
    }
}

/// In parentheses, if it has an operator that is not in brackets already.
pub fn enclosed(text: &str) -> String {
    let mut depth = 0;
    let is_open = text.chars().any(|c| {
        depth += i32::from("([".contains(c)) - i32::from(")]".contains(c));
        depth == 0 && c == ' '
    });
    if is_open { format!("({text})") } else { text.into() }
}

fn symbol(op: Binary) -> Option<&'static str> {
    Some(match op {
        Binary::Mul | Binary::MulExact => "*",
        Binary::Div => "/",
        Binary::Rem => "%",
        Binary::And => "&",
        Binary::Or => "|",
        Binary::Xor => "^",
        Binary::Shl => "<<",
        Binary::Shr => ">>",
        _ => return None,
    })
}

pub fn comparison(op: Compare) -> &'static str {
    ["==", "!=", "<", "<=", ">", ">="][op as usize]
}
