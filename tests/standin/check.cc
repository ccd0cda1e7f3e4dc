// The checker. Kernels are built with -fsanitize=thread, and in place of that sanitizer's library
// these hooks see every access. Two accesses to a byte, one of them a write, race unless they are
// by one thread or a barrier that both threads passed lies between them.
#include <unordered_map>
#include <vector>

#include "standin.h"

namespace standin {
namespace {

// Who made an access, and when. The clock ticks at each launch, block and barrier.
struct Access {
    uint64_t time : 54, thread : 10;
};

// The last write of a byte, and up to two reads since then with no barrier between them.
struct History {
    Access write, reads[2];
};

struct Operand {
    Range range;
    bool written;
};

uint64_t now, launch_began, block_began, last_barrier, last_warp_barrier[32];
Range static_shared, dynamic_shared;
std::vector<Operand> operands;

constexpr size_t page = 4096;

// Finds a byte's history, through a small cache of recently used pages.
History& history(uintptr_t at) {
    static std::unordered_map<uintptr_t, std::vector<History>> pages;
    static struct { uintptr_t number; History* first; } recent[256];
    auto& hit = recent[at / page % 256];
    if (hit.number != at / page) hit = {at / page, pages.try_emplace(at / page, page).first->second.data()};
    return hit.first[at % page];
}

// Reports whether an earlier access is sure to precede what a thread does now. Each block has
// shared memory of its own.
bool precedes(Access earlier, unsigned thread, bool shared) {
    if (earlier.time < block_began) return shared || earlier.time < launch_began;
    return earlier.thread == thread || earlier.time < last_barrier ||
           (earlier.thread / 32u == thread / 32 && earlier.time < last_warp_barrier[thread / 32]);
}

void check_order(Access earlier, bool wrote, unsigned thread, bool write, bool shared) {
    if (precedes(earlier, thread, shared)) return;
    fault(launch_failed, "a race in %s memory: it %s what thread %u%s %s, with no barrier between",
          shared ? "shared" : "global", write ? "writes" : "reads", unsigned(earlier.thread),
          earlier.time < block_began ? " of another block" : "", wrote ? "wrote" : "read");
}

void check_operands(uintptr_t at, size_t bytes, bool write) {
    if (operands.empty() && on_device(reinterpret_cast<void*>(at), bytes)) return;
    for (const Operand& operand : operands)
        if (operand.range.holds(at, bytes) && (operand.written || !write)) return;
    fault(illegal_address, "it %s %zu bytes outside the operands that it may %s",
          write ? "writes" : "reads", bytes, write ? "write" : "read");
}

}  // namespace

void begin_launch(const Launch& launch, Range dynamic) {
    launch_began = ++now;
    static_shared = {uintptr_t(launch.module->shared), uintptr_t(launch.module->shared_end)};
    dynamic_shared = dynamic;
    operands.clear();
    for (const Extent* extent = launch.module->extents; extent->argument >= 0; extent++) {
        if (extent->argument >= launch.entry->arguments) continue;
        Word pointer = launch.arguments[extent->argument];
        operands.push_back({{uintptr_t(pointer + extent->low), uintptr_t(pointer + extent->high)}, extent->written});
    }
}

void begin_block() { block_began = ++now; }
void passed_barrier() { last_barrier = ++now; }
void passed_warp_barrier(unsigned warp) { last_warp_barrier[warp] = ++now; }

bool in_shared(const void* at, size_t bytes) {
    return static_shared.holds(uintptr_t(at), bytes) || dynamic_shared.holds(uintptr_t(at), bytes);
}

void touch(unsigned thread, const void* pointer, size_t bytes, bool write) {
    uintptr_t at = uintptr_t(pointer);
    bool shared = in_shared(pointer, bytes);
    if (!shared) {
        constexpr size_t reach = 500 << 10;  // on each side; it is within block.cc's array, which holds nothing else
        if (at - (dynamic_shared.low - reach) < 2 * reach)
            fault(illegal_address, "it reaches outside its dynamic shared memory");
        if (!near_device(at)) return;  // its own stack, or a constant
        check_operands(at, bytes, write);
    }
    for (size_t i = 0; i < bytes; i++) {
        History& past = history(at + i);
        check_order(past.write, true, thread, write, shared);
        if (write) {
            for (Access read : past.reads) check_order(read, false, thread, write, shared);
            past = {{now, thread}, {}};
        } else {
            past.reads[!precedes(past.reads[0], thread, shared)] = {now, thread};
        }
    }
}

extern "C" {

#define HOOKS(bytes) \
    void __tsan_read##bytes(void* at) { touch(running, at, bytes, false); } \
    void __tsan_write##bytes(void* at) { touch(running, at, bytes, true); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __tsan_read_range(void* at, size_t bytes) { touch(running, at, bytes, false); }
void __tsan_write_range(void* at, size_t bytes) { touch(running, at, bytes, true); }
void __tsan_init() {}

// The start of what -fsanitize=alignment and -fsanitize=bounds hand to their hooks.
struct Place {
    const char* file;
    unsigned line, column;
};
void __ubsan_handle_type_mismatch_v1_abort(const Place* place, uintptr_t) {
    fault(misaligned_address, "a misaligned access at line %u", place->line);
}
void __ubsan_handle_out_of_bounds_abort(const Place* place, uintptr_t) {
    fault(illegal_address, "an index outside its array at line %u", place->line);
}

}  // extern "C"
}  // namespace standin
