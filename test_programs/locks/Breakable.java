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

    interface Waiting { Object on(CompletableFuture<Integer> stage) throws Exception; }

    static Executor on(String name) { return task -> new Thread(task, name).start(); }

    static int enter(Object monitor) { synchronized (monitor) { return 1; } }

    /** A thread holds a monitor, and waits in some way for a stage that wants it. */
    static void awaitStage(String name, Waiting waiting) {
        Object monitor = new Object();
        start(name, () -> {
            synchronized (monitor) { return waiting.on(CompletableFuture.supplyAsync(() -> enter(monitor), on(name + " runner"))); }
        });
    }

    /** A future that fails after a day. JDK 8 cannot do that, and gets one that has nothing to do with the stage. */
    static CompletableFuture<?> limited(CompletableFuture<?> stage) throws Exception {
        try {
            return (CompletableFuture<?>) CompletableFuture.class.getMethod("orTimeout", long.class, TimeUnit.class).invoke(stage, 1, TimeUnit.DAYS);
        } catch (NoSuchMethodException absent) {
            return new CompletableFuture<>();
        }
    }

    public static void main(String[] arguments) throws Exception {
        awaitOwnTask(Executors.newSingleThreadExecutor(named("single")));
        awaitOwnTask(Executors.newSingleThreadScheduledExecutor(named("scheduled")));
        awaitOwnTask(new ThreadPoolExecutor(1, 1, 0, TimeUnit.DAYS, new ArrayBlockingQueue<>(4), named("bounded")));

        // The first can still get a second thread, and the task of the second is in no queue.
        awaitOwnTask(new ThreadPoolExecutor(1, 2, 0, TimeUnit.DAYS, new ArrayBlockingQueue<>(1), named("growing")));
        Executors.newSingleThreadExecutor(named("unqueued")).submit(() -> new FutureTask<>(() -> 1).get());

        // Two workers wait for their own pool. That is a deadlock only where it has no third.
        for (String name : new String[] {"pair", "trio"}) {
            ExecutorService pool = Executors.newFixedThreadPool(name.equals("pair") ? 2 : 3, named(name));
            if (name.equals("trio")) pool.submit(() -> { Thread.sleep(Long.MAX_VALUE); return 1; });
            Phaser both = new Phaser(2);
            for (int count = 0; count < 2; count++)
                pool.submit(() -> { both.arriveAndAwaitAdvance(); return pool.submit(() -> 1).get(); });
        }

        ExecutorService own = Executors.newSingleThreadExecutor(named("own stage"));
        own.submit(() -> CompletableFuture.supplyAsync(() -> 1, own).thenApply(same -> same).join());

        CompletableFuture<Integer> never = new CompletableFuture<>();
        awaitStage("join", stage -> stage.join());
        awaitStage("get", stage -> stage.thenApply(same -> same).exceptionally(error -> 0).get());
        awaitStage("all", stage -> CompletableFuture.allOf(never, stage).join());
        awaitStage("composed", stage -> CompletableFuture.completedFuture(1).thenCompose(one -> stage).join());
        awaitStage("free any", stage -> CompletableFuture.anyOf(never, stage).join());
        awaitStage("free either", stage -> never.applyToEither(stage, same -> same).join());
        awaitStage("free timed", stage -> stage.get(1, TimeUnit.DAYS));
        awaitStage("free limited", stage -> limited(stage).join());
        awaitStage("free limited source", stage -> limited(stage).thenApply(same -> same).join());

        Object later = new Object();
        start("later", () -> {
            synchronized (later) {
                return CompletableFuture.completedFuture(1).thenApplyAsync(one -> enter(later), on("later runner")).join();
            }
        });

        Object forked = new Object();
        start("forked", () -> {
            synchronized (forked) {
                ForkJoinTask<Integer> task = ForkJoinTask.adapt(() -> enter(forked));
                on("forked runner").execute(task::quietlyInvoke);
                return task.join();
            }
        });

        // The reader in the cycle is the lock's latest. Its first has nothing to do with it.
        ReadWriteLock cache = new ReentrantReadWriteLock();
        cache.readLock().lock();
        Object index = new Object();
        Phaser holding = new Phaser(2);
        start("cache reader", () -> { cache.readLock().lock(); holding.arriveAndAwaitAdvance(); return enter(index); });
        start("cache writer", () -> {
            synchronized (index) { holding.arriveAndAwaitAdvance(); cache.writeLock().lock(); return 1; }
        });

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
