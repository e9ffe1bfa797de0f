#define _GNU_SOURCE
#include <jni.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_int blocked;

JNIEXPORT jint JNICALL Java_Natives_threadId(JNIEnv *env, jclass natives)
{
    return syscall(SYS_gettid);
}

void wait_forever(void)
{
    blocked++;
    for (;;)
        pause();
}

JNIEXPORT void JNICALL Java_Natives_block(JNIEnv *env, jclass natives, jboolean really)
{
    if (really)
        wait_forever();
}

JNIEXPORT void JNICALL Java_Natives_fail(JNIEnv *env, jclass natives)
{
    (*env)->ThrowNew(env, (*env)->FindClass(env, "java/lang/IllegalStateException"), "no paper");
    wait_forever();
}

static void spin_forever(void)
{
    for (volatile unsigned turn = 0;; turn++)
        ;
}

JNIEXPORT void JNICALL Java_Natives_spin(JNIEnv *env, jclass natives)
{
    spin_forever();
}

JNIEXPORT jint JNICALL Java_Natives_blockedCount(JNIEnv *env, jclass natives)
{
    return blocked;
}

static void run_action(JNIEnv *env, jobject action, int marker)
{
    jmethodID run = (*env)->GetMethodID(env, (*env)->GetObjectClass(env, action), "run", "()V");
    (*env)->CallVoidMethod(env, action, run);
}

JNIEXPORT void JNICALL Java_Natives_callBack(JNIEnv *env, jclass natives, jobject action)
{
    run_action(env, action, 4711);
}

JNIEXPORT jint JNICALL Java_Natives_twice(JNIEnv *env, jclass natives, jint value)
{
    return 2 * value;
}

void call_pointer(void (*function)(void))
{
    function();
}

static void store_through(volatile int *pointer)
{
    *pointer = 1;
}

static void smash_return_address(void)
{
    ((void **)__builtin_frame_address(0))[1] = (void *)0x4141414141;
    store_through(NULL);
}

static int recurse(int depth)
{
    volatile char room[512];
    room[0] = depth;
    return recurse(depth + 1) + room[0];
}

JNIEXPORT void JNICALL Java_Natives_crash(JNIEnv *env, jclass natives, jstring name)
{
    const char *how = (*env)->GetStringUTFChars(env, name, NULL);
    if (!strcmp(how, "null-call"))
        call_pointer(NULL);
    else if (!strcmp(how, "smash"))
        smash_return_address();
    else if (!strcmp(how, "overflow"))
        recurse(0);
    store_through(NULL);
}
