// The stand-in for NVRTC. Its "cubin" is a shared object that g++ builds from the same text.
#include <unistd.h>

#include <cstdio>
#include <string>

#include "standin.h"

namespace standin {
namespace {

enum { nvrtc_success = 0, invalid_program = 4, invalid_option = 5, compilation = 6 };

constexpr int archs[] = {70, 72, 75, 80, 86, 87, 89, 90, 100, 103, 120, 121};

struct Program {
    std::string source, log, image;
};

std::string slurp(FILE* file) {
    std::string all;
    char chunk[1 << 14];
    while (size_t n = fread(chunk, 1, sizeof chunk, file)) all.append(chunk, n);
    return all;
}

// Gives the C++ to append to a source: an Entry for each __global__ function, and the Module. The Module's extents come
// from the "// Argument" comments that package cu prints.
std::string exports(const std::string& source) {
    std::string entries, extents;
    for (size_t at = 0; (at = source.find("__global__ void", at)) != source.npos; at++) {
        char bounds[128], name[256];
        if (sscanf(&source[at], "__global__ void __launch_bounds__(%127[^)]) %255[^( ]", bounds, name) != 2) continue;
        entries += std::string("STANDIN_ENTRY(") + name + ", " + bounds + ")\n";
    }
    for (size_t at = 0; (at = source.find("// Argument ", at)) != source.npos; at++) {
        char argument[16], verb[16], range[64];
        if (sscanf(&source[at], "// Argument %15[0-9]: %15s bytes [%63[^)]", argument, verb, range) != 3) continue;
        extents += std::string("{") + argument + (strcmp(verb, "writes") ? ", false, " : ", true, ") + range + "}, ";
    }
    return "\n" + entries + "static const standin::Extent standin_extents[] = {" + extents + "{-1}};\n" +
           "extern \"C\" const standin::Module standin_module = {STANDIN_ARCH, standin_extents, __bss_start, _end};\n";
}

int compile(Program& program, int arch) {
    const char* temporary = getenv("TMPDIR");
    std::string path = std::string(temporary ? temporary : "/tmp") + "/standin-XXXXXX";
    FILE* file = fdopen(mkstemp(path.data()), "w");
    if (!file) return program.log = "cannot create " + path, compilation;
    fputs(("#line 1 \"kernel.cu\"\n" + program.source + exports(program.source)).c_str(), file);
    fclose(file);

    std::string command =
        "p='" + path + "'; g++ -x c++ -std=c++17 -O1 -pipe -w -fPIC -march=native -malign-data=abi -ffp-contract=off"
        " -fno-math-errno -fno-strict-aliasing -fno-exceptions -fno-asynchronous-unwind-tables -fno-stack-protector"
        " -nostdinc -fno-sanitize-recover=all" +
        (checking() ? " -fsanitize=alignment,bounds,thread --param=tsan-instrument-func-entry-exit=0"
                    : " -fsanitize=alignment") +
        " -DSTANDIN_ARCH=" + std::to_string(arch) + " -include \"$STANDIN/device.h\" -c \"$p\" -o \"$p.o\" 2>&1 &&"
        " ld -shared -s -Bsymbolic -z noseparate-code \"$p.o\" -o \"$p.so\" 2>&1";
    FILE* output = popen(command.c_str(), "re");
    if (output) program.log = slurp(output), pclose(output);
    if (FILE* built = fopen((path + ".so").c_str(), "re")) {
        std::string object = slurp(built);
        fclose(built);
        Image header;
        header.bytes = object.size();
        program.image = std::string(reinterpret_cast<char*>(&header), sizeof header) + object;
    }
    for (const char* suffix : {"", ".o", ".so"}) unlink((path + suffix).c_str());
    return program.image.empty() ? compilation : nvrtc_success;
}

}  // namespace

extern "C" {

int nvrtcVersion(int* major, int* minor) { return *major = 12, *minor = 9, nvrtc_success; }
const char* nvrtcGetErrorString(int result) {
    return result == compilation ? "NVRTC_ERROR_COMPILATION" : "NVRTC_ERROR_INVALID_INPUT";
}
int nvrtcGetNumSupportedArchs(int* count) { return *count = sizeof archs / sizeof *archs, nvrtc_success; }
int nvrtcGetSupportedArchs(int* into) { return memcpy(into, archs, sizeof archs), nvrtc_success; }

int nvrtcCreateProgram(Program** program, const char* source, const char*, int, const char**, const char**) {
    return *program = new Program{source, "", ""}, nvrtc_success;
}
int nvrtcDestroyProgram(Program** program) { return delete *program, *program = nullptr, nvrtc_success; }

int nvrtcCompileProgram(Program* program, int count, const char** options) {
    int arch = 0;
    for (int i = 0; i < count; i++) sscanf(options[i], "--gpu-architecture=sm_%d", &arch);
    for (int known : archs)
        if (arch == known) return compile(*program, arch);
    return program->log = "invalid value for --gpu-architecture", invalid_option;
}

int nvrtcGetProgramLogSize(Program* program, size_t* bytes) { return *bytes = program->log.size() + 1, nvrtc_success; }
int nvrtcGetProgramLog(Program* program, char* into) { return strcpy(into, program->log.c_str()), nvrtc_success; }
int nvrtcGetCUBINSize(Program* program, size_t* bytes) {
    return (*bytes = program->image.size()) ? nvrtc_success : invalid_program;
}
int nvrtcGetCUBIN(Program* program, char* into) {
    return program->image.copy(into, program->image.size()), nvrtc_success;
}

}  // extern "C"
}  // namespace standin
