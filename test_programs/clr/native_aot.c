// A library with the section that NativeAOT puts methods in, and with -DPROGRAM its caller.
#ifdef PROGRAM
int method(void);

int main(void) { return method(); }
#else
__attribute__((section("__managedcode"))) int method(void) { return *(volatile int *)0; }
#endif
