/** A virtual thread that yields all the time, at changing depths. Calls are written as in Busy.java. */
public class Yielding implements Runnable {
    static volatile int sink;
    static int warmUp;

    static int outOfLineDown(int depth, long turn) {
        if (depth == 0 || turn % 5 == depth) {
            Thread.yield();
        }
        return depth == 0 ? 0 : inlined(depth - 1, turn) + 1;
    }

    static int inlined(int depth, long turn) {
        return outOfLineDown(depth, turn) + 1;
    }

    @Override
    public void run() {
        for (long turn = 0; ; turn++) {
            if (turn == warmUp) {
                System.out.println("ready " + Natives.threadId());
            }
            sink = outOfLineDown((int) (turn % 12), turn);
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        System.setProperty("jdk.virtualThreadScheduler.parallelism", "1");
        System.setProperty("jdk.virtualThreadScheduler.maxPoolSize", "1");
        warmUp = Integer.parseInt(arguments[0]);
        Thread.ofVirtual().start(new Yielding()).join();
    }
}
