// Parks threads in methods whose arguments and locals are known.
using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading.Tasks;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Values;

enum Colour : byte { Red, Green = 200 }

struct Point
{
    public int X, Y;

    [MethodImpl(NoInlining)]
    public int Method() => Native.park(Oracle.Trace("struct method")) + X;
}

struct Label { public long Weight; public string Text; public double Scale; }

class Animal { protected int legs = 4; public static int Count; }

class Cat(string name) : Animal
{
    public string Name { get; } = name;
    public Colour Coat = Colour.Green;
    public Point Home = new() { X = 1, Y = 2 };
    public Cat Friend;

    [MethodImpl(NoInlining)]
    public int Objects(object boxed, object nothing, int[] numbers, string[] words, int[,] grid, List<int> list) =>
        Native.park(Oracle.Trace("objects")) + 1;
}

class Box<T>
{
    [MethodImpl(NoInlining)]
    public static int Pair<U>(T first, U second, int count) => Native.park(Oracle.Trace("generics")) + typeof(U).Name.Length;
}

static class Later
{
    public static async Task Hoisting(string label)
    {
        var captured = 1;
        Action bump = () => captured++;
        foreach (var gone in new[] { 1 })
            await Task.CompletedTask;
        for (var round = 7L; round < 8; round++)
        {
            bump();
            Native.park(Oracle.Trace("hoisted"));
            await Task.CompletedTask;
        }
        GC.KeepAlive(label);
    }
}

static unsafe class Program
{
    [MethodImpl(NoInlining)]
    static int Integers(sbyte a, byte b, short c, ushort d, int e, uint f, long g, ulong h) =>
        Native.park(Oracle.Trace("integers")) + 1;

    [MethodImpl(NoInlining)]
    static int Others(bool flag, char letter, float single, double precise, string text, Colour colour, DayOfWeek day, int* pointer, int*[] pointers) =>
        Native.park(Oracle.Trace("others")) + 1;

    [MethodImpl(NoInlining)]
    static int Structs(Point small, Label large, ref int counter, int? some, int? none, KeyValuePair<string, long> pair) =>
        Native.park(Oracle.Trace("structs")) + 1;

    [MethodImpl(NoInlining)]
    static int Locals(int seed)
    {
        var total = seed * 2L;
        var caption = $"seed {seed}";
        for (var round = 0; round < 5; round++)
        {
            var half = round / 2.0;
            if (round == 3)
                Native.park(Oracle.Trace("locals"));
            total += (long)(half + half);
        }
        for (var unseen = 0; unseen < 5; unseen++)
            total += unseen;
        return (int)total + caption.Length;
    }

    // The collector moves these while the frames wait, so only true roots can still point to them.
    [MethodImpl(NoInlining | AggressiveOptimization)]
    static int Optimised(string kept, string dropped, int count)
    {
        var made = new string('m', count);
        var length = dropped.Length;
        return Interruptible(made + "!") + kept.Length + made.Length + length + count;
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static int Interruptible(string looped)
    {
        var sum = 0;
        for (var index = 0; index < looped.Length; index++)
            sum += looped[index] * index;
        return Many(looped + "?") + sum + looped.Length;
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static int Many(string stem)
    {
        string a = stem + "a", b = stem + "b", c = stem + "c", d = stem + "d", e = stem + "e", f = stem + "f", g = stem + "g";
        return Pinning(new byte[] { 7, 8 }) + a.Length + b.Length + c.Length + d.Length + e.Length + f.Length + g.Length;
    }

    [MethodImpl(NoInlining)]
    static int Pinning(byte[] bytes)
    {
        fixed (byte* first = bytes)
            return Native.park(Oracle.Trace("roots")) + *first;
    }

    static void Throwing()
    {
        try { throw new InvalidOperationException("outer \u001b[31m", new FormatException("inner")); }
        catch (InvalidOperationException) { Native.park(Oracle.Trace("exception")); }
    }

    static void Handled()
    {
        try { throw new FormatException("long gone"); }
        catch (FormatException) { }
        Native.park(Oracle.Trace("handled"));
    }

    static int Main(string[] args)
    {
        var counter = 41;
        Oracle.Stage("integers", () => Integers(-8, 250, -16000, 65000, -32, 4_000_000_000, long.MinValue, ulong.MaxValue));
        Oracle.Stage("others", () => Others(true, 'é', 0.1f, -2.5e100, "tab\there 測", Colour.Green, DayOfWeek.Friday, (int*)0x1230, new[] { (int*)0x40 }));
        Oracle.Stage("structs", () => Structs(
            new() { X = 3, Y = -4 }, new() { Weight = 5, Text = "big", Scale = 1.5 }, ref counter, 7, null, new("key", 9)));
        Oracle.Stage("struct method", () => new Point { X = 5, Y = 6 }.Method());
        Oracle.Stage("objects", () => new Cat("Tom") { Friend = new Cat("Kit") }.Objects(
            12L, null, [1, 2, 3], ["one", null], new[,] { { 1, 2 }, { 3, 4 } }, new List<int>(2) { 6 }));
        Oracle.Stage("generics", () => Box<string>.Pair("first", new[] { 1.5 }, 2));
        Oracle.Stage("locals", () => Locals(21));
        Oracle.Stage("hoisted", () => Later.Hoisting("batch").Wait());
        Oracle.Stage("roots", () => Optimised(new string('k', 4), new string('d', 5), 3));
        Oracle.Stage("exception", Throwing);
        Oracle.Stage("a thread with a name longer than the kernel keeps", Handled);
        GC.Collect(2, GCCollectionMode.Aggressive, blocking: true, compacting: true);
        return Oracle.Finish(args) + 1;
    }
}
