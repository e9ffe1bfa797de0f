// Loads two runtimes and runs an assembly on the first. The second may be started too, and may call into the first.
// Arguments: "load", "start" or "nest", the first's folder, the second's folder, assembly, its argument.
#include <dlfcn.h>
#include <glob.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef int (*initialize_function)(const char *, const char *, int, const char **, const char **, void **, unsigned *);
typedef int (*execute_function)(void *, unsigned, int, char **, const char *, unsigned *);

struct runtime {
    const char *folder;
    void *library, *host;
    unsigned domain;
};

static struct runtime first, second;
static char *assembly, *argument;

static void load(struct runtime *runtime) {
    char path[4096];
    snprintf(path, sizeof path, "%s/libcoreclr.so", runtime->folder);
    if (!(runtime->library = dlopen(path, RTLD_NOW)))
        exit(puts(dlerror()));
}

static void start(struct runtime *runtime) {
    char pattern[4096], folders[8192], *trusted;
    size_t size;
    glob_t found;
    snprintf(pattern, sizeof pattern, "%s/*.dll", runtime->folder);
    snprintf(folders, sizeof folders, "%s:%s:", dirname(strdup(assembly)), runtime->folder);
    glob(pattern, 0, NULL, &found);
    FILE *list = open_memstream(&trusted, &size);
    for (size_t index = 0; index < found.gl_pathc; index++)
        fprintf(list, "%s:", found.gl_pathv[index]);
    fclose(list);
    const char *keys[] = {"TRUSTED_PLATFORM_ASSEMBLIES", "NATIVE_DLL_SEARCH_DIRECTORIES", "System.Globalization.Invariant"};
    const char *values[] = {trusted, folders, "true"};
    initialize_function initialize = dlsym(runtime->library, "coreclr_initialize");
    if (initialize("/proc/self/exe", "host", 3, keys, values, &runtime->host, &runtime->domain) < 0)
        exit(puts("a runtime did not start"));
}

static int execute(struct runtime *runtime, char *word) {
    unsigned status;
    execute_function run = dlsym(runtime->library, "coreclr_execute_assembly");
    run(runtime->host, runtime->domain, 1, &word, assembly, &status);
    return status;
}

int run_first(void) { return execute(&first, argument); }

int main(int argc, char **argv) {
    first.folder = argv[2], second.folder = argv[3], assembly = argv[4], argument = argv[5];
    load(&first);
    start(&first);
    load(&second);
    if (strcmp(argv[1], "load"))
        start(&second);
    return strcmp(argv[1], "nest") ? run_first() : execute(&second, "call the host");
}
