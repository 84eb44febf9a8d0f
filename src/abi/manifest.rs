//! The manifest: every layout that the runtime must follow, and what each kernel needs.

use super::collectives::Export;
use super::made::Made;
use super::needs::NeedsWriter;
use super::plans::Plans;
use crate::analysis::Addresses;
use crate::cxx::Unit;
use crate::diag::{Diagnostic, render_msbuild};
use crate::ir::{Effects, GlobalId, Module, NamedFields, Op, Part, Usage};
use crate::lower::{Lowered, Site};
use crate::plan::{Geometry, Kernel};
use crate::program::calls::CallKind;
use crate::program::collectives::Collective;
use crate::program::{ClosedWorld, Source, crossing};
use crate::types::{Category, Field, FieldLayout, Memo, Method, RUNTIME, Ty, TyKind, Types};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashSet;
use serde_json::{Value as Json, json};
use std::rc::Rc;

const VERSION: u32 = 2;
/// A class with more bases refers to their fields. If each repeated them, a deep hierarchy would take quadratic room.
const MAX_REPEATED_BASES: usize = 16;

struct Writer<'a> {
    module: &'a Module<'a>,
    types: &'a Types<'a>,
    named: &'a NamedFields,
    addresses: &'a Addresses,
    /// The names that several methods of a type have.
    overloaded: Memo<Ty, Rc<FxHashSet<String>>>,
    /// The declared types and the class fields that have been given an index.
    listed: IndexSet<Ty>,
    fields: IndexSet<Field>,
    bases: IndexMap<Ty, Json>,
    needs: NeedsWriter<'a>,
}

/// What the rest of `abi` has decided.
pub struct Exported<'a> {
    /// Of each entry point.
    pub symbols: &'a [&'a str],
    pub collectives: &'a [(&'a Collective, &'a Export)],
    pub plans: &'a Plans,
    pub made: &'a Made,
}

