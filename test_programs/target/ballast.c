// Preloaded, it gives any program 50 GiB of memory that a core must cover, and that takes no room on disk.
#include <stdlib.h>
#include <sys/mman.h>

__attribute__((constructor)) static void take_ballast(void) {
    size_t size = 50UL << 30;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        abort();
    memory[0] = memory[size - 1] = 1;
}
