/* Prints what it knows of itself as "name value" lines, then "ready".
   usage: subject wait|crash [THREADS [MAPPINGS [HEAP_GIB]]]. With "crash", the last thread faults. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PAGE = 4096, STACK = 256 << 10 };

void library_call(void (*callback)(void));
const char *library_text(void);
void *library_address(void);

static pthread_barrier_t started, printed;
static __thread int crashes;

static void show(const char *name, const void *value) { printf("%s %lx\n", name, (unsigned long)value); }

static char *map(size_t size, int flags, int fd) {
    return mmap(0, size, PROT_READ | PROT_WRITE, flags | MAP_NORESERVE, fd, 0);
}

static void innermost(void) {
    if (crashes)
        *(volatile int *)8 = 0;
    for (;;)
        pause();
}

static void *worker(void *is_last) {
    long tid = syscall(SYS_gettid);
    crashes = is_last != 0;
    prctl(PR_SET_NAME, "wörker) 1");
    printf("thread_%ld %lx\n", tid, (unsigned long)__builtin_thread_pointer());
    if (crashes)
        show("crasher", (void *)tid);
    pthread_barrier_wait(&started);
    pthread_barrier_wait(&printed);
    library_call(innermost);
    return 0;
}

static void map_memory(int mappings, size_t heap) {
    /* The inaccessible pages keep the kernel from merging the middle one with a neighbour. */
    char *fenced = mmap(0, 3 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(fenced + PAGE, PAGE, PROT_READ | PROT_WRITE);
    show("untouched", fenced + PAGE);
    char *undumped = strcpy(map(PAGE, MAP_PRIVATE | MAP_ANONYMOUS, -1), "undumped text");
    madvise(undumped, PAGE, MADV_DONTDUMP);
    show("undumped", undumped);
    static char zeros[4 * PAGE];
    show("zeros", zeros + 2 * PAGE);
    show("shared", strcpy(map(PAGE, MAP_SHARED | MAP_ANONYMOUS, -1), "shared text"));

    int fd = open("data file", O_RDWR | O_CREAT, 0600);
    if (write(fd, "file text", 9) != 9)
        exit(1);
    /* The second page lies past the end of the file. qemu dies of dumping such a page. */
    show("data", mmap(0, getenv("EMULATED") ? PAGE : 2 * PAGE, PROT_READ, MAP_PRIVATE, fd, 0));

    /* As a program does that reads its own symbols. */
    show("flat", mmap(0, 4 * PAGE, PROT_READ, MAP_PRIVATE, open("/proc/self/exe", O_RDONLY), 0));

    char *striped = map((size_t)(mappings + 1) * PAGE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    for (int index = 0; index < mappings; index += 2)
        mprotect(striped + (size_t)index * PAGE, PAGE, PROT_NONE);
    if (heap)
        show("heap_end", strcpy(map(heap, MAP_PRIVATE | MAP_ANONYMOUS, -1) + heap - PAGE, "heap text"));
}

int main(int argc, char **argv) {
    int threads = argc > 2 ? atoi(argv[2]) : 2, crash = !strcmp(argv[1], "crash");
    pthread_attr_t attributes;
    pthread_t thread;

    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK);
    pthread_barrier_init(&started, 0, threads + 1);
    pthread_barrier_init(&printed, 0, threads + 1);
    for (long index = 0; index < threads; index++)
        pthread_create(&thread, &attributes, worker, (void *)(long)(crash && index == threads - 1));
    pthread_barrier_wait(&started);

    map_memory(argc > 3 ? atoi(argv[3]) : 0, argc > 4 ? (size_t)atoi(argv[4]) << 30 : 0);
    printf("thread_%d %lx\n", getpid(), (unsigned long)__builtin_thread_pointer());
    show("pid", (void *)(long)getpid());
    show("main", main);
    show("constant", "program text");
    show("library_text", library_text());
    show("library_call", library_address());
    show("vdso", (void *)getauxval(AT_SYSINFO_EHDR));
    puts("ready");
    fflush(stdout);
    pthread_barrier_wait(&printed);
    innermost();
}
