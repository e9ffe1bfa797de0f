// Dies in the way that its argument names. An exception is first printed as the runtime's own StackTrace has it.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.IO;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Tasks;

namespace Causes;

static class Program
{
    const MethodImplOptions Kept = MethodImplOptions.NoInlining;
    static readonly List<byte[]> hoard = new();
    static string nothing;

    [DllImport("libc")] static extern nint strlen(nint text);

    [MethodImpl(Kept)] static void Open() => File.ReadAllText("/nonexistent/config.json");

    [MethodImpl(Kept)]
    static void Load<T>()
    {
        try { Open(); }
        catch (Exception error) { throw new InvalidDataException("bad config", error); }
    }

    [MethodImpl(Kept)]
    static void Start()
    {
        try { Load<string>(); }
        catch (Exception error) { throw new InvalidOperationException("cannot start", error); }
    }

    static async Task Query()
    {
        await Task.Delay(1);
        throw new TimeoutException("the database timed out");
    }

    static async Task Serve()
    {
        await Query();
    }

    static async void Fire()
    {
        await Serve();
    }

    [MethodImpl(Kept)] static int Ping(int depth) => Pong(depth + 1) + 1;
    [MethodImpl(Kept)] static int Pong(int depth) => Ping(depth + 1) + 1;
    [MethodImpl(Kept)] static int Measure() => nothing.Length;
    [MethodImpl(Kept)] static unsafe int Peek(long address) => *(int*)address;

    static Exception Caught(Action action)
    {
        try { action(); }
        catch (Exception error) { return error; }
        return null;
    }

    static void Print(Exception error)
    {
        Console.WriteLine($"cause\t{error.GetType()}");
        foreach (var frame in new StackTrace(error, true).GetFrames())
        {
            var method = frame.GetMethod();
            var owner = method.DeclaringType?.FullName?.Replace('+', '.');
            var file = Path.GetFileName(frame.GetFileName());
            Console.WriteLine($"at\t{owner}.{method.Name}\t{file}\t{frame.GetFileLineNumber()}");
        }
        if (error is AggregateException aggregate)
            foreach (var inner in aggregate.InnerExceptions) Print(inner);
        else if (error.InnerException != null)
            Print(error.InnerException);
    }

    static void Main(string[] arguments)
    {
        if (arguments[0] != "memory")
            AppDomain.CurrentDomain.UnhandledException += (_, unhandled) => Print((Exception)unhandled.ExceptionObject);
        switch (arguments[0])
        {
            case "wrapped": Start(); break;
            case "async void": Fire(); Thread.Sleep(-1); break;
            case "aggregate": Task.WaitAll(Serve(), Task.Run(Start)); break;
            case "null": Measure(); break;
            case "fail fast": Caught(Open); Environment.FailFast("the ledger is corrupt"); break;
            case "fail fast with cause":
                var cause = Caught(Start);
                Print(cause);
                Environment.FailFast("the ledger is corrupt", cause);
                break;
            case "memory": while (true) hoard.Add(new byte[1 << 20]);
            case "overflow": new Thread(() => Ping(0), 256 << 10).Start(); Thread.Sleep(-1); break;
            case "wild": Peek(0x123456789000); break;
            case "native": strlen(0x18); break;
            case "native in catch":
                try { Measure(); }
                catch (NullReferenceException) { strlen(0x18); }
                break;
        }
    }
}
