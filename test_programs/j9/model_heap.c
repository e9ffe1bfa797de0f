/* The model's objects, monitors and unmounted virtual threads, as on JDK 24 with full references. */
#include "model_layout.h"
#include "model_vm.h"

#include <stdlib.h>
#include <string.h>

typedef J9Class J9ArrayClass;
typedef struct { uint32_t modifiers; J9ROMNameAndSignature nameAndSignature; } J9ROMFieldShape;
typedef struct { word next, shape, className; } J9HiddenInstanceField;
typedef struct { word flags; } J9AbstractThread;
typedef struct { word userData, owner; } J9ThreadAbstractMonitor;
typedef struct { word ownerContinuation, monitor; } J9ObjectMonitor;
typedef struct { word next, arg0EA, object; } J9MonitorEnterRecord;
typedef struct { word accessBarrier, continuationListOption, continuationObjectLists; } MM_GCExtensions;
typedef struct { word unused, _continuationLinkOffset; } MM_ObjectAccessBarrier;
typedef struct { word _previousList, _nextList, _priorHead, _head; } MM_ContinuationObjectList;
typedef struct { word _extensions, _head; } MM_ContinuationObjectBuffer;
typedef struct { word unused, _continuationObjectBuffer; } GC_Environment;
typedef struct { word unused; GC_Environment _gcEnv; } MM_EnvironmentDelegate;
typedef struct { word unused; MM_EnvironmentDelegate _delegate; } MM_EnvironmentBase;

void describe_heap(void) {
    S(J9ArrayClass, F(arity) F(leafComponentType))
    S(J9ROMFieldShape, F(modifiers) F(nameAndSignature))
    S(J9HiddenInstanceField, F(next) F(shape) F(className))
    S(J9AbstractThread, F(flags))
    S(J9ThreadAbstractMonitor, F(userData) F(owner))
    S(J9ObjectMonitor, F(ownerContinuation) F(monitor))
    S(J9MonitorEnterRecord, F(next) F(arg0EA) F(object))
    S(MM_GCExtensions, F(accessBarrier) F(continuationListOption) F(continuationObjectLists))
    S(MM_ObjectAccessBarrier, F(_continuationLinkOffset))
    S(MM_ContinuationObjectList, F(_previousList) F(_nextList) F(_priorHead) F(_head))
    S(MM_ContinuationObjectBuffer, F(_extensions) F(_head))
    S(GC_Environment, F(_continuationObjectBuffer))
    S(MM_EnvironmentDelegate, F(_gcEnv))
    S(MM_EnvironmentBase, F(_delegate))
}

/* Instances, with their fields where the VM would put them */

typedef struct { J9Class *class; word lock; } Object;
typedef struct { Object header; void *value; word coder; } String;
typedef struct { Object header; word tid; String *name; void *parkBlocker, *cont; } Thread;
typedef struct { Thread base; struct Continuation *cont; word state; } VirtualThread;
typedef struct Continuation { Object header; J9VMContinuation *vmRef; word state; VirtualThread *vthread;
                              void *blocker; word link; } Continuation;
typedef struct { Object header; void *exclusiveOwnerThread; word state; } Lock;

enum { NEW = 0, STARTED = 1, RUNNING = 2, PARKED = 4, TIMED_PARKED = 7, BLOCKED = 13, WAIT = 16, TERMINATED = 99 };
enum { HAS_STARTED = 1, HAS_FINISHED = 2, INFLATED = 1, DETACHED = 1, THREAD_BLOCKED = 0x200, RAM_ARRAY = 0x10000 };

static MM_GCExtensions collector;
static MM_ContinuationObjectList lists[2];
static MM_ContinuationObjectBuffer buffer;
static J9Class *object_class, *bytes_class, *string_class, *thread_class, *virtual_class, *continuation_class,
    *own_continuation_class, *lock_class;

void start_collector(void) {
    static MM_ObjectAccessBarrier barrier = { 0, offsetof(Continuation, link) };
    static MM_EnvironmentBase environment = { ._delegate._gcEnv._continuationObjectBuffer = (word)&buffer };
    collector = (MM_GCExtensions){ (word)&barrier, 1, (word)lists };
    lists[0]._nextList = (word)&lists[1];
    lists[1]._previousList = (word)&lists[0];
    vm.gcExtensions = buffer._extensions = (word)&collector;
    ((OMR_VMThread *)thread.omrVMThread)->_gcOmrVMThreadExtensions = (word)&environment;
}

static void shape_field(J9ROMFieldShape *shape, char kind, const char *name) {
    const char primitive[] = { kind == '=' ? 'I' : kind, 0 };
    shape->modifiers = kind == '=' ? STATIC : 0;
    point_at_text(&shape->nameAndSignature.name, name);
    point_at_text(&shape->nameAndSignature.signature, kind == 'L' ? "Ljava/lang/Object;" : primitive);
}

