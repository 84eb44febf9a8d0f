//! A variable that is only ever combined with terms, by one associative and commutative operation.
//!
//! Its values form a *chain* through the body. That starts again from the operation's identity in each iteration, and in each
//! turn of an inner loop, so that the loop no longer carries it.

use super::partials::{Accumulator, Fold};
use super::variables::Variable;
use crate::analysis::{Users, can_regroup};
use crate::ir::{Binary, Block, Builder, Builtin, Edge, Exit, Function, Graph, Module, Op, Value, eval};
use crate::nest::Draft;
use crate::types::Ty;
use indexmap::IndexSet;

pub struct Chain<'a> {
    source: &'a Function,
    variable: Variable,
    op: Op,
    links: IndexSet<Value>,
}

impl<'a> Chain<'a> {
    /// `end` takes the variable's last value.
    pub fn find(module: &Module, source: &'a Function, end: Value, variable: Variable) -> Option<Chain<'a>> {
        let (users, mut links, mut next) = (Users::new(module, source), IndexSet::from([variable.before]), 0);
        while let Some(&link) = links.get_index(next) {
            next += 1;
            let is_tested = source.blocks.iter().any(|block| block.exit.value == Some(link));
            let is_other_end = |(user, position)| user == end && position != variable.position;
            (!is_tested && !users.of(link).flatten().any(is_other_end)).then_some(())?;
            links.extend(users.of(link).flatten().map(|(user, _)| user).filter(|&user| user != end));
            links.extend(users.passed_to(link));
        }
        let mut edges = source.blocks.iter().flat_map(|block| &block.exit.edges);
        let joins_links = |edge: &Edge| {
            source[edge.to]
                .params
                .iter()
                .zip(&edge.args)
                .all(|(param, arg)| !links.contains(param) || links.contains(arg))
        };
        let mut ops = IndexSet::new();
        for data in links.iter().map(|&link| &source[link]).filter(|data| data.op != Op::Param) {
            let are_links: Vec<_> = data.args.iter().map(|arg| links.contains(arg)).collect();
            match (&data.op, &are_links[..]) {
                (Op::Select, [false, true, true]) => {}
                (Op::Binary(Binary::Sub), [true, false]) => _ = ops.insert(Op::Binary(Binary::Add)),
                (op, [true, false] | [false, true]) if can_regroup(op, data.ty) || *op == Op::Binary(Binary::Mul) => {
                    ops.insert(op.clone());
                }
                _ => return None,
            }
        }
        let op = ops.pop().filter(|_| ops.is_empty() && links.contains(&variable.after) && edges.all(joins_links))?;
        Some(Chain { source, variable, op, links })
    }

    fn ty(&self) -> Ty {
        self.source[self.variable.before].ty
    }

    /// The loops' parameters from which the last value is sure to follow, since no other link is still needed there.
    fn restarts(&self) -> Vec<(Block, usize)> {
        let (func, graph) = (self.source, Graph::new(self.source));
        let restart = |header: Block| {
            let mut own = func[header].params.iter().enumerate().filter(|(_, param)| self.links.contains(*param));
            let (Some((position, _)), None) = (own.next(), own.next()) else { return None };
            let is_needed = |&link: &Value| super::is_live_in(func, link, vec![header]);
            (!self.links.iter().any(is_needed)).then_some((header, position))
        };
        graph.loops().into_iter().filter_map(|found| restart(found.header)).collect()
    }
}

impl Fold for Chain<'_> {
    fn identity(&self) -> Vec<(Ty, u64)> {
        let (ty, is_min) = (self.ty(), self.op == Op::Binary(Binary::Min) || self.op.builtin() == Some(Builtin::Min));
        let number = |value: f64| if ty.is_float() { eval::from_float(ty, value) } else { value as u64 };
        let bits = match self.op {
            Op::Binary(Binary::Add) => number(-0.0),
            Op::Binary(Binary::Mul) => number(1.0),
            Op::Binary(Binary::Or | Binary::Xor) => 0,
            Op::Binary(Binary::And) if ty == Ty::BOOL => 1,
            Op::Binary(Binary::And) => u64::MAX,
            _ if ty.is_float() => number(if is_min { f64::INFINITY } else { f64::NEG_INFINITY }),
            _ => (if is_min { eval::range(ty).1 } else { eval::range(ty).0 }) as u64,
        };
        vec![(ty, bits)]
    }

    fn merge(&self, b: &mut Builder, one: &[Value], other: &[Value]) -> Vec<Value> {
        vec![b.ins(self.op.clone(), &[one[0], other[0]], self.ty())]
    }

    fn rewrite(&self, parent: &mut Builder, draft: &mut Draft, accumulator: &Accumulator) {
        let (func, restarts) = (&mut draft.body, self.restarts());
        let b = &mut Builder::new(parent.module, func, Block::ENTRY, parent.loc);
        let identity = b.constant(self.ty(), self.identity()[0].1);
        let mut starts = vec![self.variable.before];
        starts.extend(restarts.iter().map(|&(header, position)| self.source[header].params[position]));
        starts.iter().for_each(|&start| b.func.replace(start, identity));
        for &link in self.links.iter().filter(|&&link| self.source[link].op == self.op) {
            if let Some(position) = self.source[link].args.iter().position(|arg| starts.contains(arg)) {
                b.func.replace(link, self.source[link].args[1 - position]);
            }
        }
        let add = |b: &mut Builder, value: Value| {
            if !starts.contains(&value) {
                accumulator.add(b, &[value]);
            }
        };
        for (header, position) in restarts {
            for from in b.func.block_ids() {
                for at in (0..b.func[from].exit.edges.len())
                    .filter(|&at| b.func[from].exit.edges[at].to == header)
                    .collect::<Vec<_>>()
                {
                    (b.block, b.loc) = (b.func.add_block(), b.func[from].exit.loc);
                    let edge = std::mem::replace(
                        &mut b.func.blocks[from.index()].exit.edges[at],
                        Edge { to: b.block, args: Vec::new() },
                    );
                    add(b, edge.args[position]);
                    b.func[b.block].exit = Exit::jump(header, edge.args, b.loc);
                }
            }
        }
        b.block = crate::opt::unify_returns(b.func).expect("the body ends");
        add(b, self.variable.after);
    }

    fn store_result(&self, b: &mut Builder, result: &[Value]) {
        let last = self.merge(b, &[self.variable.initial], result)[0];
        b.store(self.variable.address, last);
    }
}
