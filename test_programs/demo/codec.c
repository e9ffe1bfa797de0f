// The native half of the demo.
#include <stddef.h>

static int decode_row(const unsigned char *pixels, int row) { return pixels[row]; }

int decode_image(int rows) {
    static const unsigned char header[3];
    int sum = 0;
    for (int row = 0; row < rows; row++)
        sum += decode_row(row < 3 ? header : NULL, row);
    return sum;
}

void for_each_file(void (*visit)(const char *)) {
    const char *names[] = {"cat.png", "dog.png"};
    for (size_t index = 0; index < sizeof names / sizeof *names; index++)
        visit(names[index]);
}
