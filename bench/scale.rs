//! How the compiler's own time and memory grow, and how they compare with nvcc's. `./dev bench --scale [FILTER]`.

#[path = "../tests/common/mod.rs"]
mod common;

use anyhow::{Result, ensure};
use common::{Assembly, Build, Compilation, Fixture, Flavor, TOOLS, in_scratch};
use std::path::Path;
use std::process::{Command, Stdio};

const MAX_GROWTH: f64 = 12.0;
const MAX_SHARE_OF_NVCC: f64 = 0.05;
const MAX_MEGABYTES: f64 = 100.0;
const RUNS: usize = 7;

/// A name, the smaller size, and the members of a class of any size.
type Shape = (&'static str, usize, fn(usize) -> String);

const SHAPES: [Shape; 12] = [
    ("kernels", 200, |count| repeat(count, kernel)),
    ("kernels that each dispatch over as many classes", 200, |count| {
        SHAPE.to_owned() + &repeat(count, dispatching_kernel)
    }),
    ("ifs", 500, |count| method(repeat(count, |i| format!("if (a[{i}] > x) x += {i}; else a[x & 7] = {i};")))),
    ("else-if chain", 500, |count| method(repeat(count, |i| format!("if (a[{i}] > x) x += a[{}]; else", i + 1)))),
    ("early returns", 500, |count| method(repeat(count, |i| format!("if (a[{i}] > x) return x + {i};")))),
    ("switch cases", 500, |count| {
        method(format!("switch (x) {{ {} }}", repeat(count, |i| format!("case {i}: x = a[{i}] * {i}; break;"))))
    }),
    ("loops", 500, |count| method(repeat(count, |i| format!("for (int i = {i}; i < x; i++) x -= a[i];")))),
    ("calls in a chain, with a static each", 200, call_chain),
    ("atomic additions in one loop", 300, |count| {
        let additions = repeat(count, |i| format!("Interlocked.Add(ref sums[{i}], a[i] + {i});"));
        format!(
            "[EntryPoint] public static void Kernel(int[] a, int[] sums, int n) {{ {} }}",
            for_each_element(0, &additions)
        )
    }),
    ("switch cases in a loop, with a local each", 300, switch_in_loop),
    ("instantiations of List<T>", 100, |count| {
        repeat(count, list_user) + &method(repeat(count, |i| format!("x += Use{i}(a);")))
    }),
    ("levels of a class hierarchy", 50, hierarchy),
];

fn repeat(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|i| line(i) + "\n").collect()
}

const SHAPE: &str = "public abstract class Shape { public float Side; public abstract float Area(float x); }";

fn kernel(i: usize) -> String {
    let looped = for_each_element(i, &format!("a[i] = Scale{i}(a[i]) + MathF.Sqrt(b[i]);"));
    format!(
        "static float Scale{i}(float x) => x > {i} ? x * {i} : Math.Max(x, 1);
        [EntryPoint] public static void Kernel{i}(float[] a, float[] b, int n) {{ {looped} }}"
    )
}

fn dispatching_kernel(i: usize) -> String {
    let looped = for_each_element(i, &format!("a[i] = shape.Area(a[i]) + {i};"));
    format!(
        "public class Shape{i} : Shape {{ public override float Area(float x) => x * Side + {i}; }}
        [EntryPoint] public static void Kernel{i}(Shape shape, float[] a, int n) {{ {looped} }}"
    )
}

fn call_chain(count: usize) -> String {
    let level = |i: usize| {
        let rest = if i + 1 < count { format!("Level{}(x ^ {i})", i + 1) } else { "x".into() };
        format!("public static int S{i}; static int Level{i}(int x) => S{i} + {rest};")
    };
    repeat(count, level) + &method("x = Level0(x);".into())
}

fn switch_in_loop(count: usize) -> String {
    let locals = repeat(count, |i| format!("int v{i} = {i};"));
    let cases = repeat(count, |i| format!("case {i}: v{i} += v{} + i; break;", (i + 1) % count));
    let total = repeat(count, |i| format!("x ^= v{i};"));
    method(format!("{locals} for (int i = 0; i < a.Length; i++) switch (a[i]) {{ {cases} }} {total}"))
}

fn list_user(i: usize) -> String {
    format!(
        "struct Item{i} {{ public int Value; }}
        static int Use{i}(int[] a) {{
            var list = new List<Item{i}>();
            for (int i = 0; i < a[{i}]; i++) list.Add(new Item{i} {{ Value = a[i] }});
            return list[list.Count / 2].Value;
        }}"
    )
}

fn hierarchy(count: usize) -> String {
    let level = |i: usize| {
        let own = i + 1;
        format!(
            "public class Level{own} : Level{i} {{ public int F{own}; public override int Get(int x) => x * F{own} + {i}; }}"
        )
    };
    format!(
        "public class Level0 {{ public virtual int Get(int x) => x; }} {}
        [EntryPoint] public static void Kernel(Level0 level, int[] a) => a[threadIdx.x] = level.Get(a[threadIdx.x]);",
        repeat(count, level)
    )
}

