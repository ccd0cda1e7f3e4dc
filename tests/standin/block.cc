// Runs a launch. Each thread of a block is a fiber, with a stack of its own. A warp runs as far as it can before the
// next starts, so that a missing barrier tends to show even without the checker.
#include <sys/mman.h>

#include <cstdarg>
#include <cstdio>
#include <vector>

#include "standin.h"

#ifndef __x86_64__
#error "the stand-in's fibers are written for x86-64"
#endif

// Saves the callee-saved registers on this stack, and resumes another.
extern "C" __attribute__((visibility("hidden"))) void switch_stack(void** from, void* to);
asm(R"(
    .text
switch_stack:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    pop %rax
    jmp *%rax
)");

extern "C" {
standin::Dim3 threadIdx, blockIdx, blockDim, gridDim;
}

namespace standin {

unsigned running;

namespace {

enum class State { ready, at_warp_op, at_barrier, done };

struct Copy {
    void* shared;
    const void* global;  // null for zeros
};

struct Thread {
    void* stack;
    State state;
    Dim3 index;
    // The arguments of the warp operation that it waits at.
    WarpOp op;
    Word value;
    int source;
    void* out;
    const void *a, *b;
    std::vector<Copy> copies;  // cp.async that it has not yet waited for
};

constexpr size_t stack_bytes = (128 << 10) + 320;  // not a power of two, so that stacks use different sets of the cache
Thread threads[1024];
// A launch's dynamic shared memory is in the middle of this array, so that the checker can recognise an overrun.
alignas(16) unsigned char dynamic_shared[1 << 20];
unsigned char* const launch_shared = dynamic_shared + sizeof dynamic_shared / 2 + 16;
const Launch* launch;
bool checked;
void *scheduler, *caller;
int outcome;

char* map_stack(size_t bytes) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    return static_cast<char*>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, -1, 0));
}

// Makes a stack on which switch_stack starts `start`.
void* prepare(char* top, void (*start)()) {
    void** frame = reinterpret_cast<void**>(top) - 8;
    frame[6] = reinterpret_cast<void*>(start);  // the return address, above the six saved registers
    return frame;
}

void suspend(State state) {
    threads[running].state = state;
    switch_stack(&threads[running].stack, scheduler);
}

void thread_main() {
    launch->entry->run(launch->arguments);
    suspend(State::done);
}

float bits_as_float(uint32_t bits) { return __builtin_bit_cast(float, bits); }

constexpr uint32_t tf32_bits = 0xffffe000;  // of an f32

// Emulates mma. The fragments are those of "Matrix Fragments for mma.m16n8k8" and "m16n8k16" in the PTX manual.
void multiply(Thread* warp, bool bf16) {
    float a[16][16], b[16][8], sums[16][8] = {};
    for (int lane = 0; lane < 32; lane++) {
        int group = lane >> 2, place = lane & 3;
        auto of_a = static_cast<const uint32_t*>(warp[lane].a), of_b = static_cast<const uint32_t*>(warp[lane].b);
        if (bf16) {
            auto half = [](const uint32_t* r, int i) {
                return bits_as_float(i & 1 ? r[i / 2] & 0xffff0000 : r[i / 2] << 16);
            };
            for (int i = 0; i < 8; i++)
                a[group + (i & 2 ? 8 : 0)][place * 2 + (i & 1) + (i >= 4 ? 8 : 0)] = half(of_a, i);
            for (int i = 0; i < 4; i++) b[place * 2 + (i & 1) + (i >= 2 ? 8 : 0)][group] = half(of_b, i);
        } else {
            for (int i = 0; i < 4; i++)
                a[group + (i & 1 ? 8 : 0)][place + (i >= 2 ? 4 : 0)] = bits_as_float(of_a[i] & tf32_bits);
            for (int i = 0; i < 2; i++) b[place + i * 4][group] = bits_as_float(of_b[i] & tf32_bits);
        }
    }
    for (int k = 0; k < (bf16 ? 16 : 8); k++)
        for (int m = 0; m < 16; m++)
            for (int n = 0; n < 8; n++) sums[m][n] += a[m][k] * b[k][n];
    for (int lane = 0; lane < 32; lane++)
        for (int i = 0; i < 4; i++)
            static_cast<float*>(warp[lane].out)[i] += sums[(lane >> 2) + (i >= 2 ? 8 : 0)][(lane & 3) * 2 + (i & 1)];
}

void check_shared_row(const void* row, const char* instruction) {
    if (uintptr_t(row) % 16) fault(misaligned_address, "%s needs addresses aligned to 16 bytes", instruction);
    if (!in_shared(row, 16)) fault(illegal_address, "%s is given an address outside shared memory", instruction);
}

// Emulates ldmatrix.
void load_matrices(Thread* warp, bool transposed) {
    for (int lane = 0; lane < 32; lane++) {
        check_shared_row(warp[lane].a, "ldmatrix");
        if (checked) touch(warp + lane - threads, warp[lane].a, 16, false);
    }
    for (int lane = 0; lane < 32; lane++)
        for (int matrix = 0; matrix < 4; matrix++)
            for (int half = 0; half < 2; half++) {
                int group = lane >> 2, along = (lane & 3) * 2 + half;
                auto row = static_cast<const char*>(warp[matrix * 8 + (transposed ? along : group)].a);
                memcpy(static_cast<char*>(warp[lane].out) + matrix * 4 + half * 2,
                       row + 2 * (transposed ? group : along), 2);
            }
}

