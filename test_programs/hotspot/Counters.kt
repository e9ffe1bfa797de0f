@JvmInline value class Port(val number: UShort)

class Tally(val total: UInt)

class Balance(val cents: Int)

class Counters {
    fun count(big: UInt, debt: Int, huge: ULong, tiny: UByte, small: UShort, note: String): UInt =
        listen(Port(small), Tally(big), Balance(debt), big)

    fun listen(port: Port, tally: Tally, balance: Balance, boxed: Any): UInt {
        val local = 4000000001u
        val few = 7u
        retrying { println("$port $local $few $tally $balance $boxed") }
        return local
    }

    companion object {
        @JvmStatic fun main(arguments: Array<String>) {
            Counters().count(4000000000u, -5, ULong.MAX_VALUE, 200u, 65000u, "all")
        }
    }
}
