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

    static final ExecutorService pool = Executors.newFixedThreadPool(2);
    static final Semaphore nesting = new Semaphore(1);

    static int enter() { synchronized (inner) { Thread.yield(); return 1; } }

    static int sum(int depth) {
        if (depth == 0) return enter();
        ForkJoinTask<Integer> left = ForkJoinTask.adapt(() -> sum(depth - 1)).fork();
        return sum(depth - 1) + left.join();
    }

    static void step(Random random) throws Exception {
        Object monitor = outer;
        Lock first = random.nextBoolean() ? readWrite.readLock() : readWrite.writeLock();
        switch (random.nextInt(9)) {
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
            case 5:
                CompletableFuture<Integer> stage = CompletableFuture.supplyAsync(Crowded::enter, pool);
                synchronized (monitor) { stage.thenCombineAsync(stage.thenApply(one -> enter()), Integer::sum, pool).join(); }
                break;
            case 6:
                // One of the pool's two workers waits for the pool.
                nesting.acquire();
                pool.submit(() -> pool.submit(Crowded::enter).get()).get();
                nesting.release();
                break;
            case 7:
                sum(3);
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
