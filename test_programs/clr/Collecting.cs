// Three async methods that wait for ever, in a process that spends about half of its time in collections.
using System;
using System.Diagnostics;
using System.Threading;
using System.Threading.Tasks;

namespace Collecting
{
    static class Program
    {
        static readonly object[] Kept = new object[50_000];

        static async Task Rest(Task never) => await never;

        static void Main()
        {
            // What a stack refers to is marked first, so the methods stay marked while Kept is gone through.
            var never = new TaskCompletionSource();
            for (int i = 0; i < 3; i++) _ = Rest(never.Task);
            for (int i = 0; i < Kept.Length; i++) Kept[i] = new object();
            Console.WriteLine("ready");
            while (true)
            {
                var watch = Stopwatch.StartNew();
                GC.Collect(2, GCCollectionMode.Forced, blocking: true, compacting: true);
                Thread.Sleep(1 + (int)watch.ElapsedMilliseconds);
                GC.KeepAlive(never);
            }
        }
    }
}
