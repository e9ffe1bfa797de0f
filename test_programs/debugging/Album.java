import java.util.Arrays;
import java.util.concurrent.locks.LockSupport;

/** Java and C in turn, with known values, for using a debugger's own commands on managed frames. */
public class Album {
    static native int visit(int pages);

    static native int crash(int rows);

    static native void count(int times);

    record Page(int number, String title) {}

    static int décode(String path, int rows) {
        int[] widths = {3, 4, 5};
        Page page = new Page(rows / 100, "größe");
        int result = crash(rows);
        return result + Arrays.hashCode(widths) + page.number() + path.length();
    }

    static int turn(int page) {
        if (page > 1)
            return turn(page - 1) + page;
        return décode("cat.png", 480) + page;
    }

    static int missNulls(int times) {
        int caught = 0;
        for (int i = 0; i < times; i++) {
            try {
                caught += ((String) null).length();
            } catch (NullPointerException expected) {
                caught++;
            }
        }
        return caught;
    }

    public static void main(String[] arguments) {
        System.load(arguments[0]);
        System.out.println("caught " + missNulls(Integer.parseInt(arguments[1])));
        for (int i = Integer.getInteger("idlers", 0); i > 0; i--)
            new Thread(LockSupport::park).start();
        count(Integer.getInteger("counts", 3));
        visit(2);
    }
}
