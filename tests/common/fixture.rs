//! The self-checking programs under fixtures/, and the comments that configure them (see docs/building.md).

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use hybridizer::types::RUNTIME;

use super::{Assembly, Build, Compilation, Finish, Flavor, entries, has_extension, repository};

#[derive(Clone)]
pub struct Fixture {
    /// `group/file`, with no extension for C#.
    pub name: String,
    pub path: PathBuf,
    pub builds: Vec<Build>,
    pub flavors: Vec<Flavor>,
    flags: Vec<String>,
    framework: u32,
    mock_driver: Option<bool>,
    libraries: Vec<PathBuf>,
}

/// A fixture, compiled.
pub struct Program {
    pub assembly: Assembly,
    libraries: Vec<Assembly>,
    flags: Vec<String>,
}

impl Fixture {
    pub fn all() -> Result<Vec<Fixture>> {
        let mut fixtures = Vec::new();
        for group in entries(&repository().join("fixtures"))? {
            if !group.is_dir() || group.ends_with("support") || group.ends_with("errors") {
                continue;
            }
            for path in entries(&group)?.iter().filter(|path| has_extension(path, &["cs", "fs", "vb"])) {
                fixtures.push(Fixture::read(path).with_context(|| format!("in {}", path.display()))?);
            }
        }
        Ok(fixtures)
    }

    fn read(path: &Path) -> Result<Fixture> {
        let name = path.strip_prefix(repository().join("fixtures"))?.to_string_lossy();
        let mut fixture = Fixture {
            name: name.trim_end_matches(".cs").to_owned(),
            path: path.to_owned(),
            builds: vec![Build::Debug, Build::Release],
            flavors: vec![Flavor::Omp, Flavor::Cuda],
            flags: Vec::new(),
            framework: 10,
            mock_driver: None,
            libraries: Vec::new(),
        };
        let text = fs::read_to_string(path)?;
        let lines = text.lines().filter(|line| !line.is_empty());
        let comments = lines.map_while(|line| line.strip_prefix("//").or(line.strip_prefix('\'')));
        for (key, value) in comments.filter_map(|comment| comment.split_once(':')) {
            fixture.configure(key.trim(), value)?;
        }
        Ok(fixture)
    }

    fn configure(&mut self, key: &str, value: &str) -> Result<()> {
        let folder = self.folder().to_owned();
        let words = value.split_whitespace();
        match key {
            "flags" => self.flags.extend(words.map(|word| word.replace("{dir}", &folder.to_string_lossy()))),
            "library" => self.libraries.extend(words.map(|word| folder.join(word))),
            "builds" => self.builds = choose(value, [("Debug", Build::Debug), ("Release", Build::Release)])?,
            "flavors" => self.flavors = choose(value, [("OMP", Flavor::Omp), ("CUDA", Flavor::Cuda)])?,
            "mock driver" => self.mock_driver = Some(choose(value, [("yes", true), ("no", false)])?[0]),
            "framework" => self.framework = choose(value, [("net8.0", 8), ("net10.0", 10)])?[0],
            _ => {}
        }
        Ok(())
    }

    /// Where its headers are.
    pub fn folder(&self) -> &Path {
        self.path.parent().expect("a fixture is in a group")
    }

    /// Whether the GPU's schedules would change it.
    pub fn has_schedules(&self) -> Result<bool> {
        let text = fs::read_to_string(&self.path)?;
        let signs = ["Parallel.For", "Parallel2D.For", "after specialize"];
        Ok(self.asks_for_mock_driver() || signs.iter().any(|sign| text.contains(sign)))
    }

    pub fn asks_for_mock_driver(&self) -> bool {
        self.mock_driver == Some(true)
    }

    /// Whether the mock driver can be its GPU: it expects the same of both flavors, and asks little of the driver.
    pub fn suits_mock_driver(&self) -> Result<bool> {
        let is_about_kernels = ["parallel/", "faults/", "patterns/"].iter().any(|group| self.name.starts_with(group));
        Ok(self.mock_driver.unwrap_or(is_about_kernels && !fs::read_to_string(&self.path)?.contains("check.Flavor")))
    }

    /// Whether it calls a satellite's C++ wrappers, which a portable one lacks.
    pub fn tries_exports(&self) -> Result<bool> {
        Ok(fs::read_to_string(&self.path)?.contains(r#"SetEnvironmentVariable("HYBRIDIZER_LAUNCH""#))
    }

    /// Whether one of its libraries stands in for Hybridizer's own runtime.
    pub fn has_own_runtime(&self) -> bool {
        self.libraries.iter().any(|source| source.file_stem().is_some_and(|name| name == RUNTIME))
    }

    pub fn compile(&self, folder: &Path, build: Build) -> Result<Program> {
        let start = |name: &str| Compilation::new(folder, name).build(build).framework(self.framework);
        let mut program = start("Case").files([&self.path]);

        let mut libraries = Vec::new();
        for source in &self.libraries {
            let name = source.file_stem().context("a library has no name")?.to_string_lossy();
            let library = libraries.iter().fold(start(&name), Compilation::reference);
            libraries.push(library.library().files([source]).compile()?);
        }

        if !self.name.starts_with("cases/") && !self.has_own_runtime() {
            let mut support = entries(&repository().join("fixtures/support"))?;
            support.retain(|file| has_extension(file, &["cs"]));
            if has_extension(&self.path, &["cs"]) {
                program = program.files(support);
            } else {
                program = program.reference(&start("Support").library().files(support).compile()?);
            }
        }
        let assembly = libraries.iter().fold(program, Compilation::reference).compile()?;
        Ok(Program { assembly, libraries, flags: self.flags.clone() })
    }
}

impl Program {
    /// Runs the compiler with these flags and then the fixture's, which prevail, and returns the generated file.
    pub fn transcode(&self, flavor: Flavor, flags: &[&str]) -> Result<PathBuf> {
        self.assembly.transcoder_with(&self.libraries, flavor).args(flags).args(&self.flags).succeed()?;
        Ok(self.assembly.folder().join(flavor.source()))
    }
}

/// The choices that a list names. There is at least one.
fn choose<T: Copy>(list: &str, choices: [(&str, T); 2]) -> Result<Vec<T>> {
    let find = |word: &str| match choices.iter().find(|(name, _)| *name == word) {
        Some(&(_, choice)) => Ok(choice),
        None => bail!("'{word}' is neither {} nor {}", choices[0].0, choices[1].0),
    };
    list.replace(", ", " ").trim().split([' ', ',']).map(find).collect()
}
