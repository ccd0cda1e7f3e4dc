// Prints the GFLOP/s of fused multiply-adds that the machine reaches on argv[1] threads, at best of five.
// With -DBF16=1 they are those of AVX-512 BF16, if it has that.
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

#if BF16 && defined(__AVX512BF16__)
#define PRODUCTS 2 // in each lane
#define MULTIPLY_ADD(sum, factor) __asm__("vdpbf16ps %1, %1, %0" : "+v"(sum) : "v"(factor))
#else
#define PRODUCTS 1
#define MULTIPLY_ADD(sum, factor) sum = sum * factor + factor
#endif

typedef float vector __attribute__((vector_size(4 * LANES)));
enum { CHAINS = 12, ROUNDS = 20000000, MOST_THREADS = 1024 };
static volatile float seed = 0.5f, sink;

// Unless every loop over the sums is unrolled, gcc keeps them in memory around the assembly.
#define EACH_CHAIN _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++)

static void *multiply(void *unused) {
  vector factor = (vector){0} + seed, sums[CHAINS];
  EACH_CHAIN sums[i] = factor + (float)i;
  for (int round = 0; round < ROUNDS; round++) EACH_CHAIN MULTIPLY_ADD(sums[i], factor);
  EACH_CHAIN sink = sums[i][0] + sums[i][LANES - 1];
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
    double rate = 2.0 * PRODUCTS * LANES * CHAINS * ROUNDS * count / (now() - start) / 1e9;
    if (rate > best) best = rate;
  }
  printf("%.1f\n", best);
}
