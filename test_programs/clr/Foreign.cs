// usage: Foreign LIBRARY [delete]. Calls `enter` in the library, which calls back; and then `crash`.
using System.IO;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

unsafe class Foreign
{
    static nint library;

    [UnmanagedCallersOnly]
    static void Back() => ((delegate* unmanaged<void>)NativeLibrary.GetExport(library, "crash"))();

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Work() =>
        ((delegate* unmanaged<delegate* unmanaged<void>, void>)NativeLibrary.GetExport(library, "enter"))(&Back);

    static void Main(string[] arguments)
    {
        library = NativeLibrary.Load(arguments[0]);
        if (arguments.Length > 1) File.Delete(arguments[0]);
        var thread = new Thread(Work);
        thread.Start();
        thread.Join();
    }
}
