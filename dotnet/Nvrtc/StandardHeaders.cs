namespace Hybridizer.Nvrtc;

/// <summary>NVRTC has no C or C++ library, which the author's headers may include. These give what a kernel can use of it.</summary>
static class StandardHeaders
{
    public static readonly Dictionary<string, string> All = Make();

    static Dictionary<string, string> Make()
    {
        // NVRTC and the generated file declare the functions and macros of these.
        var all = new Dictionary<string, string>();
        foreach (string name in "math stddef stdio stdlib string assert stdbool".Split(' ')) all[$"{name}.h"] = "";
        all["cstdio"] = "namespace std { using ::printf; }";
        all["cstdlib"] = "namespace std { using ::size_t; using ::abs; using ::malloc; using ::free; }";
        all["cstring"] = "namespace std { using ::size_t; using ::memcpy; using ::memset; }";
        all["cassert"] = "";

        // NVIDIA's libcu++ has these under other names.
        foreach (string name in "array climits cmath complex cstddef cstdint functional limits tuple type_traits utility".Split(' '))
            all[name] = $"#include <cuda/std/{name}>\nnamespace cuda::std {{}}\nnamespace std {{ using namespace ::cuda::std; }}\n";
        all["float.h"] = all["cfloat"] = Macros(
            "FLT_MAX 3.402823466e+38F", "FLT_MIN 1.175494351e-38F", "FLT_EPSILON 1.192092896e-07F", "FLT_MANT_DIG 24",
            "DBL_MAX 1.7976931348623157e+308", "DBL_MIN 2.2250738585072014e-308", "DBL_EPSILON 2.2204460492503131e-16",
            "DBL_MANT_DIG 53");
        all["limits.h"] = "#include <cuda/std/climits>\n";
        all["stdint.h"] = all["inttypes.h"] = "#include <cuda/std/cstdint>\n";
        all["math.h"] = Macros(
            "M_PI 3.14159265358979323846", "M_PI_2 1.57079632679489661923", "M_PI_4 0.78539816339744830962",
            "M_E 2.7182818284590452354", "M_LN2 0.69314718055994530942", "M_LN10 2.30258509299404568402",
            "M_SQRT2 1.41421356237309504880", "M_SQRT1_2 0.70710678118654752440",
            "HUGE_VAL ((double)INFINITY)", "HUGE_VALF INFINITY");
        all["cmath"] += all["math.h"];
        return all;
    }

    static string Macros(params string[] definitions) => $"#define {string.Join("\n#define ", definitions)}\n";
}
