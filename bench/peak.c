// Prints the GFLOP/s of fused multiply-adds that the machine reaches on argv[1] threads, at best of five.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif

typedef float vector __attribute__((vector_size(4 * LANES)));
enum { CHAINS = 12, ROUNDS = 20000000, MOST_THREADS = 1024 };
static volatile float seed = 0.5f, sink;

static void *multiply(void *unused) {
  vector factor = (vector){0} + seed, sums[CHAINS];
  for (int i = 0; i < CHAINS; i++) sums[i] = factor + (float)i;
  for (int round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 12
    for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * factor + factor;
  }
  for (int i = 0; i < CHAINS; i++) sink = sums[i][0] + sums[i][LANES - 1];
  return unused;
}

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + 1e-9 * t.tv_nsec;
}

int main(int argc, char **argv) {
  int count = argc > 1 ? atoi(argv[1]) : 1;
  if (count < 1 || count > MOST_THREADS) return 2;
  pthread_t threads[MOST_THREADS];
  double best = 0;
  for (int try = 0; try < 5; try++) {
    double start = now();
    for (int i = 0; i < count; i++) pthread_create(&threads[i], 0, multiply, 0);
    for (int i = 0; i < count; i++) pthread_join(threads[i], 0);
    double rate = 2.0 * LANES * CHAINS * ROUNDS * count / (now() - start) / 1e9;
    if (rate > best) best = rate;
  }
  printf("%.1f\n", best);
}
