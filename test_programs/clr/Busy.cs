// Runs for ever through calls of many kinds. Each call names its callee on its own line, so any stack can be judged.
using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Busy;

interface IShape { int Area(int scale); }

class Square : IShape
{
    [MethodImpl(NoInlining)] public int Area(int scale) => Work.Leaf(scale) + 1;
}

class Circle : IShape
{
    [MethodImpl(NoInlining)] public int Area(int scale) => scale * 3;
}

struct Dot : IShape
{
    [MethodImpl(NoInlining)] public int Area(int scale) => scale;
}

class Node { public object Next; }

static unsafe class Work
{
    static readonly IShape[] Shapes = [new Square(), new Circle(), new Dot()];
    static readonly Func<int, int> Leaf_ = Leaf;
    static readonly Node Kept = new();

    [MethodImpl(NoInlining)] public static int Leaf(int value) => value * 7 + 1;

    [MethodImpl(NoInlining)]
    static int Interfaces(int round)
    {
        var sum = 0;
        foreach (var shape in Shapes)
            sum += shape.Area(round);
        return sum;
    }

    [MethodImpl(NoInlining)]
    static int Delegated(Func<int, int> Leaf, int round) => Leaf(round) + 1;

    [MethodImpl(NoInlining)]
    static int Allocate(int round)
    {
        Kept.Next = new Node { Next = new int[round & 63] };
        return 1;
    }

    // On one line, since the JIT records no statement boundaries while the buffer is on the IL stack.
    [MethodImpl(NoInlining)]
    static int OnStack(int round) { var buffer = stackalloc int[1 + (round & 15)]; Leaf(round); return buffer[round & 15]; }

    [MethodImpl(NoInlining)]
    static int Shared<T>(T item) => new List<T> { item }.Count;

    [MethodImpl(NoInlining)]
    static int Library(int round) => round.ToString().PadLeft(12).GetHashCode() & 1;

    [UnmanagedCallersOnly]
    static int function(int depth) => Leaf(depth) + 1;

    [MethodImpl(NoInlining)]
    static int ThroughC(int round) => Native.call_back(&function, round) + 1;

    [MethodImpl(NoInlining)]
    static int Recursive(int depth) => depth == 0 ? 0 : Recursive(depth - 1) * 3 + 1;

    [MethodImpl(NoInlining)]
    static int Throw() => throw new InvalidOperationException();

    [MethodImpl(NoInlining)]
    static int Guarded(int round)
    {
        try
        {
            return round % 2000 == 0 ? Throw() : Leaf(round);
        }
        catch (InvalidOperationException)
        {
            return Leaf(round);
        }
        finally
        {
            Leaf(round);
        }
    }

    [MethodImpl(NoInlining)]
    public static int Round(int round)
    {
        Interfaces(round);
        Delegated(Leaf_, round);
        Allocate(round);
        OnStack(round);
        Shared("text");
        Library(round);
        ThroughC(round);
        Recursive(3);
        Guarded(round);
        return round;
    }
}

static class Program
{
    // With an argument, another thread keeps starting collections.
    static void Main(string[] args)
    {
        if (args.Length > 0)
            new Thread(() => { for (; ; Thread.Sleep(1)) GC.Collect(); }) { IsBackground = true }.Start();
        Console.WriteLine("ready");
        for (var round = 1; ; round++)
            Work.Round(round);
    }
}
