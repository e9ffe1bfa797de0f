/* A model of OpenJ9's data, built as libj9vm29.so, for tests of live processes, AArch64 and virtual threads.
 * It runs no Java. Its structures have the VM's field names in an order of their own, so a reader that does
 * not go by the DDR blob fails. It proves nothing about the real VM. */
#include "model_layout.h"
#include "model_vm.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static J9RAS ras;
J9JavaVM vm;
J9VMThread thread;
static J9VMContinuation continuation;
static word os_thread[2], call_in_bytecodes, interpreter_returns[9];
static char *code_cache;

/* The DDR blob */

static struct { uint32_t words[2048], count, structures, *current; char strings[8192]; uint32_t used; } blob;

static void put_string(const char *text) {
    uint16_t length = strlen(text);
    blob.words[blob.count++] = blob.used;
    memcpy(blob.strings + blob.used, &length, 2);
    memcpy(blob.strings + blob.used + 2, text, length);
    blob.used += 2 + length;
}

void put_structure(const char *name, uint32_t size) {
    blob.current = blob.words + blob.count;
    put_string(name);
    blob.current[1] = -1;
    blob.current[2] = size;
    blob.count += 4;
    blob.structures++;
}

void put_field(const char *name, uint32_t offset) {
    put_string(name);
    blob.words[blob.count++] = 0;
    blob.words[blob.count++] = offset;
    blob.current[3]++;
}

static size_t write_blob(char *out) {
    S(J9I2JState, F(pc) F(literals) F(a0) F(returnSP))
    S(J9JavaStack, F(end))
    S(J9SFStackFrame, F(savedCP) F(savedPC) F(savedA0))
    S(J9SFMethodFrame, F(method) F(specialFrameFlags) F(savedCP) F(savedPC) F(savedA0))
    S(J9SFJNICallInFrame, F(exitAddress) F(specialFrameFlags) F(savedCP) F(savedPC) F(savedA0))
    S(J9VMEntryLocalStorage, F(jitGlobalStorageBase) F(machineSPSaveSlot) F(jitFPRegisterStorageBase) F(i2jState)
      F(oldEntryLocalStorage))
    S(J9VMContinuation, F(j2iFrame) F(stackObject) F(literals) F(pc) F(sp) F(arg0EA) F(oldEntryLocalStorage)
      F(i2jState) F(jitGPRs) F(vthread) F(objectWaitMonitor) F(monitorEnterRecords))
    S(OMR_VMThread, F(threadName) F(vmState) F(_gcOmrVMThreadExtensions))
    S(J9VMThread, F(linkNext) F(linkPrevious) F(javaVM) F(literals) F(pc) F(sp) F(arg0EA) F(j2iFrame) F(stackObject)
      F(osThread) F(omrVMThread) F(entryLocalStorage) F(publicFlags) F(currentException) F(currentContinuation)
      F(compressObjectReferences) F(threadObject) F(blockingEnterObject) F(monitorEnterRecords))
    S(J9JavaVM, F(j9ras) F(callInReturnPC) F(jitConfig) F(cInterpreter) F(mainThread) F(gcExtensions)
      F(hiddenInstanceFields) F(exclusiveAccessState))
    S(J9RAS, F(idOffset) F(pid) F(tid))
    S(J9Method, F(constantPool) F(bytecodes))
    S(J9ConstantPool, F(ramClass))
    S(J9Class, F(romClass) F(eyecatcher) F(classDepthAndFlags) F(superclasses) F(totalInstanceSize)
      F(instanceDescription) F(lockOffset) F(backfillOffset) F(finalizeLinkOffset) F(ramStatics))
    S(J9ROMClass, F(optionalFlags) F(romSize) F(optionalInfo) F(className) F(romFieldCount) F(romFields))
    S(J9ROMNameAndSignature, F(signature) F(name))
    S(J9ROMMethod, F(modifiers) F(nameAndSignature) F(tempCount) F(maxStack) F(bytecodeSizeLow) F(argCount)
      F(bytecodeSizeHigh))
    S(J9MethodDebugInfo, F(lineNumberCount) F(varInfoCount))
    S(J9JITConfig, F(i2jReturnTable) F(translationArtifacts))
    S(J9AVLTree, F(rootNode))
    S(J9AVLTreeNode, F(leftChild) F(rightChild))
    S(J9JITHashTable, F(end) F(start) F(buckets))
    S(J9JITExceptionTable, F(inlinedCalls) F(gcStackAtlas) F(flags) F(totalFrameSize) F(endPC) F(startColdPC)
      F(endWarmPC) F(startPC) F(ramMethod) F(slots))
    S(J9JITStackAtlas, F(internalPointerMap) F(stackAllocMap) F(numberOfMapBytes) F(numberOfMaps))
    S(TR_InlinedCallSite, F(_methodInfo) F(_byteCodeInfo))
    describe_heap();
    uint32_t header[] = { 1, 1 | 8 << 8 | 1 << 16, 4 * blob.count, blob.used, blob.structures };
    memcpy(out, header, sizeof header);
    memcpy(out + sizeof header, blob.words, 4 * blob.count);
    memcpy(out + sizeof header + 4 * blob.count, blob.strings, blob.used);
    return sizeof header + 4 * blob.count + blob.used;
}

