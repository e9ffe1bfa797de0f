using System;
using System.Runtime.InteropServices;

// Calls work.c, and catches a null reference in every callback. A negative round is the debugger's.
unsafe class Rounds
{
    [DllImport("work")] static extern int work(delegate* unmanaged<int, int> callback, int rounds);
    [DllImport("work")] static extern int inner(int round);

    static int Length(int[] values)
    {
        try { return values.Length; }
        catch (NullReferenceException) { return 1; }
    }

    [UnmanagedCallersOnly]
    static int Callback(int round)
    {
        int counter = Length(null);
        return round < 0 ? 7 : inner(round) + counter;
    }

    static int Main() => work(&Callback, 12) % 100;
}
