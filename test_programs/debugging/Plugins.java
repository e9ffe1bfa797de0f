import java.io.File;

/** Loads each library of a folder, and has the runtime take a signal of its own after each. */
public class Plugins {
    static int[] nothing;

    public static void main(String[] arguments) {
        int caught = 0;
        for (File library : new File(arguments[0]).listFiles()) {
            System.load(library.getPath());
            try {
                caught += nothing.length;
            } catch (NullPointerException expected) {
                caught++;
            }
        }
        System.out.println(caught);
    }
}
