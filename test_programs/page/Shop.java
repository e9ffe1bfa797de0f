import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;

/** Usage: Shop CLERKS [NAME]. Two threads deadlock, three queue behind them, and the clerks wait for work. */
public class Shop {
    static final Ledger LEDGER = new Ledger();
    static final Stock STOCK = new Stock();
    static final CountDownLatch BOTH_HOLD_ONE = new CountDownLatch(2);

    static class Ledger {
        synchronized void post() {
            meet();
            STOCK.reserve();
        }

        synchronized void total() {}
    }

    static class Stock {
        synchronized void count() {
            meet();
            LEDGER.total();
        }

        synchronized void reserve() {}
    }

    static void meet() {
        BOTH_HOLD_ONE.countDown();
        while (BOTH_HOLD_ONE.getCount() > 0) {
            Thread.yield();
        }
    }

    /** Each number leads to a stack of its own. */
    static void serve(int number, String password) {
        if (number == 0) {
            while (true) {
                LockSupport.park();
            }
        } else if (number % 2 == 0) {
            serve(number / 2, password);
        } else {
            serve(number / 2, password);
        }
    }

    static class Worker extends Thread {
        final String job;
        final int number;

        Worker(String job, int number, String name) {
            super(name);
            this.job = job;
            this.number = number;
        }

        @Override
        public void run() {
            switch (job) {
                case "checkout" -> LEDGER.post();
                case "audit" -> STOCK.count();
                case "report" -> LEDGER.total();
                default -> serve(number, "open sesame");
            }
        }
    }

    static void await(Thread.State state, Thread... threads) {
        for (Thread thread : threads) {
            thread.start();
        }
        for (Thread thread : threads) {
            while (thread.getState() != state) {
                Thread.yield();
            }
        }
    }

    public static void main(String[] arguments) throws java.io.IOException {
        await(Thread.State.BLOCKED, new Worker("checkout", 0, "checkout"), new Worker("audit", 0, "audit"));
        for (int index = 0; index < 3; index++) {
            await(Thread.State.BLOCKED, new Worker("report", 0, "report-" + index));
        }
        Thread[] clerks = new Thread[Integer.parseInt(arguments[0])];
        for (int index = 0; index < clerks.length; index++) {
            boolean isNamed = index == 0 && arguments.length > 1;
            clerks[index] = new Worker("clerk", index / 4, isNamed ? arguments[1] : "clerk-" + index);
        }
        await(Thread.State.WAITING, clerks);
        System.out.println("ready");
        System.in.read();
    }
}
