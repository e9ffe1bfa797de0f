// Usage: Hoard COUNT. Keeps so many small objects, with a waiting async method after every 10,000 of them.
using System;
using System.Threading;
using System.Threading.Tasks;

record Item(Item Next, string Name, long Number);

static class Hoard
{
    static readonly SemaphoreSlim slots = new(0);
    static Item items;

    static async Task Reserve(Item item) => await slots.WaitAsync();

    static void Main(string[] arguments)
    {
        for (int number = 0, count = int.Parse(arguments[0]); number < count; number++)
        {
            items = new Item(items, "tea", number);
            if (number % 10_000 == 0) Reserve(items);
        }
        Console.WriteLine("ready");
        Thread.Sleep(-1);
    }
}
