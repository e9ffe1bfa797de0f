// The C half of Hazards.java: three ways to a fault for which no handler runs.
#include <signal.h>

// A global with the name of a Java argument.
int zero = 9;

void Java_Hazards_dropHandler(void) {
    signal(SIGSEGV, SIG_DFL);
}

int Java_Hazards_overflow(void) {
    volatile char room[4000];
    room[0] = 1;
    return Java_Hazards_overflow() + room[0];
}

int Java_Hazards_faultWhileBlocked(void) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, 0);
    volatile int *nowhere = 0;
    return *nowhere;
}
