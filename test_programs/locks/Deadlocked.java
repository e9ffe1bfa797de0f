import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Phaser;

/** Usage: Deadlocked COUNT DEPTH. Under DEPTH frames, two threads deadlock and the others queue behind them. */
public class Deadlocked {
    static final Object[] locks = {new Object(), new Object()};
    static final Phaser firstLocksTaken = new Phaser(2);

    static void descend(int depth, int number) {
        if (depth > 1) {
            descend(depth - 1, number);
            return;
        }
        synchronized (locks[number % 2]) {
            firstLocksTaken.arriveAndAwaitAdvance();
            synchronized (locks[1 - number % 2]) {
                throw new IllegalStateException("there is no deadlock");
            }
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        int count = Integer.parseInt(arguments[0]);
        int depth = Integer.parseInt(arguments[1]);
        List<Thread> threads = new ArrayList<>();
        for (int index = 0; index < count; index++) {
            int number = index;
            threads.add(new Thread(() -> descend(depth, number), "worker-" + number));
        }
        threads.forEach(Thread::start);
        while (!threads.stream().allMatch(thread -> thread.getState() == Thread.State.BLOCKED)
                || firstLocksTaken.getPhase() == 0) {
            Thread.sleep(10);
        }
        System.out.println("ready");
    }
}
