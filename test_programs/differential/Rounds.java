/** Calls work.c, and catches a null reference in every callback. A negative round is the debugger's. */
public class Rounds {
    static native int work(int rounds);

    static native int inner(int round);

    static int length(int[] values) {
        try {
            return values.length;
        } catch (NullPointerException expected) {
            return 1;
        }
    }

    static int callback(int round) {
        int counter = length(null);
        return round < 0 ? answer(round) : inner(round) + counter;
    }

    public static void main(String[] arguments) {
        System.load(arguments[0]);
        System.exit(work(12) % 100);
    }

    /** The round -2 is a slow one. */
    static int answer(int round) {
        if (round == -2)
            java.util.concurrent.locks.LockSupport.parkNanos(700_000_000);
        return 7;
    }
}
