// The C half of the .NET test programs.
#define _GNU_SOURCE
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef int (*callback)(int);

static atomic_int parked_threads;

int thread_id(void) { return gettid(); }

int parked(void) { return parked_threads; }

int park(int token) {
    parked_threads++;
    for (;;)
        pause();
    return token;
}

int call_back(callback function, int depth) {
    int doubled = depth * 2;
    return function(depth) + doubled;
}

int crash(int token) {
    volatile int *nowhere = NULL;
    return *nowhere + token;
}

static void last_words(void) { crash(0); }

int crash_at_exit(void) { return atexit(last_words); }

int call_null(int token) {
    volatile callback nothing = NULL;
    return nothing(token) + 1;
}

int smash(int token) {
    void **frame = __builtin_frame_address(0);
    memset(frame, 0x41, 2 * sizeof *frame);
    return crash(token) + 1;
}

// Calls its first argument with no unwind data, no frame pointer and, on x86-64, no fixed frame size.
__asm__(".text\n"
        ".globl without_tables\n"
        ".type without_tables, @function\n"
        "without_tables:\n"
#ifdef __aarch64__
        "    sub sp, sp, #48\n"
        "    str x29, [sp, #8]\n"
        "    str x30, [sp, #32]\n"
        "    mov x29, #0\n"
        "    mov x2, x0\n"
        "    mov w0, w1\n"
        "    blr x2\n"
        "    ldr x29, [sp, #8]\n"
        "    ldr x30, [sp, #32]\n"
        "    add sp, sp, #48\n"
#else
        "    push %rbx\n"
        "    push %rbp\n"
        "    mov $40, %eax\n"
        "    sub %rax, %rsp\n"
        "    xor %ebx, %ebx\n"
        "    xor %ebp, %ebp\n"
        "    mov %rdi, %rax\n"
        "    mov %esi, %edi\n"
        "    call *%rax\n"
        "    add $40, %rsp\n"
        "    pop %rbp\n"
        "    pop %rbx\n"
#endif
        "    ret\n"
        ".size without_tables, . - without_tables\n");
