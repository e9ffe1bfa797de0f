// The C half of Crowd.java.
#include <unistd.h>

int Java_Crowd_pause(void) {
    usleep(50000);
    return 1;
}

int Java_Crowd_crash(void) {
    volatile int *nowhere = 0;
    return *nowhere;
}
