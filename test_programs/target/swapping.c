// Loads two libraries in turn, so that each takes the other's address, and waits inside each.
// With -DINSIDE=name it is such a library. A third argument makes the waits short; otherwise a line ends each.
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#ifdef INSIDE
static void INSIDE(void (*wait)(void)) { wait(); }
void enter(void (*wait)(void)) { INSIDE(wait); }
#else
static int is_restless, turn;

static void rest(void) {
    if (!is_restless || turn == 0) {
        printf("ready %d.\n", turn);
        fflush(stdout);
    }
    if (is_restless)
        usleep(500);
    else
        getchar();
}

static void called_by_first(void) { rest(); }
static void called_by_second(void) { rest(); }

int main(int count, char **words) {
    is_restless = count > 3;
    for (;; turn++) {
        void *library = dlopen(words[1 + turn % 2], RTLD_NOW);
        void (*enter)(void (*)(void)) = dlsym(library, "enter");
        enter(turn % 2 ? called_by_second : called_by_first);
        dlclose(library);
    }
}
#endif
