// Throws in the way that its argument names, moves every object in the catch block, and waits at the end of that block.
// Whoever sets the cell whose address it prints can then step through the runtime's return from the block.
using System;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using static System.Runtime.CompilerServices.MethodImplOptions;

static unsafe class Resuming
{
    static readonly int* Go = (int*)NativeMemory.AllocZeroed(4);
    static object number = 1;
    static int sink;

    [MethodImpl(NoInlining)] static int Read(int* cell) => *cell;

    [MethodImpl(NoInlining)]
    static int Fail(string account, string how, int* nothing)
    {
        if (how == "null")
            sink = *nothing; // null
        if (how == "leaf")
            sink = Read(nothing); // leaf
        if (how == "native")
            GC.KeepAlive(new long[~sink]); // native
        if (how == "lock")
            System.Threading.Monitor.Exit(number); // lock
        if (how == "throw")
            throw new FormatException(); // throw
        return account.Length;
    }

    [MethodImpl(NoInlining)]
    static int Between(string account, string how) => Fail(account, how, null) + account.Length;

    [MethodImpl(NoInlining)]
    static void Litter()
    {
        for (var count = 0; count < 3000; count++)
            sink = new string('b', 5).Length;
    }

    static void Main(string[] args)
    {
        Litter();
        try { Between(new string('a', 5), args[0]); }
        catch (Exception)
        {
            GC.Collect(2, GCCollectionMode.Aggressive, blocking: true, compacting: true);
            Litter();
            Console.WriteLine($"go at {(long)Go}\nready");
            while (System.Threading.Volatile.Read(ref *Go) == 0) { }
        }
        for (; ; sink++) { }
    }
}
