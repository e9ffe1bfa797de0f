/* No VM with Shark can be built today, so this stands in for one of JDK 8. It exports VMStructs tables, and
 * lays out on a side stack an entry frame, an interpreted one, three of Shark's and a fake stub. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef uint16_t u2;
typedef void *address;
typedef struct { u2 _length; char _body[30]; } Symbol;
typedef struct { Symbol *_name; u2 _source_file_name_index; address _constants; } InstanceKlass, Klass;
typedef struct { InstanceKlass *_pool_holder; } ConstantPool;
typedef struct {
    ConstantPool *_constants;
    int _constMethod_size;
    u2 _flags, _code_size, _name_index, _signature_index, _max_stack, _max_locals;
} ConstMethod;
typedef struct { ConstMethod *_constMethod; int _access_flags; } Method;
typedef struct { address _last_Java_sp, _last_Java_pc, fp; } JavaFrameAnchor;
typedef struct { JavaFrameAnchor _anchor; address _next, _stack_base, _stack_size; int _thread_state; } JavaThread;
typedef struct { address _low_boundary, _high_boundary, _low, _high; } VirtualSpace;
typedef struct { VirtualSpace _memory, _segmap; int _log2_segment_size; } CodeHeap;
typedef struct { address length, _used; } HeapBlock;
typedef struct {
    address _name, _method;
    int _code_offset, _data_offset, _frame_size, _metadata_offset;
    int _scopes_data_offset, _scopes_pcs_offset, _dependencies_offset;
} CodeBlob, nmethod;

static JavaThread *thread_list;
static CodeHeap *code_heap;

typedef struct { const char *type, *name, *type_string; uint64_t offset; address at; } StructEntry;
typedef struct { const char *name, *superclass; int32_t is_unsigned; uint64_t size; } TypeEntry;

#define FIELD(type, name, string) {#type, #name, #string, offsetof(type, name)}
#define TYPE(name, superclass) {#name, superclass, 0, sizeof(name)}

static StructEntry structs[] = {
    FIELD(Symbol, _length, u2), FIELD(Symbol, _body, char), FIELD(Klass, _name, address),
    FIELD(InstanceKlass, _source_file_name_index, u2), FIELD(ConstantPool, _pool_holder, address),
    FIELD(InstanceKlass, _constants, address),
    FIELD(ConstMethod, _constants, address), FIELD(ConstMethod, _constMethod_size, int),
    FIELD(ConstMethod, _flags, u2), FIELD(ConstMethod, _code_size, u2), FIELD(ConstMethod, _name_index, u2),
    FIELD(ConstMethod, _signature_index, u2), FIELD(ConstMethod, _max_stack, u2),
    FIELD(ConstMethod, _max_locals, u2), FIELD(Method, _constMethod, address), FIELD(Method, _access_flags, int),
    FIELD(JavaThread, _anchor, JavaFrameAnchor), FIELD(JavaThread, _next, address),
    FIELD(JavaThread, _stack_base, address), FIELD(JavaThread, _stack_size, address),
    FIELD(JavaThread, _thread_state, int), FIELD(VirtualSpace, _low_boundary, address),
    FIELD(VirtualSpace, _high_boundary, address), FIELD(VirtualSpace, _low, address),
    FIELD(VirtualSpace, _high, address), FIELD(CodeHeap, _memory, VirtualSpace),
    FIELD(CodeHeap, _segmap, VirtualSpace), FIELD(CodeHeap, _log2_segment_size, int),
    {"HeapBlock::Header", "_used", "address", offsetof(HeapBlock, _used)},
    FIELD(CodeBlob, _name, address), FIELD(CodeBlob, _code_offset, int), FIELD(CodeBlob, _data_offset, int),
    FIELD(CodeBlob, _frame_size, int), FIELD(nmethod, _method, address), FIELD(nmethod, _metadata_offset, int),
    FIELD(nmethod, _scopes_data_offset, int), FIELD(nmethod, _scopes_pcs_offset, int),
    FIELD(nmethod, _dependencies_offset, int),
    {"Threads", "_thread_list", "address", 0, &thread_list},
    {"CodeCache", "_heap", "address", 0, &code_heap},
    {NULL},
};
static TypeEntry types[] = {
    TYPE(int, NULL), {"u2", NULL, 1, sizeof(u2)}, TYPE(ConstantPool, NULL), TYPE(ConstMethod, NULL),
    TYPE(Method, NULL), TYPE(HeapBlock, NULL), TYPE(nmethod, "CodeBlob"), TYPE(JavaThread, NULL), {NULL},
};

StructEntry *gHotSpotVMStructs = structs;
uint64_t gHotSpotVMStructEntryArrayStride = sizeof(StructEntry),
         gHotSpotVMStructEntryTypeNameOffset = offsetof(StructEntry, type),
         gHotSpotVMStructEntryFieldNameOffset = offsetof(StructEntry, name),
         gHotSpotVMStructEntryTypeStringOffset = offsetof(StructEntry, type_string),
         gHotSpotVMStructEntryOffsetOffset = offsetof(StructEntry, offset),
         gHotSpotVMStructEntryAddressOffset = offsetof(StructEntry, at);
TypeEntry *gHotSpotVMTypes = types;
uint64_t gHotSpotVMTypeEntryArrayStride = sizeof(TypeEntry),
         gHotSpotVMTypeEntryTypeNameOffset = offsetof(TypeEntry, name),
         gHotSpotVMTypeEntrySuperclassNameOffset = offsetof(TypeEntry, superclass),
         gHotSpotVMTypeEntryIsUnsignedOffset = offsetof(TypeEntry, is_unsigned),
         gHotSpotVMTypeEntrySizeOffset = offsetof(TypeEntry, size);

#define NO_CONSTANTS(kind)                                                                             \
    uint64_t *gHotSpotVM##kind##Constants = (uint64_t[2]){0}, gHotSpotVM##kind##ConstantEntryArrayStride = 16, \
             gHotSpotVM##kind##ConstantEntryNameOffset = 0, gHotSpotVM##kind##ConstantEntryValueOffset = 8
NO_CONSTANTS(Int);
NO_CONSTANTS(Long);

enum { ENTRY_FRAME = 1, INTERPRETER_FRAME, SHARK_FRAME, FAKE_STUB_FRAME };
enum { FILE_NAME = 1, SIGNATURE, MAIN, HUNT, BITE, GULP };
enum { ACC_STATIC = 8, ACC_NATIVE = 0x100, HAS_LINES = 1, THREAD_IN_NATIVE = 4 };
enum { CODE_SIZE = 8, MAX_STACK = 2, SEGMENT_SHIFT = 10 };

static Symbol symbols[] = {{4, "Reef"}, {9, "Reef.java"}, {3, "()V"}, {4, "main"}, {4, "hunt"}, {4, "bite"}, {4, "gulp"}};
static InstanceKlass reef = {symbols, FILE_NAME};
static struct { ConstantPool header; Symbol *entries[7]; } pool = {
    {&reef}, {NULL, symbols + 1, symbols + 2, symbols + 3, symbols + 4, symbols + 5, symbols + 6}};

/* Its line changes from `line` to the next at bytecode index 4. */
static Method *new_method(int name, int line)
{
    struct { Method method; ConstMethod constant; uint8_t code[CODE_SIZE], lines[8]; } *all = calloc(1, sizeof *all);
    all->method = (Method){&all->constant, ACC_STATIC};
    all->constant = (ConstMethod){
        &pool.header, (sizeof *all - sizeof(Method)) / 8, HAS_LINES, CODE_SIZE, name, SIGNATURE, MAX_STACK};
    all->code[CODE_SIZE - 1] = 0xb1; /* return */
    memcpy(all->lines, (uint8_t[]){0xff, 0, 2 * line, 4 << 3 | 1, 0}, 5);
    return &all->method;
}

