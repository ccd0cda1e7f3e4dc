// Runs a launch list on a pool of threads.
//
// No thread assigns work to another. Each goes through the whole list, and they synchronise on one count of the tasks
// done since the pool began. Tasks are numbered in that same order, so a phase may start when the count reaches the
// number of its first task. A thread does its own share of each phase and then, if the phase is slow to end, steals
// tasks that others have not begun. So no thread waits for one that is asleep or descheduled, unless that one is in
// the middle of a task.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "abi.h"

#define EXPORT __attribute__((visibility("default")))
#define OWN_LINE _Alignas(128) // a field in a cache line of its own, against false sharing

enum {
    STACK_BYTES = 1 << 20,      // more than some systems give, and less than a huge page
    SPINS_BEFORE_STEALING = 48, // about a microsecond: looking at another thread's share costs that one a cache miss
    SPINS_BEFORE_YIELDING = 128,
    NANOSECONDS_BEFORE_SLEEP = 1000 * 1000,
    NANOSECONDS_BETWEEN_MOVES = 20 * 1000 * 1000,
};

extern const tc_kernel tc_kernels[];

// A step is one phase of one launch.
typedef struct {
    tc_phase phase;
    tc_args args;
    i64 first; // how many tasks the steps before it have
} step;

typedef struct routine {
    _Atomic int holders; // the pool's list, the latest job, and the threads that are going through it
    struct routine *next;
    i64 *starts; // the index of each launch's first step, and then the number of steps
    step steps[];
} routine;

// A job is a range of steps. Task number i of a step is number base + step->first + i of the pool.
typedef struct {
    const step *begin, *end;
    i64 base;
    routine *of;
} job;

typedef struct {
    OWN_LINE _Atomic i64 unclaimed; // every task of this thread's shares with a lower number has been taken
    OWN_LINE _Atomic int core;      // the core that it last ran on, or -1
    OWN_LINE tc_thread own;
    struct pool *pool;
    pthread_t id;
    i64 next_move;      // the time before which it may not move to another core
    bool steal_at_once; // it recently found a share that nobody had begun, so it does not spin before stealing
} thread;

// A count that only grows, and that threads wait for.
typedef struct {
    OWN_LINE _Atomic i64 value;
    _Atomic int sleepers;
    pthread_cond_t grown; // with the pool's lock
} counter;

typedef struct pool {
    counter done, jobs; // tasks finished, and jobs posted
    pthread_mutex_t lock;
    job job; // the latest, guarded by lock; one without steps tells the threads to exit
    routine *routines;
    OWN_LINE int size;
    int started;
    thread threads[];
} pool;

#if defined(__x86_64__)
typedef uint32_t float_mode;
enum { FLUSH_DENORMALS = 0x9fc0 }; // MXCSR: flush to zero, denormals are zero, and all exceptions masked
static float_mode swap_float_mode(float_mode mode) {
    float_mode old = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(mode);
    return old;
}
static void relax(void) { __builtin_ia32_pause(); }
#elif defined(__aarch64__)
typedef uint64_t float_mode;
enum { FLUSH_DENORMALS = 1 << 24 }; // FPCR.FZ
static float_mode swap_float_mode(float_mode mode) {
    float_mode old;
    __asm__ volatile("mrs %0, fpcr\n\tmsr fpcr, %1" : "=&r"(old) : "r"(mode) : "memory");
    return old;
}
static void relax(void) { __asm__ volatile("isb"); }
#else
#error "the CPU back end needs x86-64 or AArch64"
#endif

static i64 nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * (i64)1000000000 + now.tv_nsec;
}

static bool spin_until(counter *count, i64 goal, int spins) {
    for (; count->value < goal; relax()) {
        if (spins-- == 0) return false;
    }
    return true;
}