pub fn write(module: &Module, unit: &Unit, world: &ClosedWorld, lowered: &Lowered, exported: Exported) -> Vec<String> {
    let (types, Exported { symbols, collectives, plans, made }) = (module.types, exported);
    let mut writer = Writer {
        module,
        types,
        named: &world.named_fields,
        addresses: &lowered.addresses,
        listed: IndexSet::new(),
        fields: IndexSet::new(),
        bases: IndexMap::new(),
        needs: NeedsWriter::new(types, world),
        overloaded: Memo::default(),
    };
    let used: IndexSet<_> = lowered.kernels.iter().flat_map(|kernel| &kernel.fields).map(|found| found.field).collect();
    let classes = world
        .host_classes
        .iter()
        .map(|&class| writer.class(class, unit.id_number(&Op::TypeId(class)), &used))
        .collect();
    let methods = world
        .host_methods
        .iter()
        .map(|&method| with(json!({ "id": unit.id_number(&Op::MethodId(method, false)) }), writer.method(method)))
        .collect();
    let refused = world
        .refused_methods
        .iter()
        .map(|(&method, reason)| with(writer.method(method), json!({ "reason": reason })))
        .collect();
    let kernels = lowered
        .entry_points()
        .zip(symbols)
        .map(|(kernel, symbol)| {
            let entry = writer.kernel(kernel, lowered, symbol);
            let vector_bytes = types.vector_bytes.filter(|_| world.vector_kernels.contains(&kernel.id()));
            let entry = with(entry, json!({ "vectorBits": vector_bytes.map(|bytes| 8 * bytes) }));
            with(entry, plans.members.get(&kernel.id()).cloned().unwrap_or_default())
        })
        .collect();
    // After the kernels, which list only the fields that the host sends.
    let made_class = |&class: &Ty| writer.class(class, unit.id_number(&Op::TypeId(class)), &made.fields);
    let made_classes = made.classes.iter().map(made_class).collect();
    let made_method = |&(method, is_virtual): &(Method, bool)| {
        let id = unit.id_number(&Op::MethodId(method, is_virtual));
        with(json!({ "id": id, "virtual": is_virtual }), writer.method(method))
    };
    let made_methods = made.methods.iter().map(made_method).collect();
    let collectives = collectives.iter().map(|(collective, export)| writer.collective(collective, export)).collect();
    let sites = lowered.sites.iter().map(|site| writer.site(site)).collect();
    let mut described = Vec::new();
    while let Some(&ty) = writer.listed.get_index(described.len()) {
        described.push(writer.describe(ty));
    }
    let dependences = module.provenance.dependences().into_iter();
    let dependences = dependences.map(|found| json!({ "what": found.what, "from": found.from, "to": found.to }));

    let mut lines = vec![format!(
        r#"{{"version":{VERSION},"flavor":"{}","compiler":"{}""#,
        types.flavor.name(),
        env!("CARGO_PKG_VERSION")
    )];
    let tables: [(_, Vec<Json>); 17] = [
        ("assemblies", assemblies(module)),
        ("dotnet", dependences.collect()),
        ("types", described),
        ("classes", classes),
        ("bases", writer.bases.into_values().collect()),
        ("methods", methods),
        ("refused", refused),
        ("madeClasses", made_classes),
        ("madeMethods", made_methods),
        ("constants", made.constants.iter().map(|&id| constant(module, id)).collect()),
        ("kernels", kernels),
        ("routines", plans.routines.iter().map(|routine| json!(routine)).collect()),
        ("collectives", collectives),
        ("sites", sites),
        ("tags", writer.needs.tags(unit)),
        ("dispatchers", writer.needs.dispatchers()),
        ("targets", writer.needs.targets()),
    ];
    for (name, rows) in tables.into_iter().filter(|(_, rows)| !rows.is_empty()) {
        lines.push(format!(r#","{name}":["#));
        let last = rows.len() - 1;
        lines.extend(
            rows.into_iter()
                .enumerate()
                .map(|(index, row)| format!("{}{}", trimmed(row), if index == last { ']' } else { ',' })),
        );
    }
    lines.push("}".into());
    lines
}

/// The user's assemblies.
fn assemblies(module: &Module) -> Vec<Json> {
    let (loader, compiled) = (module.types.loader, module.provenance.methods());
    let mut listed = Vec::new();
    for assembly in loader.loaded().iter().filter(|assembly| !assembly.is_framework && assembly.name() != RUNTIME) {
        // Hot Reload can change only a Debug build.
        let is_editable = assembly.is_debug_build();
        let own = compiled.iter().filter(|def| is_editable && Rc::ptr_eq(&loader.get(def.assembly), assembly));
        let tokens: Vec<_> = own.map(|def| def.token.0).collect();
        listed.push(
            json!({ "name": assembly.name(), "mvid": assembly.mvid(), "editable": is_editable, "compiled": tokens }),
        );
    }
    listed.sort_by_key(Json::to_string);
    listed
}

/// Its size, and the static member in which the host has the same thing, if any.
fn constant(module: &Module, id: GlobalId) -> Json {
    let (types, global) = (module.types, module.global(id));
    let comparer = || {
        let is_base = |ty, name| types.is(ty, &format!("System.Collections.Generic.{name}`1"));
        let lineage = types.lineage(types.class_of_image(global.ty)?).ok()?;
        let base = lineage.iter().find(|&&ty| is_base(ty, "Comparer") || is_base(ty, "EqualityComparer"))?;
        Some((*base, "Default".into()))
    };
    let origin = module.provenance.origin(id).map(|field| (field.owner, types.field_name(field))).or_else(comparer);
    let (owner, member) = origin.map(|(owner, member)| (types.reflection_name(owner), member)).unzip();
    json!({ "size": global.bytes.len(), "owner": owner, "member": member })
}

fn source_of(types: &Types, method: Method, source: &Source) -> Json {
    match source {
        Source::This => json!({ "source": "this", "name": "this" }),
        &Source::Parameter(position) => {
            let assembly = types.assembly(method.def);
            let row = assembly.parameter(method.def.row(), position);
            let (name, is_in, is_out) = row.map_or(("", false, false), |row| (row.name, row.is_in, row.is_out));
            json!({ "source": "parameter", "name": name, "in": is_in, "out": is_out })
        }
        Source::Captured(path) => {
            let path: Vec<_> = path.iter().map(|&field| types.field(field).name.to_string()).collect();
            json!({ "source": "captured", "path": path })
        }
        Source::From(start) => json!({ "source": "from", "constant": start }),
        Source::To => json!({ "source": "to" }),
        Source::Result => json!({ "source": "result", "out": true }),
    }
}

fn with(mut object: Json, more: Json) -> Json {
    object.as_object_mut().zip(more.as_object()).into_iter().for_each(|(object, more)| object.extend(more.clone()));
    object
}

/// A reader takes a missing member for false, null or empty.
fn trimmed(json: Json) -> Json {
    match json {
        Json::Array(items) => items.into_iter().map(trimmed).collect(),
        Json::Object(members) => members
            .into_iter()
            .filter(|(_, value)| ![Json::Null, json!(false), json!([])].contains(value))
            .map(|(name, value)| (name, trimmed(value)))
            .collect(),
        other => other,
    }
}

impl Writer<'_> {
    fn index(&mut self, declared: Ty) -> usize {
        self.listed.insert_full(declared).0
    }

    fn describe(&mut self, declared: Ty) -> Json {
        let (types, layout) = (self.types, self.types.layout_or_opaque(self.types.repr(declared)));
        let details = match (types.kind(declared), types.resident_element(declared)) {
            (TyKind::Array(element, rank), _) => {
                let covariant = types.narrower_type_field(types.repr(declared)).is_some();
                json!({ "kind": "array", "element": self.index(element), "rank": rank, "covariant": covariant })
            }
            (_, Some(element)) => json!({ "kind": "resident", "element": self.index(element), "rank": 1 }),
            (TyKind::Pointer(_), _) => json!({ "kind": "pointer" }),
            _ if types.repr(declared) == Ty::DELEGATE => json!({ "kind": "delegate" }),
            _ if types.is_reference(declared) => json!({ "kind": "object" }),
            _ if types.category(declared) != Some(Category::Struct) => json!({ "kind": "primitive" }),
            _ => {
                let own = layout.fields.iter().zip(0..).filter(|(field, _)| field.def.is_some());
                let describe = |(field, index): (&FieldLayout, u32)| {
                    let place = self.field(Field { owner: types.repr(declared), index });
                    with(json!({ "name": &*field.name, "count": field.count }), place)
                };
                let fields: Vec<_> = own.map(describe).collect();
                json!({ "kind": "struct", "plain": !layout.holds_references, "fields": fields })
            }
        };
        with(json!({ "name": types.reflection_name(declared), "size": layout.size, "align": layout.align }), details)
    }

    fn field(&mut self, field: Field) -> Json {
        let (layout, follows) = (self.types.field(field), self.addresses.has_field(self.types, field));
        let is_unread = crossing::is_only_carried(self.types, self.named, field.owner, &layout);
        let is_opaque = (is_unread || self.types.class_of_image(field.owner).is_some())
            && !crossing::can_cross(self.types, self.named, layout.declared);
        let place = json!({ "type": self.index(layout.declared), "offset": layout.offset });
        with(place, json!({ "follows": follows, "unread": is_unread, "opaque": is_opaque }))
    }

    fn class(&mut self, class: Ty, id: usize, used: &IndexSet<Field>) -> Json {
        let (types, image) = (self.types, self.types.image(class));
        let layout = types.layout_or_opaque(image);
        let head =
            json!({ "id": id, "name": types.reflection_name(class), "size": layout.size, "align": layout.align });
        if class == types.string {
            return with(head, json!({ "string": true }));
        }
        if !types.is_reference(class) || types.as_array(class).is_some() {
            let value = Field { owner: image, index: 0 };
            let boxed = with(json!({ "id": self.fields.insert_full(value).0 }), self.field(value));
            return with(head, json!({ "boxed": with(boxed, json!({ "type": self.index(class) })) }));
        }
        let mut images: Vec<_> =
            std::iter::successors(Some(image), |&image| types.layout_or_opaque(image).base).collect();
        images.retain(|&image| image != types.header().owner);
        let is_deep = images.len() > MAX_REPEATED_BASES && types.runtime_internal("BaseEntry").is_some();
        let base = is_deep.then(|| self.base(images.split_off(1)[0], used));
        let fields: Vec<_> = images.into_iter().flat_map(|image| self.declared_fields(image, used)).collect();
        with(head, json!({ "fields": fields, "base": base }))
    }

    /// The position of a class's image in `bases`.
    fn base(&mut self, image: Ty, used: &IndexSet<Field>) -> usize {
        if let Some(known) = self.bases.get_index_of(&image) {
            return known;
        }
        let base = self.types.layout_or_opaque(image).base.filter(|&base| base != self.types.header().owner);
        let base = base.map(|base| self.base(base, used));
        let row = json!({ "fields": self.declared_fields(image, used), "base": base });
        self.bases.insert_full(image, row).0
    }

    fn declared_fields(&mut self, image: Ty, used: &IndexSet<Field>) -> Vec<Json> {
        let types = self.types;
        let fields = (0..types.layout_or_opaque(image).fields.len() as u32).map(|index| Field { owner: image, index });
        let row = |field| {
            let (id, layout) = (self.fields.insert_full(field).0, types.field(field));
            let owner = types.class_of_image(image).map(|class| types.reflection_name(class));
            with(json!({ "id": id, "owner": owner, "name": &*layout.name }), self.field(field))
        };
        fields.filter(|&field| used.contains(&field) && types.field(field).def.is_some()).map(row).collect()
    }

    fn names(&self, list: &[Ty]) -> Vec<String> {
        list.iter().map(|&ty| self.types.reflection_name(ty)).collect()
    }

    fn owner_and_token(&self, method: Method) -> Json {
        json!({
            "owner": self.types.reflection_name(method.owner),
            "token": method.def.token.0,
            "typeArguments": self.names(&self.types.items(method.arguments)),
        })
    }

    /// A kernel's `name` is enough unless it is overloaded.
    fn entry_point(&self, method: Method) -> Json {
        let overloaded = self.overloaded.get(method.owner, || {
            let mut seen = FxHashSet::default();
            let names = self.types.methods(method.owner).map(|method| self.types.method_name(method));
            Rc::new(names.filter(|name| !seen.insert(name.clone())).collect())
        });
        if overloaded.contains(&self.types.method_name(method)) {
            self.method(method)
        } else {
            self.owner_and_token(method)
        }
    }

    /// Names a method by its signature: the token changes with another build of .NET, and with a coverage tool's rewrite.
    fn method(&self, method: Method) -> Json {
        let (types, own) = (self.types, self.owner_and_token(method));
        let shape = |def| {
            let signature = types.signature(Method { def, ..method }).ok()?;
            Some((signature.generic_count, [&[signature.result], &signature.parameters[..]].concat()))
        };
        let Some(signature) = shape(method.def) else { return own };
        // With `int` for `T`, both `F<T>(T x)` and `F<T>(int x)` have one signature.
        let name = types.method_name(method);
        let is_generic = signature.0 > 0 || !types.arguments(method.owner).is_empty();
        let namesakes = if is_generic { types.methods_named(method.owner, &name) } else { Vec::new() };
        let earlier = namesakes.iter().filter(|other| other.def < method.def);
        let overload = earlier.filter(|other| shape(other.def).as_ref() == Some(&signature)).count();
        let overload = (overload > 0).then_some(overload);
        with(own, json!({ "member": name, "signature": self.names(&signature.1), "overload": overload }))
    }

    fn kernel(&mut self, kernel: &Kernel, lowered: &Lowered, symbol: &str) -> Json {
        let (types, method, effects) = (self.types, kernel.entry.method, lowered.effects_of_call(self.module, kernel));
        let parameters = kernel.entry.arguments.iter().map(|it| (it.declared, source_of(types, method, &it.source)));
        let statics = kernel.statics.iter().map(|found| {
            let declared = types.field_type(found.field).unwrap_or(Ty::VOID);
            let about = json!({ "source": "static", "name": types.field_name(found.field), "owner": types.reflection_name(found.field.owner) });
            (if found.by_ref { types.intern(TyKind::ByRef(declared)) } else { declared }, about)
        });
        let arguments: Vec<_> = parameters
            .chain(statics)
            .zip(kernel.usages.iter().zip(&kernel.block.arguments))
            .map(|((declared, about), (&usage, placed))| with(about, self.argument(declared, usage, placed.offset)))
            .zip(&kernel.parameter_uses)
            .map(|(argument, found)| with(argument, json!({ "follows": found.follows, "spans": found.spans })))
            .collect();
        let fields = kernel.fields.iter().filter_map(|found| Some(json!({ "id": self.fields.get_index_of(&found.field)?, "assigns": found.assigns, "writes": found.writes })));
        let gap = kernel.cover.as_ref().and_then(|cover| cover.gap);
        let needs = json!({
            "size": kernel.block.size,
            "blockAddress": kernel.block.address_offset,
            "openGridNotice": gap.map(|gap| render_msbuild(&Diagnostic { notes: Vec::new(), ..gap.describe(self.module) })),
            "arguments": arguments,
            "fields": fields.collect::<Vec<_>>(),
            "geometry": match kernel.geometry {
                Geometry::Threads => "threads",
                Geometry::Any => "any",
                Geometry::Loop | Geometry::Fork => "loop",
            },
            "faults": effects.any(Effects::FAULTS),
            "allocates": effects.any(Effects::ALLOCATES),
            "forks": kernel.geometry == Geometry::Fork || lowered.plans.contains_key(&kernel.id()),
            "syncsGrid": effects.any(Effects::SYNCS_GRID),
            "mergesParts": effects.any(Effects::WORKSPACE),
            "prints": effects.any(Effects::PRINTS),
            "needs": self.needs.kernel(kernel, &self.fields),
        });
        let (name, call) = (kernel.entry.name(self.module), kernel.entry.call.map(CallKind::name));
        let member = if call.is_some() { self.method(method) } else { self.entry_point(method) };
        let start = call.and_then(|_| self.module.span(self.module.user_place(self.module.start_of(method))?));
        let line = start.map(|span| span.line);
        with(with(json!({ "name": name, "symbol": symbol, "call": call, "line": line }), member), needs)
    }

    fn collective(&mut self, collective: &Collective, export: &Export) -> Json {
        let types: Vec<_> = collective.arguments.iter().map(|&ty| self.index(ty)).collect();
        json!({ "name": collective.name, "symbol": export.symbol, "types": types, "forms": export.forms })
    }

    fn argument(&mut self, declared: Ty, usage: Usage, offset: u32) -> Json {
        let (value, by_ref) =
            if let TyKind::ByRef(inner) = self.types.kind(declared) { (inner, true) } else { (declared, false) };
        json!({ "type": self.index(value), "offset": offset, "byRef": by_ref, "reads": usage.may_read(), "writes": usage.may_write() })
    }

    /// Each with where its value is: in the object, among the site's arguments, or here.
    fn exception_fields(&self, site: &Site) -> Vec<Json> {
        let types = self.types;
        let named = |field: Field, value: Json| {
            let owner = types.class_of_image(field.owner).map(|class| types.reflection_name(class));
            with(json!({ "owner": owner, "name": &*types.field(field).name }), value)
        };
        if let Some(fault) = site.fault.as_ref().filter(|_| site.is_object) {
            let is_read = |&field: &Field| types.field(field).def.is_some() && *types.field(field).name != *"_message";
            let fields = types.fields_of_exception(fault.exception).into_iter().filter(is_read);
            return fields.map(|field| named(field, json!({ "offset": types.field(field).offset }))).collect();
        }
        let (text, fields) = site.message.split();
        let mut positions = text.value_types().count()..;
        let row = |part: &Part| match part {
            Part::Field(field, _) => Some(named(*field, json!({ "argument": positions.next() }))),
            Part::KnownField(field, text) => Some(named(*field, json!({ "constant": &**text }))),
            _ => None,
        };
        fields.0.iter().filter_map(row).collect()
    }

    fn site(&mut self, site: &Site) -> Json {
        let (types, span) = (self.types, site.place.and_then(|place| self.module.span(place)));
        json!({
            "exception": site.fault.as_ref().map(|fault| types.reflection_name(fault.exception)),
            "parameter": site.message.parameter().map(|name| &**name),
            "format": site.message.format(),
            "object": site.is_object,
            "fields": self.exception_fields(site),
            "endsLine": site.message.0.last() == Some(&Part::NewLine),
            "toListeners": site.message.0.first() == Some(&Part::ToListeners),
            "arguments": site.message.value_types().map(|ty| self.index(ty)).collect::<Vec<_>>(),
            "file": span.as_ref().map(|span| &*span.file),
            "line": span.as_ref().map(|span| span.line),
            "method": site.place.map(|place| types.display_method(place.method)),
        })
    }
}
