/* Usage: relocks SCENE. A thread locks a mutex twice, in company that decides what that proves. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

static pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER, *mutex = &own;

static void *lock(void *unused) {
    pthread_mutex_lock(mutex);
    return NULL;
}

static void lock_again(void) {
    printf("pid %d\nready\n", getpid());
    fflush(stdout);
    lock(NULL);
}

static void *lock_twice(void *unused) {
    lock(NULL);
    lock_again();
    return NULL;
}

static void *unlock_on_input(void *unused) {
    getchar();
    pthread_mutex_unlock(mutex);
    return NULL;
}

static pthread_t start(void *(*function)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, function, NULL);
    return thread;
}

int main(int count, char **words) {
    const char *scene = words[1];
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    if (!strcmp(scene, "shared")) {
        mutex = mmap(NULL, sizeof own, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    }
    if (!strcmp(scene, "inconsistent")) pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    if (!strcmp(scene, "orphan")) pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(mutex, &attributes);

    if (!strcmp(scene, "semaphore")) start(unlock_on_input);
    if (!strcmp(scene, "inconsistent")) pthread_join(start(lock), NULL);
    if (!strcmp(scene, "joined")) pthread_join(start(lock_twice), NULL);
    if (!strcmp(scene, "orphan")) pthread_join(start(lock), NULL);
    else lock(NULL);
    if (!strcmp(scene, "forked")) {
        if (fork()) pause();
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    }
    lock_again();
}
