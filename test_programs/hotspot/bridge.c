/* Joins Host.cs to Basket.java. */
#include <jni.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_OPTIONS = 16 };

static void (*on_total)(int);

static void report(JNIEnv *env, jclass basket, jint total)
{
    on_total(total);
}

void run_java(const char *lines, void (*callback)(int))
{
    JavaVMOption options[MAX_OPTIONS];
    JavaVMInitArgs arguments = {.version = JNI_VERSION_1_8, .options = options};
    for (char *line = strtok(strdup(lines), "\n"); line; line = strtok(NULL, "\n"))
        options[arguments.nOptions++].optionString = line;

    JavaVM *vm;
    JNIEnv *env;
    if (JNI_CreateJavaVM(&vm, (void **)&env, &arguments) != JNI_OK)
        exit(1);
    on_total = callback;
    jclass basket = (*env)->FindClass(env, "Basket");
    (*env)->RegisterNatives(env, basket, &(JNINativeMethod){"report", "(I)V", report}, 1);
    (*env)->CallStaticVoidMethod(env, basket, (*env)->GetStaticMethodID(env, basket, "fill", "()V"));
}

void print_receipt(int total)
{
    puts("ready");
    fflush(stdout);
    pause();
}
