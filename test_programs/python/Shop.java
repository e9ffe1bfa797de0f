import java.util.function.IntUnaryOperator;

public class Shop {
    public static int total(IntUnaryOperator price) {
        return price.applyAsInt(2);
    }

    public static void audit(Runnable report) {
        report.run();
    }

    /** Holds the lock, and calls back once the given thread waits for it. */
    public static void callBackLocked(Object lock, Thread rival, Runnable callback) {
        new Thread(() -> {
            synchronized (lock) {
                isLocked = true;
                while (rival.getState() != Thread.State.BLOCKED) Thread.onSpinWait();
                System.out.println("ready");
                callback.run();
            }
        }, "auditor").start();
        while (!isLocked) Thread.onSpinWait();
    }

    private static volatile boolean isLocked;
}
