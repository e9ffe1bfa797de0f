// Dies in the way that its first argument names. The second says what handles the signal.
#include <assert.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static char handler_stack[1 << 16];
static const char constant[] = "constant";
static volatile int zero;

static void aborts(int number) { abort(); }
static void aborts_with_info(int number, siginfo_t *info, void *context) { abort(); }
static void raises_again(int number) { signal(number, SIG_DFL); raise(number); }

int descend(int depth) {
  volatile char room[4000];
  room[0] = depth;
  return descend(depth + 1) + room[0];
}

void fail(const char *how) {
  if (!strcmp(how, "unmapped")) *(volatile int *)0x18 = 1;
  if (!strcmp(how, "read-only")) *(volatile char *)constant = 1;
  if (!strcmp(how, "division")) zero = 7 / zero;
  if (!strcmp(how, "trap")) __builtin_trap();
  if (!strcmp(how, "null-call")) ((void (*)(void))(long)zero)();
  if (!strcmp(how, "overflow")) descend(0);
  if (!strcmp(how, "assertion")) assert(zero);
  if (!strcmp(how, "alarm")) raise(SIGALRM);
}

int main(int count, char **words) {
  stack_t stack = {.ss_sp = handler_stack, .ss_size = sizeof handler_stack};
  struct sigaction action = {.sa_handler = SIG_DFL, .sa_flags = SA_ONSTACK};
  if (!strcmp(words[2], "plain")) action.sa_handler = aborts;
  if (!strcmp(words[2], "again")) action.sa_handler = raises_again;
  if (!strcmp(words[2], "info")) action.sa_sigaction = aborts_with_info, action.sa_flags |= SA_SIGINFO;
  sigaltstack(&stack, NULL);
  int numbers[] = {SIGSEGV, SIGFPE, SIGILL, SIGALRM};
  for (int index = 0; index < 4; index++) sigaction(numbers[index], &action, NULL);
  printf("%p\n", constant);
  fflush(stdout);
  fail(words[1]);
}
