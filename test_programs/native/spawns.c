/* usage: spawns thread|vfork. The child of vfork prints "ready", and holds its parent until its input ends. */
#include <pthread.h>
#include <string.h>
#include <unistd.h>

static void *idle(void *unused) { return unused; }

__attribute__((noipa)) static int spawn(const char *how) {
  pthread_t thread;
  char byte;
  if (!strcmp(how, "thread")) return pthread_create(&thread, 0, idle, 0) || pthread_join(thread, 0);
  if (vfork() == 0) _exit(write(1, "ready\n", 6) + read(0, &byte, 1));
  return 0;
}

int main(int argc, char **argv) { return spawn(argv[1]) + argc - 2; }
