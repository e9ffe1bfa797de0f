// Calls one function for ever, with no managed runtime anywhere.
static volatile unsigned ticks;

void tick(void) {
    ticks++;
}

int main(void) {
    for (;;)
        tick();
}
