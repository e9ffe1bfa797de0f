/* With NAME defined, a library whose function of that name spins until there is input.
 * Otherwise a program that, for each line of input, unloads its library and loads the one that the line names.
 */
#include <dlfcn.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#ifdef NAME
static void NAME(void)
{
    struct pollfd input = {0, POLLIN};
    while (!poll(&input, 1, 0))
        ;
}

void run(int round)
{
    printf("round %d\n", round);
    fflush(stdout);
    NAME();
}
#else
int main(void)
{
    char path[4096];
    puts("ready");
    fflush(stdout);
    for (int round = 0; fgets(path, sizeof path, stdin); round++) {
        void *library = dlopen(strtok(path, "\n"), RTLD_NOW);
        if (library) {
            ((void (*)(int))dlsym(library, "run"))(round);
            dlclose(library);
        } else {
            printf("round %d\n", round);
            fflush(stdout);
        }
    }
}
#endif