// Does the warp operation that the lanes wait at. Lanes that have returned take no part.
void operate(Thread* warp, int lanes, WarpOp op) {
    Word values[32], ballot = 0;
    int present = 0;
    memset(values, garbage, sizeof values);
    for (int lane = 0; lane < lanes; lane++) {
        if (warp[lane].state == State::done) continue;
        if (warp[lane].state != State::at_warp_op || warp[lane].op != op)
            fault(launch_failed, "the lanes of a warp diverge at a warp operation");
        values[lane] = warp[lane].value;
        ballot |= (warp[lane].value & 1) << lane;
        warp[lane].state = State::ready;
        present++;
    }
    switch (op) {
    case WarpOp::sync:
        return passed_warp_barrier((warp - threads) / 32);
    case WarpOp::shuffle:
    case WarpOp::ballot:
        for (int lane = 0; lane < lanes; lane++)
            warp[lane].value = op == WarpOp::ballot ? ballot : values[warp[lane].source & 31];
        return;
    default:
        if (present != 32) fault(launch_failed, "mma and ldmatrix need all 32 lanes, and have %d", present);
        if (op == WarpOp::mma_tf32 || op == WarpOp::mma_bf16) return multiply(warp, op == WarpOp::mma_bf16);
        return load_matrices(warp, op == WarpOp::load_matrices_transposed);
    }
}

// Runs a warp until each lane has returned or waits at a barrier, and reports whether any waits.
bool run_warp(Thread* warp, int lanes) {
    for (;;) {
        Thread* asking = nullptr;
        bool waits = false;
        for (Thread* thread = warp; thread < warp + lanes; thread++) {
            if (thread->state == State::done) continue;
            running = thread - threads;
            threadIdx = thread->index;
            switch_stack(&scheduler, thread->stack);
            if (thread->state == State::at_warp_op) asking = thread;
            waits |= thread->state == State::at_barrier;
        }
        if (!asking) return waits;
        operate(warp, lanes, asking->op);
    }
}

void run_block(unsigned count) {
    static char* stacks = map_stack(1024 * stack_bytes);
    memset(launch->module->shared, garbage, launch->module->shared_end - launch->module->shared);
    memset(launch_shared, garbage, launch->shared);
    for (unsigned i = 0; i < count; i++) {
        threads[i].stack = prepare(stacks + (i + 1) * stack_bytes, thread_main);
        threads[i].state = State::ready;
        threads[i].copies.clear();
    }
    begin_block();
    for (bool waits = true; waits; passed_barrier()) {
        waits = false;
        for (unsigned first = 0; first < count; first += 32)
            waits |= run_warp(threads + first, count - first < 32 ? count - first : 32);
    }
}

// Blocks run last to first, to expose a kernel that depends on their order.
void run_grid() {
    unsigned count = blockDim.x * blockDim.y * blockDim.z;
    for (unsigned i = 0; i < count; i++)
        threads[i].index = {i % blockDim.x, i / blockDim.x % blockDim.y, i / blockDim.x / blockDim.y};
    for (unsigned z = gridDim.z; z--;)
        for (unsigned y = gridDim.y; y--;)
            for (unsigned x = gridDim.x; x--;) {
                blockIdx = {x, y, z};
                run_block(count);
            }
    switch_stack(&scheduler, caller);
}

}  // namespace

int run(const Launch& next) {
    static char* stack = map_stack(stack_bytes);
    launch = &next, gridDim = next.grid, blockDim = next.block, outcome = success, checked = checking();
    begin_launch(next, {uintptr_t(launch_shared), uintptr_t(launch_shared + next.shared)});
    switch_stack(&caller, prepare(stack + stack_bytes, run_grid));
    return outcome;
}

void fault(Result result, const char* format, ...) {
    char why[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    outcome = refuse(result, "%s, block (%u, %u, %u), thread %u: %s",
                     launch->name, blockIdx.x, blockIdx.y, blockIdx.z, running, why);
    switch_stack(&scheduler, caller);
    __builtin_unreachable();
}

extern "C" {

void standin_barrier() { suspend(State::at_barrier); }

Word standin_exchange(WarpOp op, unsigned mask, Word value, int source) {
    if (mask != ~0u) fault(launch_failed, "a warp operation names only the lanes %#x", mask);
    Thread& thread = threads[running];
    thread.op = op, thread.value = value, thread.source = source;
    suspend(State::at_warp_op);
    return thread.value;
}

void standin_matrix(WarpOp op, void* out, const void* a, const void* b) {
    Thread& thread = threads[running];
    thread.op = op, thread.out = out, thread.a = a, thread.b = b;
    suspend(State::at_warp_op);
}

// The bytes are garbage until the thread waits for them.
void standin_copy_async(void* shared, const void* global, bool inside) {
    check_shared_row(shared, "cp.async");
    if (inside && uintptr_t(global) % 16) fault(misaligned_address, "cp.async needs addresses aligned to 16 bytes");
    if (checked) touch(running, shared, 16, true);
    memset(shared, garbage, 16);
    threads[running].copies.push_back({shared, inside ? global : nullptr});
}

void standin_wait_copies() {
    static const char zeros[16] = {};
    for (Copy copy : threads[running].copies) {
        if (checked) touch(running, copy.shared, 16, true);
        if (checked && copy.global) touch(running, copy.global, 16, false);
        memcpy(copy.shared, copy.global ? copy.global : zeros, 16);
    }
    threads[running].copies.clear();
}

unsigned char* standin_dynamic_shared() { return launch_shared; }

}  // extern "C"
}  // namespace standin
