//! Satellites that NVRTC builds: what they hold, which GPUs take them, and what a user is told when it cannot be done.

mod common;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use common::*;
use hybridizer::intrinsics::Support;
use regex::Regex;

fn program(folder: &Path, symbols: &str) -> Result<Assembly> {
    let source = repository().join("tests/portable/Program.cs");
    let program = Compilation::new(folder, "Case").files([source]).flag(&format!("-define:{symbols}")).compile()?;
    program.transcode(Flavor::Cuda, &["--portable", "--generate-line-info"])?;
    Ok(program)
}

/// With only the .NET SDK at hand.
fn builder(folder: &Path) -> Command {
    let mut command = hybridizer();
    command.current_dir(folder).args(["satellite", Flavor::Cuda.source(), "--output", "Case_CUDA.dll"]);
    command.env("PATH", TOOLS.variable("DOTNET_ROOT").unwrap()).env_remove("CUDA_HOME").env_remove("CUDA_PATH");
    command
}

/// Its nvcc is found whatever the variables say.
fn has_own_toolkit() -> bool {
    ["/usr/local/cuda", "/opt/cuda"].iter().any(|folder| Path::new(folder).exists())
}

#[test]
fn all_support_code_for_the_device_compiles() -> Result<()> {
    in_scratch(|folder| {
        let (header, mut names) = (Regex::new(r"(?m)^//: (.*) \[.*device.*\]$")?, String::new());
        for file in
            [entries(&repository().join("builtins/common"))?, entries(&repository().join("builtins/cuda"))?].concat()
        {
            names.extend(header.captures_iter(&fs::read_to_string(file)?).map(|found| format!("{} ", &found[1])));
        }
        let kernels = folder.join("hybridizer.kernels.cu");
        write(&kernels, &Support::for_nvrtc().assemble(&[&names], &[]).before_kernels)?;
        write(kernels.with_extension("json"), "{}")?;
        build_portable(&kernels, "75", &[]).map(drop)
    })
}

#[test]
fn each_gpu_gets_the_code_that_suits_it_or_a_reason() -> Result<()> {
    in_scratch(|folder| {
        let (program, mut text) = (program(folder, "PLAIN")?, String::new());
        let mut try_on = |title: &str, machines: &[(&str, &str)]| -> Result<()> {
            text += &format!("{title}\n");
            for &(gpu, driver) in machines {
                let mut command = program.command();
                command.envs([("MOCK_CAPABILITY", gpu), ("MOCK_DRIVER", driver)]).env("LD_LIBRARY_PATH", &*MOCK);
                let output = command.succeed()?;
                text += &format!("  {gpu}, CUDA {driver}: {}{}", output.stderr.replace('\n', ", "), output.stdout);
            }
            Ok(())
        };
        let build_on = |gpu: &str| {
            let mut command = builder(folder);
            command.env("HYBRIDIZER_NVRTC", "pinned").env("LD_LIBRARY_PATH", &*MOCK).env("MOCK_CAPABILITY", gpu);
            command
        };
        build_on("120").succeed()?;
        let gpus = ["61", "70", "75", "86", "90", "100", "121", "130"].map(|gpu| (gpu, "13000"));
        try_on("Built on 120", &[&gpus[..], &[("86", "12040")]].concat())?;
        // The record remembers the machine's GPU.
        fs::remove_file(folder.join("hybridizer.kernels.cu.record"))?;
        build_on("86").arg("--quick").succeed()?;
        try_on("Built quickly on 86", &[("80", "13000"), gpus[3], gpus[4]])?;
        build_on("120").args(["--architectures", "8.9;sm_90a"]).succeed()?;
        try_on("Built for 89 and 90a", &[gpus[3], gpus[4], gpus[5]])?;
        insta::assert_snapshot!("gpus", normalise(&text, folder));

        for (list, message) in [("ampere", "not a compute capability"), ("61", "too old"), ("95", "it knows 75, 80")] {
            let output = build_on("120").args(["--architectures", list]).finish()?;
            ensure!(!output.status.success() && output.stderr.contains(message), "{output}");
            ensure!(!folder.join("Case_CUDA.dll").exists(), "a failed build has left the earlier satellite");
        }
        Ok(())
    })
}

