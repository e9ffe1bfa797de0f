// The native code that random debugger commands are tried on. Java, C# and plain C all call `work`.
#include <stdio.h>

struct tally {
    int rounds;
    long sum;
};

struct tally tally;
int counter;
static int (*host)(int);

int twice(int value) {
    return 2 * value;
}

// For a debugger to call. The runtime raises and handles a signal of its own meanwhile.
int ask_host(int value) {
    return host(value);
}

static int leaf(int value, const char *label) {
    const int limit = 3;
    int result = twice(value) + limit;
    counter += label[0] == 'a';
    return result;
}

int descend(int depth, struct tally *into) {
    int below = 0;
    if (depth > 0)
        below = descend(depth - 1, into);
    into->sum += leaf(depth, depth % 2 ? "alpha" : "beta");
    return below + depth;
}

// The host calls this back from within `work`, so its frames lie between the two.
int inner(int round) {
    int total = descend(round % 3, &tally);
    tally.rounds++;
    return total;
}

int work(int (*callback)(int), int rounds) {
    int total = 0;
    host = callback;
    for (int round = 0; round < rounds; round++) {
        total += callback(round);
        total += leaf(round, "again");
    }
    printf("work gave %d\n", total);
    fflush(stdout);
    return total;
}
