//! Finds assemblies: the inputs, their neighbours, and the shared framework.

use super::Assembly;
use crate::diag::{Code, Diagnostic, Problem, Result, Span};
use crate::{problem, refuse};
use rustc_hash::FxHashMap;
use std::cell::{OnceCell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;

const CORE: &str = "System.Private.CoreLib";
const OTHER_FRAMEWORKS: [&str; 2] = ["Microsoft.AspNetCore.App", "Microsoft.WindowsDesktop.App"];
/// Before this, `System.Runtime`'s version was not that of .NET.
const FIRST_NUMBERED_DOTNET: u16 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct AssemblyId(u32);

#[derive(Clone)]
pub struct Loader {
    assemblies: RefCell<Vec<Rc<Assembly>>>,
    by_name: RefCell<FxHashMap<String, Result<AssemblyId>>>,
    /// Sorted by name, so that their order on the command line does not show in the output.
    inputs: Vec<AssemblyId>,
    folders: Vec<PathBuf>,
    /// Assemblies that are elsewhere than beside the inputs.
    pub references: Vec<PathBuf>,
    runtime_config: OnceCell<Option<serde_json::Value>>,
    framework: Option<PathBuf>,
    /// ASP.NET's and the Windows desktop's, whose classes the application's may derive from.
    other_frameworks: Vec<PathBuf>,
    /// The major version of .NET that the newest input was built for. .NET Standard and .NET Framework have none.
    target: Option<u16>,
}

fn read(path: &Path, is_framework: bool) -> Result<Assembly> {
    if path.is_dir() {
        refuse!(Unreadable, "this is a folder; pass the .dll inside it");
    }
    if path.exists() && !path.is_file() {
        refuse!(Unreadable, "this is not a regular file; pass the .dll that 'dotnet build' wrote");
    }
    let bytes = std::fs::read(path).map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound => problem!(Unreadable, "there is no such file; build the project first"),
        _ => problem!(Unreadable, "cannot read this file: {error}"),
    })?;
    let mut assembly = Assembly::parse(bytes, path, is_framework).map_err(|problem| match problem.code {
        Code::Damaged => problem!(Damaged, "this assembly is damaged ({}); rebuild it", problem.message),
        _ => problem,
    })?;
    assembly.is_outline = assembly.own_attribute("ReferenceAssembly").is_some();
    if assembly.is_outline && !is_framework {
        refuse!(NotAnAssembly, "this is a reference assembly, which has no code; pass the one from the output folder");
    }
    Ok(assembly)
}

