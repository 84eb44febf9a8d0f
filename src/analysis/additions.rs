//! Finds the arrays that a function does nothing with but add to, atomically.

use super::Users;
use crate::ir::{Function, Op, Value};

pub struct Addition {
    pub inst: Value,
    /// `None` for the first element.
    pub index: Option<Value>,
}

/// All the additions to an array or a `ref`, or why someone could see a partial sum.
pub fn additions_to(func: &Function, users: &Users, target: Value) -> Result<Vec<Addition>, &'static str> {
    let (mut additions, mut work) = (Vec::new(), vec![(target, None)]);
    while let Some((value, index)) = work.pop() {
        for user in users.of(value) {
            match user.map(|(user, operand)| (user, &func[user].op, operand)) {
                Some((_, Op::Extract(1..) | Op::Compare(_), _)) => {}
                Some((user, Op::Convert, _)) if func[user].ty.is_integer() => {}
                Some((user, Op::Extract(0), _)) => work.push((user, None)),
                Some((user, Op::Index, 0)) if index.is_none() && value != target => {
                    work.push((user, Some(func[user].args[1])))
                }
                Some((user, op, 0)) if op.is_atomic_addition() && users.of(user).next().is_some() => {
                    return Err("the result of one is used");
                }
                Some((user, op, 0)) if op.is_atomic_addition() => additions.push(Addition { inst: user, index }),
                _ => return Err("the kernel also uses the array in another way"),
            }
        }
    }
    Ok(additions)
}
