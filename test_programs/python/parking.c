/* The C side of the Python test programs, which they load with ctypes. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static atomic_int parked_threads;
pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;

void park(void) {
    parked_threads++;
    for (;;) pause();
}

int parked(void) { return parked_threads; }

void ready_and_park(void) {
    puts("ready");
    fflush(stdout);
    park();
}

void call_back(void (*callback)(void)) { callback(); }

static void *run_callback(void *callback) {
    call_back(callback);
    return NULL;
}

void start_thread(void (*callback)(void)) {
    pthread_t thread;
    pthread_create(&thread, NULL, run_callback, callback);
}
