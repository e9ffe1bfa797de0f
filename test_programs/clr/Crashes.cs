// Dies in the way that its argument names.
using System;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Crashes;

static class Program
{
    [MethodImpl(NoInlining)]
    static int Recurse(int depth) => Recurse(depth + 1) + 1;

    [MethodImpl(NoInlining)]
    static int Overflow() => Recurse(Oracle.Trace("crash")) + 1;

    [InlineArray(5000)]
    struct Page { int first; }

    [MethodImpl(NoInlining)]
    static int RecurseWidely(int depth) { var page = new Page(); return RecurseWidely(page[depth]) + 1; }

    [MethodImpl(NoInlining)]
    static int OverflowInProbe() => RecurseWidely(Oracle.Trace("crash")) + 1;

    [MethodImpl(NoInlining)]
    static int CallNull() => Native.call_null(Oracle.Trace("crash")) + 1;

    [MethodImpl(NoInlining)]
    static int Smash() => Native.smash(Oracle.Trace("crash")) + 1;

    [MethodImpl(NoInlining)]
    static int Throw() => throw new TimeoutException($"nobody catches this {Oracle.Trace("crash")}");

    [MethodImpl(NoInlining)]
    static int Length(string text) => text.Length;

    [MethodImpl(NoInlining)]
    static void Store(object[] holder, Holder nowhere) => nowhere.Held = holder;

    class Holder { public object Held; }

    [MethodImpl(NoInlining)]
    static int SurviveFaults(int rounds)
    {
        var zero = 0;
        for (var round = 0; round < rounds; round++)
        {
            try
            {
                if (round % 10 == 0)
                    Store([], null);
                else if (round % 10 == 1)
                    zero /= zero;
                else if (round % 10 == 2)
                    ((IComparable)null).CompareTo(null);
                else
                    Length(null);
            }
            catch (Exception) { }
        }
        return Native.crash(Oracle.Trace("crash")) + 1;
    }

    [MethodImpl(NoInlining)]
    static unsafe int CallHost() =>
        ((delegate* unmanaged<int>)NativeLibrary.GetExport(NativeLibrary.GetMainProgramHandle(), "run_first"))();

    static void OnExit(object sender, EventArgs details) => Native.crash(Oracle.Trace("crash"));

    static int Main(string[] args)
    {
        switch (args[0])
        {
            case "overflow":
                var thread = new Thread(() => Overflow(), 128 << 10);
                thread.Start();
                thread.Join();
                return 0;
            case "overflow of the main thread": return Overflow() + 1;
            case "overflow in a stack probe": return OverflowInProbe() + 1;
            case "null call": return CallNull() + 1;
            case "smashed return": return Smash() + 1;
            case "unhandled exception": return Throw() + 1;
            case "faults": return SurviveFaults(1000) + 1;
            case "a few faults": return SurviveFaults(4) + 1;
            case "call the host": return CallHost() + 1;
            case "exit handler":
                AppDomain.CurrentDomain.ProcessExit += OnExit;
                return 0;
            default: return Native.crash_at_exit();
        }
    }
}
