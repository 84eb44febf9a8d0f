//! Types from the names that attributes hold, such as ``N.Outer+Box`1[[System.Single, System.Runtime]]``.

use super::{Def, Ty, Types};
use crate::metadata::{AssemblyId, Token};

const MAX_DEPTH: u32 = 16;

impl Types<'_> {
    /// None if the name is malformed or its type cannot be loaded.
    pub fn parse_name(&self, from: AssemblyId, name: &str) -> Option<Ty> {
        self.parse_qualified(from, name, 0)
    }

    fn parse_qualified(&self, from: AssemblyId, text: &str, depth: u32) -> Option<Ty> {
        if depth > MAX_DEPTH {
            return None;
        }
        let parts = split_outside_brackets(text, ',');
        let (path, suffixes) = parts[0].split_at(parts[0].find('[').unwrap_or(parts[0].len()));
        let def = match parts.get(1) {
            Some(assembly) => self.parse_definition(self.loader.find(assembly).ok()?, path)?,
            None => self.parse_definition(from, path).or_else(|| self.parse_definition(self.core, path))?,
        };

        let (mut arguments, mut ranks) = (Vec::new(), Vec::new());
        for suffix in split_outside_brackets(suffixes, ']').into_iter().filter(|part| !part.is_empty()) {
            let inside = suffix.strip_prefix('[')?;
            if inside.chars().all(|c| c == ',') {
                ranks.push(inside.len() as u32 + 1);
                continue;
            }
            for argument in split_outside_brackets(inside, ',') {
                let bare = argument.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(argument);
                arguments.push(self.parse_qualified(from, bare, depth + 1)?);
            }
        }
        let arity = |name: &str| name.rsplit_once('`').and_then(|(_, count)| count.parse::<u16>().ok()).unwrap_or(0);
        if path.split('+').map(|name| usize::from(arity(name))).sum::<usize>() != arguments.len()
            || ranks.len() > MAX_DEPTH as usize
        {
            return None;
        }
        Some(ranks.into_iter().fold(self.named(def, &arguments).ok()?, |element, rank| self.array(element, rank)))
    }

    /// From a name with no type arguments and no assembly.
    pub fn parse_definition(&self, assembly: AssemblyId, path: &str) -> Option<Def> {
        let mut names = path.split('+');
        let outermost = names.next()?;
        let (namespace, name) = outermost.rsplit_once('.').unwrap_or(("", outermost));
        names.try_fold(self.find_type(assembly, namespace, name).ok()?, |outer, name| {
            Some(Def::new(outer.assembly, Token::TYPE_DEF, self.assembly(outer).find_nested(outer.row(), name)?))
        })
    }
}

/// The trimmed pieces between separators. A closing bracket counts as outside the pair that it closes.
fn split_outside_brackets(text: &str, separator: char) -> Vec<&str> {
    let mut open = 0;
    let ends_piece = |c| {
        open += i32::from(c == '[') - i32::from(c == ']');
        open == 0 && c == separator
    };
    text.split(ends_piece).map(str::trim).collect()
}