/* Classes and methods */

static _Alignas(16) char arena[1 << 17];
static size_t arena_used;
static J9Class model_class;

void *allocate(size_t size) {
    arena_used += (size + 15) & ~15;
    return arena + arena_used - ((size + 15) & ~15);
}

void point_at_text(srp *pointer, const char *text) {
    uint16_t length = strlen(text), *utf8 = allocate(2 + length);
    *utf8 = length;
    memcpy(utf8 + 1, text, length);
    *pointer = (char *)utf8 - (char *)pointer;
}

void name_class(J9Class *class, const char *name, const char *source_file) {
    struct { J9ROMClass header; srp source_file; } *rom = allocate(sizeof *rom);
    rom->header = (J9ROMClass){ .optionalFlags = 1, .romSize = arena + sizeof arena - (char *)rom };
    rom->header.optionalInfo = (char *)&rom->source_file - (char *)&rom->header.optionalInfo;
    point_at_text(&rom->header.className, name);
    point_at_text(&rom->source_file, source_file);
    *class = (J9Class){ (word)rom, 0x99669966 };
}

/* Each takes one int. Its call, at CALL_BCI, is on `line`. */
static J9Method *new_method(J9Class *class, const char *name, int line) {
    struct { J9ROMMethod header; uint8_t code[CODE_SIZE]; J9MethodDebugInfo info; uint8_t lines[4]; } *method =
        allocate(sizeof *method);
    J9Method *ram = allocate(sizeof *ram);
    method->header = (J9ROMMethod){ .modifiers = STATIC | (line ? HAS_DEBUG_INFO : NATIVE), .argCount = 1,
                                    .bytecodeSizeLow = CODE_SIZE };
    method->info = (J9MethodDebugInfo){ sizeof method->info + 4 + 1, 3 << 16 | 2 << 1, 0 };
    memcpy(method->lines, (uint8_t[]){ 0x80, line - 1, CALL_BCI << 2 | 1 }, 3);
    point_at_text(&method->header.nameAndSignature.name, name);
    point_at_text(&method->header.nameAndSignature.signature, "(I)I");
    J9ConstantPool *constant_pool = allocate(sizeof *constant_pool);
    constant_pool->ramClass = (word)class;
    *ram = (J9Method){ (word)constant_pool, (word)method->code };
    return ram;
}

/* The Java stack */

static void push(word value) { *(word *)(thread.sp -= sizeof(word)) = value; }

static void push_record(word a0, word literals, word pc, word tag) {
    push(thread.arg0EA | tag);
    push(thread.pc);
    push(thread.literals);
    thread.arg0EA = a0;
    thread.literals = literals;
    thread.pc = pc;
}

static void push_special(word type, J9Method *method, word flags, word a0) {
    push_record(a0, 0, type, method ? 0 : INVISIBLE);
    push(flags);
    push((word)method);
}

void push_call_in(void) { push_special(vm.callInReturnPC, NULL, 0, thread.sp - sizeof(word)); }

