//! The C library that .NET's `Math` calls. The one that the compiler is linked with can give other results: MinGW's does.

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
    /// What C adds to a function's name for this type.
    const SUFFIX: &str;
}

impl Float for f32 {
    const SUFFIX: &str = "f";
}

impl Float for f64 {
    const SUFFIX: &str = "";
}

/// `name` is that of the `double` form. `None` for any other function, and on a system without the library.
pub fn call<F: Float>(name: &str, args: &[F]) -> Option<F> {
    let (library, symbol) = (LIBRARY.as_ref()?, format!("{name}{}", F::SUFFIX));
    let symbol = symbol.as_bytes();
    // SAFETY: the C standard gives each of these names this signature.
    unsafe {
        Some(match (name, args) {
            ("sin" | "cos" | "tan" | "atan" | "exp" | "log" | "log2" | "log10", &[x]) => {
                library.get::<extern "C" fn(F) -> F>(symbol).ok()?(x)
            }
            ("pow" | "atan2", &[x, y]) => library.get::<extern "C" fn(F, F) -> F>(symbol).ok()?(x, y),
            ("fma", &[x, y, z]) => library.get::<extern "C" fn(F, F, F) -> F>(symbol).ok()?(x, y, z),
            _ => return None,
        })
    }
}
