/* usage: moved_code anonymous|twice|data. Crashes in code that is not where its file was loaded, or in data. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

extern char __executable_start[], etext[];
char writable[64] = "data";

static void crash(void) { *(volatile int *)0 = 1; }

static void inner(void) { crash(); }

int main(int argc, char **argv) {
  size_t size = etext - __executable_start;
  void (*function)(void) = inner;
  if (!strcmp(argv[1], "anonymous")) {
    char *copy = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memcpy(copy, __executable_start, size), size, PROT_READ | PROT_EXEC);
    mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, __executable_start);
  } else if (!strcmp(argv[1], "twice")) {
    size_t offset = (char *)crash - __executable_start, page = offset & -4096;
    char *again = mmap(0, size - page, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(argv[0], O_RDONLY), page);
    function = (void (*)(void))(again + ((char *)inner - __executable_start - page));
  } else {
    function = (void (*)(void))writable;
  }
  function();
}
