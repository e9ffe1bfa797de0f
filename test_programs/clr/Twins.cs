// What the methods of tests/support/dotnet_twins.py call. Each is written twice: one twin logs its variables
// wherever the other calls Stop or faults, so the log says what a debugger must see there.
using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading.Tasks;
using static System.Runtime.CompilerServices.MethodImplOptions;

struct Pair
{
    public int X, Y;
    public override string ToString() => $"{X},{Y}";
}

static unsafe partial class Twins
{
    static int sink, stops;
    static int[] numbers = { 3, 1, 4, 1, 5, 9, 2, 6 }, two = { 1, 2 };
    static string[] names = { "p", "q", "r", "t" };
    static Task done = Task.CompletedTask;
    static List<string> log = new();
    static List<Action> runs = new();
    // One for each line. Each leads to a 1, except that of the line which is to fault.
    const int Lines = 1 << 17;
    static int** pointers = (int**)NativeMemory.Alloc(Lines, 8);
    static int* one = (int*)NativeMemory.Alloc(4);

    [MethodImpl(NoInlining)] static int Same(int value) => value;
    static int Inlined(int value) => value * 2 + 1;
    static void Bump(ref int value) => value += 3;
    [MethodImpl(NoInlining)] static void Escape(ref int value) => value ^= 5;
    [MethodImpl(NoInlining)] static void MayThrow(int value) { if (value % 4 == 0) throw new ArgumentException(); }
    [MethodImpl(NoInlining)] static int Log(string line) { log.Add(line); return 1; }

    [MethodImpl(NoInlining)]
    static int Stop()
    {
        GC.Collect();
        Console.WriteLine($"stop {stops++}.");
        Console.ReadLine();
        return 1;
    }

    static void Add(Action logging, Action stopping)
    {
        var start = log.Count;
        logging();
        if (!faults)
        {
            runs.Add(stopping);
            return;
        }
        var firstVisits = log.Skip(start).DistinctBy(LineOf).ToList();
        log = log.Take(start).Concat(firstVisits).ToList();
        runs.AddRange(firstVisits.Select(visit => (Action)(() => Fault(stopping, LineOf(visit)))));
    }

    static int LineOf(string logged) => int.Parse(logged.Split('=', ' ')[1]);

    static void Fault(Action stopping, int line)
    {
        pointers[line] = null;
        try { stopping(); }
        catch (NullReferenceException) when (Stop() > 0) { }
        pointers[line] = one;
    }

    static void Main(string[] args)
    {
        *one = 1;
        for (var line = 0; line < Lines; line++)
            pointers[line] = one;
        AddAll();
        File.WriteAllLines(args[0], log);
        Console.WriteLine("ready");
        runs.ForEach(run => run());
    }
}
