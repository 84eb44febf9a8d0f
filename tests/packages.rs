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

    /// With nothing on the path but .NET and a shell.
    fn bare_dotnet(&self, folder: &str, arguments: &[&str]) -> Result<Command> {
        let (mut command, shell) = (self.dotnet(folder, arguments), self.home.join("shell"));
        if fs::create_dir(&shell).is_ok() {
            std::os::unix::fs::symlink("/bin/sh", shell.join("sh"))?;
        }
        command.env("PATH", std::env::join_paths([TOOLS.variable("DOTNET_ROOT").unwrap().into(), shell])?);
        Ok(command)
    }

    /// Makes the project `name` from the template.
    fn new_project(&self, name: &str) -> Result<PathBuf> {
        let package = FEED.join(format!("OpenHybridizer.Templates.{}.nupkg", env!("CARGO_PKG_VERSION")));
        self.dotnet(".", &["new", "install"]).arg(package).succeed()?;
        self.dotnet(".", &["new", "hybridizer", "--name", name, "--no-update-check"]).succeed()?;
        Ok(self.home.join(name))
    }

    /// `App` references the project `Library`, whose folder this gives, and the package that `Packed` will make.
    fn new_solution(&self) -> Result<PathBuf> {
        let (packed, library) = (self.new_project("Packed")?, self.home.join("Library"));
        edit(&packed.join("Packed.csproj"), "<OutputType>Exe</OutputType>", "")?;
        fs::remove_file(packed.join("Program.cs"))?;
        write(packed.join("Packed.cs"), include_str!("projects/Packed.cs"))?;

        write(library.join("Library.csproj"), &fs::read_to_string(packed.join("Packed.csproj"))?)?;
        write(library.join("Library.cs"), include_str!("projects/Library.cs"))?;
        write(library.join("factor.h"), "#define FACTOR 2\n")?;
        write(self.home.join("App/App.csproj"), include_str!("projects/Consumer.csproj"))?;
        write(self.home.join("App/App.cs"), include_str!("projects/Consumer.cs"))?;
        Ok(library)
    }
}

fn edit(file: &Path, from: &str, to: &str) -> Result<()> {
    let text = fs::read_to_string(file)?;
    assert!(text.contains(from), "no '{from}' in {text}");
    write(file, &text.replace(from, to))
}

#[test]
fn the_tool_is_the_compiler() -> Result<()> {
    in_scratch(|scratch| {
        let user = User::new(scratch)?;
        user.dotnet(".", &["tool", "install", "--global", "OpenHybridizer.Tool"]).succeed()?;
        user.dotnet(".", &["new", "tool-manifest"]).succeed()?;
        user.dotnet(".", &["tool", "install", "--local", "OpenHybridizer.Tool"]).succeed()?;

        let store = format!("openhybridizer.tool/{}", env!("CARGO_PKG_VERSION"));
        let application = format!(".dotnet/tools/.store/{store}/{store}/tools/net8.0/any/Hybridizer.Application.dll");

        for arguments in [&["--help"][..], &["--no such \"flag\""], &["--dll-fullpaths", "a b.dll;c.dll"]] {
            let outcome = |mut command: Command| -> Result<_> {
                let output = command.args(arguments).current_dir(&user.home).finish()?;
                Ok((output.status, output.stdout, output.stderr))
            };
            let direct = outcome(hybridizer())?;
            assert_eq!(outcome(TOOLS.command(user.home.join(".dotnet/tools/hybridizer")))?, direct);
            assert_eq!(outcome(user.dotnet(".", &["hybridizer"]))?, direct);
            assert_eq!(outcome(user.dotnet(".", &[&application]))?, direct);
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

        let (spy, log) = (scratch.join("spy/g++"), scratch.join("spy/log"));
        let real = TOOLS.locate("g++")?;
        write(&spy, &format!("#!/bin/sh\necho >>'{}'\nexec '{}' \"$@\"\n", log.display(), real.display()))?;
        fs::set_permissions(&spy, fs::Permissions::from_mode(0o755))?;
        let dotnet = |arguments| user.dotnet("First", arguments).env("PATH", path_with(&scratch.join("spy"))).succeed();

        assert_eq!(dotnet(&["run"])?.stdout, "11, 22, 33, 44\n");
        let cuda = fs::read(&satellites[0])?;
        let compiled =
            || fs::metadata(project.join("obj/Debug/net10.0/hybridizer/hybridizer.kernels.cu.record"))?.modified();
        let first_compiled = compiled()?;
        fs::remove_file(&log)?;

        edit(&project.join("Program.cs"), "[1, 2,", "[5, 6,")?;
        write(project.join("Another.cs"), "class Unused { void Method() { } }")?;
        assert_eq!(dotnet(&["run"])?.stdout, "15, 26, 33, 44\n");
        assert!(!log.exists() && fs::read(&satellites[0])? != cuda, "a host-only edit is patched in");
        assert_eq!(compiled()?, first_compiled);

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

        dotnet(&["build", "-p:HybridizerNvccFlags=-lineinfo", "-p:HybridizerArchitectures=75"])?;
        assert!(
            cuda.starts_with(b"MZ") && fs::read(&satellites[0])?.starts_with(b"\x7fELF"),
            "flags for nvcc choose it"
        );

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
        let library = user.new_solution()?;
        dotnet("Packed", &["pack"])?;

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

/// On the mock driver real GPU code does nothing, but each satellite that is loaded gets a line.
#[test]
fn gpu_code_needs_only_the_sdk_and_travels_in_packages_and_single_files() -> Result<()> {
    in_scratch(|scratch| {
        let user = User::new(scratch)?;
        user.new_solution()?;
        let packed = user.bare_dotnet("Packed", &["pack", "-tl:off"])?.succeed()?.stdout;
        assert!(packed.contains("the OMP flavor is skipped") && !packed.contains("warning"), "{packed}");
        let loaded = |mut program: Command| -> Result<usize> {
            Ok(program.env("LD_LIBRARY_PATH", &*MOCK).succeed()?.stderr.matches("mock: loaded").count())
        };
        user.bare_dotnet("App", &["build", "--configuration", "Release"])?.succeed()?;
        assert_eq!(loaded(user.dotnet(".", &["App/bin/Release/net10.0/App.dll"]))?, 2);

        edit(&user.home.join("App/App.cs"), "Console.", "runner.Run(() => sum[0] = 1);\nConsole.")?;
        // The analyzer comes in a package from the network.
        let single = ["-p:PublishSingleFile=true", "-p:EnableSingleFileAnalyzer=false", "--no-self-contained"];
        user.bare_dotnet("App", &["publish", "--output", "../published"])?.args(single).succeed()?;
        fs::rename(user.home.join("published/App"), scratch.join("App"))?;
        assert_eq!(loaded(TOOLS.command(scratch.join("App")))?, 3);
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

        fails_with(user.bare_dotnet("Broken", &["build", "-p:HybridizerFlavors=OMP"])?, "install g++")?;

        edit(&kernels, "b[i]", "File.ReadAllBytes(\"b\")[i]")?;
        fails_with(user.dotnet("Broken", &["build"]), "Program.cs(9,29): error HYB0101")
    })
}
