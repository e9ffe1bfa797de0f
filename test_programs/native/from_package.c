/* Maps a library straight from an archive, as OpenHarmony's loader can, and calls into it.
   Usage: from_package ARCHIVE OFFSET_OF_LIBRARY ADDRESS_OF_FUNCTION. The library must need no relocation. */
#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int argc, char **argv) {
  int archive = open(argv[1], O_RDONLY);
  long start = atol(argv[2]);
  char first_page[4096];
  pread(archive, first_page, sizeof first_page, start);
  Elf64_Ehdr *header = (Elf64_Ehdr *)first_page;
  Elf64_Phdr *segments = (Elf64_Phdr *)(first_page + header->e_phoff);
  char *base = mmap(NULL, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (Elf64_Phdr *each = segments; each < segments + header->e_phnum; each++) {
    long before = each->p_vaddr % 4096;
    int protection = PROT_READ | (each->p_flags & PF_X ? PROT_EXEC : 0);
    if (each->p_type == PT_LOAD)
      mmap(base + each->p_vaddr - before, before + each->p_filesz, protection, MAP_PRIVATE | MAP_FIXED, archive,
           start + each->p_offset - before);
  }
  return ((int (*)(int *))(base + atol(argv[3])))(NULL);
}
