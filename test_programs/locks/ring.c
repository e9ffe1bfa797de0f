/* Joins Ring.cs to Ring.java. */
#define _GNU_SOURCE
#include <jni.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_OPTIONS = 16, THREADS = 3 };

static JavaVM *vm;
static void (*in_dotnet)(void);
static pthread_mutex_t db_lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_barrier_t taken;

void meet(void) { pthread_barrier_wait(&taken); }

void lock_mutex(void) {
    if (pthread_mutex_lock(&db_lock)) abort(); // wants the mutex
}

static void restock(void) { in_dotnet(); }

void start_java(const char *lines, void (*callback)(void)) {
    JavaVMOption options[MAX_OPTIONS];
    JavaVMInitArgs arguments = {.version = JNI_VERSION_1_8, .options = options};
    for (char *line = strtok(strdup(lines), "\n"); line; line = strtok(NULL, "\n"))
        options[arguments.nOptions++].optionString = line;
    JNIEnv *env;
    if (JNI_CreateJavaVM(&vm, (void **)&env, &arguments) != JNI_OK) abort();
    in_dotnet = callback;
    pthread_barrier_init(&taken, NULL, THREADS);
    JNINativeMethod methods[] = {{"meet", "()V", meet}, {"restock", "()V", restock}};
    (*env)->RegisterNatives(env, (*env)->FindClass(env, "Ring"), methods, 2);
}

void call_java(const char *method) {
    JNIEnv *env;
    (*vm)->AttachCurrentThread(vm, (void **)&env, NULL);
    jclass ring = (*env)->FindClass(env, "Ring");
    (*env)->CallStaticVoidMethod(env, ring, (*env)->GetStaticMethodID(env, ring, method, "()V"));
}
