import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/** A deadlock and three parked virtual threads, in a VM that spends about half of its time in collections. */
public class Collecting {
    static final int[] ANSWER = {42};
    static final CountDownLatch HOLDING = new CountDownLatch(2);

    static Thread cross(ReentrantLock first, ReentrantLock second) {
        return Thread.ofPlatform().start(() -> {
            first.lock();
            HOLDING.countDown();
            while (HOLDING.getCount() > 0) Thread.yield();
            second.lock();
        });
    }

    static void rest() {
        while (true) LockSupport.park();
    }

    public static void main(String[] arguments) {
        ReentrantLock left = new ReentrantLock(), right = new ReentrantLock();
        Thread[] waiting = {
            cross(left, right),
            cross(right, left),
            Thread.startVirtualThread(Collecting::rest),
            Thread.startVirtualThread(Collecting::rest),
            Thread.startVirtualThread(Collecting::rest),
        };
        for (Thread thread : waiting) {
            while (thread.getState() != Thread.State.WAITING) Thread.yield();
        }
        System.out.println("ready");
        while (true) {
            long start = System.nanoTime();
            System.gc();
            LockSupport.parkNanos(System.nanoTime() - start);
        }
    }
}
