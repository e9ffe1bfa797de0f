/* Holds JNI handles of every kind, and waits. */
#include <jni.h>
#include <stdio.h>
#include <unistd.h>

/* Holds handles in two local frames while it calls back into Java. */
JNIEXPORT void JNICALL Java_shop_Views_outer(JNIEnv *env, jobject views, jobject order) {
    jstring below = (*env)->NewStringUTF(env, "below");
    jclass owner = (*env)->GetObjectClass(env, views);
    jmethodID method = (*env)->GetMethodID(env, owner, "callBack", "(Lshop/Views$Order;)V");
    (*env)->PushLocalFrame(env, 4);
    jstring pushed = (*env)->NewStringUTF(env, "pushed");
    jstring deleted = (*env)->NewStringUTF(env, "deleted");
    (*env)->DeleteLocalRef(env, deleted);
    (*env)->CallVoidMethod(env, views, method, order);
}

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
