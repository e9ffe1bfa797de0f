/* A library for `calls_back.c`, with inlined functions both at its fault and at a call. */
#define INLINED static inline __attribute__((always_inline))

volatile int *volatile pixels;
volatile int rows;

INLINED int pixel_at(int index) {
    return pixels[index]; /* the fault */
}

static __attribute__((noinline)) void decode_row(int row) {
    rows += pixel_at(row); /* reads a pixel */
}

void crash(void) {
    decode_row(rows); /* decodes a row */
    rows++;
}

INLINED void notify(void (*callback)(void)) {
    callback(); /* calls back */
}

void enter(void (*callback)(void)) {
    notify(callback); /* notifies */
    rows = 0;
}
