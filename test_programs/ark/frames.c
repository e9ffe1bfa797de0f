/* Lays out ArkCompiler frames on a real x86-64 stack, between real C frames, and aborts under them.
 * It is not the VM: it shows that the frames are read as upstream's headers describe them.
 *
 *     frames RELEASE IMAGE OFFSET AOT FRAME...
 *
 * RELEASE is 3.2.0, 3.2.1, 4.0, 4.1 or 5.0; or "vendor", which is 5.0 with a heap that fits no table.
 * IMAGE is mapped, and holds an .abc file at OFFSET. AOT is an .an file to map, or "-".
 * Each FRAME, oldest first, is TYPE[:METHOD:CODE:PLACE[:COUNT]]: the method's id and the offset of its
 * code in the .abc file; the bytecode offset, or for compiled code the return address in the .an file;
 * and how many such frames there are. A type that ends in ENTRY is a call from C.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

typedef uint64_t word;

#define UNDEFINED 2
#define HOLE 5
#define INT(n) (0xffff000000000000 | (uint32_t)(n))
#define LAZY_DEOPT (1 << 30)
#define LOCALS 2 /* Every method has two registers of its own, and two parameters. */
#define MAX_FRAME_WORDS 20
#define SIDE_STACK_WORDS (1 << 20)

#define FIRST "OPTIMIZED OPTIMIZED_ENTRY OPTIMIZED_JS_FUNCTION "
#define COMMON                                                                                      \
    "LEAVE LEAVE_WITH_ARGV BUILTIN_CALL_LEAVE INTERPRETER ASM_INTERPRETER INTERPRETER_CONSTRUCTOR " \
    "BUILTIN BUILTIN_WITH_ARGV BUILTIN_ENTRY INTERPRETER_BUILTIN INTERPRETER_FAST_NEW "             \
    "INTERPRETER_ENTRY ASM_INTERPRETER_ENTRY ASM_INTERPRETER_BRIDGE ARGS_CONFIG UNFOLD_ARGV "
#define TYPES_4 FIRST "OPTIMIZED_JS_FAST_CALL_FUNCTION ASM_BRIDGE " COMMON "STACK_OVER_FLOW "
#define TYPES_5                                                                                \
    FIRST "OPTIMIZED_JS_FAST_CALL_FUNCTION FASTJIT_FUNCTION FASTJIT_FAST_CALL_FUNCTION "       \
          "ASM_BRIDGE " COMMON "STACK_OVER_FLOW BASELINE_BUILTIN STEED_FUNCTION "

static const struct release {
    const char *name, *types;
    int call_field, code, literal_info, file; /* Offsets in a Method, and in a JSPandaFile. */
    int current_frame, thread_id;             /* Offsets in a JSThread. */
    int env_before_argc, argv_after_argc;     /* Around a compiled function's argc. */
} releases[] = {
    {"3.2.0", FIRST COMMON, 24, 32, 48, 136, 2736, 10408, 1, 0},
    {"3.2.1", FIRST "ASM_BRIDGE " COMMON, 24, 32, 48, 136, 2736, 10408, 1, 0},
    {"4.0", TYPES_4, 24, 32, 48, 0, 3600, 8408, 0, 0},
    {"4.1", TYPES_4, 40, 48, 64, 0, 3760, 11632, 0, 0},
    {"5.0", TYPES_5, 16, 24, 40, 0, 3952, 17216, 0, 1},
    {"vendor", TYPES_5, 56, 72, 80, 24, 5120, 20000, 0, 1},
}, *release;

struct frame {
    char type[40];
    long method, code, place, count;
};

static struct frame *frames, *frames_end;
static char *abc, *aot, *stubs;
static word *current_frame, *leave_frame;
static void *thread;

/* The two entry trampolines, in the style of the VM's own: (thread, frame, bytes of stack, lay_out, run).
 * They are copied to anonymous memory, and have no unwind tables. */
extern const char trampolines[], asm_entry[], optimized_entry[], trampolines_end[];
__asm__(".section .rodata\n"
        ".macro ENTRY name, padding\n"
        "\\name: push %r12; push %r13; push %r14; push %r15; push %rbx; push %rdi\n"
        "    .if \\padding; push $0; .endif\n"
        "    push %rbp; mov %rsp, %rbp\n"
        "    mov %rdi, %r13; mov %r8, %r14; xor %r12d, %r12d\n"
        "    sub %rdx, %rsp; and $-16, %rsp\n"
        "    mov %rbp, %rdi; call *%rcx\n"
        "    mov %rax, %rbp; mov %rdx, %rdi; call *%r14\n"
        "    ud2\n"
        ".endm\n"
        "trampolines: ENTRY asm_entry, 1\n"
        "ENTRY optimized_entry, 0\n"
        "trampolines_end: .text\n");

static int is(const struct frame *frame, const char *type) { return strcmp(frame->type, type) == 0; }

