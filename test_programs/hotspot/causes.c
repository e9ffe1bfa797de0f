// The native half of Causes.java.
#include <jni.h>

JNIEXPORT void JNICALL Java_Causes_crashAfterCallback(JNIEnv *env, jclass owner) {
  (*env)->CallStaticVoidMethod(env, owner, (*env)->GetStaticMethodID(env, owner, "callback", "()V"));
  *(volatile int *)0x18 = 1;
}
