import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.TreeMap;
import java.util.function.IntUnaryOperator;

/**
 * Never rests, and crosses every kind of boundary. Each call is on a line that names its callee,
 * so a checker can tell from this source whether a stack is possible.
 */
public class Busy {
    interface Shape { int area(int n); }

    static class Square implements Shape {
        public int area(int n) { return multiply(n, n); }
    }

    static class Strip implements Shape {
        public int area(int n) { long wide = n; return (int) widen(wide, 2.5); }
    }

    static final Shape[] SHAPES = { new Square(), new Strip() };
    static final TreeMap<Integer, String> NAMES = new TreeMap<>();
    static MethodHandle handle;
    static Object kept;
    static int[] absent;

    /** Calls fromC, two C frames down. */
    static native int throughC(int n);
    static native int spin(int n, long a, long b, long c, long d, long e, double f);

    static int multiply(int a, int b) { return a * b + 1; }

    static long widen(long n, double by) { return (long) (n * by); }

    static int fromC(int n) {
        return n % 2 == 0 ? slowShapes(n) : spin(n, 1, 2, 3, 4, 5, 6);
    }

    static int slowShapes(int n) {
        return shapes(n) + 1;
    }

    static int shapes(int n) {
        int sum = 0;
        for (int i = 0; i < 12; i++)
            sum += SHAPES[i & 1].area(n + i);
        return sum;
    }

    static synchronized int allocate(int n) {
        kept = new long[n & 63];
        return NAMES.put(n & 15, "name") == null ? 0 : 1;
    }

    static int dereference() { return absent[0]; }

    static int recover(int n) {
        try {
            return n % 64 == 0 ? dereference() : 0;
        } catch (NullPointerException expected) {
            return 1;
        }
    }

    static int indirect(int n) throws Throwable {
        IntUnaryOperator operator = x -> multiply(x, n);
        int product = operator.applyAsInt(n);
        return product + (int) handle.invokeExact(n);
    }

    static int round(int n) throws Throwable {
        int sum = shapes(n);
        sum += throughC(n);
        sum += allocate(n);
        sum += slowShapes(n);
        sum += recover(n);
        return sum + indirect(n);
    }

    public static void main(String[] args) throws Throwable {
        System.load(args[0]);
        handle = MethodHandles.lookup().findStatic(Busy.class, "shapes", MethodType.methodType(int.class, int.class));
        System.out.println("ready");
        for (int n = 0; ; n++)
            round(n);
    }
}
