import java.util.concurrent.locks.ReentrantLock;

/** Usage: Fleeting SCENE. Just after `Thread.yield`, two threads look deadlocked for a moment, and are not. */
public class Fleeting {
    static void awaitState(Thread thread, Thread.State state) throws InterruptedException {
        while (thread.getState() != state) Thread.sleep(1);
    }

    /** The joiner has recorded its wait, and still holds the monitor that the other thread wants. */
    static void join() throws InterruptedException {
        Thread other = new Thread() { public synchronized void run() { setName("other"); } };
        synchronized (other) {
            other.start();
            awaitState(other, Thread.State.BLOCKED);
            Thread.yield();
            other.join();
        }
    }

    /** One thread of a cycle has been interrupted, and has not yet woken. */
    static void interrupt() throws InterruptedException {
        ReentrantLock lock = new ReentrantLock();
        Thread holder = Thread.currentThread();
        Thread polite = new Thread(() -> {
            try { lock.lockInterruptibly(); } catch (InterruptedException expected) { }
        });
        lock.lock();
        polite.start();
        awaitState(polite, Thread.State.WAITING);
        new Thread(() -> {
            while (holder.getState() != Thread.State.WAITING) { }
            Thread.yield();
            polite.interrupt();
        }).start();
        polite.join();
    }

    public static void main(String[] arguments) throws InterruptedException {
        if (arguments[0].equals("join")) join(); else interrupt();
    }
}
