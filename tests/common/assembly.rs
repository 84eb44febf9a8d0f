//! C#, F# and Visual Basic to assemblies, with warnings as errors. The compilers are called directly, for speed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use hybridizer::toolchain::{Framework, IMPLICIT_USINGS, Sdk};
use hybridizer::types::RUNTIME;

use super::{Finish, Flavor, Output, TOOLS, has_extension, hybridizer, runtime, write};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Build {
    Debug,
    Release,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pdb {
    Separate,
    Embedded,
    None,
}

/// An assembly to be: by default a Release program for .NET 10 that references the runtime.
pub struct Compilation {
    output: PathBuf,
    sources: Vec<PathBuf>,
    references: Vec<PathBuf>,
    flags: Vec<String>,
    build: Build,
    pdb: Pdb,
    framework: u32,
    is_library: bool,
}

impl Compilation {
    pub fn new(folder: &Path, name: &str) -> Compilation {
        Compilation {
            output: folder.join(format!("{name}.dll")),
            sources: Vec::new(),
            references: Vec::from_iter((name != RUNTIME).then(runtime)),
            flags: Vec::new(),
            build: Build::Release,
            pdb: Pdb::Separate,
            framework: 10,
            is_library: false,
        }
    }

    /// The first source's extension chooses the language.
    pub fn files(mut self, files: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.sources.extend(files.into_iter().map(Into::into));
        self
    }

    /// Adds a source, written beside the output.
    pub fn text(self, file_name: &str, text: &str) -> Result<Self> {
        let file = self.output.with_file_name(file_name);
        write(&file, text)?;
        Ok(self.files([file]))
    }

    pub fn implicit_usings(self) -> Result<Self> {
        self.text("ImplicitUsings.cs", IMPLICIT_USINGS)
    }

    /// The assembly is also copied beside the output. One with the runtime's name takes the runtime's place.
    pub fn reference(self, assembly: &Assembly) -> Self {
        self.reference_file(assembly.path.clone())
    }

    pub fn reference_file(mut self, file: PathBuf) -> Self {
        self.references.retain(|other| other.file_name() != file.file_name());
        self.references.push(file);
        self
    }

    /// A flag for the language's compiler, after the others: `-warn:0`, say.
    pub fn flag(mut self, flag: &str) -> Self {
        self.flags.push(flag.to_owned());
        self
    }

    pub fn build(self, build: Build) -> Self {
        Compilation { build, ..self }
    }

    pub fn pdb(self, pdb: Pdb) -> Self {
        Compilation { pdb, ..self }
    }

    /// 8 or 10.
    pub fn framework(self, major: u32) -> Self {
        Compilation { framework: major, ..self }
    }

    pub fn library(self) -> Self {
        Compilation { is_library: true, ..self }
    }

    pub fn compile(mut self) -> Result<Assembly> {
        let sdk_root = dotnet_root(10)?;
        let sdk = Sdk::find(&sdk_root, 10)?;
        let root = dotnet_root(self.framework)?;
        let framework = Framework::find(&root, self.framework)?;

        let first = self.sources.first().context("there are no sources")?;
        let (compiler, lines) = if has_extension(first, &["fs"]) {
            self.references.push(sdk.folder.join("FSharp/FSharp.Core.dll"));
            (sdk.folder.join("FSharp/fsc.dll"), self.fsharp(&framework))
        } else if has_extension(first, &["vb"]) {
            (sdk.csc().with_file_name("vbc.dll"), self.roslyn(&framework, &visual_basic(&framework)?))
        } else {
            (sdk.csc(), self.roslyn(&framework, &csharp(&framework)))
        };

        let response = self.output.with_extension("rsp");
        write(&response, &lines.join("\n"))?;
        let mut command = TOOLS.command(sdk_root.join("dotnet"));
        command.arg(&compiler);
        if !compiler.ends_with("fsc.dll") {
            // A warm server compiles several times faster, and ends by itself.
            command.args(["-noconfig", "-shared:hybridizer-tests", "-keepalive:60"]);
        }
        command.arg(format!("@{}", response.display())).succeed()?;
        fs::remove_file(response)?;

        for reference in &self.references {
            let copy = self.output.with_file_name(reference.file_name().context("a reference has no name")?);
            if copy != *reference {
                fs::copy(reference, copy)?;
            }
        }
        if !self.is_library {
            write(self.output.with_extension("runtimeconfig.json"), &framework.runtime_config())?;
        }
        Ok(Assembly { path: self.output, root })
    }

    fn roslyn(&self, framework: &Framework, language: &[String]) -> Vec<String> {
        let mut lines = self.common_flags("-");
        lines.extend_from_slice(language);
        let references = [framework.references(), self.references.clone()].concat();
        lines.extend(references.iter().map(|file| format!("-reference:\"{}\"", file.display())));
        lines.push(format!("-out:\"{}\"", self.output.display()));
        lines.extend(self.flags.iter().cloned());
        lines.extend(self.sources.iter().map(|file| format!("\"{}\"", file.display())));
        lines
    }

    /// fsc takes each line as one argument, with no quoting.
    fn fsharp(&self, framework: &Framework) -> Vec<String> {
        let mut lines = self.common_flags("--");
        lines.extend(["--noframework", "--targetprofile:netcore", "--nocopyfsharpcore"].map(String::from));
        if self.build == Build::Debug {
            lines.push("--tailcalls-".into());
        }
        let references = [framework.references(), self.references.clone()].concat();
        lines.extend(references.iter().map(|file| format!("--reference:{}", file.display())));
        lines.push(format!("--out:{}", self.output.display()));
        lines.extend(self.flags.iter().cloned());
        lines.extend(self.sources.iter().map(|file| file.display().to_string()));
        lines
    }

    fn common_flags(&self, dashes: &str) -> Vec<String> {
        let mut flags = vec!["nologo", "deterministic", "warnaserror"];
        flags.push(if self.is_library { "target:library" } else { "target:exe" });
        flags.extend(match self.build {
            Build::Debug => ["optimize-", "define:DEBUG"],
            Build::Release => ["optimize+", "define:RELEASE"],
        });
        flags.push(match self.pdb {
            Pdb::Separate => "debug:portable",
            Pdb::Embedded => "debug:embedded",
            Pdb::None => "debug-",
        });
        flags.iter().map(|flag| format!("{dashes}{flag}")).collect()
    }
}

fn csharp(framework: &Framework) -> [String; 2] {
    // MSBuild also hides 1701 and 1702, which any reference built for an older .NET causes.
    ["-nostdlib -unsafe -nullable -nowarn:1701,1702".into(), format!("-define:{}", framework.symbols().join(";"))]
}

fn visual_basic(framework: &Framework) -> Result<[String; 2]> {
    let support = framework.references().into_iter().find(|file| file.ends_with("Microsoft.VisualBasic.dll"));
    let support = support.context("the targeting pack lacks Microsoft.VisualBasic")?;
    let flags = r#"-nostdlib -nosdkpath -optioninfer+ -define:_MyType=\"Empty\" -imports:Microsoft.VisualBasic,System"#;
    Ok([flags.into(), format!("-vbruntime:\"{}\"", support.display())])
}

fn dotnet_root(major: u32) -> Result<PathBuf> {
    let variable = if major == 8 { "HYBRIDIZER_DOTNET8_ROOT" } else { "DOTNET_ROOT" };
    Ok(TOOLS.variable(variable).with_context(|| format!("{variable} is not set"))?.into())
}

pub struct Assembly {
    pub path: PathBuf,
    /// The installation that has its version of .NET.
    root: PathBuf,
}

impl Assembly {
    pub fn folder(&self) -> &Path {
        self.path.parent().expect("an assembly is in a folder")
    }

    /// A run of the compiler that writes into the assembly's folder. For a test that expects it to fail.
    pub fn transcoder(&self, flavor: Flavor) -> Command {
        self.transcoder_with(&[], flavor)
    }

    /// The same, with more assemblies listed before this one.
    pub fn transcoder_with(&self, others: &[Assembly], flavor: Flavor) -> Command {
        let paths: Vec<_> = others.iter().chain([self]).map(|assembly| assembly.path.to_string_lossy()).collect();
        let mut command = hybridizer();
        command.args(["--dll-fullpaths", &paths.join(";"), "--flavors", flavor.name()]);
        command.arg("--working-directory").arg(self.folder());
        command
    }

    /// Returns the generated file.
    pub fn transcode(&self, flavor: Flavor, flags: &[&str]) -> Result<PathBuf> {
        self.transcoder(flavor).args(flags).succeed()?;
        let source = self.folder().join(flavor.source());
        ensure!(source.is_file(), "the compiler did not write {}", source.display());
        Ok(source)
    }

    /// Makes a file that was generated from another build of this assembly claim to come from this one.
    pub fn adopt_satellite(&self, source: &Path) -> Result<()> {
        let own = hybridizer::metadata::Assembly::parse(fs::read(&self.path)?, &self.path, false);
        let own = own.map_err(|problem| anyhow!("{}", problem.message))?;
        let entry = format!(r#""name":"{}","mvid":""#, own.name());
        let mut text = fs::read_to_string(source)?;
        let (start, mvid) = (text.find(&entry).context("the manifest lacks the assembly")? + entry.len(), own.mvid());
        text.replace_range(start..start + mvid.len(), &mvid);
        write(source, &text)
    }

    /// The program, on the version of .NET that it was built for.
    pub fn command(&self) -> Command {
        let mut command = TOOLS.command(self.root.join("dotnet"));
        command.arg(&self.path).current_dir(self.folder()).env("DOTNET_ROOT", &self.root);
        command
    }

    /// Runs a self-checking program, which takes the flavor and the satellite as its arguments.
    pub fn run(&self, flavor: Flavor, satellite: &Path) -> Result<Output> {
        self.command().arg(flavor.name()).arg(satellite).finish()
    }
}
