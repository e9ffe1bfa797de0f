fun serve() {
    retrying { println("served") }
}

fun main() {
    serve()
}