/* Each field is a letter for its type, or = for a static int, and a name. Each takes a word. */
static J9Class *new_class(const char *name, J9Class *parent, const char *fields) {
    J9Class *class = aligned_alloc(256, 256);
    J9ROMFieldShape *shapes = allocate(8 * sizeof *shapes);
    word *ancestors = allocate(8 * sizeof(word));
    name_class(class, name, "Library.java");
    J9ROMClass *rom = (J9ROMClass *)class->romClass;
    rom->romFields = (char *)shapes - (char *)&rom->romFields;
    class->lockOffset = offsetof(Object, lock);
    class->totalInstanceSize = parent ? parent->totalInstanceSize : sizeof(word);
    class->instanceDescription = parent ? parent->instanceDescription : 1;
    class->superclasses = (word)ancestors;
    if (parent) {
        memcpy(ancestors, (void *)parent->superclasses, 8 * sizeof(word));
        ancestors[parent->classDepthAndFlags] = (word)parent;
        class->classDepthAndFlags = parent->classDepthAndFlags + 1;
    }
    for (char *field = strtok(strdup(fields), " "); field; field = strtok(NULL, " ")) {
        shape_field(&shapes[rom->romFieldCount++], *field, field + 1);
        class->instanceDescription |= (word)(*field == 'L') << (1 + class->totalInstanceSize / sizeof(word));
        class->totalInstanceSize += *field == '=' ? 0 : sizeof(word);
    }
    return class;
}

static void load_classes(void) {
    static word states[] = { PARKED, TIMED_PARKED, BLOCKED, WAIT };
    static J9HiddenInstanceField link;
    object_class = new_class("java/lang/Object", NULL, "");
    bytes_class = new_class("[B", object_class, "");
    bytes_class->classDepthAndFlags |= RAM_ARRAY;
    bytes_class->arity = 1;
    bytes_class->leafComponentType = (word)new_class("byte", NULL, "");
    string_class = new_class("java/lang/String", object_class, "Lvalue Bcoder");
    thread_class = new_class("java/lang/Thread", object_class, "Jtid Lname LparkBlocker Lcont");
    virtual_class = new_class("java/lang/VirtualThread", thread_class,
                              "Lcont Istate =PARKED =TIMED_PARKED =BLOCKED =WAIT");
    virtual_class->ramStatics = (word)states;
    lock_class = new_class("java/util/concurrent/locks/AbstractOwnableSynchronizer", object_class,
                           "LexclusiveOwnerThread");
    lock_class = new_class("java/util/concurrent/locks/ReentrantLock$NonfairSync", lock_class, "Istate");

    /* Its last field is the collector's, and is hidden from the class. */
    continuation_class = new_class("jdk/internal/vm/Continuation", object_class,
                                   "JvmRef Jstate Lvthread Lblocker LcontinuationLink");
    J9ROMClass *rom = (J9ROMClass *)continuation_class->romClass;
    link.className = (word)&rom->className + rom->className;
    link.shape = (word)&rom->romFields + rom->romFields + --rom->romFieldCount * sizeof(J9ROMFieldShape);
    vm.hiddenInstanceFields = (word)&link;
    own_continuation_class = new_class("java/lang/VirtualThread$VThreadContinuation", continuation_class, "");
}

static void *new(J9Class *class) {
    Object *object = allocate(sizeof(word) + class->totalInstanceSize);
    object->class = class;
    return object;
}

static void *new_thread(J9Class *class, const char *name) {
    static word count;
    struct { J9Class *class; word length; char text[16]; } *bytes = allocate(sizeof *bytes);
    Thread *made = new(class);
    bytes->class = bytes_class;
    bytes->length = strlen(strcpy(bytes->text, name));
    made->name = new(string_class);
    made->name->value = bytes;
    made->tid = ++count;
    return made;
}

static Continuation *new_continuation(J9Class *class, word *head) {
    Continuation *made = new(class);
    made->link = *head;
    *head = (word)made;
    return made;
}

static VirtualThread *new_virtual(const char *name, word state, word *head) {
    VirtualThread *made = new_thread(virtual_class, name);
    made->state = state;
    made->cont = new_continuation(own_continuation_class, head);
    made->cont->vthread = made;
    return made;
}

static J9ObjectMonitor *inflated(Object *object) {
    if (!object->lock) {
        J9ObjectMonitor *made = allocate(sizeof *made);
        made->monitor = (word)allocate(sizeof(J9ThreadAbstractMonitor));
        ((J9ThreadAbstractMonitor *)made->monitor)->userData = (word)object;
        object->lock = (word)made | INFLATED;
    }
    return (J9ObjectMonitor *)(object->lock - INFLATED);
}

