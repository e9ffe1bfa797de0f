/* Crashes under the frames of opaque_frames.S. */
void opaque_outer(void (*callback)(void));

static void crash(void) { *(volatile int *)0 = 1; }

static void enter(void) { opaque_outer(crash); }

int main(void) { enter(); }
