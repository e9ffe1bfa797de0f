/* Parks a thread in each kind of stack that unwinders find hard, and prints "ready".
   With an argument it then aborts. */
#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

static int parked;
static volatile int sink;
static int *volatile nowhere;
static void (*volatile no_function)(void);

NOINLINE __attribute__((noreturn)) static void park(void) {
  __atomic_fetch_add(&parked, 1, __ATOMIC_SEQ_CST);
  for (;;) pause();
}

static void (*volatile call_park)(void) = park;

static void parking_handler(int number) {
  call_park();
  sink = number;
}

static void nesting_handler(int number) {
  raise(SIGUSR1);
  sink = number;
}

static void *in_handler(void *unused) {
  raise(SIGUSR1);
  return unused;
}

static void *in_nested_handlers(void *unused) {
  raise(SIGUSR2);
  return unused;
}

static void *on_alternate_stack(void *unused) {
  static char area[1 << 17];
  stack_t stack = {.ss_sp = area, .ss_size = sizeof area};
  sigaltstack(&stack, NULL);
  raise(SIGUSR1);
  return unused;
}

/* Optimised, it faults in its first instruction. */
NOINLINE int leaf(int *pointer) { return *pointer; }

static void *in_leaf(void *unused) {
  sink = leaf(nowhere);
  return unused;
}

static void *through_null(void *unused) {
  no_function();
  return unused;
}

static void *in_vdso(void *unused) {
  clock_gettime(CLOCK_MONOTONIC_COARSE, (struct timespec *)nowhere);
  call_park();
  return unused;
}

/* Its return address lies past its end. */
NOINLINE static void ends_in_call(void) { park(); }

static void *past_the_end(void *unused) {
  if (!unused) ends_in_call();
  return unused;
}

NOINLINE static void realigned(int size) {
  volatile char aligned[64] __attribute__((aligned(64)));
  volatile char *dynamic = alloca(size);
  aligned[0] = dynamic[0] = 1;
  call_park();
  sink = aligned[0] + dynamic[0];
}

static void *in_realigned(void *unused) {
  realigned(100 + sink);
  return unused;
}

static inline __attribute__((always_inline)) int inner(int value) {
  call_park();
  return value + sink;
}

static inline __attribute__((always_inline)) int outer(int value) {
  int result = inner(value + 1);
  return result * sink;
}

static int compare(const void *left, const void *right) {
  return outer(*(const int *)left) - *(const int *)right;
}

static void *in_callback(void *unused) {
  int numbers[] = {3, 1, 4, 1, 5, 9, 2, 6};
  qsort(numbers, 8, sizeof *numbers, compare);
  return unused;
}

/* On 32-bit ARM, SA_SIGINFO gives a signal frame another layout. */
#ifndef MORE_FLAGS
#define MORE_FLAGS 0
#endif

int main(int argc, char **argv) {
  void *(*scenes[])(void *) = {in_handler, in_nested_handlers, on_alternate_stack, in_leaf,    through_null,
                               in_vdso,    past_the_end,       in_realigned,       in_callback};
  int count = sizeof scenes / sizeof *scenes;
  struct sigaction action = {.sa_handler = parking_handler, .sa_flags = SA_ONSTACK | MORE_FLAGS};
  sigaction(SIGUSR1, &action, NULL);
  sigaction(SIGSEGV, &action, NULL);
  sigaction(SIGUSR2, &(struct sigaction){.sa_handler = nesting_handler, .sa_flags = MORE_FLAGS}, NULL);
  for (int i = 0; i < count; i++) {
    pthread_t thread;
    pthread_create(&thread, NULL, scenes[i], NULL);
    /* One at a time: qemu's GDB stub hangs when two threads take signals at once. */
    while (__atomic_load_n(&parked, __ATOMIC_SEQ_CST) <= i) usleep(1000);
  }
  usleep(50000);
  puts("ready");
  fflush(stdout);
  if (argc > 1) abort();
  for (;;) pause();
}
