// What a kernel and the runtime know of each other.
//
// A kernel is one or more phases, run one after the other. A phase is a fixed number of tasks, which
// may run in any order and on any threads: no two write the same memory.
#pragma once
#include <stdint.h>

typedef int64_t i64;

enum { SCRATCH_BYTES = 1 << 20 };

// The arguments of one launch.
typedef struct {
    void *const *operands;
    const uint64_t *scalars;
    void *workspace;
} tc_args;

// What a thread owns.
typedef struct {
    void *scratch; // SCRATCH_BYTES, aligned to a page
    i64 held;      // -1 as a phase starts; a task may note here what it left in scratch for the next
} tc_thread;

// A thread takes a run of neighbouring tasks, the same run in each launch unless another thread is
// late. A phase of one task runs on the caller, with no hand-over.
typedef struct {
    void (*run)(const tc_args *args, i64 task, tc_thread *thread);
    i64 tasks;
} tc_phase;

// A kernel is its phases, ended by one with no function.
typedef const tc_phase *tc_kernel;
