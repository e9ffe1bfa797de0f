import java.lang.reflect.Field;
import sun.misc.Unsafe;

/**
 * Usage: Ledger WARM_UP. A program whose lines and values can be checked at any instant, while it throws and
 * collects all the time.
 *
 * Outside the heap it keeps the current turn, and for each method the step that it is at, or 0 if it is not
 * running. The line after a mark is that step. Each variable is a function of the turn, told by its name.
 * The chains of divisions take long, and have no safepoint.
 */
public class Ledger {
    static final int TURN = 0, POST = 1, SETTLE = 2, REVIEW = 3, OUTOFLINEAUDIT = 4, INTERPRETEDFILE = 5, OUTOFLINECOPY = 6;
    static final Unsafe UNSAFE = unsafe();
    static final long MARKS = UNSAFE.allocateMemory(64);
    static final RuntimeException REFUSAL = new RuntimeException();
    static final Object[] RECENT = new Object[512];
    static volatile long sink;

    static class Account {
        final int number;
        final String owner;

        Account(int itsNumber, String itsOwner) {
            number = itsNumber;
            owner = itsOwner;
        }
    }

    static Unsafe unsafe() {
        try {
            Field field = Unsafe.class.getDeclaredField("theUnsafe");
            field.setAccessible(true);
            return (Unsafe) field.get(null);
        } catch (ReflectiveOperationException error) {
            throw new Error(error);
        }
    }

    static void mark(int slot, int step) {
        UNSAFE.putIntVolatile(null, MARKS + 4 * slot, step);
    }

    static void outOfLineCopy(int turn, int[] cells, Account account) {
        mark(OUTOFLINECOPY, 1);
        int[] copy = java.util.Arrays.copyOf(cells, 64 + (turn & 255));
        mark(OUTOFLINECOPY, 2);
        RECENT[turn & 511] = new Object[] {copy, account, cells};
        mark(OUTOFLINECOPY, 0);
    }

    static void interpretedFile(int turn, long triple, double half, String label, Account account, int[] cells) {
        mark(INTERPRETEDFILE, 1);
        outOfLineCopy(turn, cells, account);
        mark(INTERPRETEDFILE, 2);
        sink += triple + (long) half + label.length();
        mark(INTERPRETEDFILE, 0);
    }

    static void outOfLineAudit(int turn, long triple, double half, String label, Account account, int[] cells) {
        mark(OUTOFLINEAUDIT, 3);
        sink += (long) (half / 1.1 / 1.3 / 1.7 / 1.9 / 2.3 / 2.9 / 3.1 / 3.7 / 4.1 / 4.3 / 4.7 / 5.3);
        mark(OUTOFLINEAUDIT, 1);
        outOfLineCopy(turn, cells, account);
        mark(OUTOFLINEAUDIT, 2);
        sink += triple / (turn | 1) + (long) half + label.hashCode() + account.number + cells[1];
        mark(OUTOFLINEAUDIT, 0);
        if (turn % 16 == 0) throw REFUSAL;
    }

    static void review(int turn, long triple, String label, Account account, int[] cells) {
        mark(REVIEW, 1);
        outOfLineCopy(turn, cells, account);
        mark(REVIEW, 2);
        for (int index = 0; index < (turn & 7); index++) sink += triple % (index + 3) + label.charAt(0);
        mark(REVIEW, 4);
        sink += (long) (triple / 1.1 / 1.3 / 1.7 / 1.9 / 2.3 / 2.9 / 3.1 / 3.7 / 4.1 / 4.3 / 4.7 / 5.3);
        mark(REVIEW, 3);
        outOfLineCopy(turn, cells, account);
        mark(REVIEW, 0);
    }

    static void settle(int turn, long triple, double half, String label, Account account, int[] cells) {
        mark(SETTLE, 6);
        sink += (long) (half / 1.1 / 1.3 / 1.7 / 1.9 / 2.3 / 2.9 / 3.1 / 3.7 / 4.1 / 4.3 / 4.7 / 5.3);
        mark(SETTLE, 1);
        review(turn, triple, label, account, cells);
        try {
            mark(SETTLE, 2);
            outOfLineAudit(turn, triple, half, label, account, cells);
        } catch (RuntimeException refusal) {
            mark(SETTLE, 3);
            sink += account.owner.length();
        }
        mark(SETTLE, 7);
        sink += (long) (turn / 1.1 / 1.3 / 1.7 / 1.9 / 2.3 / 2.9 / 3.1 / 3.7 / 4.1 / 4.3 / 4.7 / 5.3);
        mark(SETTLE, 4);
        if (turn % 4 == 0) interpretedFile(turn, triple, half, label, account, cells);
        mark(SETTLE, 5);
        sink += triple + (long) half + label.length() + account.number + cells[0];
        mark(SETTLE, 0);
    }

    static void post(int turn) {
        mark(POST, 1);
        String label = "n" + turn;
        mark(POST, 2);
        Account account = new Account(turn, label);
        mark(POST, 3);
        int[] cells = {turn, -turn};
        mark(POST, 4);
        settle(turn, 3L * turn, turn / 2.0, label, account, cells);
        mark(POST, 5);
        sink += Natives.twice(turn & 255) + label.length() + account.number + cells[0];
        mark(POST, 0);
    }

    static void collect() {
        while (true) {
            System.gc();
            java.util.concurrent.locks.LockSupport.parkNanos(20_000_000);
        }
    }

    public static void main(String[] arguments) {
        int warmUp = Integer.parseInt(arguments[0]);
        UNSAFE.setMemory(MARKS, 64, (byte) 0);
        for (long next = 1; ; next++) {
            if (next == warmUp) {
                new Thread(Ledger::collect).start();
                System.out.println("ready " + Natives.threadId() + " " + MARKS);
            }
            mark(TURN, (int) next & Integer.MAX_VALUE);
            post((int) next & Integer.MAX_VALUE);
        }
    }
}
