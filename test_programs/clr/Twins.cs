// What the methods of tests/support/dotnet_twins.py call. Each is written twice: one twin logs its variables
// wherever the other calls Stop, so the log says what a debugger must see at each stop.
using System;
using System.Collections.Generic;
using System.IO;
using System.Runtime.CompilerServices;
using System.Threading.Tasks;
using static System.Runtime.CompilerServices.MethodImplOptions;

struct Pair
{
    public int X, Y;
    public override string ToString() => $"{X},{Y}";
}

static partial class Twins
{
    static int sink, stops;
    static int[] numbers = { 3, 1, 4, 1, 5, 9, 2, 6 }, two = { 1, 2 };
    static string[] names = { "p", "q", "r", "t" };
    static Task done = Task.CompletedTask;
    static List<string> log = new();

    [MethodImpl(NoInlining)] static int Same(int value) => value;
    static int Inlined(int value) => value * 2 + 1;
    static void Bump(ref int value) => value += 3;
    [MethodImpl(NoInlining)] static void Escape(ref int value) => value ^= 5;
    [MethodImpl(NoInlining)] static void MayThrow(int value) { if (value % 4 == 0) throw new Exception(); }
    [MethodImpl(NoInlining)] static int Log(string line) { log.Add(line); return 1; }

    [MethodImpl(NoInlining)]
    static int Stop()
    {
        GC.Collect();
        Console.WriteLine($"stop {stops++}.");
        Console.ReadLine();
        return 1;
    }

    static void Main(string[] args)
    {
        RunLogging();
        File.WriteAllLines(args[0], log);
        Console.WriteLine("ready");
        RunStopping();
    }
}
