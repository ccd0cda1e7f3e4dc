// The few MPI calls that tc makes, behind an interface without MPI's types. Open MPI and MPICH have the same API
// but different ABIs, so this file is compiled on the user's machine. MPI's own errors are fatal, as by default.
#define _GNU_SOURCE
#include <mpi.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <unistd.h>

enum { SLOTS = 8 };
static MPI_Request slots[SLOTS];
static MPI_Comm failures; // a separate communicator, since a rank may fail while the others are in any call

void tc_join(int *rank, int *size) {
    // MPI_Init would replace Go's signal handlers, so save and restore them.
    static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGHUP, SIGINT, SIGTERM};
    enum { SIGNALS = sizeof signals / sizeof *signals };
    struct sigaction before[SIGNALS];
    for (int i = 0; i < SIGNALS; i++) sigaction(signals[i], NULL, &before[i]);
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    for (int i = 0; i < SIGNALS; i++) sigaction(signals[i], &before[i], NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, rank);
    MPI_Comm_size(MPI_COMM_WORLD, size);
    MPI_Comm_dup(MPI_COMM_WORLD, &failures);
}

static int ended(MPI_Request *request) {
    int flag;
    MPI_Test(request, &flag, MPI_STATUS_IGNORE);
    return flag;
}

// Unlike MPI_Wait, this yields the core to any rank that shares it.
static void await(MPI_Request *request) {
    while (!ended(request)) sched_yield();
}

void tc_barrier(void) {
    MPI_Request request;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    while (!ended(&request)) usleep(500);
}

void tc_leave(void) {
    tc_barrier();
    MPI_Finalize();
}

// Returns whether every rank called it in time. If so, *word is the OR of all ranks' words; only rank 0's is nonzero.
int tc_fail(uint64_t *word, int milliseconds) {
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, word, 1, MPI_UINT64_T, MPI_BOR, failures, &request);
    for (double end = MPI_Wtime() + milliseconds / 1e3; !ended(&request); usleep(200)) {
        if (MPI_Wtime() > end) return 0;
    }
    return 1;
}

void tc_abort(int code) { MPI_Abort(MPI_COMM_WORLD, code); }

// Blocking messages, which the training loop uses.

void tc_broadcast(void *data, int bytes, int root) {
    MPI_Request request;
    MPI_Ibcast(data, bytes, MPI_BYTE, root, MPI_COMM_WORLD, &request);
    await(&request);
}

void tc_gather(const void *mine, void *all, int bytes, int everywhere) {
    MPI_Request request;
    if (everywhere) MPI_Iallgather(mine, bytes, MPI_BYTE, all, bytes, MPI_BYTE, MPI_COMM_WORLD, &request);
    else MPI_Igather(mine, bytes, MPI_BYTE, all, bytes, MPI_BYTE, 0, MPI_COMM_WORLD, &request);
    await(&request);
}

// Non-blocking collectives, which a step uses. Each holds a slot until it ends.

void tc_all_reduce(int slot, void *data, int count) {
    MPI_Iallreduce(MPI_IN_PLACE, data, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, &slots[slot]);
}

void tc_reduce(int slot, const void *in, void *out, int count, int root) {
    MPI_Ireduce(in, out, count, MPI_FLOAT, MPI_SUM, root, MPI_COMM_WORLD, &slots[slot]);
}

void tc_reduce_scatter(int slot, const void *in, void *out, int count) {
    MPI_Ireduce_scatter_block(in, out, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, &slots[slot]);
}

void tc_all_gather(int slot, const void *in, void *out, int count) {
    MPI_Iallgather(in, count, MPI_UINT32_T, out, count, MPI_UINT32_T, MPI_COMM_WORLD, &slots[slot]);
}

int tc_ended(int slot) { return ended(&slots[slot]); }
void tc_await(int slot) { await(&slots[slot]); }
