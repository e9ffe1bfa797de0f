using System;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

/// <summary>Starts a JVM in this process, and is called back from Java. Usage: Host JVM-OPTION...</summary>
public static unsafe class Host
{
    [DllImport("bridge")]
    static extern void run_java(string options, delegate* unmanaged<int, void> callback);

    [DllImport("bridge")]
    static extern void print_receipt(int total);

    [UnmanagedCallersOnly]
    static void OnTotal(int total)
    {
        Checkout(total);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Checkout(int total)
    {
        print_receipt(total);
    }

    public static void Main(string[] options)
    {
        run_java(string.Join('\n', options), &OnTotal);
    }
}
