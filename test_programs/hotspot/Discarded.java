/** Blocks in frames that were compiled until a new class made the VM discard their code. */
public class Discarded {
    static class Base { int size() { return 1; } }

    static class Late extends Base { int size() { return 2; } }

    static Base base = new Base();
    static int sink;

    static void load(boolean last) throws Exception {
        if (last) {
            Class.forName("Discarded$Late");
        }
    }

    /** It runs only once, but is small enough to be inlined. */
    static void rare(int spent, boolean last) throws Exception {
        load(last);
        Natives.block(true);
    }

    static void hot(int spent, String gone, int kept, boolean last) throws Exception {
        sink = base.size() + spent + gone.length();
        if (last) {
            rare(spent, last);
        }
        sink = kept;
    }

    static void cold(int zero, String nothing) {
        Natives.block(true);
    }

    /** The tests end the scope of `lapsed` early, as optimisers of bytecode do. */
    static void optimised(int lapsed, int kept) {
        cold(0, null);
    }

    public static void main(String[] arguments) throws Exception {
        Stage stage = new Stage();
        stage.block("discarded", () -> {
            try {
                for (int left = 2000; ; left--) {
                    hot(5, "text", 0, left == 0);
                }
            } catch (Exception error) {
                throw new AssertionError(error);
            }
        });
        stage.block("cold", () -> optimised(6, 7));
        stage.print();
        Natives.finish(arguments);
    }
}
