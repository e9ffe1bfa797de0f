/* Links libpython, and runs it on the arguments. With none, it crashes without ever starting it. */
#include <Python.h>

int main(int argc, char **argv) {
    if (argc == 1) abort();
    return Py_BytesMain(argc, argv);
}