static int is_call_from_c(const struct frame *frame)
{
    return is(frame, "ASM_INTERPRETER_ENTRY") || is(frame, "OPTIMIZED_ENTRY") || is(frame, "INTERPRETER_ENTRY");
}

/* Besides the release's names: a number, and LAZY_ before a name. */
static word type_word(const char *type)
{
    if (strncmp(type, "LAZY_", 5) == 0)
        return type_word(type + 5) | LAZY_DEOPT;
    word number = 0;
    for (const char *name = release->types; *name; name = strchr(name, ' ') + 1, number++)
        if (strncmp(name, type, strlen(type)) == 0 && name[strlen(type)] == ' ')
            return number;
    return strtoull(type, NULL, 0);
}

static word *at(void *object, int offset) { return (word *)((char *)object + offset); }

static word new_function(const struct frame *frame)
{
    word *function = calloc(1, 96), *method = calloc(1, 96), *pool = calloc(1, 32);
    word *js_panda_file = calloc(1, 256), *file = calloc(1, 8);
    *file = (word)abc;
    *at(js_panda_file, release->file) = (word)file;
    pool[1] = 2;
    pool[3] = (word)js_panda_file;
    method[1] = (word)pool;
    *at(method, release->call_field) = frame->method ? 0xb | LOCALS << 4 | 2ULL << 32 : 1ULL << 60;
    *at(method, release->code) = (word)abc + frame->code;
    *at(method, release->literal_info) = (word)frame->method << 16;
    function[4] = (word)method;
    return (word)function;
}

/* A stack that grows down, with its newest frame and the address at which that frame's code resumes. */
struct stack {
    word *sp, *fp, resume;
};

#define PUSH(...)                                               \
    do {                                                        \
        word words[] = {__VA_ARGS__}; /* By rising address. */  \
        stack->sp -= sizeof words / sizeof(word);               \
        memcpy(stack->sp, words, sizeof words);                 \
    } while (0)
#define ARGUMENTS function, UNDEFINED, INT(7), INT(10), INT(20)

static void push_frame(struct stack *stack, const struct frame *frame, word function)
{
    const char *name = frame->type + (strncmp(frame->type, "LAZY_", 5) == 0 ? 5 : 0);
    word type = type_word(frame->type), previous = (word)stack->fp, resume = stack->resume;
    word pc = (word)abc + frame->code + frame->place, top = (word)stack->sp;
    int below = 1; /* Words under the frame pointer. */
    stack->resume = (word)stubs + 1;
#define IS(text) (strcmp(name, text) == 0)
    if (IS("ASM_INTERPRETER") || IS("INTERPRETER_CONSTRUCTOR")) {
        PUSH(function, INT(7), INT(1), UNDEFINED, 0, top, pc, previous, type, INT(100), INT(101), ARGUMENTS);
        below = 9;
    } else if (IS("INTERPRETER") || IS("INTERPRETER_FAST_NEW")) {
        PUSH(UNDEFINED, function, INT(7), UNDEFINED, INT(1), UNDEFINED, pc, previous, type, INT(100), INT(101),
             ARGUMENTS);
        below = 9;
    } else if (IS("INTERPRETER_BUILTIN")) {
        PUSH(function, 0, previous, type, (word)thread, 5, ARGUMENTS);
        below = 4;
    } else if (IS("INTERPRETER_ENTRY")) {
        PUSH(0, previous, type, (word)thread, 5, ARGUMENTS);
        below = 3;
    } else if (IS("ASM_INTERPRETER_BRIDGE")) {
        PUSH(0, previous, type, resume);
        below = 3;
    } else if (IS("BUILTIN") || IS("BUILTIN_ENTRY") || IS("BUILTIN_CALL_LEAVE")) {
        PUSH(type, previous, resume, (word)thread, 5, ARGUMENTS);
    } else if (IS("BUILTIN_WITH_ARGV")) {
        PUSH(ARGUMENTS, 2, type, previous, resume);
        below = 7;
    } else if (IS("LEAVE")) {
        PUSH(type, previous, resume, 99, 2, INT(10), INT(20));
    } else if (IS("LEAVE_WITH_ARGV")) {
        PUSH(type, previous, resume, 99, 2, top - 16, INT(10), INT(20));
    } else if (IS("UNFOLD_ARGV")) {
        PUSH(top, type, previous, resume);
        below = 2;
    } else if (strstr(name, "_FUNCTION")) {
        if (!strstr(name, "FAST_CALL")) {
            PUSH(ARGUMENTS);
            if (release->argv_after_argc)
                PUSH(0);
            PUSH(5);
            if (release->env_before_argc)
                PUSH(UNDEFINED);
        }
        PUSH(INT(202), INT(201), INT(200), UNDEFINED, function, type, previous, resume);
        below = 6;
    } else {
        PUSH(type, previous, resume);
    }
    if (aot && frame->place && !strstr(name, "INTERPRETER"))
        stack->resume = (word)aot + frame->place;
    stack->fp = stack->sp + below;
}

