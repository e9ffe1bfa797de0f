/** Never gets to its body. The compiler copies it into its caller's class. */
inline fun retrying(body: () -> Unit) {
    announceOnceAsleep(Thread.currentThread())
    Thread.sleep(Long.MAX_VALUE)
    body()
}

fun announceOnceAsleep(thread: Thread) = Thread {
    while (thread.state != Thread.State.TIMED_WAITING) Thread.yield()
    println("ready")
}.start()
