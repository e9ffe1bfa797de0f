import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** Runs each scene in a thread of its own, and prints their stacks once they have all come to rest. */
final class Stage {
    interface Scene {
        void play() throws Throwable;
    }

    private final Map<String, Thread> threads = new LinkedHashMap<>();
    private final Map<String, Integer> ids = new ConcurrentHashMap<>();
    private int blocked;

    Thread start(String name, Scene scene) {
        Thread thread = new Thread(() -> {
            ids.put(name, Natives.threadId());
            try {
                scene.play();
            } catch (Throwable error) {
                error.printStackTrace();
                System.exit(1);
            }
        }, name);
        threads.put(name, thread);
        thread.start();
        return thread;
    }

    /** For a scene that ends in Natives.block. */
    void block(String name, Scene scene) throws InterruptedException {
        start(name, scene);
        Natives.awaitBlocked(++blocked);
    }

    void reach(Thread.State state, String name, Scene scene) throws InterruptedException {
        Thread thread = start(name, scene);
        while (thread.getState() != state) {
            Thread.sleep(5);
        }
    }

    void print() {
        threads.forEach((name, thread) -> Natives.print(name, ids.get(name), thread.getStackTrace()));
    }
}
