enum ending { INTERPRETER_CALLS, COMPILED_CODE_CALLS, COMPILED_CODE_TRAPS, PROLOGUE_TRAPS };

/* With a file name, the DDR blob goes there and not into memory. */
void start_vm(const char *blob_file);
/* Enters "Java", has its frames pushed, and never returns. `function` is the C code that it calls, if any. */
void call_in(void (*push_frames)(void), enum ending ending, void (*function)(void));
void push_interpreted(const char *name, int argument, int line);
void push_native(const char *name, int argument);
void mount_virtual_thread(void);
/* Adds unmounted virtual threads, and blocks the main thread at a monitor. `flaw` names a damage, if any. */
void add_virtual_threads(const char *flaw);
