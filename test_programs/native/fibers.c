/* enter(callback) runs the callback on another stack. x86-64.
   FIBER_STACK is high or low: where that stack lies, compared with any thread's but the first.
   FIBER_KIND is context (makecontext), zero (a null return address), described (a switch with unwind data)
   or none. */
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#define SIZE (1 << 20)

static void (*callback)(void);

void crash(void) { *(volatile int *)0 = 1; }

static void on_fiber(void) { callback(); }

void call_on(void (*function)(void), char *top);
__asm__(".text\n.type call_on, @function\ncall_on: .cfi_startproc\n"
        "push %rbp\n.cfi_def_cfa_offset 16\n.cfi_offset %rbp, -16\nmov %rsp, %rbp\n.cfi_def_cfa_register %rbp\n"
        "mov %rsi, %rsp\ncall *%rdi\nhlt\n.cfi_endproc\n.size call_on, . - call_on");

void enter(void (*function)(void)) {
  static ucontext_t home, fiber;
  const char *kind = getenv("FIBER_KIND");
  char *stack = sbrk(SIZE);
  if (!strcmp(getenv("FIBER_STACK"), "high")) {
    /* Where the first thread's stack would grow to. */
    char *place = (char *)((getauxval(AT_RANDOM) - 32 * SIZE) & -SIZE);
    stack = mmap(place, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  }
  char *top = (char *)((unsigned long)(stack + SIZE) & -16);
  callback = function;
  if (!strcmp(kind, "none")) on_fiber();
  if (!strcmp(kind, "described")) call_on(on_fiber, top);
  if (!strcmp(kind, "zero")) __asm__("mov %0, %%rsp\npush $0\njmp *%1" : : "r"(top), "r"(on_fiber));
  getcontext(&fiber);
  fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = SIZE};
  makecontext(&fiber, on_fiber, 0);
  swapcontext(&home, &fiber);
}
