// The interface between the generated kernels and cpu/runtime/runtime.c.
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

// A thread's private state.
typedef struct {
    void *scratch; // SCRATCH_BYTES, aligned to a page
    i64 held;      // -1 when a phase starts; a task may record here which block it left in scratch for the next task
    i64 tasks;     // how many consecutive tasks this call is to run
} tc_thread;

// A thread takes a range of consecutive tasks, the same range in each launch unless another thread is late.
// A phase of one task runs on the calling thread.
typedef struct {
    void (*run)(const tc_args *args, i64 task, tc_thread *thread);
    i64 tasks;
    i64 together; // if above 1, tasks come in groups of this many, and one call may run several of a group
} tc_phase;

// A kernel is an array of phases, ended by one whose function is null.
typedef const tc_phase *tc_kernel;
