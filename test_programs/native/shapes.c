/* A chain of calls through the kinds of frame that optimising compilers make. The last one crashes. */
#include <alloca.h>

#define SHAPE __attribute__((noipa))

volatile int count = 1, *nowhere;

SHAPE int leaf(int n) { return *nowhere + n; }

SHAPE __attribute__((noreturn)) void never_returns(int n) {
  for (;;) count += leaf(n);
}

SHAPE __attribute__((cold)) int unlikely(int n) {
  if (n) never_returns(n);
  return count;
}

SHAPE int with_cold_part(int n) {
  int before = count;
  if (n < 100) before += unlikely(n) * count;
  return before + n;
}

SHAPE int late_prologue(int n) {
  if (n > 100) return count;
  return with_cold_part(n) + n;
}

SHAPE int large(int n) {
  volatile char bytes[100000];
  bytes[n] = 1;
  return late_prologue(n) + bytes[n];
}

SHAPE int aligned(int n) {
  _Alignas(128) volatile int value = n;
  return large(n) + value;
}

SHAPE int growing(int n) {
  volatile char *bytes = alloca(n * 40);
  bytes[0] = 1;
  return aligned(n) + bytes[0];
}

SHAPE int through_table(int n) {
  switch (n) {
  case 0: return leaf(3) + 1;
  case 1: return growing(n) * 3;
  case 2: return large(4) - 7;
  case 3: return leaf(n) ^ count;
  case 4: return aligned(9) << 2;
  case 5: return leaf(8) | n;
  default: return 0;
  }
}

int (*volatile pointer)(int) = through_table;

int main(int argc, char **argv) { return pointer(argc) + 1; }
