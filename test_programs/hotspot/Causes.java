import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/** Crashes in C with an exception pending, hangs in its handler of uncaught ones, or runs out of memory. */
public class Causes {
    static native void crashAfterCallback();

    static boolean asksForTraces;

    static void descend(int depth) throws IOException {
        if (depth == 0) throw new IOException("disk full");
        descend(depth - 1);
    }

    static RuntimeException make() {
        try (AutoCloseable file = () -> Integer.parseInt("twelve")) {
            descend(70);
            return null;
        } catch (Exception error) {
            return new IllegalStateException("pool closed", error);
        }
    }

    static void print(Throwable error) {
        System.out.println("cause\t" + error.getClass().getName() + "\t" + error.getMessage());
        for (StackTraceElement frame : error.getStackTrace()) {
            String function = frame.getClassName() + "." + frame.getMethodName();
            System.out.println("at\t" + function + "\t" + frame.getFileName() + "\t" + frame.getLineNumber());
        }
        for (Throwable suppressed : error.getSuppressed()) print(suppressed);
        if (error.getCause() != null) print(error.getCause());
    }

    /** Makes two equal exceptions. The first is printed, which changes how the VM keeps its trace. */
    static void callback() {
        RuntimeException[] twins = new RuntimeException[2];
        for (int index = 0; index < 2; index++) twins[index] = make();
        print(twins[0]);
        throw twins[asksForTraces ? 0 : 1];
    }

    public static void main(String[] words) {
        List<byte[]> hoard = new ArrayList<>();
        while (words[0].equals("memory")) hoard.add(new byte[1 << 20]);
        asksForTraces = words[0].equals("printed");
        if (words[0].equals("uncaught")) {
            Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
                System.out.println("ready");
                while (true) java.util.concurrent.locks.LockSupport.park();
            });
            callback();
        }
        System.loadLibrary("causes");
        crashAfterCallback();
    }
}
