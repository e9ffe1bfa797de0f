// Parks threads in an exception's filter or catch block, above optimised code that has faulted at a known place.
// In the scene "NAME X", the method NAME reads through a null pointer called X, on the line that ends in "// X".
using System;
using System.Runtime.CompilerServices;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Faults;

struct Price { public long Cents, Tax, Total; }

static unsafe class Program
{
    static int sink;

    static int Limit => sink;

    [MethodImpl(NoInlining)] static int Other(int value) => value + 1;

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static int Separate(int* a, int* b, int* c)
    {
        a[1] = 1; // a
        b[1] = 2; // b
        c[1] = 3; // c
        return 0;
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static int Chained(int* a, int* b, int* c)
    {
        var first = *a + 1; // a
        var second = first * *b; // b
        var third = second + *c; // c
        return third;
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static int Substituted(int* a, int* b, int* c)
    {
        var first = *a; // a
        b[1] = first; // b
        Other(0);
        c[1] = Limit; // c
        return Other(1) + 1;
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static int Hoisted(int* a, int* b, int* c)
    {
        var sum = *a; // a
        for (var turn = 0; turn < 100; turn++)
        {
            sum += *b * turn; // b
        }
        return sum + *c; // c
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static int Shared(int* a, int* b, int* c)
    {
        var target = a == null ? a : b;
        if (a == null)
        {
            Other(1);
            target[1] = 7; // a
        }
        else
        {
            Other(2);
            Other(3);
            target[1] = 7; // b
        }
        return *c; // c
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static int Throw(string account, int count) => count > 0 ? throw new FormatException() : account.Length;

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static int Between(string account, int count) => Throw(account, count) + account.Length + count;

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static long Changed(Price price)
    {
        price.Cents += 100;
        Native.park(Oracle.Trace("changed") * (int)price.Cents);
        return price.Cents + price.Tax;
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static long Unchanged(Price price) => Native.park(Oracle.Trace("unchanged")) + price.Cents + price.Tax;

    [MethodImpl(NoInlining)]
    static long Unoptimised(Price price)
    {
        price.Cents += 100;
        return Native.park(Oracle.Trace("unoptimised")) + price.Cents;
    }

    [MethodImpl(NoInlining)] static int Park(string scene) => Native.park(Oracle.Trace(scene)) + 1;

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static double Reassigned(int doubled, double halved, long raised, int kept)
    {
        doubled *= 2;
        halved /= 2;
        raised += 5;
        return Park("reassigned") + doubled + raised + kept + halved;
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static int Merged(string scene, int branch)
    {
        if (branch == 1)
        {
            Other(1);
            Park(scene);
        }
        else
        {
            sink = 2;
            Park(scene);
        }
        return sink;
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static void OneCheck(int[] cells, int index)
    {
        Other(0);
        cells[index] = 1; // index
    }

    [MethodImpl(NoInlining)]
    static void TwoChecks(int[] cells, int index)
    {
        Other(0);
        cells[0] = 1;
        cells[index] = 2; // index
    }

    [MethodImpl(NoInlining)]
    static void Leaving()
    {
        Other(0);
        try { Other(1); }
        finally { Park("leaving"); } // finally
    }

    [MethodImpl(NoInlining)]
    static void Cleaning()
    {
        Litter();
        try { Between(new string('a', 5), 3); }
        finally
        {
            GC.Collect(2, GCCollectionMode.Aggressive, blocking: true, compacting: true);
            Litter();
        }
    }

    [MethodImpl(NoInlining)]
    static void Litter()
    {
        for (var count = 0; count < 3000; count++)
            sink += new string('b', 5).Length;
    }

    static void Stage(string name, delegate*<int*, int*, int*, int> method)
    {
        foreach (var bad in "abc")
            Oracle.Stage(name, () =>
            {
                var good = stackalloc int[2];
                try { method(bad == 'a' ? null : good, bad == 'b' ? null : good, bad == 'c' ? null : good); }
                catch (NullReferenceException) when (Native.park(Oracle.Trace($"{name} {bad}")) > 0) { }
            });
    }

    static int Main(string[] args)
    {
        Stage("Separate", &Separate);
        Stage("Chained", &Chained);
        Stage("Substituted", &Substituted);
        Stage("Hoisted", &Hoisted);
        Stage("Shared", &Shared);
        Oracle.Stage("filter", () =>
        {
            try { Between(new string('a', 5), 3); }
            catch (FormatException) when (Native.park(Oracle.Trace("filter")) > 0) { }
        });
        Oracle.Stage("catch", () =>
        {
            try { Between(new string('a', 5), 3); }
            catch (FormatException) { Native.park(Oracle.Trace("catch")); }
        });
        var price = new Price { Cents = 1, Tax = 2, Total = 3 };
        Oracle.Stage("changed", () => Changed(price));
        Oracle.Stage("unchanged", () => Unchanged(price));
        Oracle.Stage("unoptimised", () => Unoptimised(price));
        Oracle.Stage("reassigned", () => Reassigned(3, 5, 10, 7));
        foreach (var branch in new[] { 1, 2 })
            Oracle.Stage("merged", () => Merged($"merged {branch}", branch));
        Oracle.Stage("leaving", Leaving);
        foreach (var method in new[] { OneCheck, TwoChecks })
            Oracle.Stage(method.Method.Name, () =>
            {
                try { method(new int[1], 4); }
                catch (IndexOutOfRangeException) when (Park(method.Method.Name) > 0) { }
            });
        GC.Collect(2, GCCollectionMode.Aggressive, blocking: true, compacting: true);
        if (args[0] == "unhandled")
            Between(new string('a', 5), 3);
        if (args[0] == "unhandled with finally")
            Cleaning();
        if (args[0] == "unhandled after catch")
            try { Between(new string('a', 5), 3); }
            catch (FormatException error) { throw new InvalidOperationException("again", error); }
        return Oracle.Finish(args) + 1;
    }
}
