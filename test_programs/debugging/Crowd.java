/** Threads catch null references all the time, while the main one crashes in C or ends the process. */
public class Crowd {
    static native int pause();

    static native int crash();

    static volatile int caught;

    static void missNulls(int restMillis) {
        for (;;) {
            try {
                caught += ((int[]) null).length;
            } catch (NullPointerException expected) {
                caught++;
            }
            java.util.concurrent.locks.LockSupport.parkNanos(restMillis * 1_000_000L);
        }
    }

    public static void main(String[] arguments) {
        System.load(arguments[0]);
        for (int i = 0; i < 2; i++) {
            Thread thread = new Thread(() -> missNulls(Integer.parseInt(arguments[2])));
            thread.setDaemon(true);
            thread.start();
        }
        while (caught < 4)
            Thread.yield();
        pause();
        if (arguments[1].equals("crash"))
            crash();
        System.out.println("finished");
    }
}
