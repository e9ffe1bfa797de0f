import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;

/** Virtual threads: mounted ones that block in C, with and without a yield before, and parked ones. */
public class Virtual {
    static int count;

    static void descend(int depth, String label, Runnable bottom) {
        if (depth == 0) {
            bottom.run();
        } else {
            inlined(depth, label, bottom);
        }
        count += label.length();
    }

    static void inlined(int depth, String label, Runnable bottom) {
        descend(depth - 1, label, bottom);
    }

    static void blockHere(String label) {
        CARRIERS.put(label, Natives.threadId());
        Natives.block(true);
    }

    static void yieldThenBlock(String label) {
        LockSupport.parkNanos(1_000_000);
        blockHere(label);
    }

    /** A collection between two yields leaves the older frames in a chunk of their own, compressed. */
    static void yieldTwice(String label) {
        LockSupport.parkNanos(1_000_000);
        System.gc();
        descend(5, label, () -> yieldThenBlock(label));
    }

    static final java.util.Map<String, Integer> CARRIERS = new java.util.concurrent.ConcurrentHashMap<>();
    static final java.util.Map<String, Thread> THREADS = new java.util.LinkedHashMap<>();

    static void mount(String label, int depth, Runnable bottom) throws InterruptedException {
        THREADS.put(label, Thread.ofVirtual().name(label).start(() -> descend(depth, label, bottom)));
        Natives.awaitBlocked(THREADS.size());
    }

    public static void main(String[] arguments) throws InterruptedException {
        // A thread that blocks in C keeps its carrier.
        System.setProperty("jdk.virtualThreadScheduler.parallelism", "6");
        mount("never yielded", 3, () -> blockHere("never yielded"));
        mount("interpreted", 20, () -> yieldThenBlock("interpreted"));
        mount("two chunks", 10, () -> yieldTwice("two chunks"));
        for (int turn = 0; turn < 5000; turn++) {
            descend(4, "warming", () -> count++);
        }
        mount("compiled", 200, () -> yieldThenBlock("compiled"));

        THREADS.put("parked", Thread.ofVirtual().name("parked").start(() -> descend(7, "parked", LockSupport::park)));
        Executors.newThreadPerTaskExecutor(task -> {
            THREADS.put("pooled", Thread.ofVirtual().name("pooled").unstarted(task));
            return THREADS.get("pooled");
        }).execute(() -> descend(2, "pooled", LockSupport::park));
        while (THREADS.get("parked").getState() != Thread.State.WAITING
                || THREADS.get("pooled").getState() != Thread.State.WAITING) {
            Thread.sleep(5);
        }
        THREADS.forEach((label, thread) -> Natives.print(label, CARRIERS.getOrDefault(label, 0), thread.getStackTrace()));
        Natives.finish(arguments);
    }
}
