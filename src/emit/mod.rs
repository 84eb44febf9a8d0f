//! Puts the generated code into its file, around which only the templates have a say.

mod files;

use crate::abi::Exports;
use crate::cxx::{Unit, escape};
use crate::intrinsics::{Support, identifiers};
use crate::program::FloatMode;
use crate::types::Flavor;
pub use files::{remove_output, write_output};
use tera::{Context, Tera};

const TEMPLATES: [(&str, &str); 3] = [
    ("satellite", include_str!("../../templates/satellite.tera")),
    ("program", include_str!("../../templates/program.tera")),
    ("collectives", include_str!("../../templates/collectives.tera")),
];
/// MSVC takes string literals of up to 16 KB.
const MAX_LITERAL_CHARS: usize = 1000;

pub fn file_name(flavor: Flavor) -> &'static str {
    match flavor {
        Flavor::Cuda => "hybridizer.all.cuda.cu",
        Flavor::Omp => "hybridizer.all.omp.cpp",
    }
}

pub fn render(flavor: Flavor, float_mode: FloatMode, support: &Support, unit: &Unit, exports: &Exports) -> String {
    let mut tera = Tera::new();
    tera.add_raw_templates(TEMPLATES).expect("the templates are valid");
    let mut context = Context::new();
    context.insert("code", &unit.print());
    context.insert("wrappers", &exports.wrappers);
    context.insert("end_of_code", END_OF_CODE);
    context.insert("collectives", &exports.collectives);
    let program = ["program", "collectives"]
        .map(|name| tera.render(name, &context).expect("the template fits its context"))
        .concat();

    let pieces = exports.manifest.iter().flat_map(|line| {
        line.chars()
            .collect::<Vec<_>>()
            .chunks(MAX_LITERAL_CHARS)
            .map(|piece| literal(&String::from_iter(piece)))
            .collect::<Vec<_>>()
    });
    let includes =
        unit.includes.iter().map(|file| if file.starts_with('<') { file.clone() } else { format!("\"{file}\"") });
    context
        .insert("support", &support.assemble(identifiers(&program).chain(unit.includes.iter().map(|_| "DLL_PUBLIC"))));
    context.insert("program", program.trim());
    context.insert("manifest", &pieces.collect::<Vec<_>>());
    context.insert("includes", &includes.collect::<Vec<_>>());
    context.insert("flavor", flavor.name());
    context.insert("float_mode", &format!("{float_mode:?}"));
    context.insert("version", env!("CARGO_PKG_VERSION"));
    restore_line_numbers(&tera.render("satellite", &context).expect("the template fits its context"), file_name(flavor))
}

/// Stands where `#line` must go back to the generated file, whose line numbers are known only at the end.
const END_OF_CODE: &str = "#line END\n";

fn restore_line_numbers(text: &str, file: &str) -> String {
    let (before, after) = text.split_once(&format!("\n{END_OF_CODE}")).unwrap_or((text, ""));
    let directive =
        before.contains("\n#line ").then(|| format!("#line {} \"{file}\"\n", before.matches('\n').count() + 3));
    format!("{before}\n{}{after}", directive.unwrap_or_default())
}

/// A raw literal reads best, where nothing in the text could end it.
fn literal(text: &str) -> String {
    let is_plain =
        text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && !text.contains(")json\"") && !text.contains("??");
    if is_plain { format!("R\"json({text})json\"") } else { format!("\"{}\"", escape(text)) }
}