static word *owner_of(Object *object) { return &((J9ThreadAbstractMonitor *)inflated(object)->monitor)->owner; }

/* The record of a `synchronized` block in the frame that was pushed last. */
static word entered(Object *object) {
    J9MonitorEnterRecord *record = allocate(sizeof *record);
    *record = (J9MonitorEnterRecord){ 0, ((J9JavaStack *)thread.stackObject)->end - thread.arg0EA, (word)object };
    return (word)record;
}

/* Gives a thread a stack, on which the method of its name is at `line`, perhaps within a `synchronized` block. */
static void run(VirtualThread *virtual, const char *name, int line, Object *block) {
    J9VMThread carrier = thread;
    J9VMContinuation *record = allocate(sizeof *record);
    new_stack();
    push_call_in();
    push_method_of(continuation_class, "enter", 2);
    push_interpreted(name, line, line);
    record->monitorEnterRecords = block ? entered(block) : 0;
    if (virtual->state == TIMED_PARKED)
        push_compiled(&record->i2jState);
    record->stackObject = thread.stackObject;
    record->sp = thread.sp;
    record->arg0EA = thread.arg0EA;
    record->literals = thread.literals;
    record->pc = thread.pc;
    record->vthread = (word)virtual;
    virtual->cont->vmRef = record;
    virtual->cont->state = HAS_STARTED;
    thread = carrier;
}

static VirtualThread *unmounted(const char *name, word state, word *head, int line, Object *block, void *wanted) {
    VirtualThread *made = new_virtual(name, state, head);
    run(made, name, line, block);
    if (state == BLOCKED || state == WAIT) {
        made->cont->blocker = wanted;
        made->cont->vmRef->objectWaitMonitor = (word)inflated(wanted);
    } else {
        made->base.parkBlocker = wanted;
    }
    return made;
}

void add_virtual_threads(const char *flaw) {
    load_classes();
    Object *till = new(new_class("demo/Till", object_class, "")), *safe = new(new_class("demo/Safe", object_class, ""));
    Lock *first = new(lock_class), *second = new(lock_class);

    /* The main thread has the till, which "waiter" has given up, and wants the safe. "teller" is the other way. */
    VirtualThread *teller = unmounted("teller", BLOCKED, &lists[0]._head, 70, safe, till);
    unmounted("waiter", WAIT, &lists[0]._head, 71, till, till);
    *owner_of(safe) = DETACHED;
    inflated(safe)->ownerContinuation = (word)teller->cont->vmRef;
    *owner_of(till) = thread.osThread;
    thread.threadObject = (word)new_thread(thread_class, "model main");
    thread.blockingEnterObject = (word)safe;
    thread.publicFlags = THREAD_BLOCKED;

    VirtualThread *left = unmounted("left", PARKED, &lists[1]._head, 72, NULL, second);
    VirtualThread *right = unmounted("right", PARKED, &buffer._head, 73, NULL, first);
    *first = (Lock){ first->header, left, 1 };
    *second = (Lock){ second->header, right, 1 };
    unmounted("sleeper", TIMED_PARKED, &buffer._head, 74, NULL, NULL);
    new_virtual("queued", STARTED, &buffer._head);

    /* None of these is an unmounted thread. */
    new_virtual("unstarted", NEW, &buffer._head);
    new_virtual("ended", TERMINATED, &lists[1]._head)->cont->state = HAS_STARTED | HAS_FINISHED;
    unmounted("mounted", RUNNING, &lists[1]._head, 75, NULL, NULL)->cont->state |= (word)&thread & ~0xFF;
    new_continuation(continuation_class, &lists[1]._head);

    J9VMContinuation *record = left->cont->vmRef;
    J9JavaStack *stack = (J9JavaStack *)record->stackObject;
#define FLAW(name, damage) if (strcmp(flaw, name) == 0) damage;
    FLAW("handing over", lists[0]._head = (right->cont->link = lists[0]._head, buffer._head))
    FLAW("no lists", collector.continuationListOption = 0)
    FLAW("list", lists[1]._previousList = 0)
    FLAW("buffer", buffer._extensions = 0)
    FLAW("class", right->cont->link = (word)till)
    FLAW("collecting", (vm.exclusiveAccessState = 1, ((OMR_VMThread *)thread.omrVMThread)->vmState = 0x20002))
    FLAW("no thread", left->cont->vthread = NULL)
    FLAW("other continuation", left->cont = right->cont)
    FLAW("other record", left->cont->vmRef = right->cont->vmRef)
    FLAW("bounds", record->sp = stack->end + sizeof(word))
    FLAW("in a call from C", record->oldEntryLocalStorage = thread.entryLocalStorage)
    FLAW("end of stack", stack->end += sizeof(word))
    FLAW("blocker", teller->cont->blocker = safe)
}
