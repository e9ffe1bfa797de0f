// Parks one thread in each kind of stack, each after printing the runtime's own trace of it.
using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Loader;
using System.Threading;
using System.Threading.Tasks;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Scenes;

class Box<T>
{
    public class Lid<U>
    {
        [MethodImpl(NoInlining)]
        public int Open<V>(T first, U second, V third) => Native.park(Oracle.Trace("generics")) + 1;
    }

    [MethodImpl(NoInlining)]
    public static int Pack(T item) => new Lid<long>().Open(item, 2, new List<string>()) + 1;
}

class Größe
{
    [MethodImpl(NoInlining)]
    public static int 測定() => Native.park(Oracle.Trace("non-ascii")) + 1;
}

class SlowStart
{
    public static readonly int Value;

    static SlowStart() => Value = Native.park(Oracle.Trace("class constructor"));
}

static unsafe class Callbacks
{
    [UnmanagedCallersOnly]
    static int ByPointer(int depth) => Descend(depth - 1) + 1;

    static int ByDelegate(int depth) => Descend(depth - 1) + 1;

    [MethodImpl(NoInlining)]
    public static int Descend(int depth)
    {
        if (depth == 0)
            return Native.park(Oracle.Trace("callbacks")) + 1;
        if (depth % 2 == 0)
            return Native.call_back(&ByPointer, depth) + 1;
        return Native.call_back(ByDelegate, depth) + 1;
    }

    [UnmanagedCallersOnly]
    static int BeyondTables(int depth) => Native.park(Oracle.Trace("no tables")) + 1;

    [MethodImpl(NoInlining)]
    public static int CrossWithoutTables() => Native.without_tables(&BeyondTables, 1) + 1;
}

static class Handlers
{
    [MethodImpl(NoInlining)]
    static void Throw() => throw new InvalidOperationException("thrown on purpose");

    [MethodImpl(NoInlining)]
    static int Length(string text)
    {
        return text.Length;
    }

    [MethodImpl(NoInlining)]
    static int Stop(string scene) => Native.park(Oracle.Trace(scene)) + 1;

    public static void Catch()
    {
        try { Throw(); }
        catch (InvalidOperationException) { Stop("catch"); }
    }

    public static void Finally()
    {
        try
        {
            try { Throw(); }
            finally { Stop("finally"); }
        }
        catch (InvalidOperationException) { }
    }

    public static void Filter()
    {
        try { Throw(); }
        catch (Exception) when (Stop("filter") > 0) { }
    }

    public static void NullReference()
    {
        try { Length(null); }
        catch (Exception) when (Stop("null reference") > 0) { }
    }
}

static class Tiers
{
    [MethodImpl(NoInlining)]
    public static long Loop()
    {
        long sum = 0;
        for (var index = 0; ; index++)
        {
            sum += index;
            if (index == 200_000)
                return Native.park(Oracle.Trace("on-stack replacement")) + sum;
        }
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    public static int Optimised(int size)
    {
        Span<int> buffer = stackalloc int[size];
        buffer[1] = LargeFrame(size);
        return buffer[size - 1];
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static int LargeFrame(int index)
    {
        var page = new Page();
        page[index] = Native.park(Oracle.Trace("optimised"));
        return page[index + 1];
    }

    [InlineArray(200_000)]
    struct Page { int first; }
}

public static class Program
{
    static async Task<int> AwaitThenStop()
    {
        await Task.Delay(20);
        return Native.park(Oracle.Trace("async"));
    }

    static IEnumerable<int> Numbers()
    {
        yield return 1;
        yield return Native.park(Oracle.Trace("iterator"));
    }

    static void Sort()
    {
        var scene = "framework";
        var words = new List<string> { "pear", "fig", "plum" };
        words.Sort((left, right) => Native.park(Oracle.Trace(scene)));
    }

    [MethodImpl(NoInlining)]
    public static int Stop(string scene) => Native.park(Oracle.Trace(scene)) + 1;

    static void Emit()
    {
        var method = new DynamicMethod("Emitted", typeof(int), [typeof(string)], typeof(Program));
        var code = method.GetILGenerator();
        code.Emit(OpCodes.Ldarg_0);
        code.Emit(OpCodes.Call, typeof(Program).GetMethod(nameof(Stop)));
        code.Emit(OpCodes.Ldc_I4_1);
        code.Emit(OpCodes.Add);
        code.Emit(OpCodes.Ret);
        method.CreateDelegate<Func<string, int>>()("dynamic method");
    }

    static void Multicast()
    {
        Action both = () => { };
        both += () => Stop("multicast");
        both();
    }

    static void LoadFromBytes()
    {
        var image = File.OpenRead(Environment.GetEnvironmentVariable("PLUGIN"));
        var plugin = new AssemblyLoadContext("plugin", isCollectible: true).LoadFromStream(image);
        var run = plugin.GetType("Plugins.Plugin").GetMethod("Run");
        run.Invoke(null, [(Func<int>)(() => Stop("loaded from bytes"))]);
    }

    static void LoadWithSymbols()
    {
        var path = Environment.GetEnvironmentVariable("PLUGIN_WITH_PDB");
        var plugin = System.Reflection.Assembly.Load(File.ReadAllBytes(path), File.ReadAllBytes(Path.ChangeExtension(path, "pdb")));
        var run = plugin.GetType("Plugins.Plugin").GetMethod("Run").CreateDelegate<Func<Func<int>, int>>();
        run(() => Stop("loaded with symbols"));
    }

    public class Proxy : System.Reflection.DispatchProxy
    {
        protected override object Invoke(System.Reflection.MethodInfo method, object[] arguments) => Stop("emitted assembly");
    }

    static void Barrier()
    {
        try { Store(null, new object()); }
        catch (Exception) when (Stop("write barrier") > 0) { }
    }

    [MethodImpl(NoInlining)]
    static void Store(StrongBox<object> nowhere, object item) => nowhere.Value = item;

    static int Main(string[] args)
    {
        Oracle.Stage("callbacks", () => Callbacks.Descend(4));
        Oracle.Stage("no tables", () => Callbacks.CrossWithoutTables());
        Oracle.Stage("catch", Handlers.Catch);
        Oracle.Stage("finally", Handlers.Finally);
        Oracle.Stage("filter", Handlers.Filter);
        Oracle.Stage("null reference", Handlers.NullReference);
        Oracle.Stage("generics", () => Box<string>.Pack("item"));
        Oracle.Stage("non-ascii", () => Größe.測定());
        Oracle.Stage("cctor", () => GC.KeepAlive(SlowStart.Value));
        Oracle.Stage("osr", () => Tiers.Loop());
        Oracle.Stage("optimised", () => Tiers.Optimised(40));
        Oracle.Stage("async", () => AwaitThenStop());
        Oracle.Stage("iterator", () => Numbers().Sum());
        Oracle.Stage("framework", Sort);
        Oracle.Stage("dynamic", Emit);
        Oracle.Stage("multicast", Multicast);
        Oracle.Stage("bytes", LoadFromBytes);
        Oracle.Stage("proxy", () => System.Reflection.DispatchProxy.Create<IComparable, Proxy>().CompareTo(null));
        Oracle.Stage("barrier", Barrier);
        Oracle.Stage("symbols", LoadWithSymbols);
        return Oracle.Finish(args) + 1;
    }
}
