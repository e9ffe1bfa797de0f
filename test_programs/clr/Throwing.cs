// Throws for ever: nested, rethrown, in filters and finally blocks, and through the runtime's native frames.
using System;

class Throwing
{
    static string nothing = null;
    static int count;

    static void Throw(int round)
    {
        try
        {
            if (round % 2 == 0) count += nothing.Length;
            throw new FormatException();
        }
        finally { count++; }
    }

    static bool Swallow(int round)
    {
        try { Throw(round); } catch (Exception) { }
        return true;
    }

    public static void Nest(int round)
    {
        try { Throw(round); }
        catch (FormatException) when (Swallow(round))
        {
            if (round % 3 == 0) throw;
            throw new InvalidOperationException();
        }
        finally { Swallow(round); }
    }

    static void Main()
    {
        var nest = typeof(Throwing).GetMethod("Nest");
        Console.WriteLine("ready");
        for (var round = 0; ; round++)
            try
            {
                if (round % 7 == 0) nest.Invoke(null, new object[] { round });
                else Nest(round);
            }
            catch (Exception) { }
    }
}
