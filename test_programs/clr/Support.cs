// What every test program shares: the C library, and the runtime's own view of a stack.
using System;
using System.Diagnostics;
using System.IO;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Text;
using System.Threading;

static unsafe class Native
{
    public delegate int Callback(int depth);

    [DllImport("native")] public static extern int thread_id();
    [DllImport("native")] public static extern int parked();
    [DllImport("native")] public static extern int park(int token);
    [DllImport("native")] public static extern int crash(int token);
    [DllImport("native")] public static extern int crash_at_exit();
    [DllImport("native")] public static extern int call_null(int token);
    [DllImport("native")] public static extern int smash(int token);
    [DllImport("native")] public static extern int call_back(delegate* unmanaged<int, int> function, int depth);
    [DllImport("native")] public static extern int call_back(Callback function, int depth);
    [DllImport("native")] public static extern int without_tables(delegate* unmanaged<int, int> function, int depth);
}

static class Oracle
{
    // Prints the caller's stack. Pass the result to the call that stops, so that both are in one statement.
    [MethodImpl(MethodImplOptions.NoInlining)]
    public static int Trace(string scene)
    {
        var text = new StringBuilder($"trace\t{Native.thread_id()}\t{scene}\n");
        foreach (var frame in new StackTrace(1, true).GetFrames())
        {
            var method = frame.GetMethod();
            var owner = method.DeclaringType?.FullName;
            var isImport = method.Attributes.HasFlag(System.Reflection.MethodAttributes.PinvokeImpl);
            var isInternal = method.MethodImplementationFlags.HasFlag(System.Reflection.MethodImplAttributes.InternalCall);
            var name = owner == null ? method.Name : $"{owner.Split('[')[0].Replace('+', '.')}.{method.Name}";
            var token = owner == null ? 0 : method.MetadataToken;
            if (!isImport && !isInternal)
                text.Append($"frame\t{name}\t{Path.GetFileName(frame.GetFileName())}\t{frame.GetFileLineNumber()}\t{frame.GetILOffset()}\t{token}\n");
        }
        Print(text.ToString());
        return 0;
    }

    static readonly Stream Output = Console.OpenStandardOutput();

    public static void Print(string text)
    {
        lock (Output)
            Output.Write(Encoding.UTF8.GetBytes(text));
    }

    // Runs `scene` on a thread of its own, until that thread parks.
    public static void Stage(string name, ThreadStart scene)
    {
        if ((Environment.GetEnvironmentVariable("SKIPPED_SCENES") ?? "").Contains($"<{name}>"))
            return;
        var before = Native.parked();
        new Thread(scene) { Name = name, IsBackground = true }.Start();
        while (Native.parked() == before)
            Thread.Sleep(1);
    }

    // With the argument "crash" the process dies in C. Otherwise it waits to be examined.
    [MethodImpl(MethodImplOptions.NoInlining)]
    public static int Finish(string[] args)
    {
        if (args.Length > 0 && args[0] == "crash")
            return Native.crash(Trace("main"));
        return Native.park(Trace("main") + Ready());
    }

    static int Ready()
    {
        var before = Native.parked();
        new Thread(() =>
        {
            while (Native.parked() == before)
                Thread.Sleep(1);
            Print("ready\n");
            Native.park(0);
        }) { IsBackground = true }.Start();
        return 0;
    }
}
