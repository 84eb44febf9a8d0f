//! The NuGet packages, each installed by a new user in a folder with a space in its name.

mod common;

use std::fs;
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

        assert_eq!(user.dotnet("First", &["run"]).succeed()?.stdout, "11, 22, 33, 44\n");
        let built = dates();
        user.dotnet("First", &["build"]).succeed()?;
        assert_eq!(dates(), built);
        user.dotnet("First", &["build", "-p:HybridizerCxxFlags=-g"]).succeed()?;
        assert!(dates()[0] == built[0] && dates()[1] != built[1]);

        user.dotnet("First", &["clean"]).succeed()?;
        assert!(!satellites.iter().any(|file| file.exists()));
        let left: Vec<_> = entries(&project.join("obj/Debug/net10.0/hybridizer"))?;
        assert!(!left.iter().any(|path| path.is_file()), "{left:?}");
        Ok(())
    })
}

#[test]
fn satellites_follow_project_references_and_edits() -> Result<()> {
    in_scratch(|scratch| {
        let user = User::new(scratch)?;
        let library = user.new_project("Library")?;
        let text = fs::read_to_string(library.join("Library.csproj"))?;
        let flavors = "<HybridizerFlavors>omp</HybridizerFlavors>";
        write(library.join("Library.csproj"), &text.replace("<OutputType>Exe</OutputType>", flavors))?;
        write(user.home.join("App/App.csproj"), include_str!("projects/Consumer.csproj"))?;
        fs::rename(library.join("Program.cs"), user.home.join("App/Program.cs"))?;

        let publish_and_run = || -> Result<String> {
            user.dotnet("App", &["publish", "--output", "../published"]).succeed()?;
            Ok(user.dotnet(".", &["published/App.dll"]).succeed()?.stdout)
        };
        assert_eq!(publish_and_run()?, "11, 22, 33, 44\n");
        assert!(user.home.join("App/bin/Release/net10.0/libLibrary_OMP.so").is_file());
        assert!(!user.home.join("published/Library_CUDA.dll").exists());

        let kernels = library.join("Kernels.cs");
        write(&kernels, &fs::read_to_string(&kernels)?.replace("a[i] + b[i]", "a[i] * b[i]"))?;
        assert_eq!(publish_and_run()?, "10, 40, 90, 160\n");
        Ok(())
    })
}

#[test]
fn problems_are_build_errors() -> Result<()> {
    in_scratch(|scratch| {
        let user = User::new(scratch)?;
        let kernels = user.new_project("Broken")?.join("Kernels.cs");
        let fails_with = |mut build: Command, message: &str| -> Result<()> {
            let output = build.finish()?;
            assert!(!output.status.success() && output.stdout.contains(message), "no '{message}' from {output}");
            Ok(())
        };

        fails_with(user.dotnet("Broken", &["build", "-p:HybridizerFlavors=AVX"]), "The flavors are CUDA and OMP")?;

        let root = PathBuf::from(TOOLS.variable("DOTNET_ROOT").unwrap());
        let mut without_gxx = user.dotnet("Broken", &["build", "-p:HybridizerFlavors=OMP"]);
        without_gxx.env("PATH", root);
        fails_with(without_gxx, "Install g++")?;

        write(&kernels, &fs::read_to_string(&kernels)?.replace("b[i]", "File.ReadAllBytes(\"b\")[i]"))?;
        fails_with(user.dotnet("Broken", &["build"]), "): error HYB")
    })
}
