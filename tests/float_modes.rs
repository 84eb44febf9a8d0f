//! Each kernel's helpers are compiled in that kernel's float mode. The fixture itself checks the results.

mod common;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anyhow::{Context, Result};
use common::*;
use regex::Regex;

/// The definitions of a general kernel and of all that it calls.
fn reached_from<'a>(source: &'a str, kernel: &str) -> Result<Vec<&'a str>> {
    let (definition, call) = (Regex::new(r"(?ms)^static [^(;]* (\w+)\([^;{]*\{$.*?^\}")?, Regex::new(r"(\w+)\(")?);
    let (_, code) = source.split_once("namespace app {").context("the file has no code")?;
    let functions: BTreeMap<_, _> =
        definition.captures_iter(code).map(|found| (found[1].to_owned(), found.get_match().as_str())).collect();
    let (mut work, mut reached) = (vec![kernel.to_owned()], BTreeSet::new());
    while let Some(name) = work.pop() {
        if let Some(&text) = functions.get(&name).filter(|&&text| reached.insert(text)) {
            work.extend(call.captures_iter(text).map(|found| found[1].to_owned()));
        }
    }
    Ok(reached.into_iter().collect())
}

#[test]
fn a_mode_holds_behind_direct_virtual_and_delegate_calls() -> Result<()> {
    let fixture = Fixture::all()?.into_iter().find(|fixture| fixture.name == "parallel/float_modes").unwrap();
    in_scratch(|folder| {
        let program = fixture.compile(folder, Build::Release)?;
        let transcode = |flavor, flags| Ok::<_, anyhow::Error>(fs::read_to_string(program.transcode(flavor, flags)?)?);
        // The attribute takes the place of the flags, which hold for the kernel that has none.
        for (flags, unmarked) in [(&[][..], [3, 0, 0]), (&["--fma", "--reassociate"], [0, 0, 3])] {
            let (cuda, omp) = (transcode(Flavor::Cuda, flags)?, transcode(Flavor::Omp, flags)?);
            let kernels = [
                ("Exact", unmarked),
                ("Fma", [0, 0, 0]),
                ("Reassociate", [3, 0, 3]),
                ("Both", [0, 0, 3]),
                ("FastMath", [0, 3, 3]),
            ];
            for (kernel, wanted) in kernels {
                // How many of the three helpers round their product, approximate their quotient, and split their sum.
                let mut found = Vec::new();
                for (source, sign) in [(&cuda, "__fmul_rn("), (&cuda, "__fdividef("), (&omp, "sum_parts[16]")] {
                    found.push(
                        reached_from(source, kernel)?.iter().map(|text| text.matches(sign).count()).sum::<usize>(),
                    );
                }
                assert_eq!(found, wanted, "{kernel} with {flags:?}");
            }
        }
        Ok(())
    })
}
