using System;
using System.Threading;

namespace Store;

public static class Shop
{
    static readonly object Ledger = new();
    static volatile bool isLocked, isWanted;

    public static int Total(Func<int, int> price)
    {
        return price(2);
    }

    public static void Audit(Action report)
    {
        report();
    }

    // Holds the lock, and calls back once another thread wants it.
    public static void CallBackLocked(Action callback)
    {
        new Thread(() =>
        {
            lock (Ledger)
            {
                isLocked = true;
                while (!isWanted) Thread.Sleep(1);
                Console.WriteLine("ready");
                callback();
            }
        }).Start();
        while (!isLocked) Thread.Sleep(1);
    }

    // pythonnet keeps the GIL while it reads a property.
    public static int Balance
    {
        get
        {
            isWanted = true;
            lock (Ledger) return 0;
        }
    }

    static void Main() { }
}
