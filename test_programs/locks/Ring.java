/** The Java part of Ring.cs. */
public class Ring {
    static native void meet();
    static native void restock();

    static void post() {
        new Thread(() -> { synchronized (Ring.class) { meet(); restock(); } }, "holds Java").start();
    }

    static synchronized void audit() { throw new IllegalStateException(); } // wants the class
}
