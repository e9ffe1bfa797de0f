// Waits in an iterator that keeps `second` in the field that is named after `first`. In optimised code, the
// statements with an inlined call have no marks, so the last mark before the wait is in the scope of `first`.
using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;

static class Sharing
{
    static int sink;

    static int Inlined => sink;

    [MethodImpl(MethodImplOptions.NoInlining)] static int Same(int value) => value;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Wait()
    {
        Console.WriteLine("ready");
        return Console.Read();
    }

    static IEnumerable<int> Numbers()
    {
        var lasting = Same(5);
        {
            var first = Same(1);
            yield return 0;
            sink = first;
        }
        {
            var second = sink + Inlined + Same(20);
            sink = sink + Inlined + Wait();
            yield return 0;
            sink = second;
        }
        yield return lasting;
    }

    static void Main()
    {
        foreach (var number in Numbers()) { }
    }
}
