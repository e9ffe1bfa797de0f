// For each line of input, one more async method waits, and is then moved into a gap of the oldest generation.
using System;
using System.Threading.Tasks;

namespace Promoting
{
    static class Program
    {
        static readonly TaskCompletionSource Never = new TaskCompletionSource();
        static readonly object[] Kept = new object[2000];

        static async Task Rest() => await Never.Task;

        static void Collect(int generation, bool compacting) =>
            GC.Collect(generation, GCCollectionMode.Forced, blocking: true, compacting);

        static void Main()
        {
            _ = Rest();
            for (int i = 0; i < Kept.Length; i++) Kept[i] = new byte[8000];
            for (int i = 0; i < 2; i++) Collect(2, compacting: true);
            for (int i = 0; i < Kept.Length; i += 2) Kept[i] = null;
            Collect(2, compacting: false);
            Console.WriteLine("ready");
            for (int count = 2; Console.ReadLine() != null; count++)
            {
                _ = Rest();
                for (int i = 0; i < 2 + count; i++) Collect(1, compacting: true);
                Console.WriteLine($"waiting {count}.");
            }
        }
    }
}
