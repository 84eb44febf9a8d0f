//! The NuGet packages, each installed by a new user in a folder with a space in its name.

mod common;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::Result;
use common::*;

/// The folder that has the packages, built as `./dev pack` builds them but around the compiler under test.
static FEED: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("packages");
    let feed = folder.join("feed");
    let _ = fs::remove_dir_all(&feed);
    fs::create_dir_all(&feed).unwrap();
    for project in ["Tool", "Package", "Templates"] {
        let mut pack = dotnet(&folder, &repository().join("dotnet").join(project));
        pack.args(["pack", "--output"]).arg(&feed).arg("--artifacts-path").arg(folder.join("artifacts"));
        pack.env("CompilerBinary", compiler()).succeed().unwrap();
    }
    feed
});

struct User {
    home: PathBuf,
}

impl User {
    fn new(scratch: &Path) -> Result<User> {
        let home = scratch.join("my home");
        let source =
            format!(r#"<packageSources><clear /><add key="feed" value="{}" /></packageSources>"#, FEED.display());
        write(home.join("nuget.config"), &format!("<configuration>{source}</configuration>"))?;
        // Auditing would ask the network about the packages.
        let properties = "<Project><PropertyGroup><NuGetAudit>false</NuGetAudit></PropertyGroup></Project>";
        write(home.join("Directory.Build.props"), properties)?;
        Ok(User { home })
    }

    fn dotnet(&self, folder: &str, arguments: &[&str]) -> Command {
        let mut command = dotnet(&self.home, &self.home.join(folder));
        command.args(arguments);
        command
    }

    /// Makes the project `name` from the template.
    fn new_project(&self, name: &str) -> Result<PathBuf> {
        let package = FEED.join(format!("OpenHybridizer.Templates.{}.nupkg", env!("CARGO_PKG_VERSION")));
        self.dotnet(".", &["new", "install"]).arg(package).succeed()?;
        self.dotnet(".", &["new", "hybridizer", "--name", name, "--no-update-check"]).succeed()?;
        Ok(self.home.join(name))
    }
}

fn edit(file: &Path, from: &str, to: &str) -> Result<()> {
    let text = fs::read_to_string(file)?;
    assert!(text.contains(from), "no '{from}' in {text}");
    write(file, &text.replace(from, to))
}

/// Whether a fat binary in the library has an entry of kind 1. The text itself is compressed.
fn has_ptx(library: &[u8]) -> bool {
    let number = |at: usize, bytes: usize| library[at..][..bytes].iter().rfold(0, |n, &byte| n << 8 | byte as usize);
    memchr::memmem::find_iter(library, &[0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0]).any(|start| {
        let end = start + 16 + number(start + 8, 8);
        let next = |&at: &usize| Some(at + number(at + 4, 4) + number(at + 8, 8)).filter(|&next| next < end);
        std::iter::successors(Some(start + 16), next).any(|at| number(at, 2) == 1)
    })
}

#[test]
fn the_tool_is_the_compiler() -> Result<()> {
    in_scratch(|scratch| {
        let user = User::new(scratch)?;
        user.dotnet(".", &["tool", "install", "--global", "OpenHybridizer.Tool"]).succeed()?;
        user.dotnet(".", &["new", "tool-manifest"]).succeed()?;
        user.dotnet(".", &["tool", "install", "--local", "OpenHybridizer.Tool"]).succeed()?;

        for arguments in [&["--help"][..], &["--no such \"flag\""], &["--dll-fullpaths", "a b.dll;c.dll"]] {
            let outcome = |mut command: Command| -> Result<_> {
                let output = command.args(arguments).current_dir(&user.home).finish()?;
                Ok((output.status, output.stdout, output.stderr))
            };
            let direct = outcome(hybridizer())?;
            assert_eq!(outcome(TOOLS.command(user.home.join(".dotnet/tools/hybridizer")))?, direct);
            assert_eq!(outcome(user.dotnet(".", &["hybridizer"]))?, direct);
        }

        let kernel = "class K { [Hybridizer.Runtime.CUDAImports.EntryPoint] static void Main() { } }";
        write(user.home.join("App/App.csproj"), include_str!("projects/Exec.csproj"))?;
        write(user.home.join("App/App.cs"), kernel)?;
        let mut build = user.dotnet("App", &["build"]);
        build.env("HybridizerTool", "dotnet hybridizer").env("RuntimeAssembly", runtime()).succeed()?;
        assert!(user.home.join("App/generated-cuda").join(Flavor::Cuda.source()).is_file());
        Ok(())
    })
}

#[test]
fn a_new_project_runs_rebuilds_only_what_changed_and_cleans() -> Result<()> {
    in_scratch(|scratch| {
        let user = User::new(scratch)?;
        let project = user.new_project("First")?;
        let satellites = ["First_CUDA.dll", "libFirst_OMP.so"].map(|name| project.join("bin/Debug/net10.0").join(name));
        let dates = || satellites.each_ref().map(|file| fs::metadata(file).unwrap().modified().unwrap());

        // nvcc links with g++, so this sees both flavors being built.
        let (spy, log) = (scratch.join("spy/g++"), scratch.join("spy/log"));
        let real = TOOLS.locate("g++")?;
        write(&spy, &format!("#!/bin/sh\necho >>'{}'\nexec '{}' \"$@\"\n", log.display(), real.display()))?;
        fs::set_permissions(&spy, fs::Permissions::from_mode(0o755))?;
        let dotnet = |arguments| user.dotnet("First", arguments).env("PATH", path_with(&scratch.join("spy"))).succeed();

        assert_eq!(dotnet(&["run"])?.stdout, "11, 22, 33, 44\n");
        let cuda = fs::read(&satellites[0])?;
        assert!(has_ptx(&cuda));
        fs::remove_file(&log)?;

        edit(&project.join("Program.cs"), "[1, 2,", "[5, 6,")?;
        write(project.join("Another.cs"), "class Unused { void Method() { } }")?;
        assert_eq!(dotnet(&["run"])?.stdout, "15, 26, 33, 44\n");
        assert!(!log.exists() && fs::read(&satellites[0])? != cuda, "a host-only edit is patched in");

        let built = dates();
        let idle = dotnet(&["build", "--verbosity", "normal"])?.stdout;
        assert!(dates() == built && !idle.contains("--dll-fullpaths"), "{idle}");
        dotnet(&["build", "-p:HybridizerCxxFlags=-g"])?;
        assert!(dates()[0] == built[0] && dates()[1] != built[1]);

        // The second build has nothing to compile, and still shows the report.
        let reported = dotnet(&["build", "-p:HybridizerFlags=--report", "-tl:on", "-warnaserror"])?.stdout;
        assert!(reported.contains("Program.cs(9): loop over i: parallel"), "{reported}");
        let reported = dotnet(&["build", "-p:HybridizerFlags=--report", "-tl:off"])?.stdout;
        assert!(reported.contains("loop over i: parallel") && reported.contains(" 0 Warning(s)"), "{reported}");

        user.dotnet("First", &["clean"]).succeed()?;
        assert!(!satellites.iter().any(|file| file.exists()));
        let left: Vec<_> = entries(&project.join("obj/Debug/net10.0/hybridizer"))?;
        assert!(!left.iter().any(|path| path.is_file()), "{left:?}");
        Ok(())
    })
}

#[test]
fn satellites_follow_projects_packages_and_edits() -> Result<()> {
    in_scratch(|scratch| {
        let user = User::new(scratch)?;
        let dotnet = |folder, arguments| user.dotnet(folder, arguments).env("HybridizerFlavors", "omp").succeed();
        let (packed, library) = (user.new_project("Packed")?, user.home.join("Library"));
        edit(&packed.join("Packed.csproj"), "<OutputType>Exe</OutputType>", "")?;
        fs::remove_file(packed.join("Program.cs"))?;
        write(packed.join("Packed.cs"), include_str!("projects/Packed.cs"))?;
        dotnet("Packed", &["pack"])?;

        write(library.join("Library.csproj"), &fs::read_to_string(packed.join("Packed.csproj"))?)?;
        write(library.join("Library.cs"), include_str!("projects/Library.cs"))?;
        write(library.join("factor.h"), "#define FACTOR 2\n")?;
        write(user.home.join("App/App.csproj"), include_str!("projects/Consumer.csproj"))?;
        write(user.home.join("App/App.cs"), include_str!("projects/Consumer.cs"))?;

        let built = dotnet("App", &["build", "--configuration", "Release"])?.stdout;
        assert!(built.contains(" 0 Warning(s)"), "{built}");
        assert_eq!(dotnet(".", &["App/bin/Release/net10.0/App.dll"])?.stdout, "11 22; 2 4; 20\n");
        assert!(!user.home.join("App/bin/Release/net10.0/libApp_OMP.so").exists());

        // The program gains kernels of its own, which call into libraries or are called by them.
        edit(&library.join("factor.h"), "2", "3")?;
        let own = "runner.Run(() => Kernels.Add(sum, sum, sum));
            Scaler.Fill(runner, b, 7f);
            Scaler.Each(runner, 2, i => b[i] += i);
            Console.";
        edit(&user.home.join("App/App.cs"), "Console.", own)?;
        dotnet("App", &["publish", "--output", "../published"])?;
        assert_eq!(dotnet(".", &["published/App.dll"])?.stdout, "22 44; 3 6; 8\n");
        assert!(!user.home.join("published/Library_CUDA.dll").exists());
        Ok(())
    })
}

#[test]
fn a_file_based_app_runs_without_dynamic_code_and_follows_edits() -> Result<()> {
    in_scratch(|scratch| {
        let user = User::new(scratch)?;
        let app = user.home.join("app.cs");
        write(&app, include_str!("projects/FileBased.cs"))?;
        // PublishAot, which is the default here, switches dynamic code off by a package from the network.
        edit(&app, "#:package", "#:property PublishAot=false\n#:property DynamicCodeSupport=false\n#:package")?;
        let variables = [("HybridizerFlavors", Path::new("OMP")), ("XDG_DATA_HOME", scratch)];
        let run = || user.dotnet(".", &["run", "app.cs"]).envs(variables).succeed();
        assert_eq!(run()?.stdout, "10 False\n");
        edit(&app, "i * i", "i * i * i")?;
        assert_eq!(run()?.stdout, "28 False\n");
        Ok(())
    })
}

#[test]
fn problems_are_build_errors() -> Result<()> {
    in_scratch(|scratch| {
        let user = User::new(scratch)?;
        let kernels = user.new_project("Broken")?.join("Program.cs");
        let fails_with = |mut build: Command, message: &str| -> Result<()> {
            let output = build.finish()?;
            let is_the_only_error = output.stdout.contains(message) && output.stdout.contains(" 1 Error(s)");
            assert!(!output.status.success() && is_the_only_error, "expected just '{message}' from {output}");
            Ok(())
        };

        fails_with(user.dotnet("Broken", &["build", "-p:HybridizerFlavors=AVX"]), "The flavors are CUDA and OMP")?;

        let root = PathBuf::from(TOOLS.variable("DOTNET_ROOT").unwrap());
        let mut without_gxx = user.dotnet("Broken", &["build", "-p:HybridizerFlavors=OMP"]);
        std::os::unix::fs::symlink("/bin/sh", scratch.join("sh"))?;
        without_gxx.env("PATH", std::env::join_paths([&root, scratch])?);
        fails_with(without_gxx, "install g++")?;

        edit(&kernels, "b[i]", "File.ReadAllBytes(\"b\")[i]")?;
        fails_with(user.dotnet("Broken", &["build"]), "Program.cs(9,29): error HYB0101")
    })
}
