// Three async methods that wait for ever, in a process that spends about half of its time in collections.
using System;
using System.Diagnostics;
using System.Threading;
using System.Threading.Tasks;

namespace Collecting
{
    static class Program
    {
        static readonly TaskCompletionSource Never = new TaskCompletionSource();
        static readonly object[] Kept = new object[50_000];

        static async Task Rest() => await Never.Task;

        static void Main()
        {
            for (int i = 0; i < 3; i++) _ = Rest();
            for (int i = 0; i < Kept.Length; i++) Kept[i] = new object();
            Console.WriteLine("ready");
            while (true)
            {
                var watch = Stopwatch.StartNew();
                GC.Collect(2, GCCollectionMode.Forced, blocking: true, compacting: true);
                Thread.Sleep(1 + (int)watch.ElapsedMilliseconds);
            }
        }
    }
}
