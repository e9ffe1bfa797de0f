import java.net.URL;
import java.net.URLClassLoader;
import java.util.concurrent.*;
import java.util.concurrent.locks.*;

/**
 * Each argument, KIND:TARGET:HOW, is a thread, which is virtual if ":virtual" follows. It takes a lock of its
 * kind, and then wants that of the thread TARGET, with HOW as "timed" or "untimed". Any other HOW is a way to
 * want nothing.
 */
public class Planted {
    static Planted[] plan;
    static CountDownLatch taken;

    final int index;
    final String kind, how;
    final int target;
    final ReentrantLock lock = new ReentrantLock();
    final ReentrantReadWriteLock readWrite = new ReentrantReadWriteLock();
    final int[] array = {};
    final ClassLoader loader = new URLClassLoader(
        new URL[] {Planted.class.getProtectionDomain().getCodeSource().getLocation()}, null);
    Thread thread;

    static native void take(String kind, int index);
    static native void want(String kind, int index, boolean timed);
    synchronized native void inNativeMethod(Object other, Runnable next);
    native void enter();

    /** Each loader has its own copy, whose initialiser runs a task of the thread that comes first. */
    public static class Gate {
        static { ((Runnable) System.getProperties().get(Thread.currentThread().getName())).run(); }
    }

    Planted(int index, String[] words) {
        this.index = index;
        kind = words[0];
        target = Integer.parseInt(words[1]);
        how = words[2];
    }

    synchronized void inMethod(Runnable next) { next.run(); }

    void inInlinedBlocks(Runnable next) {
        synchronized (array) {
            inMethod(next);
        }
    }

    void hold(Runnable next) throws Exception {
        switch (kind) {
            case "block": synchronized (this) { next.run(); } break;
            case "inflated": synchronized (this) { wait(1); inMethod(next); } break;
            case "method": inMethod(next); break;
            case "array": inInlinedBlocks(next); break;
            case "native": inNativeMethod(array, next); break;
            case "jni": enter(); next.run(); break;
            case "lock": lock.lock(); next.run(); break;
            case "write": readWrite.writeLock().lock(); next.run(); break;
            case "read": readWrite.readLock().lock(); next.run(); break;
            case "join": next.run(); break;
            case "init":
                System.getProperties().put(thread.getName(), next);
                Class.forName("Planted$Gate", true, loader);
                break;
            default: take(kind, index); next.run();
        }
    }

    void acquire(boolean timed, boolean asReader) throws Exception {
        switch (kind) {
            case "block": case "inflated": case "jni": synchronized (this) { fail(); } break;
            case "method": inMethod(Planted::fail); break;
            case "array": inInlinedBlocks(Planted::fail); break;
            case "native": inNativeMethod(array, Planted::fail); break;
            case "lock": lock(lock, timed); break;
            case "write": lock(asReader ? readWrite.readLock() : readWrite.writeLock(), timed); break;
            case "read": lock(readWrite.writeLock(), timed); break;
            case "join": thread.join(timed ? TimeUnit.DAYS.toMillis(1) : 0); break;
            case "init": Class.forName("Planted$Gate", true, loader); break;
            default: want(kind, index, timed);
        }
    }

    static void lock(Lock lock, boolean timed) throws Exception {
        if (timed) lock.tryLock(1, TimeUnit.DAYS); else lock.lock();
    }

    static void fail() {
        System.out.println("a lock was free");
        Runtime.getRuntime().halt(1);
    }

    void afterTaking() {
        try {
            Planted other = plan[target];
            if (kind.equals("block")) for (Planted each : plan) if (each.follows(this, "notified")) notify();
            if (kind.equals("lock")) condition.signal();
            // These give up the other thread's lock, so they must have it first.
            if (how.equals("gives-up") || how.equals("notified")) {
                synchronized (other) { other.mayStart.countDown(); taken.countDown(); other.wait(); }
            } else if (how.equals("signalled")) {
                other.lock.lock();
                other.mayStart.countDown();
                taken.countDown();
                other.condition.await();
            } else {
                taken.countDown();
                taken.await();
            }
            if (how.equals("ends")) return;
            if (how.equals("idle")) { if (index % 2 == 0) new CountDownLatch(1).await(); else Thread.sleep(1 << 30); }
            other.acquire(how.equals("timed"), index % 2 == 1);
        } catch (Exception error) {
            error.printStackTrace();
        }
        fail();
    }

    final Condition condition = lock.newCondition();
    final CountDownLatch mayStart = new CountDownLatch(1);

    boolean follows(Planted other, String... ways) {
        return target == other.index && java.util.Arrays.asList(ways).contains(how);
    }

    void run() {
        try {
            for (Planted each : plan) if (each.follows(this, "gives-up", "notified", "signalled")) mayStart.await();
            hold(this::afterTaking);
        } catch (Exception error) {
            throw new IllegalStateException(error);
        }
    }

    static Thread virtual(Runnable task) throws Exception {
        Object builder = Thread.class.getMethod("ofVirtual").invoke(null);
        return (Thread) Class.forName("java.lang.Thread$Builder").getMethod("unstarted", Runnable.class).invoke(builder, task);
    }

    public static void main(String[] arguments) throws Exception {
        System.loadLibrary("plantedjni");
        plan = new Planted[arguments.length];
        taken = new CountDownLatch(plan.length);
        for (int index = 0; index < plan.length; index++) {
            Planted step = plan[index] = new Planted(index, arguments[index].split(":"));
            step.thread = arguments[index].endsWith(":virtual") ? virtual(step::run) : new Thread(step::run);
            step.thread.setName("planted thread number " + index);
        }
        for (Planted step : plan) step.thread.start();
        taken.await();
        System.out.println("ready");
        System.in.read();
    }
}
