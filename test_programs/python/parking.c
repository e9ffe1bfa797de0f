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

void lock_ledger(void) { pthread_mutex_lock(&ledger_lock); }

/* Holds the mutex, and calls back once another thread has come to want it. */
void call_back_with_ledger(void (*callback)(void)) {
    lock_ledger();
    parked_threads++;
    while (__atomic_load_n(&ledger_lock.__data.__lock, __ATOMIC_SEQ_CST) < 2) usleep(1000);
    puts("ready");
    fflush(stdout);
    callback();
}

/* Calls `_Py_FatalErrorFunc`, as the macro `Py_FatalError` does. */
void give_up(void (*fatal_error)(const char *, const char *)) {
    fatal_error(__func__, "the ledger is broken");
    __builtin_unreachable();
}

/* Sets an exception, as a faulty extension might, and crashes before it returns. */
void crash_raising(void (*set)(void *, void *), void *type, void *value) {
    set(type, value);
    *(volatile int *)0 = 0;
}
