//! Any bytes as an assembly: its tables, signatures, attributes and IL.

#![no_main]

use hybridizer::metadata::{Assembly, MethodSig, Sig, Token};
use hybridizer_fuzz::{allow_guarded_panics, mutate_in_place};
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

fuzz_target!(init: allow_guarded_panics(), |bytes: &[u8]| {
    if let Ok(assembly) = Assembly::parse(bytes.to_vec(), "/nowhere/Fuzzed.dll".as_ref(), false) {
        read_everything(&assembly);
    }
});

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    if seed.is_multiple_of(17) { fuzzer_mutate(data, size, max_size) } else { mutate_in_place(data, size, seed) }
});

fn read_everything(assembly: &Assembly) {
    _ = (assembly.mvid(), assembly.references().count(), assembly.is_debug_build(), assembly.find_type("", "Kernels"));
    for row in assembly.rows(Token::TYPE_DEF) {
        _ = (assembly.type_def(row), assembly.enclosing_type(row), assembly.find_nested(row, "<>c"));
        _ = (assembly.interfaces(row).count(), assembly.method_impls(row).count());
        _ = (assembly.generic_parameters(row), assembly.class_layout(row));
    }
    for row in assembly.rows(Token::FIELD) {
        _ = (Sig::parse_field(assembly.field(row).signature), assembly.field_owner(row));
        _ = (assembly.field_offset(row), assembly.field_data(row));
    }
    for row in assembly.rows(Token::METHOD_DEF) {
        _ = (MethodSig::parse(assembly.method(row).signature), assembly.method_owner(row), assembly.parameter(row, 0));
        _ = (assembly.property_of(row), assembly.body(row).map(|body| body.locals.map(|token| assembly.locals(token))));
        for class in ["EntryPoint", "IntrinsicFunction", "LaunchBounds"] {
            assembly.attribute(Token::new(Token::METHOD_DEF, row), class);
        }
    }
    assembly.rows(Token::TYPE_REF).for_each(|row| _ = assembly.type_ref(row));
    assembly.rows(Token::TYPE_SPEC).for_each(|row| _ = assembly.type_spec(row));
    assembly.rows(Token::MEMBER_REF).for_each(|row| _ = MethodSig::parse(assembly.member_ref(row).signature));
    assembly.rows(Token::METHOD_SPEC).for_each(|row| _ = assembly.method_spec(row));
}
