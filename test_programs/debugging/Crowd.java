/** Threads catch exceptions all the time, while the main one crashes in C or ends the process. */
public class Crowd {
    static native int pause();

    static native int crash();

    static volatile int caught;

    static int zero;

    static void miss(boolean divides, int restMillis) {
        for (;;) {
            try {
                caught += divides ? 1 / zero : ((int[]) null).length;
            } catch (ArithmeticException | NullPointerException expected) {
                caught++;
            }
            java.util.concurrent.locks.LockSupport.parkNanos(restMillis * 1_000_000L);
        }
    }

    public static void main(String[] arguments) {
        System.load(arguments[0]);
        for (int i = 0; i < 2; i++) {
            boolean divides = i == 1 && Boolean.getBoolean("divide");
            Thread thread = new Thread(() -> miss(divides, Integer.parseInt(arguments[2])));
            thread.setDaemon(true);
            thread.start();
        }
        while (caught < Integer.getInteger("misses", 4))
            Thread.yield();
        pause();
        if (arguments[1].equals("crash"))
            crash();
        System.out.println("finished");
    }
}