impl Loader {
    /// `dotnet_roots` are the .NET installations in which to look for the shared framework, best first.
    pub fn open(
        paths: &[PathBuf],
        pdbs: &[PathBuf],
        dotnet_roots: &[PathBuf],
    ) -> std::result::Result<Loader, Vec<Diagnostic>> {
        let (mut inputs, mut errors) = (Vec::<Assembly>::new(), Vec::new());
        for path in paths {
            let twin = |assembly: &Assembly| inputs.iter().position(|other| other.name() == assembly.name());
            match read(path, false).map(|assembly| (twin(&assembly), assembly)) {
                Ok((None, assembly)) => inputs.push(assembly),
                Ok((Some(twin), assembly)) if inputs[twin].mvid() == assembly.mvid() => {}
                Ok((Some(twin), assembly)) => {
                    let (name, other) = (assembly.name(), inputs[twin].path.display());
                    let problem =
                        problem!(NotAnAssembly, "'{other}' is another build of '{name}'; pass only one of them");
                    errors.push(problem.at(Span::file(path)));
                }
                Err(problem) => errors.push(problem.at(Span::file(path))),
            }
        }
        if !errors.is_empty() {
            return Err(errors);
        }
        inputs.iter_mut().for_each(|input| input.adopt_pdb(pdbs));
        inputs.sort_by(|a, b| a.name().cmp(b.name()));
        let references = inputs.iter().flat_map(Assembly::references);
        let wanted = references.filter(|(name, _)| *name == "System.Runtime").map(|(_, major)| major).max();
        let mut folders: Vec<_> = inputs.iter().filter_map(|input| Some(input.path.parent()?.to_owned())).collect();
        folders.dedup();
        // A self-contained application carries its own framework.
        let own_framework = folders.iter().find(|folder| folder.join(format!("{CORE}.dll")).is_file()).cloned();
        let framework = own_framework.or_else(|| find_version(dotnet_roots, "shared/Microsoft.NETCore.App", wanted));
        let other_frameworks =
            OTHER_FRAMEWORKS.iter().filter_map(|name| find_other_framework(dotnet_roots, name, wanted)).collect();
        let mut loader = Loader {
            assemblies: RefCell::default(),
            by_name: RefCell::default(),
            inputs: Vec::new(),
            folders,
            references: Vec::new(),
            runtime_config: OnceCell::new(),
            framework,
            other_frameworks,
            target: wanted.filter(|&major| major >= FIRST_NUMBERED_DOTNET),
        };
        for assembly in inputs {
            let name = assembly.name().to_lowercase();
            let id = loader.add(assembly);
            loader.by_name.get_mut().insert(name, Ok(id));
            loader.inputs.push(id);
        }
        Ok(loader)
    }

    /// A loader whose first input is another assembly, and which shares the rest. For trying many inputs in one process.
    pub fn with_input(&self, assembly: Assembly) -> Loader {
        let loader = self.clone();
        loader.assemblies.borrow_mut()[self.inputs[0].0 as usize] = Rc::new(assembly);
        loader
    }

    fn add(&self, assembly: Assembly) -> AssemblyId {
        let mut assemblies = self.assemblies.borrow_mut();
        assemblies.push(Rc::new(assembly));
        AssemblyId(assemblies.len() as u32 - 1)
    }

    pub fn inputs(&self) -> &[AssemblyId] {
        &self.inputs
    }

    /// The inputs, and the assemblies outside the framework that they lead to and that can be found.
    pub fn application(&self) -> Vec<AssemblyId> {
        let mut found = self.inputs.clone();
        let mut next = 0;
        while let Some(&id) = found.get(next) {
            next += 1;
            let is_outside = |name: &str| self.locate(name).is_none_or(|(_, is_framework)| !is_framework);
            for (name, _) in self.get(id).references().filter(|(name, _)| is_outside(name)) {
                found.extend(self.find(name).ok().filter(|id| !found.contains(id)));
            }
        }
        found
    }

    /// The `runtimeconfig.json` of the first input that has one, which is the application.
    pub fn runtime_config(&self) -> Option<&serde_json::Value> {
        let read = |&id| {
            let text = std::fs::read_to_string(self.get(id).path.with_extension("runtimeconfig.json")).ok()?;
            serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()
        };
        self.runtime_config.get_or_init(|| self.inputs.iter().find_map(read)).as_ref()
    }

    pub fn loaded(&self) -> Vec<Rc<Assembly>> {
        self.assemblies.borrow().clone()
    }

    pub fn loaded_ids(&self) -> impl Iterator<Item = AssemblyId> + use<> {
        (0..self.assemblies.borrow().len() as u32).map(AssemblyId)
    }

    pub fn get(&self, id: AssemblyId) -> Rc<Assembly> {
        self.assemblies.borrow()[id.0 as usize].clone()
    }

    pub fn core(&self) -> Result<AssemblyId> {
        self.find(CORE).map_err(|problem| match self.framework {
            None => problem!(
                MissingReference,
                "no .NET runtime as new as the program was found; install it, or set DOTNET_ROOT to its folder"
            ),
            Some(_) => problem,
        })
    }

