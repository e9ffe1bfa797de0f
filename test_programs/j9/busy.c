/* The native half of Busy.java. */
#include <jni.h>

static volatile long sink;

__attribute__((noinline)) static int call_back(JNIEnv *env, jclass owner, jint n) {
    static jmethodID method;
    if (!method)
        method = (*env)->GetStaticMethodID(env, owner, "fromC", "(I)I");
    return (*env)->CallStaticIntMethod(env, owner, method, n) + 1;
}

JNIEXPORT jint JNICALL Java_Busy_throughC(JNIEnv *env, jclass owner, jint n) {
    return call_back(env, owner, n) + 1;
}

/* Enough arguments for some to go on the stack. */
JNIEXPORT jint JNICALL Java_Busy_spin(JNIEnv *env, jclass owner, jint n, jlong a, jlong b, jlong c, jlong d,
                                      jlong e, jdouble f) {
    for (int i = 0; i < 20; i++)
        sink += n + a + b + c + d + e + (long)f;
    return 0;
}
