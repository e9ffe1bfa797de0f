import java.util.concurrent.locks.LockSupport;

/**
 * Usage: Split IDLE_THREADS [java]. One thread spends 70% of its time in Java and 30% in C, or all in Java.
 * For each line of input it prints the time, and how long that thread was kept from running Java code.
 */
public class Split {
    static final long ROUND_NANOS = 10_000_000;
    static final long HICCUP_NANOS = 50_000;
    static volatile long lost;
    static long sink;

    static native void inC(long nanos);

    static void inJava(long nanos) {
        long now = System.nanoTime();
        for (long end = now + nanos; now < end; ) {
            for (int step = 0; step < 2000; step++) {
                sink = sink * 31 + step;
            }
            long before = now;
            now = System.nanoTime();
            if (now - before > HICCUP_NANOS) {
                lost += now - before;
            }
        }
    }

    static void work(int depth, boolean onlyJava) {
        if (depth > 0) {
            work(depth - 1, onlyJava);
            return;
        }
        for (int round = 0; ; round++) {
            // Rounds of one length would fall into step with the scheduler's tick on a busy machine.
            long nanos = (long) (ROUND_NANOS * (0.5 + Math.random()));
            inJava(nanos * 7 / 10);
            if (!onlyJava) {
                inC(nanos * 3 / 10);
            }
            if (round == 30) {
                System.out.println("ready");
            }
        }
    }

    static void idle() {
        while (true) {
            LockSupport.park();
        }
    }

    public static void main(String[] arguments) throws java.io.IOException {
        System.loadLibrary("split");
        for (int index = 0; index < Integer.parseInt(arguments[0]); index++) {
            new Thread(Split::idle, "idle-" + index).start();
        }
        new Thread(() -> work(15, arguments.length > 1), "busy").start();
        for (int asked = 0; System.in.read() >= 0; asked++) {
            System.out.println("times" + asked + " " + System.nanoTime() + " " + lost);
        }
    }
}
