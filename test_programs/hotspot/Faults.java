import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.lang.reflect.Field;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.util.zip.CRC32;
import sun.misc.Unsafe;

/** Usage: Faults HOW. Faults of the VM's own, and real ones. */
public class Faults {
    static volatile int sink;
    static volatile int turns;
    static volatile boolean spinning = true;
    static final int[] ARRAY = {1};

    static int lengthOf(int[] array) {
        return array.length;
    }

    static int quotient(int dividend, int divisor) {
        return dividend / divisor;
    }

    static int recurse(int depth) {
        return recurse(depth + 1) + 1;
    }

    static void poke(Unsafe unsafe, long address) {
        unsafe.putInt(address, 1);
    }

    /** Null checks in interpreted and compiled code, divisions by zero, a stack overflow and safepoint polls. */
    static void routine() throws InterruptedException {
        int caught = 0;
        for (int turn = 1; turn <= 30_000; turn++) {
            try {
                sink = lengthOf(turn <= 100 || turn > 29_100 ? null : ARRAY);
                sink = quotient(turn, turn % 5000);
            } catch (NullPointerException expected) {
                caught++;
            } catch (ArithmeticException expected) {
                sink = 0;
            }
        }
        try {
            recurse(0);
        } catch (StackOverflowError expected) {
            sink = 0;
        }
        Thread spinner = new Thread(() -> {
            while (spinning) {
                sink = lengthOf(ARRAY);
            }
        });
        spinner.start();
        for (int turn = 0; turn < 5; turn++) {
            Thread.sleep(30);
            System.gc();
        }
        spinning = false;
        spinner.join();
        System.out.println("caught " + caught);
    }

    static void spin(long whole, double fraction) {
        while (spinning) {
            sink += (int) (whole * sink) + (int) (fraction * sink);
            turns++;
        }
    }

    /** The other thread is caught at a poll in compiled code, with its values in registers. */
    static void collectWhileSpinning(int one) throws InterruptedException {
        new Thread(() -> spin(4242L * one, 0.5 * one)).start();
        while (turns < 5_000_000) {
            Thread.sleep(10);
        }
        System.gc();
        spinning = false;
    }

    static void record(long value) {
        sink += (int) value;
    }

    static void audit(long value) {
        record(value);
    }

    static void readBetweenCalls(Unsafe unsafe, long address) {
        record(1);
        long value = unsafe.getLong(address);
        audit(value);
    }

    static void handle(Unsafe unsafe, long address) {
        readBetweenCalls(unsafe, address);
        audit(2);
    }

    static void misuseUnsafe(boolean inlined) throws ReflectiveOperationException {
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        Unsafe unsafe = (Unsafe) field.get(null);
        long address = unsafe.allocateMemory(8);
        for (int left = 20_000; ; left--) {
            if (inlined) {
                handle(unsafe, left == 0 ? 16 : address);
            } else {
                poke(unsafe, left == 0 ? 16 : address);
            }
        }
    }

    static void checksum(ByteBuffer buffer) {
        new CRC32().update(buffer.duplicate());
    }

    static void readOne(ByteBuffer buffer) {
        sink = buffer.getInt(0);
    }

    static void readMany(ByteBuffer buffer) {
        buffer.duplicate().get(new byte[4096]);
    }

    /** Uses a mapped file so many times, cuts it short, and uses it once more. */
    static void useTruncated(int times, java.util.function.Consumer<ByteBuffer> use) throws IOException {
        File path = File.createTempFile("mapped", null);
        RandomAccessFile file = new RandomAccessFile(path, "rw");
        path.delete();
        ByteBuffer buffer = file.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, 8192);
        for (int turn = 0; turn < times; turn++) {
            use.accept(buffer);
        }
        file.setLength(0);
        try {
            use.accept(buffer);
            // Some releases throw only when the thread next leaves the VM.
            while (true) {
                Thread.sleep(1);
                System.gc();
            }
        } catch (InternalError | InterruptedException expected) {
            System.out.println("survived " + expected.getClass().getName());
        }
    }

    static void crash(String how) {
        Natives.crash(Natives.traced(how));
    }

    public static void main(String[] arguments) throws Exception {
        String how = arguments[0];
        Natives.threadId();
        if (how.equals("routine")) {
            routine();
            crash("store");
        } else if (how.endsWith("unsafe")) {
            misuseUnsafe(how.equals("inlined-unsafe"));
        } else if (how.equals("truncated")) {
            useTruncated(0, Faults::readOne);
            useTruncated(20_000, Faults::readOne);
            if (arguments.length > 1) {
                useTruncated(0, Faults::readMany);
                useTruncated(20_000, Faults::readMany);
            }
            crash("store");
        } else if (how.equals("checksum")) {
            useTruncated(20_000, Faults::checksum);
        } else if (how.equals("recursion")) {
            recurse(0);
        } else if (how.equals("collection")) {
            collectWhileSpinning(arguments.length);
        } else if (how.equals("shutdown")) {
            Runtime.getRuntime().addShutdownHook(new Thread(() -> crash("store")));
        } else {
            crash(how);
        }
    }
}
