// Calls work.c with no runtime. A negative round is the debugger's, and changes nothing.
int work(int (*callback)(int), int rounds);
int inner(int round);

static int callback(int round) {
    return round < 0 ? 7 : inner(round) + 1;
}

int main(void) {
    return work(callback, 12) % 100;
}
