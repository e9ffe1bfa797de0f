/* The C part of Split.java. */
#include <jni.h>
#include <time.h>

static long long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

JNIEXPORT void JNICALL Java_Split_inC(JNIEnv *env, jclass split, jlong nanos)
{
    volatile unsigned sink = 0;
    for (long long end = now() + nanos; now() < end;)
        for (int step = 0; step < 2000; step++)
            sink = sink * 31 + step;
}