/* Returns the pc that stands for a bytecode index in a new nmethod. */
static address compile(Method *method, int bci)
{
    static uint8_t segments[2];
    static union {
        struct { HeapBlock block; struct code { nmethod header; Method *metadata; char code[8], scopes[8]; int pcs[4]; } code; };
        char segment[1 << SEGMENT_SHIFT];
    } blocks[2];
    static CodeHeap heap = {{blocks, blocks + 2, blocks, blocks + 2}, {._low = segments}, SEGMENT_SHIFT};
    static int used;

    code_heap = &heap;
    blocks[used].block._used = (address)1;
    struct code *code = &blocks[used++].code;
    *code = (struct code){
        {"nmethod", method, offsetof(struct code, code), offsetof(struct code, scopes), 0,
         offsetof(struct code, metadata), offsetof(struct code, scopes), offsetof(struct code, pcs),
         offsetof(struct code, pcs) + sizeof code->pcs},
        method, .scopes = {0, 0, 1, bci + 1}, .pcs = {1, 1}};
    return code->code + 1;
}

static address *sp, *top_frame;

static void push(const void *word)
{
    *--sp = (address)word;
}

static void push_frame(intptr_t type)
{
    push(top_frame);
    top_frame = sp;
    push((address)type);
}

static void push_shark_frame(Method *method, int bci, int monitors)
{
    push_frame(SHARK_FRAME);
    int is_native = method->_access_flags & ACC_NATIVE;
    push(is_native ? NULL : compile(method, bci));
    address *unextended_sp = --sp;
    push(method);
    push(NULL);
    /* Method::max_stack() has one slot to spare. */
    sp -= 2 * monitors + (is_native ? 0 : MAX_STACK + 1);
    *unextended_sp = sp;
}

static void push_interpreter_frame(Method *method, int bci)
{
    enum { BCP = 1, METHOD = 4, STACK_BASE = 13, MONITOR_BASE = 15, SELF_LINK, STATE_WORDS };
    push_frame(INTERPRETER_FRAME);
    address *state = sp -= STATE_WORDS;
    state[BCP] = (char *)(method->_constMethod + 1) + bci;
    state[METHOD] = method;
    state[STACK_BASE] = state[MONITOR_BASE] = state[SELF_LINK] = state;
    sp -= MAX_STACK;
}

static void runtime_call(void)
{
    thread_list->_anchor = (JavaFrameAnchor){sp, NULL, top_frame};
    abort();
}

static void call_helper(void)
{
    char call_wrapper[64];
    push_frame(ENTRY_FRAME);
    push(call_wrapper);
    push(NULL);
    push_interpreter_frame(new_method(MAIN, 3), 2);
    push_shark_frame(new_method(HUNT, 10), 5, 1);
    push_shark_frame(new_method(BITE, 20), 1, 0);
    Method *native = new_method(GULP, 0);
    native->_access_flags |= ACC_NATIVE;
    push_shark_frame(native, 0, 1);
    push_frame(FAKE_STUB_FRAME);
    runtime_call();
}

int main(void)
{
    address side_stack[256] = {NULL};
    pthread_attr_t attributes;
    address low;
    size_t size;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &low, &size);
    JavaThread thread = {._stack_base = (char *)low + size, ._stack_size = (address)size, ._thread_state = THREAD_IN_NATIVE};
    thread_list = &thread;
    reef._constants = &pool;
    sp = side_stack + 256;
    call_helper();
}
