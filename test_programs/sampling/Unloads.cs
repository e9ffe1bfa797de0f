// Each line of input names a new method, which waits for the next line. The code of the one before is freed first.
using System;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;

static class Unloads
{
    static string name;
    // The first method stays, and so does its heap, in which the others then take turns.
    static DynamicMethod first;

    static void Wait()
    {
        Console.WriteLine($"in {name}");
        name = Console.ReadLine();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Run()
    {
        var method = new DynamicMethod(name, typeof(int), [typeof(Action)], typeof(Unloads));
        first ??= method;
        var code = method.GetILGenerator();
        code.Emit(OpCodes.Ldarg_0);
        code.Emit(OpCodes.Callvirt, typeof(Action).GetMethod("Invoke"));
        code.Emit(OpCodes.Ldc_I4_0);
        code.Emit(OpCodes.Ret);
        method.CreateDelegate<Func<Action, int>>()(Wait);
    }

    static void Main()
    {
        Console.WriteLine("ready");
        for (name = Console.ReadLine(); name != null;)
        {
            Run();
            for (var pass = 0; pass < 4; pass++)
            {
                GC.Collect();
                GC.WaitForPendingFinalizers();
            }
        }
    }
}
