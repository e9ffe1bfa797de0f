/* Usage: model_scenes SCENE [BLOB_FILE]. Goes from C into the model's Java twice, then traps or waits. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "model_vm.h"

static const char *scene;

const unsigned char preverify_entries[] = { 0x04, 0x0c, 0x07, 0x02, 0x00, 0x00, 0x14, 0x08, 0xff };

static int is(const char *name) { return strcmp(scene, name) == 0; }

static void innermost(void) {
    if (is("unmounted"))
        add_virtual_threads(getenv("FLAW") ? getenv("FLAW") : "");
    if (is("waiting") || is("unmounted")) {
        puts("ready");
        fflush(stdout);
        for (;;)
            pause();
    }
    *(volatile int *)0 = 1;
}

static void push_inner_frames(void) {
    push_interpreted("inner", 3, 30);
    if (is("virtual")) {
        mount_virtual_thread();
        push_interpreted("task", 4, 40);
    }
    if (is("interpreted") || is("waiting") || is("virtual") || is("unmounted"))
        push_native("fromInterpreter", 5);
}

static void call_back(void) {
    enum ending ending = is("compiled") ? COMPILED_CODE_CALLS : is("check") ? COMPILED_CODE_TRAPS
                       : is("prologue") ? PROLOGUE_TRAPS : INTERPRETER_CALLS;
    call_in(push_inner_frames, ending, innermost);
}

static void push_outer_frames(void) {
    push_interpreted("main", 1, 10);
    push_native("callBack", -2);
}

int main(int count, char **arguments) {
    scene = arguments[1];
    start_vm(count > 2 ? arguments[2] : NULL);
    call_in(push_outer_frames, INTERPRETER_CALLS, call_back);
}
