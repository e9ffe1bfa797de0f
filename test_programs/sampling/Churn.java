import java.io.InputStream;
import java.nio.charset.StandardCharsets;

/** Runs one short-lived class after another. Each is compiled, and unloaded so that the next takes its memory. */
public class Churn {
    static volatile int number = 100000;

    static class Loader extends ClassLoader {
        Runnable make(String template, String name) throws Exception {
            byte[] code = template.replace("Job000000", name).getBytes(StandardCharsets.ISO_8859_1);
            var constructor = defineClass(name, code, 0, code.length).getDeclaredConstructor();
            constructor.setAccessible(true);
            return (Runnable) constructor.newInstance();
        }
    }

    public static void main(String[] arguments) throws Exception {
        InputStream file = Churn.class.getResourceAsStream("Job000000.class");
        String template = new String(file.readAllBytes(), StandardCharsets.ISO_8859_1);
        System.out.println("ready");
        while (true) {
            new Loader().make(template, "Job" + ++number).run();
            System.gc();
        }
    }
}

class Job000000 implements Runnable {
    public void run() {
        for (long end = System.nanoTime() + 10_000_000; System.nanoTime() < end; ) {
            descend(5);
        }
    }

    static long descend(int depth) {
        return depth == 0 ? System.nanoTime() : descend(depth - 1) + 1;
    }
}
