/* Crashes while it has one live JNI handle and one deleted one. */
#include <jni.h>

static char *volatile printer;

JNIEXPORT void JNICALL Java_shop_Shop_label(JNIEnv *env, jclass shop, jstring name) {
    jobject cached = (*env)->NewGlobalRef(env, shop);
    (*env)->DeleteGlobalRef(env, cached);
    *printer = (char)(*env)->GetStringLength(env, name);
}
