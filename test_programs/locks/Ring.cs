using System;
using System.Runtime.InteropServices;
using System.Threading;

/// <summary>Starts a JVM, and closes a ring of waits through C, Java and C#. Usage: Ring JVM-OPTION...</summary>
public static unsafe class Ring
{
    [DllImport("ring")] static extern void start_java(string options, delegate* unmanaged<void> inDotnet);
    [DllImport("ring")] static extern void call_java(string method);
    [DllImport("ring")] static extern void lock_mutex();
    [DllImport("ring")] static extern void meet();

    static readonly object stock = new();

    [UnmanagedCallersOnly]
    static void Restock()
    {
        Monitor.Enter(stock); // wants the stock
    }

    public static void Main(string[] options)
    {
        start_java(string.Join('\n', options), &Restock);
        new Thread(() => { lock (stock) { meet(); lock_mutex(); } }) { Name = "holds C#" }.Start();
        new Thread(() => { lock_mutex(); meet(); call_java("audit"); }) { Name = "holds C" }.Start();
        call_java("post");
        Console.WriteLine("ready");
        Thread.Sleep(-1);
    }
}
