// The stand-in for NCCL, for processes on one machine, which communicate through a memory-mapped file. It enforces the
// rules of NCCL's manual:
//
//   - each rank has a GPU of its own;
//   - all ranks make the same calls in the same order, and either all or none of them are captured in a graph;
//   - buffers are on the device, and overlap only in the documented way;
//   - no graph is left when the communicator is destroyed.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <string>

#include "standin.h"

#ifndef NCCL_H_  // a test compiles this file against the real header
struct ncclUniqueId { char internal[128]; };
using ncclComm_t = struct ncclComm*;
using cudaStream_t = struct CUstream_st*;
enum ncclResult_t {
    ncclSuccess = 0, ncclUnhandledCudaError = 1, ncclSystemError = 2, ncclInvalidArgument = 4, ncclInvalidUsage = 5
};
enum ncclDataType_t { ncclInt32 = 2, ncclFloat32 = 7 };
enum ncclRedOp_t { ncclSum = 0 };
#endif

namespace standin {
namespace {

constexpr int most_ranks = 16;
constexpr size_t window = 1 << 16;  // elements that a rank publishes at a time
enum Kind { all_reduce, reduce_scatter, all_gather };

// The file's contents: a barrier's count, and what each rank publishes to the others.
struct SharedFile {
    std::atomic<long> arrivals;
    struct Slot {
        int ranks, device, kind, element, captured;
        size_t count;
        float data[window];
    } slots[most_ranks];
};

std::string last_error;

ncclResult_t fail(ncclResult_t result, const char* why) {
    return last_error = why, ncclResult_t(refuse(result, "NCCL: %s", why));
}

}  // namespace
}  // namespace standin

struct ncclComm {
    standin::SharedFile* file;
    int rank, ranks;
    long barriers = 0;
    bool connected = false;  // NCCL connects, and allocates, at its first collective
    int holders = 0;         // collectives that are still in a stream or in a graph

    void barrier() {
        file->arrivals++;
        for (barriers++; file->arrivals < barriers * ranks;) usleep(50);
    }
};

namespace standin {
namespace {

struct Collective : Work {
    Kind kind;
    const float* in;
    float* out;
    size_t count;
    int element;
    ncclComm& comm;
    bool captured = in_capture();

    Collective(Kind k, const void* i, void* o, size_t n, int e, ncclComm& c)
        : kind(k), in(static_cast<const float*>(i)), out(static_cast<float*>(o)), count(n), element(e), comm(c) {
        comm.holders++;
    }
    ~Collective() override { comm.holders--; }

    int run() override {
        SharedFile::Slot *slots = comm.file->slots, &own = slots[comm.rank];
        own.kind = kind, own.element = element, own.count = count, own.captured = captured;
        comm.barrier();
        for (int r = 0; r < comm.ranks; r++)
            if (slots[r].kind != kind || slots[r].element != element || slots[r].count != count ||
                slots[r].captured != captured)
                return refuse(launch_failed, "NCCL: ranks %d and %d are in different collectives", comm.rank, r);
        for (int row = 0; row < (kind == reduce_scatter ? comm.ranks : 1); row++) {
            for (size_t at = 0; at < count; at += window) {
                size_t n = std::min(window, count - at);
                memcpy(own.data, in + row * count + at, n * sizeof *in);
                comm.barrier();
                for (int r = 0; r < comm.ranks; r++) {
                    if (kind == all_gather) memcpy(out + r * count + at, slots[r].data, n * sizeof *out);
                    else if (kind == all_reduce || row == comm.rank)
                        for (size_t i = 0; i < n; i++)
                            out[at + i] = r ? out[at + i] + slots[r].data[i] : slots[r].data[i];
                }
                comm.barrier();
            }
        }
        return success;
    }
};

ncclResult_t submit(Kind kind, const void* in, void* out, size_t count, ncclDataType_t element,
                    ncclRedOp_t op, ncclComm* comm, void* stream) {
    if (!comm || count == 0 || op != ncclSum ||
        (element != ncclFloat32 && (element != ncclInt32 || kind != all_gather)))
        return fail(ncclInvalidArgument, "a communicator, a count, a sum and a known type are needed");
    size_t part = count * 4;  // bytes; both types have 4
    size_t in_bytes = kind == reduce_scatter ? part * comm->ranks : part;
    size_t out_bytes = kind == all_gather ? part * comm->ranks : part;
    auto reachable = [](const void* at, size_t bytes) { return on_device(at, bytes) || is_pinned(at, bytes); };
    if (!reachable(in, in_bytes) || !reachable(out, out_bytes))
        return fail(ncclInvalidArgument, "the device cannot reach a buffer");
    if (!comm->connected && !take_library_memory())
        return fail(ncclUnhandledCudaError, "it cannot allocate its buffers");
    comm->connected = true;
    uintptr_t from = uintptr_t(in), to = uintptr_t(out), own = comm->rank * part;
    bool in_place = kind == all_reduce ? from == to : kind == reduce_scatter ? to == from + own : from == to + own;
    if (!in_place && from < to + out_bytes && to < from + in_bytes)
        return fail(ncclInvalidArgument, "the buffers overlap, and not in place");
    if (enqueue(stream, new Collective(kind, in, out, count, element, *comm)))
        return fail(ncclUnhandledCudaError, "the stream refuses it");
    return ncclSuccess;
}

}  // namespace
}  // namespace standin