    /// The major version of .NET whose meaning an assembly's IL has: the program's target, or for .NET's own code the
    /// version that it was found in. That is a later one if the target is not installed.
    pub fn dotnet_version(&self, assembly: AssemblyId) -> u16 {
        let installed = || self.get(self.core().expect("IL is read only once .NET is found")).major_version();
        self.target.filter(|_| !self.get(assembly).is_framework).unwrap_or_else(installed)
    }

    fn in_framework(&self, name: &str) -> Option<PathBuf> {
        let folder = self.framework.as_ref()?;
        // Beside a self-contained application, only the name tells the framework from the rest.
        let named_like_it = name.starts_with("System") || matches!(name, "netstandard" | "mscorlib");
        Some(folder.join(format!("{name}.dll")))
            .filter(|path| path.is_file() && (named_like_it || !self.folders.contains(folder)))
    }

    pub fn find(&self, name: &str) -> Result<AssemblyId> {
        let key = name.to_lowercase();
        if let Some(known) = self.by_name.borrow().get(&key) {
            return known.clone();
        }
        let result = self.load(name);
        self.by_name.borrow_mut().insert(key, result.clone());
        result
    }

    /// An assembly's file, and whether that is in a framework.
    fn locate(&self, name: &str) -> Option<(PathBuf, bool)> {
        let among = |folders: &[PathBuf]| {
            folders.iter().map(|folder| folder.join(format!("{name}.dll"))).find(|path| path.is_file())
        };
        let listed = self.references.iter().find(|path| path.file_stem().is_some_and(|stem| stem == name)).cloned();
        // The main framework has an empty assembly with the name of WPF's.
        let of_wpf = (name == "WindowsBase").then(|| among(&self.other_frameworks)).flatten();
        let main = of_wpf.or_else(|| self.in_framework(name)).map(|path| (path, true));
        main.or_else(|| Some((listed.or_else(|| among(&self.folders))?, false)))
            .or_else(|| Some((among(&self.other_frameworks)?, true)))
    }

    fn load(&self, name: &str) -> Result<AssemblyId> {
        let Some((path, is_framework)) = self.locate(name).filter(|_| !name.contains(['/', '\\'])) else {
            refuse!(
                MissingReference,
                "the assembly '{name}' was not found; add it to --dll-fullpaths, or copy it beside one of them"
            );
        };
        let named = |Problem { code, message }| {
            Problem::new(code, format!("{}: {}", path.display(), message.reason), message.advice.clone())
        };
        Ok(self.add(read(&path, is_framework || name == "FSharp.Core").map_err(named)?))
    }
}

/// Where it is not installed, its targeting pack still tells what its classes derive from and implement.
fn find_other_framework(roots: &[PathBuf], name: &str, wanted: Option<u16>) -> Option<PathBuf> {
    find_version(roots, &format!("shared/{name}"), wanted).or_else(|| {
        let pack = find_version(roots, &format!("packs/{name}.Ref"), wanted)?;
        Some(std::fs::read_dir(pack.join("ref")).ok()?.flatten().next()?.path())
    })
}

/// The version that the program would run on: the lowest major one that is new enough, at its latest patch.
fn find_version(roots: &[PathBuf], folder: &str, wanted: Option<u16>) -> Option<PathBuf> {
    let mut found = Vec::new();
    for root in roots {
        for entry in std::fs::read_dir(root.join(folder)).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let version: Vec<u16> =
                name.to_string_lossy().split(['.', '-']).map_while(|part| part.parse().ok()).collect();
            if version.first().is_some_and(|&major| Some(major) >= wanted) {
                found.push((version, entry.path()));
            }
        }
    }
    let major = |(version, _): &(Vec<u16>, PathBuf)| version[0];
    let best = if wanted.is_some() { found.iter().map(major).min() } else { found.iter().map(major).max() }?;
    found.into_iter().filter(|entry| major(entry) == best).rev().max_by(|a, b| a.0.cmp(&b.0)).map(|(_, path)| path)
}
