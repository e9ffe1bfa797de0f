// Parks many threads at the bottom of deep stacks. Arguments: threads, frames, and perhaps "tick".
using System;
using System.Runtime.CompilerServices;
using System.Threading;

namespace Crowd;

class Worker(string label)
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    public int Descend(int depth) => depth <= 1 ? Native.park(0) : Visit(depth - 1, label) + 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    int Visit(int depth, string name) => depth <= 1 ? Native.park(0) : Weigh(depth - 1, name.Length * 0.5) + 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    int Weigh(int depth, double weight) => depth <= 1 ? Native.park(0) : Descend(depth - 1) + (int)weight;
}

static class Program
{
    static void Main(string[] args)
    {
        int threads = int.Parse(args[0]), frames = int.Parse(args[1]);
        for (var index = 0; index < threads; index++)
        {
            var worker = new Worker($"worker {index}");
            new Thread(() => worker.Descend(frames - 2), 256 << 10) { IsBackground = true }.Start();
        }
        while (Native.parked() < threads)
            Thread.Sleep(1);
        Console.WriteLine("ready");
        if (args[^1] == "tick")
            Tick();
        Native.park(0);
    }

    // Wakes each millisecond, and answers each line of input with its longest wait since the last answer.
    static void Tick()
    {
        using var asked = new SemaphoreSlim(0);
        new Thread(() =>
        {
            while (Console.ReadLine() != null)
                asked.Release();
        }) { IsBackground = true }.Start();
        for (var answers = 0; ; answers++)
        {
            var longest = TimeSpan.Zero;
            for (var clock = System.Diagnostics.Stopwatch.StartNew(); asked.CurrentCount == 0; clock.Restart())
            {
                Thread.Sleep(1);
                longest = clock.Elapsed > longest ? clock.Elapsed : longest;
            }
            asked.Wait();
            Console.WriteLine($"longest{answers} {(long)longest.TotalNanoseconds}");
        }
    }
}
