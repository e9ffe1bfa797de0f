import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.Pipe;

/** Raises the signals of ordinary Java, and then ends in the fault that its argument names. */
public class Hazards {
    static native void dropHandler();

    static native int overflow();

    static native int faultWhileBlocked();

    static int length(int[] values, boolean no, double zero) {
        return values.length;
    }

    static void ordinarySignals() throws Exception {
        Pipe broken = Pipe.open();
        broken.source().close();
        try {
            broken.sink().write(ByteBuffer.allocate(1));
        } catch (IOException expected) {
            System.out.println("outlived a broken pipe");
        }
        Pipe quiet = Pipe.open();
        Thread reader = new Thread(() -> {
            try {
                quiet.source().read(ByteBuffer.allocate(1));
            } catch (IOException expected) {
                System.out.println("woke a reader");
            }
        });
        reader.start();
        while (reader.getStackTrace().length == 0 || !reader.getStackTrace()[0].getMethodName().equals("read0"))
            Thread.sleep(1);
        quiet.source().close();
        reader.join();
    }

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]);
        ordinarySignals();
        if (arguments[1].equals("overflow"))
            overflow();
        if (arguments[1].equals("blocked"))
            faultWhileBlocked();
        dropHandler();
        length(null, false, 0.0);
    }
}
