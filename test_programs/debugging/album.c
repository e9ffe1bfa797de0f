// The C half of Album.java.
#include <jni.h>

static volatile int counted;

static void count_once(int step) {
    counted += step;
}

JNIEXPORT void JNICALL Java_Album_count(JNIEnv *env, jclass album, jint times) {
    for (int step = 0; step < times; step++)
        count_once(step);
}

JNIEXPORT jint JNICALL Java_Album_visit(JNIEnv *env, jclass album, jint pages) {
    int doubled = pages * 2;
    jmethodID turn = (*env)->GetStaticMethodID(env, album, "turn", "(I)I");
    return (*env)->CallStaticIntMethod(env, album, turn, pages) + doubled;
}

JNIEXPORT jint JNICALL Java_Album_crash(JNIEnv *env, jclass album, jint rows) {
    volatile int *nowhere = 0;
    return *nowhere + rows;
}
