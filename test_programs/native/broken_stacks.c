/* usage: broken_stacks intact|smashed|cycle|downwards. Damages its own stack, then crashes. x86-64, -O0. */
#include <stdlib.h>
#include <string.h>

static void crash(void) { *(volatile int *)0 = 1; }

static void damage(const char *how) {
  void **record = __builtin_frame_address(0);
  void **callers_record = record[0];
  if (!strcmp(how, "smashed")) callers_record[1] = (void *)0x4141414141414141;
  if (!strcmp(how, "cycle")) callers_record[0] = callers_record;
  if (!strcmp(how, "downwards")) callers_record[0] = record - 64;
  if (!strcmp(how, "downwards")) record[-63] = record[1];
  crash();
}

static void inner(const char *how) { damage(how); }

static void outer(const char *how) { inner(how); }

int main(int argc, char **argv) {
  if (argc == 2) outer(argv[1]);
  return 2;
}
