//! What `--report` says of which kernels. The fixtures check that the results stay right.

mod common;

use std::fs;

use anyhow::Result;
use common::*;

#[test]
fn the_report_says_what_applied_and_why_not() -> Result<()> {
    let fixture = Fixture::all()?.into_iter().find(|fixture| fixture.name == "parallel/optimisations").unwrap();
    in_scratch(|folder| {
        fixture.compile(folder, Build::Release)?;
        let transcode = |flags: &[&str]| -> Result<(String, String)> {
            let mut command = hybridizer();
            command
                .current_dir(folder)
                .args(["--dll-fullpaths", "Case.dll", "--flavors", "CUDA", "--report"])
                .args(flags);
            Ok((command.succeed()?.stdout, fs::read_to_string(folder.join(Flavor::Cuda.source()))?))
        };
        let (report, cuda) = transcode(&["--checked"])?;
        insta::assert_snapshot!("report", report);
        assert!(cuda.contains("void Map(") && cuda.contains("void Map_fast("));

        let (_, general) = transcode(&["--no-specialize"])?;
        assert!(general.contains("void Map(") && !general.contains("_fast"));
        Ok(())
    })
}

#[test]
fn the_report_says_how_each_loop_of_a_nest_runs() -> Result<()> {
    in_scratch(|folder| {
        let source = repository().join("tests/report/Nests.cs");
        let library = Compilation::new(folder, "Nests").library().files([source]).compile()?;
        for (name, flavor) in [("nests_on_a_gpu", Flavor::Cuda), ("nests_on_a_cpu", Flavor::Omp)] {
            let output = library.transcoder(flavor).args(["--report", "--unchecked"]).succeed()?;
            assert_eq!(output.stderr, "");
            insta::assert_snapshot!(name, output.stdout);
        }
        fs::remove_file(folder.join("Nests.pdb"))?;
        let report = library.transcoder(Flavor::Cuda).arg("--report").succeed()?.stdout;
        assert!(report.contains("without its PDB") && !report.contains("loop over"), "{report}");
        Ok(())
    })
}
