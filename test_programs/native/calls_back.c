/* Calls `enter` of a library, and from its callback `crash`. */
void enter(void (*callback)(void));
void crash(void);

static void back(void) { crash(); }

int main(void) { enter(back); }
