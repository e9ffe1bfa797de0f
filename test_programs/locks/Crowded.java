import java.util.Random;
import java.util.concurrent.*;
import java.util.concurrent.locks.*;

/** Threads that fight over locks, always in one order, and so never deadlock. */
public class Crowded {
    static volatile Object outer = new Object();
    static final Object inner = new Object();
    static final ReentrantReadWriteLock readWrite = new ReentrantReadWriteLock();
    static final ReentrantLock lock = new ReentrantLock();
    static final Condition turn = lock.newCondition();
    static volatile Object garbage;

    static void step(Random random) throws InterruptedException {
        Object monitor = outer;
        Lock first = random.nextBoolean() ? readWrite.readLock() : readWrite.writeLock();
        switch (random.nextInt(6)) {
            case 0:
                // The others take `inner` while this thread's frame still lists it, and then want nothing more.
                synchronized (monitor) { synchronized (inner) { inner.notifyAll(); inner.wait(0, 1); } }
                break;
            case 1:
                first.lock();
                synchronized (monitor) { lock.lock(); turn.signalAll(); Thread.yield(); lock.unlock(); }
                first.unlock();
                break;
            case 2:
                synchronized (inner) { lock.lock(); turn.awaitNanos(1000); lock.unlock(); inner.notify(); }
                break;
            case 3:
                Thread helper = new Thread(() -> { synchronized (inner) { garbage = new byte[20000]; } });
                synchronized (monitor) { helper.start(); helper.join(); }
                break;
            case 4:
                // The joiner has this monitor for a moment after it has begun to wait.
                Thread shy = new Thread() { public void run() { for (int n = 0; n < 99; n++) synchronized (this) { garbage = this; } } };
                shy.start();
                shy.join();
                break;
            default:
                outer = new Object();
        }
    }

    public static void main(String[] arguments) throws Exception {
        ExecutorService virtual = arguments.length == 0 ? null
            : (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        ExecutorService platform = Executors.newCachedThreadPool();
        for (int index = 0; index < 8; index++) {
            Random random = new Random(index);
            (virtual != null && index % 2 == 0 ? virtual : platform).submit(() -> { for (;;) step(random); });
        }
        System.out.println("ready");
        synchronized (inner) { for (;;) inner.wait(); }
    }
}
