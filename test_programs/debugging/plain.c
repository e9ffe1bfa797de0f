// Crashes with no managed runtime anywhere.
static int descend(int depth, volatile int *place) {
    return depth ? descend(depth - 1, place) + 1 : *place;
}

int main(void) {
    return descend(8, 0);
}
