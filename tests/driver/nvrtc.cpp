// Stands in for NVRTC. Its "cubin" is the path that -DLIBRARY= gives, where the mock driver finds kernels for the CPU,
// and the name of a kernel or a constant is its number.
#include <cstring>
#include <map>
#include <string>

struct program {
    std::string cubin;
    std::map<std::string, std::string> numbers;
    int functions = 0, constants = 0;
};

extern "C" {
int nvrtcGetNumSupportedArchs(int* count) { return *count = 1, 0; }
int nvrtcGetSupportedArchs(int* architectures) { return *architectures = 90, 0; }
int nvrtcCreateProgram(program** made) { return *made = new program, 0; }
int nvrtcAddNameExpression(program* to, const char* name) {
    return to->numbers[name] = std::to_string(*name == '&' ? to->constants++ : to->functions++), 0;
}
int nvrtcCompileProgram(program* it, int count, const char** flags) {
    for (int i = 0; i < count; i++)
        if (!strncmp(flags[i], "-DLIBRARY=", 10)) it->cubin = flags[i] + 10;
    return 0;
}
int nvrtcGetLoweredName(program* in, const char* name, const char** found) { return *found = in->numbers.at(name).c_str(), 0; }
int nvrtcGetCUBINSize(program* of, size_t* size) { return *size = of->cubin.size() + 1, 0; }
int nvrtcGetCUBIN(program* of, char* to) { return strcpy(to, of->cubin.c_str()), 0; }
int nvrtcGetPTXSize(program*, size_t* size) { return *size = 0, 0; }
int nvrtcGetProgramLogSize(program*, size_t* size) { return *size = 0, 0; }
}
