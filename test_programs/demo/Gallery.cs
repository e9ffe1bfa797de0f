// The managed half of the demo: C# calls C, which calls C#, which calls C, which crashes.
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Gallery;

class Loader
{
    [DllImport("codec")] static extern int decode_image(int rows);

    [MethodImpl(MethodImplOptions.NoInlining)]
    public int Decode(string path, int rows)
    {
        return decode_image(rows);
    }
}

static unsafe class Program
{
    [DllImport("codec")] static extern void for_each_file(delegate* unmanaged<nint, void> visit);

    [UnmanagedCallersOnly]
    static void Visit(nint name)
    {
        new Loader().Decode(Marshal.PtrToStringUTF8(name), 480);
    }

    static void Main()
    {
        for_each_file(&Visit);
    }
}