using namespace standin;

extern "C" {

const char* ncclGetErrorString(ncclResult_t result) {
    return result == ncclInvalidUsage ? "invalid usage" : "the stand-in refuses it";
}
const char* ncclGetLastError(ncclComm_t) { return last_error.c_str(); }

// The file's name is at the end of the id, so that a caller who passes only a part of the id fails.
ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
    char path[] = "/tmp/standin-nccl-XXXXXX";
    int file = mkstemp(path);
    if (file < 0 || ftruncate(file, sizeof(SharedFile)) || close(file))
        return fail(ncclSystemError, "cannot make a file to meet in");
    memset(id->internal, 0, sizeof *id);
    return memcpy(id->internal + sizeof *id - sizeof path, path, sizeof path), ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* made, int ranks, ncclUniqueId id, int rank) {
    if (!context_is_current()) return fail(ncclUnhandledCudaError, "no device has been set");
    if (rank < 0 || rank >= ranks || ranks > most_ranks) return fail(ncclInvalidArgument, "the rank is out of range");
    const char* path = id.internal + sizeof id - sizeof "/tmp/standin-nccl-XXXXXX";
    int file = open(path, O_RDWR);
    void* memory = mmap(nullptr, sizeof(SharedFile), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (memory == MAP_FAILED || close(file))
        return fail(ncclSystemError, "the id is not one that ncclGetUniqueId gave");
    ncclComm comm{static_cast<SharedFile*>(memory), rank, ranks};
    SharedFile::Slot* slots = comm.file->slots;
    slots[rank].ranks = ranks, slots[rank].device = current_device();
    comm.barrier();
    unlink(path);
    for (int a = 0; a < ranks; a++) {
        if (slots[a].ranks != ranks) return fail(ncclInvalidUsage, "the ranks are not numbered alike");
        for (int b = 0; b < a; b++)
            if (slots[a].device == slots[b].device) return fail(ncclInvalidUsage, "two ranks have one GPU");
    }
    return *made = new ncclComm(comm), ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    if (comm->holders > 0)
        return fail(ncclInvalidUsage, "a graph or a stream still holds a collective, so this would hang");
    return munmap(comm->file, sizeof(SharedFile)), delete comm, ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* in, void* out, size_t count, ncclDataType_t element, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
    return submit(all_reduce, in, out, count, element, op, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* in, void* out, size_t count, ncclDataType_t element, ncclRedOp_t op,
                               ncclComm_t comm, cudaStream_t stream) {
    return submit(reduce_scatter, in, out, count, element, op, comm, stream);
}

ncclResult_t ncclAllGather(const void* in, void* out, size_t count, ncclDataType_t element,
                           ncclComm_t comm, cudaStream_t stream) {
    return submit(all_gather, in, out, count, element, ncclSum, comm, stream);
}

}  // extern "C"
