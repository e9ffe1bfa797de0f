// Holds one of everything that has a view, moves it all with a collection, prints it, and waits.
using System;
using System.Buffers;
using System.Collections;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Text;

namespace Shop;

[InlineArray(4)] struct Four { int element; }
[Flags] enum Rights { None = 0, Read = 1, Write = 2, Delete = 8 }
struct Triple { public int A, B, C; }
[InlineArray(3)] struct Three<T> { T element; }
struct Point { public int X, Y; }
class Buyer { public string Name { get; set; } public Buyer Friend; }
class Order { public int Id; public bool Paid; public double Total; public Buyer Buyer; }
class Basket : List<string> { }
static class Late { public static int Value = int.Parse("7"); static Late() { } }

static class Config {
    public const int Most = 12;
    public const string Motto = "tea first";
    public static long Count = 1L << 40;
    public static Point Origin = new() { X = 3, Y = 4 };
    public static Dictionary<string, int> Limits = new() { ["tea"] = 3, ["jam"] = 0 };
    public static string Title { get; set; } = "shop";
    public static int[,] Grid = { { 1, 2, 3 }, { 4, 5, 6 } };
    public static Array Years = Array.CreateInstance(typeof(int), new[] { 2 }, new[] { 2020 });
    [ThreadStatic] public static int Mine;
    static Config() { Years.SetValue(9, 2021); }
}

class Views {
    static readonly Dictionary<string, object> all = new();
    static byte[] huge = new byte[10_000_000];
    static List<byte> many = new(huge);
    static Type late = typeof(Late);
    List<Order> orders = new();

    static void Fill() {
        var numbers = Enumerable.Range(0, 40).Select(n => n * 37 - 100).ToArray();
        var words = numbers.Select(n => "w" + n).ToArray();
        all["list"] = new List<int>(numbers);
        all["empty list"] = new List<string>();
        all["subclass"] = new Basket { "tea", null };
        all["linked"] = new LinkedList<string>(words);
        var dictionary = words.ToDictionary(word => word, word => word.Length);
        var set = new HashSet<int>(numbers);
        foreach (int index in new[] { 0, 7, 39 }) { dictionary.Remove(words[index]); set.Remove(numbers[index]); }
        all["dictionary"] = dictionary;
        all["empty dictionary"] = new Dictionary<int, int>();
        all["set"] = set;
        all["empty set"] = new HashSet<string>();
        var queue = new Queue<int>(numbers[..8]);
        for (int turn = 0; turn < 5; turn++) queue.Enqueue(queue.Dequeue());
        all["queue"] = queue;
        all["stack"] = new Stack<string>(words);
        all["concurrent"] = new ConcurrentDictionary<string, int>(dictionary);
        all["sorted"] = new SortedDictionary<int, string>(numbers.ToDictionary(n => -n, n => "n" + n));
        all["sorted set"] = new SortedSet<int>(numbers);
        all["memory"] = numbers.AsMemory(3, 4);
        all["empty memory"] = Memory<int>.Empty;
        all["text memory"] = "a cup of tea".AsMemory(2, 3);
        all["builder"] = new StringBuilder("größe ").Append('x', 30).Append(" 日本");
        all["decimal"] = -12.50m;
        all["large decimal"] = decimal.MaxValue;
        all["small decimal"] = 0.0000000001m;
        all["date"] = new DateTime(2024, 2, 29, 13, 5, 9, DateTimeKind.Utc).AddTicks(1234567);
        all["plain date"] = new DateTime(1, 1, 1);
        all["span of time"] = -new TimeSpan(3, 4, 5, 6, 70);
        all["short time"] = TimeSpan.FromSeconds(90);
        all["guid"] = Guid.NewGuid();
        all["flags"] = new List<Rights> { Rights.Read | Rights.Delete, Rights.None, (Rights)5 };
        all["nullable"] = new List<int?> { 4, null };
        all["nested"] = new Dictionary<int, List<decimal>> { [5] = new() { 1.5m } };
    }

    static string Text(object value) => value switch {
        null => "null",
        string or StringBuilder or ReadOnlyMemory<char> => $"\"{value}\"",
        Rights rights => rights.ToString().Replace(", ", " | "),
        DateTime date => date.ToString("o"),
        Memory<int> memory => Text(memory.ToArray()),
        IDictionary map => $"{{{string.Join(", ", map.Keys.Cast<object>().Select(key => $"{Text(key)}: {Text(map[key])}"))}}}",
        IEnumerable items => $"[{string.Join(", ", items.Cast<object>().Select(Text))}]",
        _ => value.ToString(),
    };

    void Hold(Order order, Dictionary<string, int> stock) {
        var bytes = new byte[] { 1, 2, 99 };
        Span<byte> span = bytes.AsSpan(0, 2), empty = bytes.AsSpan(2, 0);
        ReadOnlySpan<char> letters = "a cup of tea".AsSpan(2, 3);
        Four four = new();
        four[0] = 1;
        four[3] = 4;
        Span<Triple> triples = new[] { new Triple { C = 3 }, new Triple { C = 6 } };
        Span<string> words = new[] { "tea", "jam" };
        Three<byte> three = new();
        three[2] = 9;
        decimal price = 1.25m;
        decimal? discount = 0.5m;
        GC.Collect(2, GCCollectionMode.Forced, blocking: true, compacting: true);
        foreach (var (name, value) in all) Console.WriteLine($"view\t{name}\t{Text(value)}");
        Console.WriteLine("ready");
        System.Threading.Thread.Sleep(-1);
    }

    static void Main() {
        Console.OutputEncoding = new UTF8Encoding(false);
        Fill();
        many[5] = 55;
        var views = new Views();
        var ada = new Buyer { Name = "Ada" };
        ada.Friend = ada;
        views.orders.Add(new Order { Id = 7, Total = 2.5 });
        views.orders.Add(new Order { Id = 8, Paid = true, Buyer = ada });
        views.Hold(views.orders[0], Config.Limits);
    }
}
