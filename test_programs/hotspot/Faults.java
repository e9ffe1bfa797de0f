import java.lang.reflect.Field;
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

    static void misuseUnsafe() throws ReflectiveOperationException {
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        Unsafe unsafe = (Unsafe) field.get(null);
        long address = unsafe.allocateMemory(4);
        for (int left = 20_000; ; left--) {
            poke(unsafe, left == 0 ? 16 : address);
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
        } else if (how.equals("unsafe")) {
            misuseUnsafe();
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
