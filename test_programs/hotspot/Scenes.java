import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.stream.IntStream;

/** One thread for each kind of stack. With -Xbatch, the counts below decide which compiler has run. */
public class Scenes {
    static final int ENOUGH_FOR_C1 = 600;
    static final int ENOUGH_FOR_C2 = 20_000;
    static final Object LOCK = new Object();
    static int count;

    static class Initialised {
        static {
            Natives.block(true);
        }

        static void touch() {}
    }

    static class Shape {
        void draw(boolean last) {
            Natives.block(last);
        }
    }

    static class Circle extends Shape {
        @Override
        void draw(boolean last) {}
    }

    static void callbacks(int depth) {
        if (depth == 0) {
            Natives.block(true);
        }
        Natives.callBack(() -> callbacks(depth - 1));
    }

    public static void größe𝑥() {
        Natives.block(true);
    }

    static void innermost(boolean last) {
        count++;
        Natives.block(last);
    }

    static void middle(boolean last) {
        innermost(last);
        count++;
    }

    static void byC1(boolean last) {
        middle(last);
    }

    static void byC2(boolean last) {
        count++;
        middle(last);
    }

    static void throughCallback(Runnable action) {
        Natives.callBack(action);
    }

    static void drawing(Shape shape, boolean last) {
        shape.draw(last);
        count++;
    }

    static void locking(Object lock) {
        synchronized (lock) {
            count++;
        }
    }

    static void repeat(int times, java.util.function.Consumer<Boolean> action) {
        for (int left = times; left >= 0; left--) {
            action.accept(left == 0);
        }
    }

    public static void main(String[] arguments) throws Exception {
        Stage stage = new Stage();
        stage.block("callbacks", () -> callbacks(2));
        stage.block("initialiser", () -> Initialised.touch());
        stage.block("lambdas", () -> IntStream.range(0, 3).map(n -> n + 1).forEach(n -> Natives.block(n == 2)));
        stage.block("reflection", () -> Scenes.class.getMethod("größe𝑥").invoke(null));
        stage.block("handle", () -> {
            MethodHandles.lookup().findStatic(Scenes.class, "größe𝑥", MethodType.methodType(void.class)).invoke();
        });
        stage.block("c1", () -> repeat(ENOUGH_FOR_C1, Scenes::byC1));
        stage.block("c2", () -> repeat(ENOUGH_FOR_C2, Scenes::byC2));
        stage.block("compiled callback", () -> repeat(ENOUGH_FOR_C1, last -> throughCallback(() -> byC2(last))));
        Shape shape = new Shape();
        stage.block("deoptimised", () -> repeat(ENOUGH_FOR_C2, last -> drawing(shape, last)));
        // The compiled code counted on there being no subclass.
        Class.forName("Scenes$Circle");
        stage.reach(Thread.State.TIMED_WAITING, "sleeping", () -> Thread.sleep(Long.MAX_VALUE));
        synchronized (LOCK) {
            Object free = new Object();
            Object[] locks = {free, LOCK};
            stage.reach(Thread.State.BLOCKED, "contended", () -> {
                for (int turn = 0; ; turn++) {
                    locking(locks[turn / ENOUGH_FOR_C2]);
                }
            });
            stage.print();
            Natives.finish(arguments);
        }
    }
}
