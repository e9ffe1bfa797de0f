/* The library of subject.c. Defining TEXT gives another build of it. */
#ifndef TEXT
#define TEXT "library text"
#endif

void library_call(void (*callback)(void)) { callback(); }
const char *library_text(void) { return TEXT; }
void *library_address(void) { return library_call; }
