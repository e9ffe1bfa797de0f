/** Known values of every kind, held by an interpreted frame, a C1 frame and a C2 frame with an inlinee. */
public class Values {
    enum Colour { RED, GREEN }

    static class Named {
        String name = "origin";
    }

    static class Point extends Named {
        int x = 3;
        long y = -4;
        Point next;
    }

    static volatile long sink;
    static volatile Object held;

    int id = 7;

    void hold(boolean last, byte small, char letter, short medium, int number, long big, float single, double real,
            String text, String wide, int[] numbers, String[] words, Point point, Colour colour, Object nothing) {
        long doubled = big * 2;
        String chosen = words[1];
        synchronized (point) {
            inner(last, number + 1, chosen);
        }
        // Compilers keep only the values that are still needed.
        sink = small + letter + medium + number + big + doubled + id + (last ? 1 : 0) + (long) (single + real);
        held = text;
        held = wide;
        held = numbers;
        held = words;
        held = point;
        held = colour;
        held = nothing;
        held = chosen;
    }

    static void inner(boolean last, int unused, String word) {
        double constant = 0.25;
        int[] pair = {1, 2};
        Natives.block(last);
        sink = (long) constant + pair[0] + word.length();
    }

    static void repeat(int times) {
        Values values = new Values();
        Point point = new Point();
        int[] numbers = {10, 20, 30};
        String[] words = {"one", "two"};
        for (int left = times; left >= 0; left--) {
            values.hold(left == 0, (byte) -8, 'é', (short) -300, 123456, 1L << 40, 0.1f, -2.5, "tab\there", "π≈3",
                    numbers, words, point, Colour.GREEN, null);
        }
    }

    /** The compiled code gives up at the branch that it has never taken, and has not kept `spent`. */
    static void surprised(int spent, int kept, boolean last) {
        sink = spent;
        if (last) {
            Natives.block(true);
        }
        sink = kept;
    }

    public static void main(String[] arguments) throws InterruptedException {
        Stage stage = new Stage();
        stage.block("interpreted", () -> repeat(0));
        stage.block("c1", () -> repeat(600));
        stage.block("c2", () -> repeat(20_000));
        stage.block("deoptimised", () -> {
            for (int left = 20_000; ; left--) {
                surprised(5, 0, left == 0);
            }
        });
        stage.block("failed", Natives::fail);
        if (!java.util.Arrays.asList(arguments).contains("no-collection")) {
            System.gc();
        }
        stage.print();
        Natives.finish(arguments);
    }
}