#[test]
fn run_builds_for_the_gpu_at_hand() -> Result<()> {
    in_scratch(|folder| {
        fs::copy(repository().join("tests/portable/Program.cs"), folder.join("app.cs"))?;
        let mut run = hybridizer();
        run.current_dir(folder).args(["run", "app.cs"]).env("LD_LIBRARY_PATH", &*MOCK).env("MOCK_CAPABILITY", "89");
        let output = run.succeed()?;
        ensure!(output.stdout == "launched\n" && output.stderr.ends_with("loaded a cubin for sm_89\n"), "{output}");
        Ok(())
    })
}

#[test]
fn only_a_change_to_the_device_code_compiles_it_again() -> Result<()> {
    in_scratch(|folder| {
        program(folder, "HEADER")?;
        fs::copy(repository().join("tests/portable/mine.h"), folder.join("mine.h"))?;
        write(folder.join("factor.h"), "#define FACTOR 2\n")?;
        let kernels = folder.join("hybridizer.kernels.cu");
        let build = || -> Result<_> {
            builder(folder).args(["--architectures", "75"]).succeed()?;
            let compiled = fs::metadata(kernels.with_added_extension("record"))?.modified()?;
            Ok((compiled, fs::read(folder.join("Case_CUDA.dll"))?))
        };
        let replace = |file: &Path, from: &str, to: &str| write(file, &fs::read_to_string(file)?.replace(from, to));

        let first = build()?;
        replace(&kernels, "#line ", "#line 1")?;
        replace(&kernels.with_extension("json"), r#""line":"#, r#""line":1"#)?;
        let moved = build()?;
        ensure!(moved.0 == first.0 && moved.1 != first.1, "only the manifest is new");

        write(folder.join("factor.h"), "#define FACTOR 3\n")?;
        ensure!(build()?.1 != moved.1, "a header's header counts");
        write(folder.join("factor.h"), "#define FACTOR 2\n")?;
        ensure!(build()?.1 == moved.1, "the same input gives the same bytes");
        Ok(())
    })
}

#[test]
fn errors_are_at_the_authors_line_and_nvcc_steps_in_for_host_code() -> Result<()> {
    in_scratch(|folder| {
        program(folder, "HEADER")?;
        let mut text = String::new();
        let bad_code = [
            "namespace mine {}",
            r#"namespace mine { template <class T> __device__ T value(T i) { return i.missing; } }"#,
            r#"#define value(i) value(i); asm volatile("nonsense;")
               namespace mine { __device__ int (value)(int i) { return i; } }"#,
        ];
        for header in bad_code {
            write(folder.join("mine.h"), header)?;
            let output = builder(folder).args(["--architectures", "75"]).finish()?;
            ensure!(output.status.code() == Some(1), "{output}");
            text += &normalise(&output.stderr, folder);
        }
        insta::assert_snapshot!("errors", text);

        write(
            folder.join("mine.h"),
            "#include <vector>\nnamespace mine { __device__ int value(int i) { return i; } }",
        )?;
        if !has_own_toolkit() {
            let output = builder(folder).finish()?;
            let message = r#"mine.h(1): error : NVRTC: cannot open source file "vector". If this header needs"#;
            ensure!(!output.status.success() && output.stderr.contains(message), "{output}");
        }
        let mut with_nvcc = builder(folder);
        let output = with_nvcc.env("PATH", path_with(folder)).args(["--architectures", "75"]).succeed()?;
        ensure!(output.stderr.contains("nvcc builds the CUDA flavor"), "{output}");
        ensure!(fs::read(folder.join("Case_CUDA.dll"))?.starts_with(b"\x7fELF"));

        program(folder, "IMPORT")?;
        ensure!(portable_source(&folder.join("any")).is_none(), "a program that imports its satellite needs exports");
        Ok(())
    })
}

#[test]
fn only_nvrtc_gets_narrow_addresses_and_only_in_loops_of_unknown_length() -> Result<()> {
    in_scratch(|folder| {
        let library = Compilation::new(folder, "Case").library().files([repository().join("tests/portable/Shared.cs")]);
        let source = library.compile()?.transcode(Flavor::Cuda, &["--portable", "--unchecked", "--no-specialize"])?;
        let kernels = portable_source(&source).context("there is no device code")?;
        let uses = |file: &Path| fs::read_to_string(file).map(|text| text.matches("hyb::shared_at(").count());
        ensure!((uses(&source)?, uses(&kernels)?) == (0, 1));
        build_portable(&kernels, "75", &[]).map(drop)
    })
}

/// A portable satellite has no export to fall back on.
#[test]
fn a_copy_or_a_plan_that_the_runtime_cannot_launch_is_left_out() -> Result<()> {
    in_scratch(|folder| {
        let program =
            Compilation::new(folder, "Case").files([repository().join("tests/portable/Steps.cs")]).compile()?;
        for (instruction, remark) in [("and", "a faster form is left out"), ("launch", "it is one slower kernel")] {
            let flags = ["--schedule", "gpu", "--portable", "--report", "--without-instruction", instruction];
            let report = program.transcoder(Flavor::Omp).args(flags).succeed()?.stdout;
            ensure!(report.contains(remark), "{report}");
            let (_, satellite) = build_for_mock(&folder.join(Flavor::Omp.source()), &[])?;
            program.on_mock_driver(&satellite).finish()?.passed()?;
        }
        Ok(())
    })
}

/// Answers each request with a page that links to a wheel of NVRTC, which is therefore also that wheel's content.
/// Gives its address. The requests are added to `log`.
fn serve_index(log: PathBuf) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?.to_string();
    let page = format!(r#"<a href="../../nvidia_cuda_nvrtc-13.0.88-py3-none-linux_{}.whl#x">"#, std::env::consts::ARCH);
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let request: String = lines.map(|line| line + "\n").collect();
            fs::write(&log, fs::read_to_string(&log).unwrap_or_default() + &request).unwrap();
            write!(client, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{page}", page.len())
                .unwrap();
        }
    });
    Ok(address)
}

