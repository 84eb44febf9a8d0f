//! The C library that .NET's `Math` calls. The one that the compiler is linked with can give other results: MinGW's does.

use crate::ir::MathFn;
use crate::types::Ty;
use libloading::Library;
use std::sync::LazyLock;

const FILE: &str = if cfg!(windows) {
    "ucrtbase.dll"
} else if cfg!(target_os = "macos") {
    "libm.dylib"
} else {
    "libm.so.6"
};

// SAFETY: loading the system's math library runs nothing of consequence.
static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| unsafe { Library::new(FILE) }.ok());

pub trait Float: Copy {
    const TYPE: Ty;
}

impl Float for f32 {
    const TYPE: Ty = Ty::F32;
}

impl Float for f64 {
    const TYPE: Ty = Ty::F64;
}

/// `None` for a function that is not listed here, and on a system without the library.
pub fn call<F: Float>(function: MathFn, args: &[F]) -> Option<F> {
    use MathFn::*;
    let (library, symbol) = (LIBRARY.as_ref()?, function.name(F::TYPE).as_bytes());
    // SAFETY: the C standard gives each of these names this signature.
    unsafe {
        Some(match (function, args) {
            (Sin | Cos | Tan | Atan | Exp | Log | Log2 | Log10, &[x]) => {
                library.get::<extern "C" fn(F) -> F>(symbol).ok()?(x)
            }
            (Pow | Atan2, &[x, y]) => library.get::<extern "C" fn(F, F) -> F>(symbol).ok()?(x, y),
            (Fma, &[x, y, z]) => library.get::<extern "C" fn(F, F, F) -> F>(symbol).ok()?(x, y, z),
            _ => return None,
        })
    }
}
