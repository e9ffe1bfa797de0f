/* The kernel's cores hold the vDSO. Those of qemu-user leave out an ELF image that was never writable. */
#include <sys/auxv.h>
#include <sys/mman.h>

__attribute__((constructor)) static void keep_vdso(void) {
  void *vdso = (void *)getauxval(AT_SYSINFO_EHDR);
  if (vdso) mprotect(vdso, getauxval(AT_PAGESZ), PROT_READ | PROT_WRITE | PROT_EXEC);
}
