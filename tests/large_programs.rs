//! Programs so large that the compiler changes its approach, to keep its work linear. They must still match the CLR.

mod common;

use anyhow::{Result, ensure};
use common::{Compilation, Cxx, Flavor, build_omp, entries, in_scratch, repository};

fn repeat(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|i| line(i) + "\n").collect()
}

/// `evidence` is text in the output that shows that the program was large enough.
fn check(members: &str, checks: &str, evidence: &str) -> Result<()> {
    let source = format!(
        "using System.Threading.Tasks; using Fixtures; using Hybridizer.Runtime.CUDAImports;
        public class Kernels {{
            {members}
            public static int Main(string[] args) {{ var check = new Check(args, new Kernels()); {checks} return check.Finish(); }}
        }}"
    );
    in_scratch(|folder| {
        let support = entries(&repository().join("fixtures/support"))?;
        let assembly = Compilation::new(folder, "Case").text("Case.cs", &source)?.files(support).compile()?;
        let generated = assembly.transcode(Flavor::Omp, &[])?;
        ensure!(std::fs::read_to_string(&generated)?.contains(evidence), "'{evidence}' is not in the output");
        assembly.run(Flavor::Omp, &build_omp(&generated, Cxx::Sanitized, &[])?)?.passed()
    })
}

#[test]
fn many_statics_travel_in_a_table() -> Result<()> {
    let levels = repeat(130, |i| {
        format!("public static int S{i} = {i}; static int Level{i}(int x) => S{i} + Level{}(x ^ {i});", i + 1)
    });
    let members = format!(
        "{levels}
        public static int Calls;
        public static int[] Seen = new int[4];
        static int Level130(int x) {{ System.Threading.Interlocked.Increment(ref Calls); Seen[x & 3] = 1; return x; }}
        [EntryPoint] public static void Run(int[] a) => Parallel.For(0, a.Length, i => a[i] = Level0(a[i]));"
    );
    let checks = r#"S7 = -1000; S129 = 1 << 20;
        check.Run("writes", () => { check.Wrapped.Run(new[] { 0, 1 }); check.Equal(Calls, 2); check.Equal(Seen, new[] { 1, 1, 0, 0 }); });
        check.Same("Run", d => [new[] { 3, -5, 1000 }]);"#;
    check(&members, checks, "statics[")
}

#[test]
fn locals_of_a_wide_switch_stay_in_memory() -> Result<()> {
    let locals = repeat(300, |i| format!("int v{i} = {i};"));
    let cases = repeat(300, |i| format!("case {i}: v{i} += v{} + i; break;", (i + 1) % 300));
    let members = format!(
        "[EntryPoint] public static void Run(int[] a, int[] totals) {{
            {locals} for (int i = 0; i < a.Length; i++) switch (a[i]) {{ {cases} }} {}
        }}",
        repeat(300, |i| format!("totals[{i}] = v{i};"))
    );
    check(&members, r#"check.Same("Run", d => [Data.Make(2000, () => d.Below(310)), d.Poison<int>(300)]);"#, "v299")
}

#[test]
fn a_deep_hierarchy_shares_its_inherited_fields() -> Result<()> {
    let level = |i: usize| {
        let own = i + 1;
        format!(
            "public class Level{own} : Level{i} {{ public int F{own} = {own}; public override int Get(int x) => base.Get(x) * 3 + F{own}++; }}"
        )
    };
    let members = format!(
        "public class Level0 {{ public virtual int Get(int x) => x; }} {}
        [EntryPoint] public static void Run(Level0[] levels, int[] a) => Parallel.For(0, a.Length, i => a[i] = levels[i].Get(i));",
        repeat(40, level)
    );
    let checks =
        r#"check.Same("Run", d => [new Level0[] { new Level3(), new Level17(), new Level40() }, d.Poison<int>(3)]);"#;
    check(&members, checks, r#""bases":"#)
}
