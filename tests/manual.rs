//! The manual is true: its C# compiles, its programs print what it shows, and its links lead somewhere.
//!
//! A `csharp` block that opens with `// Program.cs` is a program, and the `text` block after it is its output. One that
//! opens with another file's name is a part of every program. Any other is a fragment, whose undeclared names come from
//! `manual/Context.cs`.

mod common;
#[path = "manual/pages.rs"]
mod pages;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use common::*;
use pages::{Block, Page};
use regex::{Captures, Regex};

/// Runs the program that its argument names.
const MAIN: &str = r#"Type.GetType(args[0], throwOnError: true)!.GetMethod("Run")!.Invoke(null, null);"#;

fn file_name(block: &Block) -> Option<&str> {
    block.text.lines().next()?.strip_prefix("// ").filter(|name| name.ends_with(".cs"))
}

fn csharp_blocks(pages: &[Page]) -> impl Iterator<Item = (&Page, &Block)> {
    let blocks = pages.iter().flat_map(|page| page.blocks.iter().map(move |block| (page, block)));
    blocks.filter(|(_, block)| block.language == "csharp")
}

/// A block as the class `PAGE.LineN`, with its statements in the method `Run`. `origin` is a `#line` directive.
fn as_class(page: &Page, block: &Block, origin: &str) -> Result<String> {
    let directive = Regex::new(r"(?m)^using (static )?[\w.]+;$")?;
    let member = Regex::new(r"(?ms)^(\[[^\n]*\n)*(public|readonly struct) .*?^\}[^\n]*")?;
    let found =
        |pattern: &Regex| pattern.find_iter(&block.text).map(|part| part.as_str()).collect::<Vec<_>>().join("\n");
    // Blank lines take the place of what has moved, so that the statements keep their numbers.
    let blank = |part: &Captures| "\n".repeat(part[0].matches('\n').count());
    let statements = member.replace_all(&directive.replace_all(&block.text, ""), blank).into_owned();
    // Statements that name no runner are code in a kernel.
    let is_host = file_name(block).is_some() || Regex::new(r"\b(gpu|runner|wrapped)\.")?.is_match(&statements);
    let attribute = if is_host { "" } else { "[EntryPoint]" };
    let (directives, members, page, line) = (found(&directive), found(&member), page.name(), block.line);
    Ok(format!(
        "{directives}\npartial class {page} {{ public class Line{line} {{\n{members}\n\
         {attribute} public static void Run() {{\n{origin}\n{statements}}} }} }}\n"
    ))
}

fn add_class(compilation: Compilation, page: &Page, block: &Block, origin: &str) -> Result<Compilation> {
    compilation.text(&format!("{}_{}.cs", page.name(), block.line), &as_class(page, block, origin)?)
}

#[test]
fn fragments_compile_and_so_do_their_kernels() -> Result<()> {
    let pages = Page::all()?;
    for page in &pages {
        for Block { language, line, .. } in &page.blocks {
            let is_known = ["csharp", "cpp", "text", "report"].contains(&language.as_str());
            ensure!(is_known, "{}:{line}: C# in a block of '{language}' would not be compiled", page.path.display());
        }
    }
    in_scratch(|folder| {
        let context = repository().join("tests/manual/Context.cs");
        // A fragment may repeat a global using.
        let mut library = Compilation::new(folder, "Manual").library().files([context]).flag("-nowarn:105,8933");
        for (page, block) in csharp_blocks(&pages).filter(|(_, block)| file_name(block).is_none()) {
            library = add_class(library, page, block, &format!("#line {} \"{}\"", block.line, page.path.display()))?;
        }
        let output = library.implicit_usings()?.compile()?.transcoder(Flavor::Cuda).succeed()?;
        ensure!(!output.stderr.contains("warning"), "{output}");
        Ok(())
    })
}

fn compile_programs(pages: &[Page], folder: &Path) -> Result<Assembly> {
    let mut programs = Compilation::new(folder, "Case").text("Main.cs", MAIN)?.implicit_usings()?;
    for (page, block) in csharp_blocks(pages) {
        programs = match file_name(block) {
            Some("Program.cs") => {
                add_class(programs, page, block, &format!("#line 1 \"{}/{}/Program.cs\"", page.name(), block.line))?
            }
            Some(name) => programs.text(name, &block.text)?,
            None => programs,
        };
    }
    programs.compile()
}

#[test]
fn programs_print_what_the_manual_shows() -> Result<()> {
    let pages = Page::all()?;
    // Of a fault's place, only the line is the same in every folder and on every device.
    let place = Regex::new(r"\[at .*Program\.cs:(\d+),.*\]")?;
    in_scratch(|folder| {
        let programs = compile_programs(&pages, folder)?;
        let satellite = build_omp(&programs.transcode(Flavor::Omp, &[])?, Cxx::Optimized, &[])?;
        let report = programs.transcoder(Flavor::Cuda).arg("--report").succeed()?;
        ensure!(!report.stderr.contains("warning"), "{report}");
        for block in pages.iter().flat_map(|page| &page.blocks).filter(|block| block.language == "report") {
            let printed = report.stdout.replace(&format!("{}/", folder.display()), "");
            ensure!(printed.contains(&block.text), "the manual shows\n{}but the report is\n{printed}", block.text);
        }

        for (page, block) in csharp_blocks(&pages).filter(|(_, block)| file_name(block) == Some("Program.cs")) {
            let origin = format!("{}:{}", page.path.display(), block.line);
            let next = page.blocks.iter().find(|other| other.line > block.line);
            let shown =
                next.filter(|next| next.language == "text").with_context(|| format!("{origin} has no output"))?;
            // It needs a GPU and cuBLAS.
            if block.text.contains("HybRunner.Cuda()") {
                continue;
            }
            let mut run = programs.command();
            run.arg(format!("{}+Line{}", page.name(), block.line)).env("HYBRIDIZER_SATELLITE", &satellite);
            let printed = run.succeed()?.stdout;
            assert_eq!(place.replace(&printed, "[line $1]"), place.replace(&shown.text, "[line $1]"), "{origin}");
        }
        Ok(())
    })
}

#[test]
fn links_lead_somewhere() -> Result<()> {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]*))?\)")?;
    let mut broken = Vec::new();
    for page in Page::all()? {
        for found in page.prose.iter().flat_map(|line| link.captures_iter(line)) {
            let target = if found[1].is_empty() { page.path.clone() } else { page.path.with_file_name(&found[1]) };
            let is_there = match found.get(2) {
                Some(anchor) if target.is_file() => Page::read(target)?.anchors().any(|name| name == anchor.as_str()),
                _ => target.exists(),
            };
            if !is_there {
                broken.push(format!("{}: {}", page.path.display(), &found[0]));
            }
        }
    }
    ensure!(broken.is_empty(), "{}", broken.join("\n"));
    Ok(())
}
