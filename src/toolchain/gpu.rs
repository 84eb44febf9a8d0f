//! Asks the NVIDIA driver about its first device. The driver is loaded at run time, since most builds have none.

use std::ffi::{c_int, c_uint};
use std::sync::OnceLock;

use libloading::Library;

/// As in `sm_70`. Before it, the threads of a warp cannot wait for each other. Builds start at 7.5 unless they ask for this.
pub(super) const OLDEST_GPU: u32 = 70;
/// As the driver gives its version: that of the newest CUDA that it runs.
const OLDEST_DRIVER: c_int = 12000;

pub(super) fn too_old(architecture: u32) -> String {
    let (major, minor) = (architecture / 10, architecture % 10);
    format!(
        "compute capability {major}.{minor} is too old; kernels need a GeForce GTX 16 or RTX, a T4, a V100, or a newer GPU"
    )
}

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

    /// Why it cannot run our kernels.
    pub(super) fn obstacle(self) -> Option<String> {
        if self.architecture() < OLDEST_GPU as c_int {
            return Some(format!("this GPU's {}", too_old(self.architecture() as u32)));
        }
        let (major, minor) = (self.driver / 1000, self.driver % 1000 / 10);
        (self.driver < OLDEST_DRIVER).then(|| {
            format!(
                "the NVIDIA driver is for CUDA {major}.{minor}, which is too old; update it to version 525 or later"
            )
        })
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
