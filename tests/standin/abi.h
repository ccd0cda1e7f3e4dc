// The interface between the stand-in's libcuda and a module that its NVRTC has built.
#pragma once

namespace standin {

using Word = unsigned long long;

struct Dim3 {
    unsigned x, y, z;
};

// The bytes that a kernel's source says it touches through one argument.
struct Extent {
    int argument;  // -1 ends a list
    bool written;
    long long low, high;
};

// A module exports one of these as standin_module, and an Entry as standin_entry_NAME for each NAME.
struct Module {
    int arch;
    const Extent* extents;
    char *shared, *shared_end;  // its __shared__ variables, which are all of its .bss
};

struct Entry {
    void (*run)(const Word* arguments);
    int arguments;
    unsigned max_threads;
};

// What the lanes of a warp do together.
enum class WarpOp { sync, shuffle, ballot, mma_tf32, mma_bf16, load_matrices, load_matrices_transposed };

}  // namespace standin

extern "C" {
void standin_barrier();
// Waits for the warp's other lanes. Gives the value of the lane `source` for a shuffle, and a ballot's bits.
standin::Word standin_exchange(standin::WarpOp, unsigned mask, standin::Word value, int source);
void standin_matrix(standin::WarpOp, void* out, const void* a, const void* b);
void standin_copy_async(void* shared, const void* global, bool inside);
void standin_wait_copies();
unsigned char* standin_dynamic_shared();
}
