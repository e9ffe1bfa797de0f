// One thread, named by the argument, stays in a handler of an exception. It has values that a page must not show.
using System;
using System.Threading;

static class Till
{
    static void Zähle(string password)
    {
        try
        {
            throw new FormatException("card 4111");
        }
        catch (FormatException)
        {
            Console.WriteLine("ready");
            Thread.Sleep(Timeout.Infinite);
        }
        GC.KeepAlive(password);
    }

    static void Main(string[] words)
    {
        new Thread(() => Zähle("sesame")) { Name = words[0] }.Start();
        Thread.Sleep(Timeout.Infinite);
    }
}
