/* The native methods of Planted.java. */
#include "pthread_kinds.h"

#include <jni.h>
#include <unistd.h>

JNIEXPORT void JNICALL Java_Planted_take(JNIEnv *env, jclass class, jstring kind, jint index) {
    take((*env)->GetStringUTFChars(env, kind, NULL), index);
}

JNIEXPORT void JNICALL Java_Planted_want(JNIEnv *env, jclass class, jstring kind, jint index, jboolean timed) {
    want((*env)->GetStringUTFChars(env, kind, NULL), index, timed, index % 2);
}

JNIEXPORT void JNICALL Java_Planted_inNativeMethod(JNIEnv *env, jobject self, jobject other, jobject next) {
    (*env)->CallVoidMethod(env, next, (*env)->GetMethodID(env, (*env)->GetObjectClass(env, next), "run", "()V"));
}

JNIEXPORT void JNICALL Java_Planted_enter(JNIEnv *env, jobject self) { (*env)->MonitorEnter(env, self); }
