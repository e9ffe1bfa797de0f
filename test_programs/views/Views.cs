// Holds one of everything that has a view, moves it all with a collection, prints it, and waits.
using System;
using System.Buffers;
using System.Collections;
using System.Collections.Concurrent;
using System.Collections.Frozen;
using System.Collections.Generic;
using System.Collections.Immutable;
using System.Collections.ObjectModel;
using System.Linq;
using System.Numerics;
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
record struct Place(string Name, Point At);
class Till(int cash) { public int Cash() => cash; }
class Drawer<T> {
    struct Slot { public T Item; public int Turn; }
    Slot slot;
    public Drawer(T item) { slot.Item = item; slot.Turn = 3; }
}
struct Reading { public int Value; }
class Shelf<T> { public int Width = 1; }
class Rack : Shelf<string> { public new int Width = 2; }
static class Late { public static int Value = int.Parse("7"); static Late() { } }

static class Small { [ThreadStatic] public static long Turns; }
static class Untouched { [ThreadStatic] public static string Note; }
class Cache<T> {
    public static int Hits;
    public static T Last;
    public static List<T> Seen = new();
    [ThreadStatic] public static T Mine;
    public static class Inner<U> { public static U Held; }
    static Cache() { }
    public static void Put(T item, int hits) { Seen.Add(Mine = Last = item); Hits = hits; }
    public static void Run(Action action) { action(); }
}
class Names : Cache<string> { }
static class Only<T> { public static int Count; }

static class Config {
    public const int Most = 12;
    public const string Motto = "tea first";
    public static long Count = 1L << 40;
    public static Point Origin = new() { X = 3, Y = 4 };
    public static Dictionary<string, int> Limits = new() { ["tea"] = 3, ["jam"] = 0 };
    public static string Title { get; set; } = "shop";
    public static int[,] Grid = { { 1, 2, 3 }, { 4, 5, 6 } };
    public static Array Years = Array.CreateInstance(typeof(int), new[] { 2 }, new[] { 2020 });
    public static int[,,] Cube = { { { 1, 2 }, { 3, 4 } }, { { 5, 6 }, { 7, 8 } } };
    public static int? Some = 4, Nought = 0, None;
    public static Reading? Last = new Reading { Value = 6 }, Next;
    public static Rights? Granted = Rights.Read;
    public static Rack Rack = new();
    public static KeyValuePair<string, int> Pair = new("tea", 3);
    public static object Till = new Till(11), Nameless = new { Size = 2 };
    public static object Named = new Drawer<(Order, int)>((null, 5)), Counted = new Drawer<(int, int)>((4, 6));
    public static Place Home = new(new string('a', 2), Origin), Away = new("aa", default);
    public static Dictionary<Place, int> Rents = new() { [new("ab", Origin)] = 1, [new("aa", Origin)] = 2 };
    [ThreadStatic] public static int Mine;
    [ThreadStatic] public static string Note;
    [ThreadStatic] public static Point Spot;
    static Config() { Years.SetValue(9, 2021); }
}

class Views {
    static readonly Dictionary<string, object> all = new();
    static byte[] huge = new byte[10_000_000];
    static List<byte> many = new(huge), few = new(new byte[10]);
    static Dictionary<string, int> wide = new(), anyCase = new(StringComparer.OrdinalIgnoreCase);
    static Dictionary<object, int> boxed = new();
    static Dictionary<long, int> longs = new();
    static Dictionary<Guid, int> guids = new();
    static ConcurrentDictionary<string, int> shared = new();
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

