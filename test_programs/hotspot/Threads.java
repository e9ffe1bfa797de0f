/** Usage: Threads COUNT DEPTH [crash|spin]. Each thread waits in C under DEPTH Java frames. */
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

    public static void main(String[] arguments) throws InterruptedException {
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
        Natives.finish(arguments);
    }
}
