// Compiled for Windows on ARM64, to get unwind data of many shapes.
extern long other(long, ...);
extern double real(double);

long leaf_with_buffer(long n) { volatile char buffer[100]; buffer[n] = 1; return buffer[3]; }

long few_saved(long a, long b) { return other(a) + other(b) + a; }

long many_saved(long a, long b, long c, long d, long e, long f, long g, long h) {
    long i = other(a), j = other(b);
    return other(c) + other(i, j) + a * b + c * d + e * f + g * h + i * j + other(a, b, c, d, e, f, g, h);
}

double reals_saved(double a, double b, double c) { return real(a) * real(b) + real(c) * a + b * c; }

double one_real_saved(double a) { return real(a) * a; }

long medium_frame(long n) { char buffer[3000]; return other(n, buffer) + n; }

long large_frame(long n) { char buffer[700000]; return other(n, buffer) + n; }

long variable_frame(long n) { return other(n, __builtin_alloca(n)) + n; }

long two_exits(long a, long b) {
    if (other(a))
        return other(b, a);
    return other(b) + a;
}
