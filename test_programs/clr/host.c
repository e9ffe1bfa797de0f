// A C program that loads the runtime late. Arguments: libcoreclr.so, assembly list, library folder, assembly, its arguments.
#include <dlfcn.h>
#include <stdio.h>

typedef int (*initialize_function)(const char *, const char *, int, const char **, const char **, void **, unsigned *);
typedef int (*execute_function)(void *, unsigned, int, const char **, const char *, unsigned *);

void before_loading(void) {}

int main(int argc, const char **argv) {
    before_loading();
    void *library = dlopen(argv[1], RTLD_NOW);
    if (!library)
        return puts(dlerror());
    const char *keys[] = {"TRUSTED_PLATFORM_ASSEMBLIES", "NATIVE_DLL_SEARCH_DIRECTORIES", "System.Globalization.Invariant"};
    const char *values[] = {argv[2], argv[3], "true"};
    void *host;
    unsigned domain, status;
    initialize_function initialize = dlsym(library, "coreclr_initialize");
    execute_function execute = dlsym(library, "coreclr_execute_assembly");
    if (initialize(argv[0], "host", 3, keys, values, &host, &domain) < 0)
        return puts("the runtime did not start");
    execute(host, domain, argc - 5, argv + 5, argv[4], &status);
    return status;
}
