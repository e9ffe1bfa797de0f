// Splits one reservation into 60,000 mappings, and then calls one function for ever.
#include <sys/mman.h>
#include <unistd.h>

enum { MAPPINGS = 60000 };

void tick(void) {}

int main(void) {
    long page = sysconf(_SC_PAGESIZE);
    char *area = mmap(0, MAPPINGS * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    // The kernel keeps neighbours apart if their permissions differ.
    for (char *at = area; at < area + MAPPINGS * page; at += 2 * page)
        if (mprotect(at, page, PROT_READ) != 0)
            return 1;
    for (;;)
        tick();
}
