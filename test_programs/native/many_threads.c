/* usage: many_threads THREADS DEPTH. Aborts once every thread waits at the bottom of its recursion. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_barrier_t all_deep;
static volatile int sink;

static void even(long depth);

__attribute__((noinline)) static void odd(long depth) {
  even(depth - 1);
  sink++;
}

__attribute__((noinline)) static void even(long depth) {
  if (depth > 1) {
    odd(depth - 1);
  } else {
    pthread_barrier_wait(&all_deep);
    pause();
  }
  sink++;
}

static void *work(void *depth) {
  even((long)depth);
  return NULL;
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  int count = atoi(argv[1]);
  pthread_attr_t small_stack;
  pthread_attr_init(&small_stack);
  pthread_attr_setstacksize(&small_stack, 256 << 10);
  pthread_barrier_init(&all_deep, NULL, count + 1);
  for (int i = 0; i < count; i++) {
    pthread_t thread;
    if (pthread_create(&thread, &small_stack, work, (void *)atol(argv[2]))) return 1;
  }
  pthread_barrier_wait(&all_deep);
  usleep(100000);
  abort();
}
