/* Behaves in one of the ways that make a process hard to stop. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static atomic_long sent, received;
static atomic_int finished;
static char **arguments;

static void say(const char *line) {
    puts(line);
    fflush(stdout);
}

static void start(void *(*function)(void *), int count) {
    for (pthread_t thread; count--;)
        if (!pthread_create(&thread, 0, function, 0))
            pthread_detach(thread);
}

static void *idle(void *unused) {
    for (;;)
        pause();
}

static void *end_at_once(void *unused) { return 0; }

static void *churn(void *unused) {
    for (;;)
        start(end_at_once, 1);
}

static void count(int number) { received++; }

/* Real-time signals queue, so each one that is sent must arrive. */
static void *signal_self(void *unused) {
    while (!finished)
        if (!pthread_kill(pthread_self(), SIGRTMIN))
            sent++;
    finished++;
    return 0;
}

/* The parent of vfork sleeps uninterruptibly until the child ends, here at the end of a line of input. */
static void *block_in_kernel(void *unused) {
    if (vfork() == 0) {
        char letter;
        _exit(write(1, "ready\n", 6) + read(0, &letter, 1));
    }
    say("unblocked");
    return idle(0);
}

static void *exec_again(void *unused) {
    usleep(1000);
    execl(arguments[0], arguments[0], "exec", "again", (char *)0);
    return 0;
}

int main(int argc, char **argv) {
    const char *mode = argv[1];
    arguments = argv;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (!strcmp(mode, "signals")) {
        signal(SIGRTMIN, count);
        start(signal_self, 2);
        say("ready");
        getchar();
        for (finished = 1; finished < 3;)
            usleep(1000);
        printf("counts %ld %ld\n", sent, received);
        return 0;
    }
    if (!strcmp(mode, "blocked")) {
        start(block_in_kernel, 1);
        idle(0);
    }
    start(!strcmp(mode, "churn") ? churn : idle, 2);
    if (!strcmp(mode, "exec")) {
        start(idle, 20);
        start(exec_again, 1);
    }
    if (argc == 2)
        say("ready");
    if (!strcmp(mode, "leaderless"))
        pthread_exit(0);
    idle(0);
}
