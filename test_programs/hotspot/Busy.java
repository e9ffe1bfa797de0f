/**
 * Spends its time entering and leaving frames of every kind. Each call names its callee on its own line, and no
 * line names two, so that the source tells a possible stack from a wrong one.
 */
public class Busy implements Runnable {
    interface Step {
        int advance(int value);
    }

    abstract static class Base implements Step {
        abstract int scale(int value);

        @Override
        public int advance(int value) {
            return scale(value) + 1;
        }
    }

    static class Doubler extends Base {
        @Override
        int scale(int value) {
            return leaf(value) * 2;
        }
    }

    static class Halver extends Base {
        @Override
        int scale(int value) {
            return value / 2;
        }
    }

    static class Negater extends Base {
        @Override
        int scale(int value) {
            return -outOfLine(value);
        }
    }

    static final Step[] STEPS = {new Doubler(), new Halver(), new Negater()};
    static final Busy CALLBACK = new Busy();
    static final RuntimeException FAILURE = new RuntimeException();
    static final int[] SOURCE = new int[24];
    static volatile long sink;
    static Object kept;

    static int leaf(int value) {
        return value ^ 5;
    }

    static int outOfLine(int value) {
        return leaf(value) + 3;
    }

    static long interpretedSum(long a, int b, double c, long d, int e, long f, int g, long h, int i) {
        return outOfLineSum(a, b, c, d, e, f, g, h, i);
    }

    static long outOfLineSum(long a, int b, double c, long d, int e, long f, int g, long h, int i) {
        return a + b + (long) c + d + e + f + g + h + i;
    }

    static int outOfLineRecursion(int depth) {
        return depth == 0 ? 0 : outOfLineRecursion(depth - 1) + 1;
    }

    static synchronized void outOfLineCopy(int turn) {
        int[] copy = new int[SOURCE.length];
        System.arraycopy(SOURCE, 0, copy, 0, 8 + (turn & 15));
        kept = copy;
    }

    static int outOfLineChoice(int turn) {
        switch (turn & 7) {
            case 0: return (int) (100 * Math.sin(turn & 63));
            case 1: return (int) System.nanoTime();
            case 2: return kept instanceof Runnable ? 1 : 2;
            case 3: return Natives.twice(turn);
            default: return turn;
        }
    }

    static void outOfLineThrow() {
        throw FAILURE;
    }

    @Override
    public void run() {
        sink += outOfLine(1);
    }

    static void round(int turn) {
        sink += STEPS[turn % STEPS.length].advance(turn);
        sink += outOfLineRecursion(turn & 3);
        sink += outOfLineChoice(turn);
        outOfLineCopy(turn);
        if (turn % 8 == 0) {
            sink += interpretedSum(1, 2, 3, 4, 5, 6, 7, 8, turn);
        }
        if (turn % 64 == 0) {
            Natives.callBack(CALLBACK);
        }
        if (turn % 128 == 0) {
            try {
                outOfLineThrow();
            } catch (RuntimeException expected) {
                sink++;
            }
        }
    }

    public static void main(String[] arguments) {
        int warmUp = Integer.parseInt(arguments[0]);
        for (long turn = 0; ; turn++) {
            if (turn == warmUp) {
                System.out.println("ready " + Natives.threadId());
            }
            round((int) turn & Integer.MAX_VALUE);
        }
    }
}
