/* Maps the file that it is given, and crashes. It has no VM. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

int main(int argc, char **argv) {
    if (argc == 2 && mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, open(argv[1], O_RDONLY), 0) != MAP_FAILED)
        abort();
    return 1;
}
