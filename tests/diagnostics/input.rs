//! Input that is wrong gets a clear error, and input that is only unusual works.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use hybridizer::toolchain::Framework;

use crate::common::{Build, Compilation, Flavor, TOOLS, hybridizer, in_scratch, repository, write};
use crate::{library, messages, patch};

const MAPPINGS: &str = r#"<?xml version="1.0" encoding="utf-8"?>
<!-- Valeur absolue, à virgule -->
<BuiltInConfiguration>
  <Functions>
    <BuiltInFunction DeclaringType="Kernels" MethodName="Magnitude">
      <MethodParameters><string>System.Single</string></MethodParameters>
      <IntrinsicFunction><Name>my_<!-- within a name -->size</Name></IntrinsicFunction>
    </BuiltInFunction>
  </Functions>
</BuiltInConfiguration>
"#;

fn transcoder(folder: &Path, assemblies: &str) -> Command {
    let mut command = hybridizer();
    command.current_dir(folder).args(["--flavors", "CUDA", "--dll-fullpaths", assemblies]);
    command
}

/// Where the PE header starts.
fn pe_header(bytes: &[u8]) -> usize {
    usize::from(u16::from_le_bytes([bytes[0x3C], bytes[0x3D]]))
}

#[test]
fn files_that_are_not_assemblies() -> Result<()> {
    in_scratch(|folder| {
        let sound = fs::read(library(folder, "sound").compile()?.path)?;
        fs::create_dir(folder.join("folder"))?;
        write(folder.join("empty.dll"), "")?;
        fs::write(folder.join("elf.dll"), b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0")?;
        fs::write(folder.join("header.dll"), &sound[..100])?;
        fs::write(folder.join("truncated.dll"), &sound[..sound.len() / 2])?;
        let mut native = sound.clone();
        const CLI_DIRECTORY: usize = 24 + 96 + 14 * 8;
        native[pe_header(&sound) + CLI_DIRECTORY..][..8].fill(0);
        fs::write(folder.join("native.dll"), native)?;
        fs::write(folder.join("corrupt.dll"), &sound)?;
        patch(&folder.join("corrupt.dll"), b"BSJB", b"????")?;

        // dotnetdll would reserve room for all these rows.
        let mut rows = sound.clone();
        let root = sound.windows(4).position(|bytes| bytes == b"BSJB").context("no metadata")?;
        let tables = root + usize::from(u16::from_le_bytes([sound[root + 32], sound[root + 33]]));
        rows[tables + 28..][..4].fill(0xFF);
        fs::write(folder.join("rows.dll"), rows)?;

        let framework = Framework::find(Path::new(&TOOLS.variable("DOTNET_ROOT").context("no .NET")?), 10)?;
        let reference = framework.references().into_iter().find(|file| file.ends_with("System.Console.dll"));
        fs::copy(reference.context("no reference assembly")?, folder.join("reference.dll"))?;
        library(&folder.join("other"), "sound").build(Build::Debug).compile()?;

        let list = "missing.dll;folder;empty.dll;elf.dll;header.dll;truncated.dll;native.dll;corrupt.dll;rows.dll;\
                    reference.dll;Case.dll;other/Case.dll";
        insta::assert_snapshot!(
            "assemblies",
            messages(transcoder(folder, list).args(["--flavors", "AVX"]), 1, folder)?
        );
        Ok(())
    })
}

#[test]
fn a_bad_pdb_is_only_a_warning() -> Result<()> {
    in_scratch(|folder| {
        let pdb = library(folder, "sound").compile()?.path.with_extension("pdb");
        let other = library(&folder.join("other"), "sound").build(Build::Debug).compile()?.path.with_extension("pdb");
        let (sound, mut text) = (fs::read(&pdb)?, String::new());
        for bytes in [&sound[..sound.len() / 2], b"Microsoft C/C++ MSF 7.00", &fs::read(other)?] {
            fs::write(&pdb, bytes)?;
            text += &messages(&mut transcoder(folder, "Case.dll"), 0, folder)?;
        }
        insta::assert_snapshot!("pdbs", text);
        Ok(())
    })
}

/// Some rewriters and obfuscators leave the tables in a stream of that name.
#[test]
fn unoptimized_metadata_gives_the_same_bytes() -> Result<()> {
    in_scratch(|folder| {
        let assembly = library(folder, "sound").compile()?;
        let plain = fs::read(assembly.transcode(Flavor::Cuda, &[])?)?;
        patch(&assembly.path, b"#~\0", b"#-\0")?;
        ensure!(fs::read(assembly.transcode(Flavor::Cuda, &[])?)? == plain);
        Ok(())
    })
}

#[test]
fn invalid_il_and_a_missing_reference() -> Result<()> {
    const SOURCE: &str = "using Hybridizer.Runtime.CUDAImports;
public static class Kernels
{
    [EntryPoint] public static void Underflow(int[] a) => a[0] = 0x11111111;
    [EntryPoint] public static void Opcode(int[] a) => a[0] = 0x22222222;
    [EntryPoint] public static void Target(int[] a) => a[0] = 0x33333333;
    [EntryPoint] public static void Token(int[] a) => a[0] = 0x44444444;
    [EntryPoint] public static void Elsewhere(int[] a) => a[0] = Gone.Twice(a[1]);
}";
    in_scratch(|folder| {
        let gone = "public static class Gone { public static int Twice(int x) => 2 * x; }";
        let gone = Compilation::new(folder, "Gone").library().text("Gone.cs", gone)?.compile()?;
        let assembly =
            Compilation::new(folder, "Case").library().reference(&gone).text("Case.cs", SOURCE)?.compile()?;
        fs::remove_file(gone.path)?;
        let (pop, unassigned, branch, call) = (0x26, 0x24, 0x38, 0x28);
        for (byte, il) in
            [(0x11, [pop; 5]), (0x22, [unassigned; 5]), (0x33, [branch, 99, 0, 0, 0]), (0x44, [call, 99, 0, 0, 6])]
        {
            patch(&assembly.path, &[0x20, byte, byte, byte, byte], &il)?;
        }
        insta::assert_snapshot!("il", messages(&mut assembly.transcoder(Flavor::Cuda), 1, folder)?);
        Ok(())
    })
}

#[test]
fn malformed_builtins() -> Result<()> {
    in_scratch(|folder| {
        library(folder, "sound").compile()?;
        let files = [
            ("empty", String::new()),
            ("cut", MAPPINGS[..MAPPINGS.find("  </Functions>").context("no end")?].to_owned()),
            ("tag", MAPPINGS.replace("</Name>", "</name>")),
            ("root", "<Project/>".to_owned()),
            ("element", MAPPINGS.replace("BuiltInFunction", "BuiltinFunction")),
            ("child", MAPPINGS.replace("MethodParameters", "Parameters")),
            ("attribute", MAPPINGS.replace("MethodName", "Method")),
            ("nameless", MAPPINGS.replace("my_", "").replace("size", "")),
        ];
        let mut command = transcoder(folder, "Case.dll");
        for (name, text) in files {
            write(folder.join(format!("{name}.builtins")), &text)?;
            command.args(["--builtins", &format!("{name}.builtins")]);
        }
        insta::assert_snapshot!("builtins", messages(command.args(["--builtins", "missing.builtins"]), 1, folder)?);
        Ok(())
    })
}

#[test]
fn mappings_that_match_nothing() -> Result<()> {
    in_scratch(|folder| {
        library(folder, "sound").compile()?;
        let mut text = "<BuiltInConfiguration><Functions>\n".to_owned();
        for (owner, method, parameters) in [
            ("Kernels", "Magnitude", "float"),
            ("Kernels", "Magnitude", ""),
            ("Kernels", "magnitude", "System.Single"),
            ("kernels", "Magnitude", "System.Single"),
            ("Math", "Abs", "System.Double"),
            ("System.Math", "Abs", "double"),
            ("System.String", "Length", ""),
            ("Gone.Type", "Method", ""),
            // These match, though no kernel may call them.
            ("System.Math", "Cbrt", "System.Double"),
            ("Kernels", "With", "System.Int64 System.Int32"),
            ("Pair`1", ".ctor", "System.Byte System.Int64"),
            ("System.Numerics.Complex", "Abs", "System.Numerics.Complex"),
        ] {
            let list: String = parameters.split_whitespace().map(|name| format!("<string>{name}</string>")).collect();
            text += &format!(
                "<BuiltInFunction DeclaringType='{owner}' MethodName='{method}'><MethodParameters>{list}</MethodParameters>\
                 <IntrinsicFunction><Name>native</Name></IntrinsicFunction></BuiltInFunction>\n"
            );
        }
        write(folder.join("mine.builtins"), &(text + "</Functions></BuiltInConfiguration>"))?;
        let mut command = transcoder(folder, "Case.dll");
        insta::assert_snapshot!("unmatched", messages(command.args(["--builtins", "mine.builtins"]), 0, folder)?);
        Ok(())
    })
}

#[test]
fn builtins_in_any_encoding() -> Result<()> {
    in_scratch(|folder| {
        let source = fs::read_to_string(repository().join("fixtures/errors/sound.cs"))?.replace("Magnitude", "Größe");
        Compilation::new(folder, "Case").library().text("Case.cs", &source)?.compile()?;
        let plain = MAPPINGS.replace("Magnitude", "Größe");
        let marked = format!("\u{feff}{}", plain.replace('\n', "\r\n"));
        let wide = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        let latin = plain.chars().map(|c| c as u8).collect();
        let (little, big) = (u16::to_le_bytes, u16::to_be_bytes);
        for bytes in [
            plain.clone().into(),
            wide(&marked, little),
            wide(&marked, big),
            wide(&plain, little),
            wide(&plain[plain.find("<BuiltInConfiguration").expect("it has a root")..], big),
            marked.into(),
            latin,
        ] {
            fs::write(folder.join("mine.builtins"), bytes)?;
            let list = "hybridizer.cuda.builtins;mine.builtins;";
            ensure!(messages(transcoder(folder, "Case.dll").args(["--builtins", list]), 0, folder)?.is_empty());
            ensure!(fs::read_to_string(folder.join(Flavor::Cuda.source()))?.contains("my_size("));
        }
        Ok(())
    })
}

#[test]
fn ordinary_variations_give_the_same_bytes() -> Result<()> {
    in_scratch(|folder| {
        let plain = fs::read(library(&folder.join("plain"), "sound").compile()?.transcode(Flavor::Cuda, &[])?)?;
        fs::create_dir(folder.join("mes données"))?;
        fs::rename(folder.join("plain"), folder.join("mes données/bin é"))?;
        let list = r";mes données\bin é\Case.dll;; ./mes données/bin é/Case.dll ;";
        let mut command = transcoder(folder, list);
        command.args(["--flavors", "cuda;oMp;", "--working-directory", r"new folder\généré\"]);
        ensure!(messages(&mut command, 0, folder)?.is_empty());
        ensure!(fs::read(folder.join("new folder/généré").join(Flavor::Cuda.source()))? == plain);
        ensure!(folder.join("new folder/généré").join(Flavor::Omp.source()).is_file());
        Ok(())
    })
}

#[test]
fn wrong_usage_exits_with_2() -> Result<()> {
    for arguments in
        [&[][..], &["--no-such-flag"], &["--flavors", "OMP"], &["--dll-fullpaths", ";"], &["--explain", "HYB9999"]]
    {
        let text = messages(hybridizer().args(arguments), 2, Path::new("[none]"))?;
        ensure!(text.contains("Usage:"), "{text}");
    }
    Ok(())
}
