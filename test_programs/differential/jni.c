// Joins Rounds.java to work.c.
#include <jni.h>

int work(int (*callback)(int), int rounds);
int inner(int round);

static JNIEnv *environment;
static jclass rounds_class;

static int callback(int round) {
    jmethodID method = (*environment)->GetStaticMethodID(environment, rounds_class, "callback", "(I)I");
    return (*environment)->CallStaticIntMethod(environment, rounds_class, method, round);
}

JNIEXPORT jint JNICALL Java_Rounds_work(JNIEnv *env, jclass class, jint rounds) {
    environment = env;
    rounds_class = (*env)->NewGlobalRef(env, class);
    return work(callback, rounds);
}

JNIEXPORT jint JNICALL Java_Rounds_inner(JNIEnv *env, jclass class, jint round) {
    return inner(round);
}