/* Pushes frames up to the next call from C, which it returns. */
static const struct frame *push_frames(struct stack *stack, const struct frame *frame)
{
    for (; frame < frames_end && !is_call_from_c(frame); frame++) {
        word function = new_function(frame);
        for (long count = 0; count < frame->count; count++)
            push_frame(stack, frame, function);
    }
    return frame;
}

struct newest {
    word *fp;
    const struct frame *next;
};

static struct newest lay_out(word *entry_fp, const struct frame *entry)
{
    struct stack stack = {entry_fp - 3, entry_fp, (word)stubs + 1};
    entry_fp[-1] = type_word(entry->type);
    entry_fp[-2] = *leave_frame;
    entry_fp[-3] = 0;
    const struct frame *next = push_frames(&stack, entry + 1);
    *leave_frame = (word)stack.fp;
    return (struct newest){stack.fp, next};
}

void native_call(const struct frame *next);

void interpreter_loop(void *, const struct frame *) __asm__("_ZN5panda10ecmascript15EcmaInterpreter11RunInternalEv");
void interpreter_loop(void *js_thread, const struct frame *next)
{
    (void)js_thread;
    native_call(next);
}

void call_js(const struct frame *entry)
{
    if (is(entry, "INTERPRETER_ENTRY")) {
        static word *side_sp;
        struct stack stack = {side_sp ? side_sp : (word *)*current_frame - 9, (word *)*current_frame, 0};
        push_frame(&stack, entry, UNDEFINED);
        const struct frame *next = push_frames(&stack, entry + 1);
        side_sp = stack.sp;
        *current_frame = (word)stack.fp;
        interpreter_loop(thread, next);
    }
    size_t words = MAX_FRAME_WORDS;
    for (const struct frame *frame = entry + 1; frame < frames_end && !is_call_from_c(frame); frame++)
        words += frame->count * MAX_FRAME_WORDS;
    const char *trampoline = is(entry, "OPTIMIZED_ENTRY") ? optimized_entry : asm_entry;
    void (*enter)(void *, const struct frame *, size_t, void *, void *) = (void *)(stubs + (trampoline - trampolines));
    enter(thread, entry, words * sizeof(word), lay_out, native_call);
}

void native_call(const struct frame *next)
{
    if (next < frames_end)
        call_js(next);
    abort();
}

static char *map_file(const char *path, int protection)
{
    int file = open(path, O_RDONLY);
    char *start = mmap(NULL, lseek(file, 0, SEEK_END), protection, MAP_PRIVATE, file, 0);
    if (start == MAP_FAILED) {
        perror(path);
        exit(2);
    }
    return start;
}

static void start_thread(void)
{
    word *vm = calloc(1, 4096), *side_stack = calloc(SIDE_STACK_WORDS, sizeof(word));
    word *sentinel = side_stack + SIDE_STACK_WORDS - 1;
    thread = calloc(1, 32 << 10);
    *at(thread, release->thread_id) = gettid();
    *at(thread, release->thread_id + 8) = (word)vm;
    vm[150] = (word)thread;
    current_frame = at(thread, release->current_frame);
    leave_frame = current_frame + 1;
    sentinel[-1] = type_word("INTERPRETER");
    sentinel[-8] = HOLE;
    *current_frame = (word)sentinel;
}

int main(int argc, char **argv)
{
    for (size_t index = 0; argc > 5 && index < sizeof releases / sizeof *releases; index++)
        if (strcmp(releases[index].name, argv[1]) == 0)
            release = &releases[index];
    if (release == NULL) {
        fputs("usage: frames RELEASE IMAGE OFFSET AOT FRAME...\n", stderr);
        return 2;
    }
    struct rlimit stack_size;
    getrlimit(RLIMIT_STACK, &stack_size);
    stack_size.rlim_cur = 96 << 20;
    setrlimit(RLIMIT_STACK, &stack_size);

    abc = map_file(argv[2], PROT_READ) + atol(argv[3]);
    aot = strcmp(argv[4], "-") == 0 ? NULL : map_file(argv[4], PROT_READ);
    stubs = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(stubs, trampolines, trampolines_end - trampolines);
    mprotect(stubs, 4096, PROT_READ | PROT_EXEC);
    frames = frames_end = calloc(argc, sizeof *frames);
    for (int index = 5; index < argc; index++, frames_end++) {
        struct frame *frame = frames_end;
        frame->count = 1;
        sscanf(argv[index], "%39[^:]:%ld:%ld:%ld:%ld", frame->type, &frame->method, &frame->code, &frame->place,
               &frame->count);
    }
    start_thread();
    void *volatile js_thread = thread; /* The VM's own callers have it on their stacks too. */
    (void)js_thread;
    call_js(frames);
}
