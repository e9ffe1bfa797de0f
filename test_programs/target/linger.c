// Preloaded, it keeps a program that would abort alive at that point, so that it can be attached to.
#include <stdio.h>
#include <unistd.h>

void abort(void) {
    puts("ready");
    fflush(stdout);
    for (;;)
        pause();
}
