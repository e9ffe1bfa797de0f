/* Crashes under frames that hold SVE vectors, and one whose table has the opcode of pac-ret+pc. AArch64. */
#include <arm_sve.h>

#define KEPT __attribute__((noipa))

volatile int *nowhere;

KEPT void crash(void *unused) { *nowhere = 1; }

KEPT int one_vector(int n) {
  svint32_t vector = svdup_s32(n);
  crash(&vector);
  return svaddv(svptrue_b32(), vector);
}

KEPT int two_vectors(int n) {
  svint32_t first = svdup_s32(n), second = svdup_s32(n + 1);
  __asm__("" : : "r"(&first), "r"(&second) : "memory");
  return one_vector(n) + svaddv(svptrue_b32(), first) + svaddv(svptrue_b32(), second);
}

KEPT int signs_with_pc(int n) {
  /* The same byte as an operand, of DW_CFA_GNU_args_size, and then as the opcode. */
  __asm__(".cfi_escape 0x2e, 0x2c, 0x2c");
  return two_vectors(n) + 1;
}

int main(int argc, char **argv) { return signs_with_pc(argc) + 1; }
