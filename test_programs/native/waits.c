/* Says that it is ready, and waits for a line. */
#include <stdio.h>

int main(void) {
    puts("ready");
    fflush(stdout);
    return getchar();
}
