// Loaded from bytes: once with its PDB embedded, and once with the bytes of a separate one.
using System;

namespace Plugins;

public static class Plugin
{
    public static int Run(Func<int> action)
    {
        var result = action();
        return result + 1;
    }
}
