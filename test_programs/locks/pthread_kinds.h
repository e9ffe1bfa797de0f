/* One lock of each kind that glibc has, for each of a program's threads. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { MAX_THREADS = 64, DAY = 86400 };

static pthread_mutex_t mutexes[MAX_THREADS];
static pthread_rwlock_t rwlocks[MAX_THREADS];
static FILE *streams[MAX_THREADS];

static int is(const char *kind, const char *name) { return !strcmp(kind, name); }

static void take(const char *kind, int index) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    if (is(kind, "recursive")) pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    if (is(kind, "checking")) pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ERRORCHECK);
    if (is(kind, "adaptive")) pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ADAPTIVE_NP);
    if (is(kind, "robust")) pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    if (is(kind, "shared")) pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    if (is(kind, "inheriting")) pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(&mutexes[index], &attributes);
    if (is(kind, "rwlock")) pthread_rwlock_wrlock(&rwlocks[index]);
    else if (is(kind, "read-held")) pthread_rwlock_rdlock(&rwlocks[index]);
    else if (is(kind, "stream")) flockfile(streams[index] = fopen("/dev/null", "w"));
    else pthread_mutex_lock(&mutexes[index]);
}

static struct timespec tomorrow(void) { return (struct timespec){time(NULL) + DAY, 0}; }

static void want(const char *kind, int index, int timed, int as_reader) {
    struct timespec limit = tomorrow();
    pthread_rwlock_t *rwlock = &rwlocks[index];
    if (is(kind, "rwlock") && as_reader) {
        timed ? pthread_rwlock_timedrdlock(rwlock, &limit) : pthread_rwlock_rdlock(rwlock);
    } else if (is(kind, "rwlock") || is(kind, "read-held")) {
        timed ? pthread_rwlock_timedwrlock(rwlock, &limit) : pthread_rwlock_wrlock(rwlock);
    } else if (is(kind, "stream")) {
        fputs("text", streams[index]);
    } else {
        timed ? pthread_mutex_timedlock(&mutexes[index], &limit) : pthread_mutex_lock(&mutexes[index]);
    }
}