// Linux can leave two busy threads on one core, and another core idle, for seconds. So a worker that finds itself on
// the core of an earlier thread moves to one that the pool does not use. It then restores its affinity.
static void leave_crowded_core(thread *self) {
#ifdef __linux__
    pool *p = self->pool;
    int core = sched_getcpu();
    if (self->core != core) self->core = core;
    bool crowded = false;
    for (thread *other = p->threads; other < self; other++) crowded |= other->core == core;
    cpu_set_t allowed, unused;
    if (!crowded || nanoseconds() < self->next_move || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    self->next_move = nanoseconds() + NANOSECONDS_BETWEEN_MOVES;
    unused = allowed;
    for (int i = 0; i < p->size; i++) CPU_CLR(p->threads[i].core, &unused);
    if (CPU_COUNT(&unused) > 0 && sched_setaffinity(0, sizeof unused, &unused) == 0) {
        self->core = sched_getcpu();
        sched_setaffinity(0, sizeof allowed, &allowed);
    }
#endif
}

// Waits for a count to reach a goal: it spins, then yields, then sleeps. Yielding gives the core to a thread that was
// descheduled in the middle of a task, if there is one.
static void wait_until(thread *self, counter *count, i64 goal) {
    pool *p = self->pool;
    if (spin_until(count, goal, SPINS_BEFORE_YIELDING)) return;
    leave_crowded_core(self);
    for (i64 end = nanoseconds() + NANOSECONDS_BEFORE_SLEEP; nanoseconds() < end;) {
        sched_yield();
        if (spin_until(count, goal, SPINS_BEFORE_STEALING)) return;
    }
    pthread_mutex_lock(&p->lock);
    count->sleepers++;
    while (count->value < goal) pthread_cond_wait(&count->grown, &p->lock);
    count->sleepers--;
    pthread_mutex_unlock(&p->lock);
}

static void wake(pool *p, counter *count) {
    if (count->sleepers == 0) return;
    pthread_mutex_lock(&p->lock); // a sleeper holds it from its last look at the count until it waits
    pthread_mutex_unlock(&p->lock);
    pthread_cond_broadcast(&count->grown);
}

// Counts tasks as done, and wakes the sleepers if that ends the phase, whose last task is just before goal.
static void report(pool *p, i64 tasks, i64 goal) {
    if (tasks > 0 && atomic_fetch_add(&p->done.value, tasks) + tasks == goal) wake(p, &p->done);
}

// Takes the next tasks of a share, the numbers from low up to high, and returns the first, or -1. Task numbers only
// grow, so a thread that has fallen behind cannot take one a second time. If tasks run together, it takes the rest of
// a group, but leaves a quarter of the share's rest for a thread that may finish early.
static i64 claim(thread *owner, i64 low, i64 high, i64 first, i64 together, i64 *taken) {
    i64 seen = owner->unclaimed, task;
    do {
        task = seen > low ? seen : low;
        if (task >= high) return -1;
        i64 in_group = together > 1 ? together - (task - first) % together : 1, most = high - task - (high - task) / 4;
        *taken = in_group < most ? in_group : most;
    } while (!atomic_compare_exchange_weak(&owner->unclaimed, &seen, task + *taken));
    return task;
}

// Runs what is left of the owner's share of the steps from s to end, and returns how many tasks that was. The steps
// are either one with several tasks, or several with one task each, which are claimed together.
static i64 run_share(thread *self, int owner, const step *s, const step *end, i64 first) {
    pool *p = self->pool;
    i64 tasks = s->phase.tasks, did = 0;
    i64 low = first + (tasks * owner + p->size - 1) / p->size,
        high = first + (tasks * (owner + 1) + p->size - 1) / p->size;
    if (low == high) return 0;
    for (i64 task; (task = claim(&p->threads[owner], low, high, first, s->phase.together, &self->own.tasks)) >= 0;) {
        if (task == low && self != &p->threads[owner]) self->steal_at_once = true;
        for (const step *next = s; next < end; next++, did += self->own.tasks) {
            if (tasks == 1) self->own.held = -1;
            next->phase.run(&next->args, task - first, &self->own);
        }
    }
    return did;
}

// Takes part in every phase of a job, and returns when the job is done.
static void run_job(thread *self, job j) {
    pool *p = self->pool;
    int index = (int)(self - p->threads);
    leave_crowded_core(self);
    for (const step *s = j.begin, *end; s < j.end; s = end) {
        end = s + 1;
        while (s->phase.tasks == 1 && end < j.end && end->phase.tasks == 1) end++;
        i64 first = j.base + s->first, goal = j.base + end->first;
        self->own.held = -1;
        i64 did = run_share(self, index, s, end, first);
        report(p, did, goal);
        if (spin_until(&p->done, goal, self->steal_at_once ? 0 : SPINS_BEFORE_STEALING)) continue;
        self->steal_at_once = false;
        // Steal. In a phase with fewer tasks than threads, only the caller and the threads that ran a task do.
        for (int i = 1;
             i < p->size && (did > 0 || index == 0 || s->phase.tasks >= p->size) && p->done.value < goal; i++) {
            report(p, run_share(self, (index + i) % p->size, s, end, first), goal);
        }
        wait_until(self, &p->done, goal);
    }
}

// A late worker may still be reading a routine after its job is done, so the last to let go of one frees it.
static void hold(routine *r) {
    if (r) r->holders++;
}

static void release(routine *r) {
    if (r && --r->holders == 0) free(r);
}

// A worker's main loop.
static void *serve(void *argument) {
    thread *self = argument;
    pool *p = self->pool;
    swap_float_mode(FLUSH_DENORMALS);
    for (i64 seen = 0;;) {
        wait_until(self, &p->jobs, seen + 1);
        pthread_mutex_lock(&p->lock);
        job j = p->job;
        hold(j.of);
        seen = p->jobs.value;
        pthread_mutex_unlock(&p->lock);
        if (!j.begin) return NULL;
        run_job(self, j);
        release(j.of);
    }
}

static void post(pool *p, job j) {
    pthread_mutex_lock(&p->lock);
    hold(j.of);
    release(p->job.of);
    p->job = j;
    pthread_mutex_unlock(&p->lock);
    p->jobs.value++; // after the unlock, so that a spinning thread does not go to sleep on the lock
    wake(p, &p->jobs);
}

EXPORT void tc_close(pool *p) {
    post(p, (job){0});
    for (int i = 1; i < p->started; i++) pthread_join(p->threads[i].id, NULL);
    for (int i = 0; i < p->size; i++) free(p->threads[i].own.scratch);
    for (routine *r; (r = p->routines);) {
        p->routines = r->next;
        free(r);
    }
    pthread_cond_destroy(&p->done.grown);
    pthread_cond_destroy(&p->jobs.grown);
    pthread_mutex_destroy(&p->lock);
    free(p);
}

// Returns a pool, in which the caller of tc_run is thread 0, or NULL.
EXPORT pool *tc_open(i64 size) {
    size_t bytes = sizeof(pool) + size * sizeof(thread);
    pool *p = aligned_alloc(_Alignof(pool), bytes);
    if (!p) return NULL;
    memset(p, 0, bytes);
    p->size = (int)size;
    for (int i = 0; i < size; i++) p->threads[i].core = -1;
    pthread_mutex_init(&p->lock, NULL);
    pthread_cond_init(&p->done.grown, NULL);
    pthread_cond_init(&p->jobs.grown, NULL);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);

    sigset_t all, before; // workers block all signals, which are for Go's threads
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (; p->started < size; p->started++) {
        thread *t = &p->threads[p->started];
        t->pool = p;
        t->own.scratch = aligned_alloc(4096, SCRATCH_BYTES);
        if (!t->own.scratch || (p->started > 0 && pthread_create(&t->id, &attributes, serve, t) != 0)) break;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (p->started == size) return p;
    tc_close(p);
    return NULL;
}

// A launch as cpu.go encodes it: these four words, then its operands' offsets in the arena, then its scalars.
typedef struct {
    i64 kernel, workspace, operands, scalars;
    i64 rest[];
} launch;

static launch *after(const launch *l) { return (launch *)(l->rest + l->operands + l->scalars); }

// Turns a list of launches, `words` long, into steps. Returns a routine that the caller holds, or NULL.
static routine *prepare(char *arena, const launch *list, i64 launches, i64 words) {
    i64 steps = 1;
    const launch *counted = list;
    for (i64 i = 0; i < launches; i++, counted = after(counted)) {
        for (tc_kernel phase = tc_kernels[counted->kernel]; phase->run; phase++) steps++;
    }
    routine *r = malloc(sizeof(routine) + steps * sizeof(step) + (launches + 1 + words) * sizeof(i64));
    if (!r) return NULL;
    atomic_init(&r->holders, 1);
    r->starts = (i64 *)(r->steps + steps);
    launch *l = (launch *)(r->starts + launches + 1);
    if (words > 0) memcpy(l, list, words * sizeof(i64));

    step *s = r->steps;
    i64 tasks = 0;
    for (i64 i = 0; i < launches; i++, l = after(l)) {
        r->starts[i] = s - r->steps;
        for (i64 k = 0; k < l->operands; k++) l->rest[k] += (i64)arena;
        tc_args args = {(void **)l->rest, (uint64_t *)l->rest + l->operands, arena + l->workspace};
        for (tc_kernel phase = tc_kernels[l->kernel]; phase->run; tasks += phase++->tasks)
            *s++ = (step){*phase, args, tasks};
    }
    r->starts[launches] = s - r->steps;
    *s = (step){.first = tasks};
    return r;
}

// Returns a routine that lasts as long as the pool, or NULL.
EXPORT routine *tc_prepare(pool *p, char *arena, const launch *list, i64 launches, i64 words) {
    routine *r = prepare(arena, list, launches, words);
    if (!r) return NULL;
    r->next = p->routines;
    return p->routines = r;
}

// Runs a routine's launches from begin up to end, and returns the nanoseconds that they took.
EXPORT i64 tc_run(pool *p, routine *r, i64 begin, i64 end) {
    i64 start = nanoseconds();
    job j = {r->steps + r->starts[begin], r->steps + r->starts[end], 0, r};
    j.base = p->done.value - j.begin->first;
    float_mode before = swap_float_mode(FLUSH_DENORMALS);
    // If every step has one task, the caller runs them all and the workers are left alone.
    if (j.end->first - j.begin->first > j.end - j.begin) post(p, j);
    run_job(&p->threads[0], j);
    swap_float_mode(before);
    return nanoseconds() - start;
}

// Runs a list of launches that is not kept, such as some iterations of a loop. Returns 0 if there is no memory for it.
EXPORT i64 tc_run_once(pool *p, char *arena, const launch *list, i64 launches, i64 words) {
    routine *r = prepare(arena, list, launches, words);
    if (!r) return 0;
    tc_run(p, r, 0, launches);
    release(r);
    return 1;
}
