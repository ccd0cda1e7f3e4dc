// The stand-in is a test double of libcuda, NVRTC, cuBLASLt and NCCL, which runs CUDA kernels on the CPU. It imitates
// one GPU, which runs one block at a time. This header has what its parts share. See docs/cuda.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "abi.h"

namespace standin {

// The values of CUresult that the stand-in gives.
enum Result {
    success = 0,
    invalid_value = 1,
    out_of_memory = 2,
    not_initialized = 3,
    no_device = 100,
    invalid_device = 101,
    invalid_image = 200,
    invalid_context = 201,
    no_binary_for_gpu = 209,
    invalid_handle = 400,
    illegal_state = 401,
    not_found = 500,
    illegal_address = 700,
    misaligned_address = 716,
    launch_failed = 719,
    capture_unsupported = 900,
    capture_invalidated = 901,
    capture_unjoined = 904,
    capture_isolation = 905,
};

// The number in an environment variable.
inline long long setting(const char* name, long long otherwise) {
    const char* value = getenv(name);
    return value ? atoll(value) : otherwise;
}

inline bool setting_is(const char* name, const char* value) {
    const char* given = getenv(name);
    return given && !strcmp(given, value);
}

inline bool checking() { return setting_is("STANDIN_MODE", "check"); }

// Fresh memory is filled with this byte, so that every float in it is a NaN.
constexpr int garbage = 0xff;

// A module's image is this header and then a shared object.
struct Image {
    char magic[8] = "standin";
    size_t bytes = 0;
};

struct Range {
    uintptr_t low, high;
    bool holds(uintptr_t at, size_t bytes) const { return at >= low && at <= high && bytes <= high - at; }
};

// This many bytes on each side of an allocation are never accessible.
constexpr size_t guard = size_t(1) << 32;

struct Launch {
    const char* name;
    const Module* module;
    const Entry* entry;
    Dim3 grid, block;
    unsigned shared;
    const Word* arguments;
};

// driver.cc

// Says on standard error why a call is refused, and returns `result`.
int refuse(int result, const char* format, ...) __attribute__((format(printf, 2, 3)));
bool context_is_current();
int current_device();
bool in_capture();
int arch();
// A library takes STANDIN_LIBRARY_MEMORY for itself. It fails if that is not free, or during a capture.
bool take_library_memory();
bool is_pinned(const void* at, size_t bytes);
// Reports whether the bytes lie within one allocation.
bool on_device(const void* at, size_t bytes);
// Reports whether an address is in an allocation or in its guards.
bool near_device(uintptr_t at);
struct Work {
    virtual int run() = 0;
    virtual ~Work() = default;
};
// Adds work to a stream or to its capture. It takes ownership of `work`.
int enqueue(void* stream, Work* work);

// block.cc

int run(const Launch&);
// Ends the running launch with an error.
[[noreturn]] void fault(Result, const char* format, ...) __attribute__((format(printf, 2, 3)));

// check.cc

void begin_launch(const Launch&, Range dynamic_shared);
void begin_block();
void passed_barrier();
void passed_warp_barrier(unsigned warp);
bool in_shared(const void* at, size_t bytes);
// Checks an access by a thread of the running block.
void touch(unsigned thread, const void* at, size_t bytes, bool write);
extern unsigned running;  // the thread of the block that runs now

}  // namespace standin
