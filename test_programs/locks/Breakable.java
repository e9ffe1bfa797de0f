import java.util.concurrent.*;
import java.util.concurrent.locks.*;

/** Cycles through futures and read locks, and cycles that a third thread could end. */
public class Breakable {
    /** A lock that records its owner, and that any thread may release. */
    static class Gate extends AbstractQueuedSynchronizer {
        protected boolean tryAcquire(int unused) {
            if (!compareAndSetState(0, 1)) return false;
            setExclusiveOwnerThread(Thread.currentThread());
            return true;
        }
    }

    static ThreadFactory named(String name) { return task -> new Thread(task, name); }

    static void start(String name, Callable<?> work) { named(name).newThread(new FutureTask<>(work)).start(); }

    static void awaitOwnTask(ExecutorService executor) { executor.submit(() -> executor.submit(() -> 1).get()); }

    public static void main(String[] arguments) throws Exception {
        awaitOwnTask(Executors.newSingleThreadExecutor(named("single")));
        awaitOwnTask(Executors.newSingleThreadScheduledExecutor(named("scheduled")));
        awaitOwnTask(new ThreadPoolExecutor(1, 1, 0, TimeUnit.DAYS, new ArrayBlockingQueue<>(4), named("bounded")));

        // The first can still get a second thread, and the task of the second is in no queue.
        awaitOwnTask(new ThreadPoolExecutor(1, 2, 0, TimeUnit.DAYS, new ArrayBlockingQueue<>(1), named("growing")));
        Executors.newSingleThreadExecutor(named("unqueued")).submit(() -> new FutureTask<>(() -> 1).get());

        Object monitor = new Object();
        ExecutorService other = Executors.newSingleThreadExecutor(named("future runner"));
        start("future getter", () -> {
            synchronized (monitor) { return other.submit(() -> { synchronized (monitor) { return 1; } }).get(); }
        });

        ReentrantLock first = new ReentrantLock(), second = new ReentrantLock();
        Phaser taken = new Phaser(2);
        start("lock plain", () -> { first.lock(); taken.arriveAndAwaitAdvance(); second.lock(); return 1; });
        start("lock polite", () -> { second.lock(); taken.arriveAndAwaitAdvance(); first.lockInterruptibly(); return 1; });

        ReadWriteLock shared = new ReentrantReadWriteLock();
        Phaser reading = new Phaser(2);
        for (String name : new String[] {"first reader", "second reader"})
            start(name, () -> { shared.readLock().lock(); reading.arriveAndAwaitAdvance(); shared.writeLock().lock(); return 1; });

        Gate gate = new Gate();
        start("gate", () -> { gate.acquire(1); gate.acquire(1); return 1; });
        System.out.println("ready");
    }
}
