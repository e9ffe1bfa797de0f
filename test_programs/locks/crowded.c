/* Threads that fight over locks, always in one order, and so never deadlock. */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 6, LOCKS = 3 };

static pthread_mutex_t mutexes[LOCKS];
static pthread_rwlock_t rwlock;
static pthread_cond_t turn;

static void *brief(void *unused) {
    pthread_mutex_lock(&mutexes[LOCKS - 1]);
    pthread_mutex_unlock(&mutexes[LOCKS - 1]);
    return unused;
}

static void *work(void *argument) {
    for (unsigned seed = (size_t)argument;;) {
        pthread_t helper;
        int first = rand_r(&seed) % (LOCKS - 1);
        rand_r(&seed) % 2 ? pthread_rwlock_wrlock(&rwlock) : pthread_rwlock_rdlock(&rwlock);
        pthread_mutex_lock(&mutexes[first]);
        pthread_mutex_lock(&mutexes[first + 1]);
        sched_yield();
        pthread_mutex_unlock(&mutexes[first + 1]);
        pthread_rwlock_unlock(&rwlock);
        if (rand_r(&seed) % 8 == 0 && !pthread_create(&helper, NULL, brief, NULL)) pthread_join(helper, NULL);
        pthread_cond_broadcast(&turn);
        pthread_mutex_unlock(&mutexes[first]);
    }
}

int main(void) {
    pthread_t thread;
    pthread_mutexattr_t inheriting;
    pthread_mutexattr_init(&inheriting);
    pthread_mutexattr_setprotocol(&inheriting, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(&mutexes[1], &inheriting);
    for (size_t index = 0; index < THREADS; index++) pthread_create(&thread, NULL, work, (void *)index);
    puts("ready");
    fflush(stdout);
    pthread_mutex_lock(&mutexes[0]);
    for (;;) pthread_cond_wait(&turn, &mutexes[0]);
}