fn for_each_element(kernel: usize, body: &str) -> String {
    match kernel % 2 {
        0 => format!("Parallel.For(0, n, i => {{ {body} }});"),
        _ => format!("for (int i = threadIdx.x + blockIdx.x * blockDim.x; i < n; i += blockDim.x * gridDim.x) {body}"),
    }
}

fn method(statements: String) -> String {
    format!(
        "static int Long(int[] a, int x) {{ {statements} x++; return x; }}
        [EntryPoint] public static void Kernel(int[] a) => a[threadIdx.x] = Long(a, a[threadIdx.x]);"
    )
}

#[derive(Clone, Copy)]
struct Cost {
    /// Processor time, with that of child processes. Other work on the machine adds to it, through shared caches.
    seconds: f64,
    megabytes: f64,
}

fn measure(command: &mut Command) -> Result<Cost> {
    let id = command.stderr(Stdio::null()).spawn()?.id() as libc::pid_t;
    // SAFETY: `rusage` is plain integers, and both pointers outlive the call.
    let (status, usage) = unsafe {
        let (mut status, mut usage) = (-1, std::mem::zeroed::<libc::rusage>());
        libc::wait4(id, &mut status, 0, &mut usage);
        (status, usage)
    };
    ensure!(status == 0, "{command:?} failed");
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    Ok(Cost { seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime), megabytes: usage.ru_maxrss as f64 / 1024.0 })
}

/// The least time and the most memory of several runs. The assemblies take turns, so that a busy spell hits them alike.
fn transcode<const N: usize>(assemblies: [&Assembly; N]) -> Result<[Cost; N]> {
    let mut costs = [Cost { seconds: f64::INFINITY, megabytes: 0.0 }; N];
    for _ in 0..RUNS {
        for (assembly, cost) in assemblies.iter().zip(&mut costs) {
            let run = measure(&mut assembly.transcoder(Flavor::Cuda))?;
            *cost = Cost { seconds: cost.seconds.min(run.seconds), megabytes: cost.megabytes.max(run.megabytes) };
        }
    }
    Ok(costs)
}

fn generated(folder: &Path, members: &str, build: Build) -> Result<Assembly> {
    let usings = "using System; using System.Collections.Generic; using System.Threading; using System.Threading.Tasks;
        using Hybridizer.Runtime.CUDAImports;";
    let source = format!("{usings}\npublic static class Kernels {{\n{members}\n}}");
    Compilation::new(folder, "Scale").library().build(build).text("Scale.cs", &source)?.compile()
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "yes" } else { "NO" }
}

fn against_nvcc(name: &str, assembly: &Assembly) -> Result<()> {
    let [ours] = transcode([assembly])?;
    let mut nvcc = TOOLS.command("nvcc");
    nvcc.args(["-O3", "-shared", "-Xcompiler=-fPIC", "-o", "Scale_CUDA.dll", Flavor::Cuda.source()]);
    let theirs = measure(nvcc.current_dir(assembly.folder()))?.seconds;
    let share = ours.seconds / theirs;
    let is_met = verdict(share <= MAX_SHARE_OF_NVCC && ours.megabytes <= MAX_MEGABYTES);
    let (seconds, megabytes, percent) = (ours.seconds, ours.megabytes, 100.0 * share);
    println!("| {name} | {seconds:.3} | {megabytes:.0} | {theirs:.1} | {percent:.1}% | {is_met} |");
    Ok(())
}

fn growth(folder: &Path, (name, size, members): Shape, build: Build) -> Result<()> {
    let program = |size: usize| {
        let folder = folder.join(size.to_string());
        std::fs::create_dir_all(&folder)?;
        generated(&folder, &members(size), build)
    };
    let [small, large] = transcode([&program(size)?, &program(10 * size)?])?;
    let (time, memory) = (large.seconds / small.seconds, large.megabytes / small.megabytes);
    println!(
        "| {size} to {} {name} | {build:?} | {:.3} to {:.3} | {time:.1} | {:.0} to {:.0} | {memory:.1} | {} |",
        10 * size,
        small.seconds,
        large.seconds,
        small.megabytes,
        large.megabytes,
        verdict(time.max(memory) <= MAX_GROWTH)
    );
    Ok(())
}

fn main() -> Result<()> {
    let filter = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    in_scratch(|folder| {
        if "nvcc".contains(&filter) {
            println!("| Program | Transcode, s | Peak MB | nvcc, s | Share | Within 5% and 100 MB |");
            println!("{}|", "| --- ".repeat(6));
            against_nvcc("1 kernel", &generated(folder, &kernel(0), Build::Release)?)?;
            against_nvcc("200 kernels", &generated(folder, &repeat(200, kernel), Build::Release)?)?;
            for name in ["library/spans", "library/numerics"] {
                let fixture = Fixture::all()?.into_iter().find(|fixture| fixture.name == name);
                against_nvcc(name, &fixture.expect("it exists").compile(folder, Build::Release)?.assembly)?;
            }
            println!();
        }
        println!("| Program | Build | Seconds | Growth | Peak MB | Growth | Within 12 times |");
        println!("{}|", "| --- ".repeat(7));
        for shape in SHAPES.into_iter().filter(|shape| shape.0.contains(&filter)) {
            growth(folder, shape, Build::Release)?;
            growth(folder, shape, Build::Debug)?;
        }
        Ok(())
    })
}