void new_stack(void) {
    J9JavaStack *stack = mmap(NULL, STACK_WORDS * sizeof(word), PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    thread.stackObject = (word)stack;
    thread.sp = stack->end = (word)((word *)stack + STACK_WORDS);
    thread.pc = thread.literals = thread.arg0EA = 0;
    push_special(JNI_FRAME, NULL, 0, thread.sp - sizeof(word));
}

static void push_method(J9Method *method, int argument) {
    push(argument);
    push_record(thread.sp, (word)method, method->bytecodes + CALL_BCI, 0);
}

void push_interpreted(const char *name, int argument, int line) {
    push_method(new_method(&model_class, name, line), argument);
}

void push_method_of(J9Class *class, const char *name, int line) { push_method(new_method(class, name, line), 0); }

void push_native(const char *name, int argument) {
    push(argument);
    push_special(JNI_FRAME, new_method(&model_class, name, 0), 0, thread.sp);
}

void mount_virtual_thread(void) {
    J9VMEntryLocalStorage *entry = (J9VMEntryLocalStorage *)thread.entryLocalStorage;
    push(0);
    push_special(INTERNAL_NATIVE_FRAME, new_method(&model_class, "enterImpl", 0), 0, thread.sp);
    continuation = (J9VMContinuation){ 0, thread.stackObject, thread.literals, thread.pc, thread.sp, thread.arg0EA,
                                       entry->oldEntryLocalStorage, .i2jState = entry->i2jState };
    entry->oldEntryLocalStorage = 0;
    thread.currentContinuation = (word)&continuation;
    new_stack();
    push_call_in();
}

/* Machine code, in the VM's shapes and like it without unwind tables.
 * c_cInterpreter(entry, target, java_sp, function) jumps to `target`, which must not return. */

#if defined(__x86_64__)
__asm__(".text\n"
        ".type c_cInterpreter, @function\n"
        "c_cInterpreter: push %rbp; mov %rsp, %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "  sub $0x118, %rsp; mov %rbp, 8(%rsp); xor %ebp, %ebp\n"
        "  lea 16(%rsp), %rax; mov %rax, (%rdi); mov %rsp, 8(%rdi)\n"
        "cInterpreter: test %rsi, %rsi; jz 1f; jmp *%rsi\n"
        "1: call *%rcx; ud2\n"
        ".size c_cInterpreter, . - c_cInterpreter\n"
        "compiled_start: mov %rdx, %rsp; push %rcx\n"
        "compiled_body: nop; sub $40, %rsp\n"
        "compiled_check: ud2\n"
        "compiled_call: call *%rcx\n"
        "compiled_return: ud2\n"
        "compiled_end:\n");
#else
__asm__(".text\n"
        ".type c_cInterpreter, %function\n"
        "c_cInterpreter: sub sp, sp, #1184\n"
        "  stp x19, x20, [sp, #256]; stp x21, x22, [sp, #272]; stp x23, x24, [sp, #288]\n"
        "  stp x25, x26, [sp, #304]; stp x27, x28, [sp, #320]; stp x29, x30, [sp, #336]; mov x29, #0\n"
        "  add x9, sp, #416; str x9, [x0]; add x9, sp, #672; str x9, [x0, #16]\n"
        "cInterpreter: cbz x1, 1f; br x1\n"
        "1: blr x3; udf #0\n"
        ".size c_cInterpreter, . - c_cInterpreter\n"
        "compiled_start: mov x20, x2; mov x30, x3\n"
        "compiled_body: stur x30, [x20, #-8]; sub x20, x20, #48\n"
        "compiled_check: udf #0\n"
        "compiled_call: blr x3\n"
        "compiled_return: udf #0\n"
        "compiled_end:\n");
#endif

#define LOCAL extern __attribute__((visibility("hidden")))
LOCAL void c_cInterpreter(J9VMEntryLocalStorage *entry, void *target, word java_sp, word function);
LOCAL char cInterpreter[], compiled_start[], compiled_body[], compiled_check[], compiled_call[], compiled_return[],
    compiled_end[];

static word compiled(const char *label) { return (word)code_cache + (label - compiled_start); }

/* Model.hot, whose check is on line 50, and whose call is on line 60 of Model.tiny, inlined at that line. */
static void compile(void) {
    static struct __attribute__((packed)) { J9JITStackAtlas header; uint8_t slots;
                                            struct __attribute__((packed)) { uint16_t offset; uint32_t place; } map[2];
    } atlas = { { .numberOfMapBytes = 1, .numberOfMaps = 2 } };
    static TR_InlinedCallSite inlined;
    static J9JITExceptionTable body;
    static word buckets[8];
    static J9JITHashTable table;
    static J9AVLTree tree = { (word)&table };
    static J9JITConfig config = { (word)interpreter_returns, (word)&tree };
    const uint32_t in_inlined = CALL_BCI << 15 | 1, in_hot = in_inlined | 0x1FFF << 2;

    code_cache = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code_cache, compiled_start, compiled_end - compiled_start);
    atlas.map[0].offset = compiled_check - compiled_body;
    atlas.map[0].place = in_hot;
    atlas.map[1].offset = compiled_call - compiled_body;
    atlas.map[1].place = in_inlined;
    inlined = (TR_InlinedCallSite){ (word)new_method(&model_class, "tiny", 60), in_hot };
    body = (J9JITExceptionTable){ (word)&inlined, (word)&atlas, 0, COMPILED_FRAME_WORDS, compiled(compiled_end), 0,
                                  compiled(compiled_end), compiled(compiled_body), (word)new_method(&model_class, "hot", 50), 1 };
    buckets[0] = (word)&body | 1;
    table = (J9JITHashTable){ .start = (word)code_cache, .end = (word)code_cache + 4096, .buckets = (word)buckets };
    interpreter_returns[0] = (word)interpreter_returns;
    vm.jitConfig = (word)&config;
}

