/* Loads the libpython that its first argument names, and runs it on the others. */
#include <dlfcn.h>

int main(int argc, char **argv) {
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
    int (*run)(int, char **) = library ? dlsym(library, "Py_BytesMain") : 0;
    return run ? run(argc - 1, argv + 1) : 1;
}
