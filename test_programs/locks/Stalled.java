/** A collection that waits for a compiled loop, which has no safepoint. */
public class Stalled {
    static long result;

    static long spin(int rounds) {
        long state = 1;
        for (int outer = 0; outer < rounds; outer++) for (int inner = 0; inner < rounds; inner++) state = state * state + inner;
        return state;
    }

    public static void main(String[] arguments) throws Exception {
        for (int round = 0; round < 30000; round++) result += spin(20);
        new Thread(() -> result = spin(Integer.MAX_VALUE - 1), "spinner").start();
        System.out.println("ready");
        System.in.read();
        for (;;) System.gc();
    }
}
