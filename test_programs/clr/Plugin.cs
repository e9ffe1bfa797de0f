// Built for debugging, with its PDB embedded, and loaded from bytes.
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