        var ring = new ConcurrentQueue<string>();
        foreach (var word in words.Concat(words).Concat(words)) ring.Enqueue(word);
        for (int turn = 0; turn < 5; turn++) ring.TryDequeue(out _);
        var blocking = new BlockingCollection<int> { 1, 2 };
        all["concurrent others"] = new object[] {
            ring, new ConcurrentQueue<int>(), new ConcurrentStack<int>(numbers), new ConcurrentBag<int>(numbers), blocking,
        }.ToList();
        var table = new Hashtable(dictionary);
        table.Remove(words[1]);
        all["others"] = new List<object> {
            new SortedList<string, int>(dictionary), new ArraySegment<int>(numbers, 2, 3), new ArrayList(words), table,
            new ObservableCollection<int>(numbers), Array.AsReadOnly(words), numbers.ToList().AsReadOnly(),
            new ReadOnlyDictionary<string, int>(dictionary), dictionary.Keys, dictionary.Values,
        };
        var sortedList = new SortedList<string, int>(dictionary);
        var sorted = new SortedDictionary<string, int>(dictionary);
        var oldQueue = new Queue(numbers);
        oldQueue.Enqueue(oldQueue.Dequeue());
        all["sides"] = new List<object> {
            sortedList.Keys, sortedList.Values, sorted.Keys, sorted.Values, dictionary.AsReadOnly().Keys, dictionary.AsReadOnly().Values,
        };
        all["not generic"] = new List<object> {
            oldQueue, Queue.Synchronized(oldQueue), new Stack(words), Stack.Synchronized(new Stack(words)), new SortedList(sorted),
            SortedList.Synchronized(new SortedList(sorted)), Hashtable.Synchronized(table), ArrayList.Adapter(words),
            ArrayList.ReadOnly(new ArrayList(words)), ArrayList.FixedSize(new ArrayList(words)),
            ArrayList.Synchronized(new ArrayList(words)), new System.Collections.Specialized.StringCollection { "tea" },
        };
        all["expressions"] = new List<IEnumerable<int>> {
            (IEnumerable<int>)[1], (IEnumerable<int>)[1, 2], (IEnumerable<int>)[.. numbers.Where(n => n < 0)],
        };
        all["builders"] = new List<object> {
            numbers.ToImmutableArray().ToBuilder(), words.ToImmutableList().ToBuilder(), numbers.ToImmutableSortedSet().ToBuilder(),
            words.ToImmutableHashSet().ToBuilder(), dictionary.ToImmutableDictionary().ToBuilder(),
            dictionary.ToImmutableSortedDictionary().ToBuilder(),
        };
        all["types"] = new List<Type> { typeof(int), typeof(List<Order>), typeof(string[]), typeof(Point).MakePointerType() };
        if (Environment.Version.Major >= 9) {
            var ordered = (IDictionary)Make("System.Collections.Generic.OrderedDictionary`2[System.String,System.Int32]", dictionary);
            ordered.Remove(words[2]);
            all["of .NET 9"] = new List<object> {
                ordered, ordered.Keys, ordered.Values, Make("System.Collections.ObjectModel.ReadOnlySet`1[System.Int32]", set),
            };
        }
        all["priorities"] = new PriorityQueue<string, int>(new[] { ("b", 2), ("a", 1), ("c", 3) });
        // These have one hash.
        var colliding = new[] { 0L, 1L << 32 | 1, 2L << 32 | 2, 7L };
        all["immutable"] = new List<object> {
            numbers.ToImmutableArray(), words.ToImmutableList(), ImmutableList<int>.Empty, numbers.ToImmutableSortedSet(),
            words.ToImmutableHashSet(), colliding.ToImmutableHashSet(), dictionary.ToImmutableDictionary(),
            colliding.ToImmutableDictionary(n => n), dictionary.ToImmutableSortedDictionary(), ImmutableStack.Create(1, 2, 3),
            ImmutableQueue.Create(1, 2).Enqueue(3).Enqueue(4), ImmutableQueue<int>.Empty,
        };
        foreach (int count in new[] { 0, 3, 40 }) {
            all["frozen " + count] = new List<object> {
                words[..count].ToFrozenSet(), numbers[..count].ToFrozenSet(), words[..count].ToFrozenDictionary(word => word),
                numbers[..count].ToFrozenDictionary(n => n, n => -n), Enumerable.Range(0, count).ToFrozenDictionary(n => n, n => -n),
            };
        }
        all["more numbers"] = new List<object> { new BigInteger(-5), -BigInteger.Pow(7, 60), Int128.MinValue, UInt128.MaxValue };
        all["more times"] = new List<object> {
            new DateTimeOffset(2024, 3, 1, 0, 5, 9, TimeSpan.FromMinutes(-210)), DateTimeOffset.UtcNow,
            new DateOnly(2024, 2, 29), new TimeOnly(13, 5, 9, 70),
        };
    }

    static object Make(string type, object from) => Activator.CreateInstance(Type.GetType(type + ", System.Collections", true), from);

    static string Text(object value) => value switch {
        null => "null",
        string or StringBuilder or ReadOnlyMemory<char> => $"\"{value}\"",
        Type type => $"typeof({type})",
        Rights rights => rights.ToString().Replace(", ", " | "),
        DateTime or DateTimeOffset or DateOnly or TimeOnly => ((IFormattable)value).ToString("o", null),
        PriorityQueue<string, int> queue => Text(queue.UnorderedItems),
        ValueTuple<string, int> pair => $"{pair.GetType()} {{Item1 = {Text(pair.Item1)}, Item2 = {pair.Item2}}}",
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
        Span<int> stacked = stackalloc int[] { 5, 6 };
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
        many[5] = few[5] = 55;
        for (int n = 0; n < 250_000; n++) {
            string key = "Key" + n;
            wide[key] = boxed[key] = anyCase[key] = shared[key] = longs[-n * 100_000L] = guids[new Guid(n, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10)] = n;
        }
        foreach (var key in new[] { "", "a", "ab", "abc", "abcd", "abcde", "größe 日本" }) wide[key] = boxed[key] = shared[key] = key.Length;
        var views = new Views();
        var ada = new Buyer { Name = "Ada" };
        ada.Friend = ada;
        views.orders.Add(new Order { Id = 7, Total = 2.5 });
        views.orders.Add(new Order { Id = 8, Paid = true, Buyer = ada });
        Cache<int>.Put(7, 1);
        Cache<string>.Put("tea", 2);
        Cache<int?>.Put(null, 9);
        Cache<Order>.Put(views.orders[1], 3);
        Cache<Point>.Put(Config.Origin, 4);
        Cache<List<int[]>>.Put(null, 5);
        Cache<int>.Inner<string>.Held = "held";
        Only<Buyer>.Count = 6;
        GC.KeepAlive(new object[] { new Names(), typeof(Untouched) });
        (Config.Mine, Config.Note, Config.Spot, Small.Turns) = (1, "main", Config.Origin, 11);
        var isSet = new System.Threading.ManualResetEventSlim();
        new System.Threading.Thread(() => Aside(isSet)).Start();
        isSet.Wait();
        Cache<int>.Run(() => views.Hold(views.orders[0], Config.Limits));
    }

    static void Aside(System.Threading.ManualResetEventSlim isSet) {
        (Config.Mine, Config.Note, Small.Turns, Cache<string>.Mine) = (2, "aside", 22, "jam");
        isSet.Set();
        System.Threading.Thread.Sleep(-1);
    }
}
