//! The attributes that steer the compiler. A class is known by its name, or by the `[Guid]` that Hybridizer gives it.

use super::{Def, Method, Types};
use crate::metadata::{Assembly, Attribute, Token, TypeScope};

const GUIDS: [(&str, &str); 12] = [
    ("EntryPoint", "25320F68-311E-43BA-B8E9-160D18A6E974"),
    ("HybNoInline", "30B4A486-60CB-42DB-98A0-A4233700E233"),
    ("HybridConstant", "6FD77541-3CF0-4BD0-ACD0-A7DC051AD9CE"),
    ("HybridizerIgnore", "3B81B49D-9BBC-41D0-B367-88ABDC405174"),
    ("IntrinsicConstant", "6F69FCF7-D388-4ED1-9C9C-458C2C2A67C3"),
    ("IntrinsicFunction", "6F292943-53BC-4456-8068-6D5CF8D97433"),
    ("IntrinsicInclude", "6409211D-61C5-4629-90BB-8BDB6E44694B"),
    ("IntrinsicIncludeCUDA", "4BE24B23-57BC-476C-8D1E-4389F7B68227"),
    ("IntrinsicIncludeOMP", "7DB811ED-A881-43D7-A77C-A6468FD2CB07"),
    ("IntrinsicType", "AFF70C75-30C4-4598-88D2-74CD3C212111"),
    ("Kernel", "DBDAF16B-754B-4F87-902F-A1449C6E729A"),
    ("LaunchBounds", "02B1D7F2-C269-46D1-BB96-46F15FCF0474"),
];

impl Types<'_> {
    pub fn attributes(&self, def: Def, class: &str) -> Vec<Attribute> {
        let assembly = self.assembly(def);
        let guid = GUIDS.iter().find(|(name, _)| *name == class).filter(|_| !assembly.is_framework);
        let is_wanted = |found: Token| {
            assembly.is_attribute(found, class) || guid.is_some_and(|(_, guid)| self.has_guid(&assembly, found, guid))
        };
        assembly.attributes_where(def.token, is_wanted).collect()
    }

    /// Looks only in the inputs, so that no assembly is loaded for the sake of an attribute.
    fn has_guid(&self, assembly: &Assembly, class: Token, guid: &str) -> bool {
        let check = |home: &Assembly, class: Token| {
            let found = home.attribute(class, "Guid");
            found.is_some_and(|found| found.text("", 0).is_some_and(|text| text.eq_ignore_ascii_case(guid)))
        };
        if class.table() != Token::TYPE_REF {
            return check(assembly, class);
        }
        let Ok((TypeScope::Assembly(home), namespace, name)) = assembly.check(class).map(|row| assembly.type_ref(row))
        else {
            return false;
        };
        self.loader.inputs().iter().map(|&id| self.loader.get(id)).filter(|input| input.name() == home).any(|home| {
            matches!(home.find_type(namespace, name), Some(Ok(row)) if check(&home, Token::new(Token::TYPE_DEF, row)))
        })
    }

    pub fn attribute(&self, def: Def, class: &str) -> Option<Attribute> {
        self.attributes(def, class).into_iter().next()
    }

    /// An attribute whose `Flavor` names this flavor, or else one that names none.
    pub fn flavored_attribute(&self, def: Def, class: &str) -> Option<Attribute> {
        let all = self.attributes(def, class);
        let with = |flavor| all.iter().find(|found| flavor_of(found) == flavor);
        with(self.flavor as u64 + 1).or_else(|| with(0)).cloned()
    }

    pub fn is_never_inlined(&self, method: Method) -> bool {
        self.attribute(method.def, "HybNoInline").is_some()
            || self.is_slow_to_inline(method)
            || self.is_bulk_of_formatting(method)
    }

    /// These are given a builder that the caller made, which would draw thousands of instructions into each caller.
    fn is_bulk_of_formatting(&self, method: Method) -> bool {
        let is_builder = ["System.Collections.Generic.ValueListBuilder`1", "System.Text.ValueStringBuilder"];
        let has_word = |words: &[&str]| words.iter().any(|word| self.method_name(method).contains(word));
        is_builder.iter().any(|name| self.is(method.owner, name)) && has_word(&["Grow", "Resize", "MultiChar", "Slow"])
            || self.is(method.owner, "System.Number") && has_word(&["NumberToString"])
            || self.is(method.owner, "System.Text.StringBuilder")
                && has_word(&["Expan", "MakeRoom", "Insert", "Remove", "Replace", "set_Length"])
    }

    /// The headers that a definition's attributes ask for on this flavor.
    pub fn includes(&self, def: Def) -> Vec<String> {
        let own = format!("IntrinsicInclude{}", self.flavor.name());
        let attributes = ["IntrinsicInclude", &own].map(|class| self.attributes(def, class)).concat();
        let here = attributes.iter().filter(|found| [0, self.flavor as u64 + 1].contains(&flavor_of(found)));
        let files = here.filter_map(|attribute| attribute.text("FileName", 0));
        files.filter(|file| self.can_include(def, file)).map(str::to_owned).collect()
    }
}

fn flavor_of(attribute: &Attribute) -> u64 {
    attribute.number("Flavor", 1).unwrap_or(0)
}
