/* Each argument, KIND:TARGET:HOW, is a thread. It takes a lock of its kind, and then wants that of the thread
   TARGET, with HOW as "timed" or "untimed". With HOW as "idle" or "ends" it wants nothing. */
#include "pthread_kinds.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static struct step { char kind[16], how[16]; int target; pthread_t thread; } plan[MAX_THREADS];
static pthread_barrier_t taken;

static void idle(void) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&mutex);
    for (;;) pthread_cond_wait(&never, &mutex);
}

static void *run(void *argument) {
    struct step *own = argument, *other = &plan[own->target];
    int index = own - plan, timed = is(own->how, "timed");
    struct timespec limit = tomorrow();
    take(own->kind, index);
    printf("thread %d %d\n", index, gettid());
    pthread_barrier_wait(&taken);
    if (is(own->how, "ends")) return NULL;
    if (is(own->how, "idle")) idle();
    if (is(other->kind, "join")) {
        timed ? pthread_timedjoin_np(other->thread, NULL, &limit) : pthread_join(other->thread, NULL);
    } else {
        want(other->kind, own->target, timed, index % 2);
    }
    abort();
}

int main(int count, char **words) {
    pthread_barrier_init(&taken, NULL, count);
    for (struct step *step = plan; *++words; step++) {
        sscanf(*words, "%15[^:]:%d:%15s", step->kind, &step->target, step->how);
        pthread_create(&step->thread, NULL, run, step);
    }
    pthread_barrier_wait(&taken);
    puts("ready");
    fflush(stdout);
    getchar();
    abort();
}