#[test]
fn a_download_follows_the_settings_and_is_checked() -> Result<()> {
    if has_own_toolkit() {
        eprintln!("SKIPPED: this machine's nvcc would stand in for NVRTC.");
        return Ok(());
    }
    in_scratch(|folder| {
        program(folder, "PLAIN")?;
        let (log, cache) = (folder.join("requests"), folder.join("cache"));
        let address = serve_index(log.clone())?;
        let from = |index: &str| {
            let mut command = builder(folder);
            command.env("HYBRIDIZER_CACHE", &cache).env("HYBRIDIZER_PYPI", index);
            command.envs(
                ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY"].map(|name| (name, "")),
            );
            command
        };

        let output = from(&format!("http://me:secret@{address}/simple")).finish()?;
        ensure!(
            output.stderr.contains("the SHA-256 of nvidia-cuda-nvrtc is") && !output.stderr.contains("secret"),
            "{output}"
        );
        ensure!(!output.status.success() && entries(&cache.join("tools/nvrtc-13.0.88"))?.is_empty(), "{output}");
        let requests = fs::read_to_string(&log)?;
        ensure!(
            requests.starts_with("GET /simple/nvidia-cuda-nvrtc/ ") && requests.contains("Basic bWU6c2VjcmV0"),
            "{requests}"
        );

        // The same server is the proxy, which is asked for whole addresses.
        from(&format!("http://{address}/proxied")).env("http_proxy", format!("http://{address}")).finish()?;
        ensure!(fs::read_to_string(&log)?.contains(&format!("GET http://{address}/proxied/nvidia-cuda-nvrtc/ ")));

        let output = from(folder.to_str().context("the path is not text")?).arg("--optional").succeed()?;
        insta::assert_snapshot!("offline", normalise(&output.stderr, folder).replace("aarch64", "x86_64"));
        Ok(())
    })
}
