// Takes every kind of fault that the runtime turns into an exception, then the fatal one that its argument names.
using System;
using System.Runtime.CompilerServices;
using System.Threading;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Survivor;

static unsafe class Program
{
    class Holder { public object Held; public Mixed Mixed; public Far Far; }
    struct Mixed { public object A, B, C, D, E; public long F; }
    [InlineArray(1000)] struct Far { long first; }

    [MethodImpl(NoInlining)] static T Opaque<T>(T value) => value;
    [MethodImpl(NoInlining)] static int Read(long address) => *(int*)address;
    [MethodImpl(NoInlining)] static int Compare(IComparable item) => item.CompareTo(null);
    [MethodImpl(NoInlining)] static int Recurse(int depth) => Recurse(depth + 1) + 1;

    static readonly Action[] Survived =
    [
        () => Read(0),
        () => Read(4092),
        () => Opaque<Holder>(null).Held = new object(),
        () => { ref var mixed = ref Unsafe.NullRef<Mixed>(); mixed = Opaque(new Mixed()); },
        () => { ref var held = ref Unsafe.NullRef<object>(); held = new object(); },
        () => Opaque(Opaque<Holder>(null).Far[999]),
        () => Compare(null),
        () => { Compare(1); Compare(null); },
        () => { for (var round = 0; round < 300; round++) Compare(round % 2 == 0 ? "text" : 1.5); Compare(null); },
        () => Opaque<Action>(null)(),
        () => Opaque<object>(null).GetType(),
        () => Opaque<object>(null).GetHashCode(),
        () => Unsafe.InitBlock(null, 1, Opaque(5000u)),
        () => { var bytes = stackalloc byte[5000]; Unsafe.CopyBlock(bytes, null, Opaque(5000u)); },
        () => Interlocked.Increment(ref Unsafe.NullRef<int>()),
        () => Interlocked.Exchange(ref Unsafe.NullRef<object>(), "text"),
        () => Opaque(1 / Opaque(0)),
        () => Opaque(1L % Opaque(0L)),
        () => Opaque(Opaque(int.MinValue) / Opaque(-1)),
    ];

    static int Main(string[] args)
    {
        var caught = 0;
        foreach (var fault in Survived)
        {
            try { fault(); }
            catch (Exception) { caught++; }
        }
        Oracle.Print($"caught {caught} of {Survived.Length}\n");
        switch (args[0])
        {
            case "past the first page": return Read(4096) + 1;
            case "non-canonical address": try { Read(0x4141414141414141); } catch (Exception) { } break;
            case "overflow": return Recurse(0) + 1;
            case "null function": return Opaque((nint)0) is var target ? ((delegate*<int>)target)() + 1 : 0;
        }
        return Native.crash(0) + 1;
    }
}
