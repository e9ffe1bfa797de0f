/* Functions with each kind of frame that compilers make for 32-bit ARM. The tests stop at every instruction. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NOINLINE __attribute__((noinline))

volatile int sink;

NOINLINE int leaf(int value) { return value * sink + 1; }

NOINLINE int returns_early(int value) {
  if (value < 2) return value;
  return leaf(value) + leaf(value + 1);
}

NOINLINE double keeps_floats(double value) { return value * leaf(1) + value / (1 + leaf(2)); }

NOINLINE int large(int index) {
  volatile int table[1500];
  table[index] = leaf(index);
  return table[index];
}

NOINLINE int dynamic(int size) {
  volatile char area[size];
  area[0] = leaf(size);
  return area[0];
}

NOINLINE int realigned(int value) {
  volatile int aligned __attribute__((aligned(64))) = leaf(value);
  return aligned;
}

NOINLINE int variadic(int count, ...) {
  va_list rest;
  va_start(rest, count);
  int result = leaf(va_arg(rest, int));
  va_end(rest);
  return result + count;
}

NOINLINE int chooses(int value) {
  switch (value) {
    case 0: return leaf(3) + 1;
    case 1: return sink;
    case 2: return leaf(sink) * 3;
    case 3: return sink - 7;
    case 4: return leaf(9) - sink;
    default: return 0;
  }
}

NOINLINE int ends_in_jump(int value) { return leaf(leaf(value)); }

NOINLINE void all(void) {
  sink = returns_early(sink) + returns_early(sink + 5) + (int)keeps_floats(sink) + large(sink & 1);
  sink = dynamic(8 + (sink & 1)) + realigned(sink) + variadic(sink, 2) + chooses(sink & 2) + ends_in_jump(sink);
}

NOINLINE int calls_through_pointer(int (*function)(int)) { return function(leaf(sink)); }

static int compare(const void *left, const void *right) { return strcmp(*(char **)left, *(char **)right); }

NOINLINE void in_library(void) {
  char text[40], *words[] = {"c", "a", "b"};
  snprintf(text, sizeof text, "%d %s", calls_through_pointer(leaf), "x");
  qsort(words, 3, sizeof *words, compare);
  sink = strtol(text, NULL, 10) / (sink + 3);
}

int main(void) {
  all();
  in_library();
  return 0;
}
