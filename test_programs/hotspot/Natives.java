/** The C functions of natives.c, and the VM's own account of a stack, which the tests compare with ours. */
final class Natives {
    static {
        System.loadLibrary("natives");
    }

    static native int threadId();

    /** Never returns if told to block. */
    static native void block(boolean really);

    /** Blocks with an exception pending. */
    static native void fail();

    static native void spin();

    static native int blockedCount();

    static native void callBack(Runnable action);

    static native int twice(int value);

    /** One of: store, null-call, smash, overflow. */
    static native void crash(String how);

    static void awaitBlocked(int count) throws InterruptedException {
        while (blockedCount() < count) {
            Thread.sleep(5);
        }
    }

    static void print(String label, int id, StackTraceElement[] trace) {
        StringBuilder text = new StringBuilder();
        for (StackTraceElement frame : trace) {
            text.append("frame\t").append(label).append('\t').append(id).append('\t');
            text.append(frame.getClassName()).append('.').append(frame.getMethodName()).append('\t');
            text.append(frame.getFileName()).append('\t').append(frame.getLineNumber()).append('\n');
        }
        byte[] bytes = text.toString().getBytes(java.nio.charset.StandardCharsets.UTF_8);
        System.out.write(bytes, 0, bytes.length);
        System.out.flush();
    }

    /** Prints the caller's stack, so call it on the line that crashes. */
    static String traced(String how) {
        StackTraceElement[] trace = new Throwable().getStackTrace();
        trace[0] = new StackTraceElement("Natives", "crash", "Natives.java", -2);
        print("crashed", threadId(), trace);
        return how;
    }

    /** ZGC moves objects only if that frees pages, so each collection is left some that are nearly empty. */
    static void collectSparseHeap() {
        Object[] survivors = new Object[16];
        for (int round = 0; round < 3; round++) {
            for (int index = 0; index < 16 << 10; index++) {
                survivors[index >> 10] = new byte[1024];
            }
            System.gc();
        }
    }

    /** Crashes if the arguments say so, and otherwise waits for a debugger. */
    static void finish(String[] arguments) {
        if (java.util.Arrays.asList(arguments).contains("crash")) {
            crash(traced("store"));
        }
        if (java.util.Arrays.asList(arguments).contains("collect")) {
            collectSparseHeap();
        }
        if (java.util.Arrays.asList(arguments).contains("keep-collecting")) {
            new Thread(() -> {
                while (true) {
                    collectSparseHeap();
                }
            }).start();
        }
        System.out.println("ready");
        if (java.util.Arrays.asList(arguments).contains("spin")) {
            spin();
        }
        block(true);
    }
}
