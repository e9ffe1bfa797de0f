/* Calls one function without end, for a debugger to stop in. */
static volatile unsigned total;

__attribute__((noinline)) static void count(void) {
  total++;
}

int main(void) {
  for (;;) {
    count();
    total++;
  }
}
