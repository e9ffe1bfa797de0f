import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Executors;
import java.util.concurrent.Phaser;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.locks.LockSupport;

/**
 * Usage: Tangled COUNT. One thread holds COUNT monitors, each of which has a waiter, and the COUNT workers of an
 * executor wait for tasks in its own queue.
 */
public class Tangled {
    static final Map<String, Integer> stock = new HashMap<>();
    static final List<Thread> waiters = new ArrayList<>();

    static void enter(Object lock) {
        synchronized (lock) {
            throw new IllegalStateException("the lock was free");
        }
    }

    static void hold(int count) throws InterruptedException {
        Object lock = new Object();
        synchronized (lock) {
            Thread waiter = new Thread(() -> enter(lock));
            waiters.add(waiter);
            waiter.start();
            if (count > 1) {
                hold(count - 1);
            }
            while (!waiters.stream().allMatch(each -> each.getState() == Thread.State.BLOCKED)) {
                Thread.sleep(10);
            }
            System.out.println("ready");
            while (true) {
                LockSupport.park();
            }
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        int count = Integer.parseInt(arguments[0]);
        for (int number = 0; number < 100 * count; number++) {
            stock.put("item" + number, number);
        }
        ThreadPoolExecutor pool = (ThreadPoolExecutor) Executors.newFixedThreadPool(count);
        Phaser allWork = new Phaser(count);
        List<Thread> workers = new ArrayList<>();
        pool.setThreadFactory(work -> {
            workers.add(new Thread(work));
            return workers.get(workers.size() - 1);
        });
        for (int number = 0; number < count; number++) {
            pool.submit(() -> {
                allWork.arriveAndAwaitAdvance();
                return pool.submit(() -> 0).get();
            });
        }
        while (pool.getQueue().size() < count
                || !workers.stream().allMatch(each -> each.getState() == Thread.State.WAITING)) {
            Thread.sleep(10);
        }
        hold(count);
    }
}
