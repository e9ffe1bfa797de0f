/** Usage: Threads COUNT DEPTH [crash|spin|tick]. Each thread waits in C under DEPTH Java frames. */
public class Threads {
    static void descend(int depth, String label) {
        if (depth <= 3) {
            Natives.block(true);
        } else if (depth % 3 != 0) {
            descend(depth - 1, label);
        } else {
            turn(depth - 1, label);
        }
    }

    static void turn(int depth, String label) {
        descend(depth - 1, label);
    }

    public static void main(String[] arguments) throws Exception {
        int count = Integer.parseInt(arguments[0]);
        int depth = Integer.parseInt(arguments[1]);
        for (int index = 0; index < count; index++) {
            String label = "worker-" + index;
            new Thread(label) {
                @Override
                public void run() {
                    descend(depth, label);
                }
            }.start();
        }
        Natives.awaitBlocked(count);
        if (arguments[arguments.length - 1].equals("tick")) {
            tick();
        }
        Natives.finish(arguments);
    }

    /** Wakes each millisecond, and answers each byte of input with its longest wait since the last answer. */
    static void tick() throws Exception {
        System.out.println("ready");
        for (int answers = 0; ; answers++) {
            long longest = 0;
            for (long before = System.nanoTime(); System.in.available() == 0; ) {
                Thread.sleep(1);
                long now = System.nanoTime();
                longest = Math.max(longest, now - before);
                before = now;
            }
            System.in.read();
            System.out.println("longest" + answers + " " + longest);
        }
    }
}