static void leave_interpreter(J9I2JState *interpreter) {
    *interpreter = (J9I2JState){ thread.pc, thread.literals, thread.arg0EA, thread.sp | 1 };
    push(0);
}

void push_compiled(J9I2JState *interpreter) {
    leave_interpreter(interpreter);
    push(interpreter_returns[0]);
    thread.sp -= COMPILED_FRAME_WORDS * sizeof(word);
    thread.literals = compiled(compiled_return);
    push_special(JIT_JNI_FRAME, new_method(&model_class, "fromCompiled", 0), JIT_JNI_CALL_OUT, thread.arg0EA);
}

void call_in(void (*push_frames)(void), enum ending ending, void (*function)(void)) {
    J9VMEntryLocalStorage entry = { .oldEntryLocalStorage = thread.entryLocalStorage };
    word target = 0, last = (word)function;
    thread.entryLocalStorage = (word)&entry;
    push_call_in();
    push_frames();
    if (ending == COMPILED_CODE_CALLS) {
        push_compiled(&entry.i2jState);
        target = compiled(compiled_call);
    } else if (ending != INTERPRETER_CALLS) {
        leave_interpreter(&entry.i2jState);
        thread.publicFlags = VM_ACCESS;
        target = compiled(compiled_start);
        last = interpreter_returns[0];
        if (ending == PROLOGUE_TRAPS)
            memcpy((void *)compiled(compiled_body), compiled_check, compiled_call - compiled_check);
    }
    __builtin___clear_cache(code_cache, code_cache + 4096);
    c_cInterpreter(&entry, (void *)target, thread.sp, last);
}

void start_vm(const char *blob_file) {
    static char ddr_data[sizeof blob];
    static OMR_VMThread names = { (word)"model main" };
    size_t size = write_blob(ddr_data);
    if (blob_file) {
        FILE *file = fopen(blob_file, "wb");
        fwrite(ddr_data, 1, size, file);
        fclose(file);
    }
    name_class(&model_class, "demo/Model", "Model.java");
    os_thread[1] = syscall(SYS_gettid);
    thread = (J9VMThread){ (word)&thread, (word)&thread, (word)&vm, .osThread = (word)os_thread,
                           .omrVMThread = (word)&names };
    vm = (J9JavaVM){ 0, (word)&vm, (word)&ras, (word)&call_in_bytecodes, 0, (word)cInterpreter, (word)&thread };
    ras = (J9RAS){ .eyecatcher = "J9VMRAS\0\x55\xaa\x55\xaa\x55\xaa\x55\xaa", .ddrData = blob_file ? 0 : (word)ddr_data,
                   .mainThreadOffset = offsetof(J9JavaVM, mainThread), .idOffset = sizeof(word), .vm = (word)&vm,
                   .pid = getpid() };
    start_collector();
    compile();
    new_stack();
}
