// A test of the runtime, for ThreadSanitizer. Every task reads all that the phase before wrote. It fails if a task
// runs twice, never, or too early.
#include "runtime.c"

enum { CELLS = 37, LAUNCHES = 60, RUNS = 40 };

// Each launch reads one row of cells, and fills the other row with the first one's minimum plus one.
static void advance(const tc_args *args, i64 task, i64 tasks) {
    const i64 *from = args->operands[0];
    i64 *to = args->operands[1], least = from[0];
    for (int i = 1; i < CELLS; i++) least = from[i] < least ? from[i] : least;
    for (i64 i = task; i < CELLS; i += tasks) {
        if (to[i] > least) abort();
        to[i] = least + 1;
    }
}

#define KERNEL(count, together)                                                \
    static void run##count(const tc_args *args, i64 task, tc_thread *t) {      \
        if (t->tasks > together - task % together) abort();                    \
        for (i64 i = 0; i < t->tasks; i++) advance(args, task + i, count);     \
    }                                                                          \
    static const tc_phase phases##count[] = {{run##count, count, together}, {0, 0}};
KERNEL(1, 1) KERNEL(2, 1) KERNEL(5, 1) KERNEL(37, 4)
const tc_kernel tc_kernels[] = {phases1, phases2, phases1, phases1, phases37, phases5};

int main(void) {
    i64 list[LAUNCHES][6];
    for (int i = 0; i < LAUNCHES; i++) {
        memcpy(list[i], (i64[]){i % 6, 0, 2, 0, i % 2 * CELLS * 8, (i + 1) % 2 * CELLS * 8}, sizeof list[i]);
    }
    for (int threads = 1; threads < 20; threads = threads * 3 / 2 + 1) {
        i64 cells[2][CELLS] = {{0}};
        pool *p = tc_open(threads);
        routine *r = tc_prepare(p, (char *)cells, (launch *)list, LAUNCHES, LAUNCHES * 6);
        for (int run = 0; run < RUNS; run++) {
            tc_run(p, r, 0, run);
            if (run % 8 == 0) nanosleep(&(struct timespec){0, 2 * NANOSECONDS_BEFORE_SLEEP}, NULL);
            if (run % 2 == 0) {
                tc_run(p, r, run, LAUNCHES);
            } else { // a list that is freed while a late worker may still be reading it
                tc_run_once(p, (char *)cells, (launch *)list[run], LAUNCHES - run, (LAUNCHES - run) * 6);
            }
        }
        tc_close(p);
        for (int i = 0; i < CELLS; i++) {
            if (cells[0][i] != RUNS * LAUNCHES) return 1;
        }
    }
    return 0;
}
