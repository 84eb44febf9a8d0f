//! The types of Hybridizer's own runtime library. Their attributes name C++ that only its compiler has, so each is
//! compiled from its C# fields, except for those listed here.

use super::{Category, Def, Flavor, Method, RUNTIME, Ty, Types};

/// CUDA has these with the same fields.
const VECTORS: [&str; 12] = [
    "float2", "float3", "float4", "double2", "double4", "int2", "int4", "short2", "short4", "char2", "char4", "uchar4",
];

/// CUDA's types with the same bytes but other fields: the C# name, the C++ name and its header.
const COUNTERPARTS: [(&str, &str, Option<&str>); 14] = [
    ("size_t", "size_t", None),
    ("dim3", "dim3", None),
    ("long2", "longlong2", None),
    ("cudaStream_t", "cudaStream_t", None),
    ("cudaEvent_t", "cudaEvent_t", None),
    ("cudaSurfaceObject_t", "cudaSurfaceObject_t", None),
    ("cudaTextureObject_t", "cudaTextureObject_t", None),
    ("half", "__half", Some("<cuda_fp16.h>")),
    ("half2", "__half2", Some("<cuda_fp16.h>")),
    ("cuComplex", "cuComplex", Some("<cuComplex.h>")),
    ("cuDoubleComplex", "cuDoubleComplex", Some("<cuComplex.h>")),
    ("curand_device.curandState_t", "curandState_t", Some("<curand_kernel.h>")),
    ("curand_device.curandStateXORWOW_t", "curandStateXORWOW_t", Some("<curand_kernel.h>")),
    ("curand_device.curandStatePhilox4_32_10", "curandStatePhilox4_32_10_t", Some("<curand_kernel.h>")),
];

/// Whether a header is one that comes with Hybridizer's compiler.
fn is_own_header(file: &str) -> bool {
    let stem = file.trim_matches(['<', '>']).trim_end_matches(".cuh").trim_end_matches(".h");
    matches!(stem.strip_prefix("hybridizer."), Some("math" | "cuda" | "omp")) || stem == "curand_kernel_omp"
}

/// Whether a native name is one that those headers define.
pub fn is_upstream_native(name: &str) -> bool {
    name.trim_start_matches("::").starts_with("hybridizer::") || name.starts_with("__hybridizer_")
}

/// Ours has the same name, and marks itself.
pub fn is_upstream_runtime(assembly: &crate::metadata::Assembly) -> bool {
    assembly.name() == RUNTIME && !assembly.has_metadata("OpenHybridizer")
}

impl Types<'_> {
    /// Whether a definition is in Hybridizer's own runtime library, as opposed to ours.
    pub fn is_upstream(&self, def: Def) -> bool {
        self.upstream.get(def.assembly, || {
            let assembly = self.assembly(def);
            is_upstream_runtime(&assembly)
        })
    }

    /// The name of one of its types, below its namespace.
    pub fn upstream_name(&self, ty: Ty) -> Option<String> {
        let info = self.info(self.def(ty).filter(|&def| self.is_upstream(def))?);
        Some(info.full_name.strip_prefix(RUNTIME)?.strip_prefix('.')?.to_owned())
    }

    fn is_upstream_vector(&self, ty: Ty) -> bool {
        self.upstream_name(ty).is_some_and(|name| VECTORS.contains(&&*name))
    }

    /// Inlined, the matrix arithmetic that seeds MRG32k3a takes nvcc most of a minute.
    pub(super) fn is_slow_to_inline(&self, method: Method) -> bool {
        self.is_upstream(method.def) && matches!(&*self.method_name(method), "MatVecModM" | "MatMatModM")
    }

    /// Whether a header that a definition's attribute names exists without Hybridizer's compiler.
    pub(super) fn can_include(&self, def: Def, file: &str) -> bool {
        !self.is_upstream(def) && !is_own_header(file)
    }

    /// Whether the C++ type `name`, which a struct's attribute gives, exists only with Hybridizer's compiler.
    pub(super) fn lacks_native_type(&self, ty: Ty, name: &str, has_header: bool) -> bool {
        self.def(ty).is_some_and(|def| self.is_upstream(def)) && !self.is_upstream_vector(ty)
            || is_upstream_native(name) && !has_header
    }

    /// The fields that the device gives a struct whose C# definition cannot hold its value.
    pub fn device_fields(&self, ty: Ty) -> Option<(&'static [&'static str], Ty)> {
        match &*self.upstream_name(ty)? {
            // Its C# fields overlap.
            "long2" => Some((&["x", "y"], Ty::I64)),
            "half8" => Some((&["x", "y", "z", "w", "x2", "y2", "z2", "w2"], Ty::U16)),
            // The lanes of the warp that are in the group; none stands for the whole block.
            "thread_group" | "coalesced_group" => Some((&["mask"], Ty::U32)),
            _ if self.is_aligned_storage(ty) => Some((&["data"], Ty::I64)),
            _ => None,
        }
    }

    /// Whether it is one of the structs that send only the address of their elements.
    pub fn is_aligned_storage(&self, ty: Ty) -> bool {
        self.upstream_name(ty).is_some_and(|name| name.starts_with("alignedstorage_"))
    }

    /// The C++ type that a native function takes in place of a declared one, and its header.
    pub fn counterpart(&self, declared: Ty) -> Option<(String, Option<&'static str>)> {
        let name = self.upstream_name(declared).filter(|name| self.flavor == Flavor::Cuda || name == "size_t")?;
        if let Some(Category::Enum(_)) = self.category(declared) {
            let attribute = self.attribute(self.def(declared)?, "IntrinsicType")?;
            // CUDA's flags are macros, with no type.
            let name = attribute.text("Name", 0).filter(|name| name.starts_with("cuda") && !name.ends_with("Flags"))?;
            return Some((name.to_owned(), None));
        }
        COUNTERPARTS
            .iter()
            .find(|(managed, ..)| *managed == name)
            .map(|&(_, native, header)| (native.to_owned(), header))
    }

    /// What a counterpart needs beyond its fields, so that a native function can be given an address.
    pub(super) fn counterpart_alignment(&self, ty: Ty) -> u32 {
        match self.counterpart(ty).as_ref().map(|(name, _)| &**name) {
            Some("cuComplex") => 8,
            Some("cuDoubleComplex" | "longlong2" | "curandStatePhilox4_32_10_t") => 16,
            _ => 1,
        }
    }

    /// Whether its attribute promises a native function a C++ type that we cannot give it.
    pub fn lacks_counterpart(&self, declared: Ty) -> bool {
        self.flavor == Flavor::Cuda
            && self.category(declared) == Some(Category::Struct)
            && self
                .def(declared)
                .is_some_and(|def| self.is_upstream(def) && self.attribute(def, "IntrinsicType").is_some())
            && !self.is_upstream_vector(declared)
            && self.counterpart(declared).is_none()
    }
}
