/* The structures of the model, and what its two files share. */
#include <stddef.h>
#include <stdint.h>

typedef uint64_t word;
typedef int32_t srp;

typedef struct { word pc, literals, a0, returnSP; } J9I2JState;
typedef struct { word end, size; } J9JavaStack;
typedef struct { word savedCP, savedPC, savedA0; } J9SFStackFrame;
typedef struct { word method, specialFrameFlags, savedCP, savedPC, savedA0; } J9SFMethodFrame;
typedef struct { word exitAddress, specialFrameFlags, savedCP, savedPC, savedA0; } J9SFJNICallInFrame;
typedef struct { word jitGlobalStorageBase, machineSPSaveSlot, jitFPRegisterStorageBase; J9I2JState i2jState;
                 word oldEntryLocalStorage; } J9VMEntryLocalStorage;
typedef struct { word j2iFrame, stackObject, literals, pc, sp, arg0EA, oldEntryLocalStorage, jitGPRs[32], vthread,
                 objectWaitMonitor, monitorEnterRecords;
                 J9I2JState i2jState; } J9VMContinuation;
typedef struct { word threadName, vmState, _gcOmrVMThreadExtensions; } OMR_VMThread;
typedef struct { word linkNext, linkPrevious, javaVM, literals, pc, sp, arg0EA, j2iFrame, stackObject, osThread,
                 omrVMThread, entryLocalStorage, publicFlags, currentException, currentContinuation,
                 compressObjectReferences, threadObject, blockingEnterObject, monitorEnterRecords; } J9VMThread;
typedef struct { word functions, javaVM, j9ras, callInReturnPC, jitConfig, cInterpreter, mainThread, gcExtensions,
                 hiddenInstanceFields, exclusiveAccessState; } J9JavaVM;
typedef struct { char eyecatcher[16]; word length, ddrData, mainThreadOffset, unused[2], idOffset, more[3], vm,
                 pid, tid, rest[100]; } J9RAS;
typedef struct { word constantPool, bytecodes; } J9Method;
typedef struct { word ramClass; } J9ConstantPool;
typedef struct { word romClass, eyecatcher, classDepthAndFlags, superclasses, totalInstanceSize, instanceDescription,
                 lockOffset, backfillOffset, finalizeLinkOffset, ramStatics, arity, leafComponentType; } J9Class;
typedef struct { uint32_t optionalFlags, romSize, romFieldCount; srp optionalInfo, className, romFields; } J9ROMClass;
typedef struct { srp signature, name; } J9ROMNameAndSignature;
typedef struct { uint32_t modifiers; J9ROMNameAndSignature nameAndSignature;
                 uint16_t tempCount, maxStack, bytecodeSizeLow; uint8_t argCount, bytecodeSizeHigh; } J9ROMMethod;
typedef struct { uint32_t srpToVarInfo, lineNumberCount, varInfoCount; } J9MethodDebugInfo;
typedef struct { word i2jReturnTable, translationArtifacts; } J9JITConfig;
typedef struct { word rootNode; } J9AVLTree;
typedef struct { word leftChild, rightChild; } J9AVLTreeNode;
typedef struct { J9AVLTreeNode node; word end, start, buckets; } J9JITHashTable;
typedef struct { word inlinedCalls, gcStackAtlas, flags, totalFrameSize, endPC, startColdPC, endWarmPC, startPC,
                 ramMethod, slots; } J9JITExceptionTable;
typedef struct { word internalPointerMap, stackAllocMap; uint16_t numberOfMapBytes, numberOfMaps, parmBaseOffset,
                 numberOfParmSlots, localBaseOffset; } J9JITStackAtlas;
typedef struct { word _methodInfo, _byteCodeInfo; } TR_InlinedCallSite;

enum { STATIC = 0x8, NATIVE = 0x100, HAS_DEBUG_INFO = 0x40000, INVISIBLE = 2, VM_ACCESS = 0x20 };
enum { INTERNAL_NATIVE_FRAME = 3, JIT_JNI_FRAME = 6, JNI_FRAME = 7, JIT_JNI_CALL_OUT = 0x20000000 };
enum { CODE_SIZE = 8, CALL_BCI = 4, STACK_WORDS = 1 << 16, COMPILED_FRAME_WORDS = 5 };

#pragma GCC visibility push(hidden)
extern J9JavaVM vm;
extern J9VMThread thread;

/* S describes a structure in the DDR blob, and F one of its fields. */
#define S(name, fields) { typedef name described; put_structure(#name, sizeof(name)); fields }
#define F(name) put_field(#name, offsetof(described, name));
void put_structure(const char *name, uint32_t size);
void put_field(const char *name, uint32_t offset);
void describe_heap(void);
void start_collector(void);

/* Zeroed memory, near enough to all other such for self-relative pointers. */
void *allocate(size_t size);
void point_at_text(srp *pointer, const char *text);
void name_class(J9Class *class, const char *name, const char *source_file);

void push_method_of(J9Class *class, const char *name, int line);
/* The last interpreted frame calls Model.hot, which calls a native method. */
void push_compiled(J9I2JState *interpreter);
void push_call_in(void);
void new_stack(void);
#pragma GCC visibility pop
