/* Usage: moving hop|swap|rest. One number moves from page to page, and each page it leaves is wiped.
   So at any one instant `*current` is MAGIC, and a reader that mixes two instants finds something else. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PAGES = 8192, WORDS = 512, MAGIC = 0x5eed, IDLE_THREADS = 20 };

static volatile long *volatile current;

static void *idle(void *unused) {
    for (;;)
        pause();
    return unused;
}

int main(int count, char **words) {
    if (count != 2)
        return 2;
    long *pages = calloc(PAGES * WORDS, sizeof *pages);
    int span = strcmp(words[1], "hop") == 0 ? PAGES : 2;
    pages[0] = MAGIC;
    current = pages;
    for (int index = 0; index < IDLE_THREADS; index++) {
        pthread_t thread;
        pthread_create(&thread, NULL, idle, NULL);
    }
    printf("ready %p\n", (void *)&current);
    fflush(stdout);
    if (strcmp(words[1], "rest") == 0)
        idle(NULL);
    for (long index = 1;; index++) {
        volatile long *old = current, *next = pages + index % span * WORDS;
        *next = MAGIC;
        current = next;
        *old = 0;
    }
}
