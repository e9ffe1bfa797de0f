// Parks threads under C++ frames of many kinds, prints "ready", and with an argument aborts.
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <thread>

static std::atomic<int> parked;
static volatile int sink;

static void park() {
  parked++;
  for (;;) pause();
}

static void (*volatile call_park)() = park;

namespace gallery {
namespace {

struct Hidden {
  int look(int depth) {
    call_park();
    return depth + sink;
  }
};

}  // namespace

template <typename T, int N>
struct Frame {
  __attribute__((noinline)) T hang(const std::string &title) const { return Hidden().look(title.size()) + N; }

  template <typename U>
  __attribute__((noinline)) U operator<<(U value) const {
    return value + hang("a title that is too long to be kept in place");
  }

  __attribute__((noinline)) explicit operator bool() const { return (*this << 1L) > sink; }
};

template <typename T>
__attribute__((noinline)) const T *exhibit(const T *frame, void (*)(int)) {
  return *frame ? frame : nullptr;
}

struct Guard {
  __attribute__((noinline)) ~Guard() {
    call_park();
    sink = 1;
  }
};

// More arguments than fit in registers, so that the unwind table has to track their size.
__attribute__((noinline)) void fail(int a, int b, int c, int d, int e, int f, int g, int h, int i) {
  if (a + b + c + d + e + f + g + h + i >= sink) throw a;
}

void while_unwinding() {
  try {
    Guard guard;
    fail(sink, sink, sink, sink, sink, sink, sink, sink, sink);
  } catch (int) {
  }
}

}  // namespace gallery

int main(int argc, char **) {
  std::function<void()> task = [] {
    gallery::Frame<int, 3> frame;
    sink = gallery::exhibit(&frame, nullptr) != nullptr;
  };
  std::thread(task).detach();
  std::thread(gallery::while_unwinding).detach();
  while (parked < 2) usleep(1000);
  usleep(50000);
  puts("ready");
  fflush(stdout);
  if (argc > 1) abort();
  for (;;) pause();
}
