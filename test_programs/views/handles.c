/* Holds JNI handles of every kind, and waits. */
#include <jni.h>
#include <stdio.h>
#include <unistd.h>

JNIEXPORT void JNICALL Java_shop_Views_handles(JNIEnv *env, jclass owner, jobject order, jstring text,
                                               jintArray numbers) {
    jstring local = (*env)->NewStringUTF(env, "local");
    jobject global = (*env)->NewGlobalRef(env, text);
    jweak weak = (*env)->NewWeakGlobalRef(env, text);
    jmethodID method = (*env)->GetStaticMethodID(env, owner, "main", "([Ljava/lang/String;)V");
    jobject none = NULL;
    for (int count = 0; count < 40; count++) {
        char name[16];
        snprintf(name, sizeof name, "extra %d", count);
        (*env)->NewStringUTF(env, name);
    }
    jobject deleted_global = (*env)->NewGlobalRef(env, order);
    jobject deleted = (*env)->NewLocalRef(env, order);
    (*env)->DeleteGlobalRef(env, deleted_global);
    (*env)->DeleteLocalRef(env, deleted);
    puts("ready");
    fflush(stdout);
    for (;;) pause();
}
