// Usage: Nested COUNT. So many async methods each await the next, and the last waits for good.
using System;
using System.Threading;
using System.Threading.Tasks;

static class Nested
{
    static readonly TaskCompletionSource never = new();

    static async Task Pass(Task inner) => await inner;

    static void Main(string[] arguments)
    {
        Task task = never.Task;
        for (int number = 0, count = int.Parse(arguments[0]); number < count; number++)
            task = Pass(task);
        Console.WriteLine("ready");
        Thread.Sleep(-1);
    }
}
