//! Asks the NVIDIA driver about its first device. The driver is loaded at run time, since most builds have none.

use std::ffi::{c_int, c_uint};
use std::sync::OnceLock;

use libloading::Library;

#[derive(Clone, Copy, Hash)]
pub(super) struct Gpu {
    /// Major and minor compute capability.
    capability: (c_int, c_int),
    /// The newest CUDA version that the driver runs, as in 13000.
    driver: c_int,
}

impl Gpu {
    pub(super) fn first() -> Option<Gpu> {
        static FIRST: OnceLock<Option<Gpu>> = OnceLock::new();
        *FIRST.get_or_init(query)
    }

    /// As in `sm_90`.
    pub(super) fn architecture(self) -> c_int {
        10 * self.capability.0 + self.capability.1
    }

    pub(super) fn runs_cuda_13(self) -> bool {
        self.driver >= 13000 && self.capability >= (7, 5)
    }
}

/// Whether a CUDA device can be used now.
pub fn has_gpu() -> bool {
    Gpu::first().is_some()
}

fn query() -> Option<Gpu> {
    const CAPABILITY_MAJOR: c_int = 75;
    const CAPABILITY_MINOR: c_int = 76;
    type Init = unsafe extern "system" fn(c_uint) -> c_int;
    type DriverVersion = unsafe extern "system" fn(&mut c_int) -> c_int;
    type DeviceGet = unsafe extern "system" fn(&mut c_int, c_int) -> c_int;
    type Attribute = unsafe extern "system" fn(&mut c_int, c_int, c_int) -> c_int;

    let (mut device, mut major, mut minor, mut driver) = (0, 0, 0, 0);
    // SAFETY: these are the signatures in cuda.h. The library is never unloaded, as its threads outlive the calls.
    let found = unsafe {
        let name = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
        let library = std::mem::ManuallyDrop::new(Library::new(name).ok()?);
        let attribute = library.get::<Attribute>(b"cuDeviceGetAttribute").ok()?;
        library.get::<Init>(b"cuInit").ok()?(0) == 0
            && library.get::<DriverVersion>(b"cuDriverGetVersion").ok()?(&mut driver) == 0
            && library.get::<DeviceGet>(b"cuDeviceGet").ok()?(&mut device, 0) == 0
            && attribute(&mut major, CAPABILITY_MAJOR, device) == 0
            && attribute(&mut minor, CAPABILITY_MINOR, device) == 0
    };
    found.then_some(Gpu { capability: (major, minor), driver })
}
