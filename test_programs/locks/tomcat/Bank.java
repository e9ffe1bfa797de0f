import jakarta.servlet.http.*;
import java.util.concurrent.*;
import java.util.concurrent.locks.ReentrantLock;
import org.apache.catalina.startup.Tomcat;

/** A servlet whose two requests take a monitor and a lock in opposite orders. */
public class Bank extends HttpServlet {
    static class Ledger { }

    final Ledger ledger = new Ledger();
    final ReentrantLock audit = new ReentrantLock();
    final Phaser both = new Phaser(2);

    void post() {
        synchronized (ledger) {
            both.arriveAndAwaitAdvance();
            audit.lock(); // wants the audit
        }
    }

    void check() {
        audit.lock();
        both.arriveAndAwaitAdvance();
        synchronized (ledger) { audit.unlock(); } // wants the ledger
    }

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) {
        if (request.getRequestURI().equals("/post")) post(); else check();
    }

    public static void main(String[] arguments) throws Exception {
        Tomcat tomcat = new Tomcat();
        tomcat.setPort(0);
        tomcat.getConnector().setProperty("address", "127.0.0.1");
        Tomcat.addServlet(tomcat.addContext("", null), "bank", new Bank()).addMapping("/*");
        tomcat.start();
        System.out.println("ready " + tomcat.getConnector().getLocalPort());
        tomcat.getServer().await();
    }
}
