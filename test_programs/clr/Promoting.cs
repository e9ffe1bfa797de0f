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
            for (int i = 0; i < Kept.Length; i += 50) Kept[i] = null;
            Collect(2, compacting: false);
            Console.WriteLine("ready");
            for (int count = 2; Console.ReadLine() != null; count++)
            {
                _ = Rest();
                // The collector promotes nothing unless much has survived.
                var ballast = new object[400];
                for (int i = 0; i < ballast.Length; i++) ballast[i] = new byte[50_000];
                for (int i = 0; i < 2; i++) Collect(1, compacting: true);
                GC.KeepAlive(ballast);
                Console.WriteLine($"waiting {count}.");
            }
        }
    }
}
