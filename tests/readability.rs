//! What a person sees in the generated file: its names, its lines, and their order.

mod common;

use std::fs;
use std::sync::LazyLock;

use anyhow::Result;
use common::*;
use regex::Regex;

const PROGRAM: &str = "using System.Numerics;
using Hybridizer.Runtime.CUDAImports;

class Kernels
{
    static void Main() { }

    [EntryPoint]
    static void Pull(Vector3[] positions, Vector3 centre, float[] pulls)
    {
        Vector3 offset = positions[threadIdx.x] - centre;
        pulls[threadIdx.x] = Vector3.Dot(offset, offset);
    }

    [EntryPoint]
    static void Blend(float[] results, float[] firstOfTheInputArrays, float[] secondOfTheInputArrays, int i, int j)
    {
        results[i] = firstOfTheInputArrays[i] * secondOfTheInputArrays[j] + firstOfTheInputArrays[j] * secondOfTheInputArrays[i];
        results[j] = 7;
    }

    [EntryPoint]
    static void Total(int[] values, int[] results)
    {
        foreach (int value in values) results[0] += value;
        int index = results[1];
        results[index] = index;
    }

    [EntryPoint]
    static void Count(int[] results)
    {
        foreach (int n in results[0] > 0 ? Up(results[1]) : Down(results[1])) results[2] += n;
    }

    static IEnumerable<int> Up(int end) { for (int n = 0; n < end; n++) yield return n; }

    static IEnumerable<int> Down(int start) { for (int n = start; n > 0; n--) yield return n; }
}";

static CUDA: LazyLock<String> = LazyLock::new(|| {
    let generate = |folder: &std::path::Path| -> Result<String> {
        let program = Compilation::new(folder, "App").text("app.cs", PROGRAM)?.implicit_usings()?.compile()?;
        Ok(fs::read_to_string(program.transcode(Flavor::Cuda, &["--generate-line-info", "--unchecked"])?)?)
    };
    in_scratch(generate).unwrap()
});

fn assert_has(texts: &[&str]) {
    texts.iter().for_each(|text| assert!(CUDA.contains(text), "no '{text}' in\n{}", *CUDA));
}

#[test]
fn a_value_with_no_name_is_described_and_takes_none_of_the_authors() {
    assert_has(&["for (int index_2 = 0; index_2 < values.length;", "int index = results[1];"]);
    assert_eq!(Regex::new(r"\bt\d+\b").unwrap().find(&CUDA), None);
}

#[test]
fn the_parts_of_a_vector_are_named_after_it() {
    assert_has(&["float offset_X =", "float offset_Y =", "float offset_Z ="]);
}

#[test]
fn an_iterators_members_keep_their_names() {
    assert_has(&["Kernels_Up_MoveNext(", "Kernels_Down_MoveNext(", "Kernels_Up_Current(", "Kernels_Up_Dispose("]);
}

#[test]
fn long_lines_are_broken_and_each_piece_keeps_its_place_in_the_csharp() {
    let (mut number, mut numbered) = (1, Vec::new());
    for line in CUDA.lines().take_while(|line| !line.contains("hybridizer_manifest")) {
        match line.strip_prefix("#line ") {
            Some(rest) => number = rest.split(' ').next().unwrap().parse().unwrap(),
            None => {
                assert!(line.len() <= 120, "{line}");
                numbered.push((number, line));
                number += 1;
            }
        }
    }
    let places =
        |text: &str| Vec::from_iter(numbered.iter().filter(|(_, line)| line.contains(text)).map(|(at, _)| *at));
    assert_eq!(places("firstOfTheInputArrays["), [18, 18]);
    assert_eq!(places("results[j] = 7"), [19]);

    let marker = "// The rest of this file";
    assert_eq!(places(marker), [CUDA.lines().position(|line| line.starts_with(marker)).unwrap() + 1]);
}

#[test]
fn the_launcher_comes_after_the_kernels() {
    assert!(CUDA.rfind("static __global__").unwrap() < CUDA.find("int choose_geometry(").unwrap());
}
