// Runs each kernel with every operand in an allocation of its own, for AddressSanitizer to watch.
// Standard input has, for each kernel: its workspace's bytes, its counts of scalars and operands,
// and each operand's first and last byte offsets.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "abi.h"

extern const tc_kernel tc_kernels[];

static i64 next(void) {
    long long number;
    if (scanf("%lld", &number) != 1) abort();
    return number;
}

// Bytes of 1 make indexes far out of range, and bools true.
static char *allocate(i64 bytes) {
    void *memory;
    if (posix_memalign(&memory, 4096, bytes)) abort();
    return memset(memory, 1, bytes);
}

int main(void) {
    tc_thread thread = {allocate(SCRATCH_BYTES), -1};
    for (const tc_kernel *kernel = tc_kernels; *kernel; kernel++) {
        char *workspace = allocate(next()), *scalars = allocate(8 * next());
        i64 count = next();
        void **operands = (void **)allocate(count * sizeof(void *));
        for (i64 i = 0; i < count; i++) {
            i64 low = next(), high = next();
            operands[i] = allocate(high - low) - low;
        }
        tc_args args = {operands, (uint64_t *)scalars, workspace};
        for (tc_kernel phase = *kernel; phase->run; phase++) {
            thread.held = -1;
            thread.tasks = phase->together > 1 ? phase->together : 1;
            for (i64 task = 0; task < phase->tasks; task += thread.tasks) phase->run(&args, task, &thread);
        }
    }
    return 0;
}
