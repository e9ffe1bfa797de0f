// Two threads take a C# lock and the C library's mutex in opposite orders.
using System;
using System.Runtime.InteropServices;
using System.Threading;

namespace Shop;

static unsafe class Ledger
{
    static readonly object entries = new();
    static readonly Barrier firstLocksTaken = new(2);

    [DllImport("db")] static extern void db_query(delegate* unmanaged<int, void> onRow);
    [DllImport("db")] static extern void db_append();

    static void Post()
    {
        lock (entries)
        {
            firstLocksTaken.SignalAndWait();
            db_append();
        }
    }

    [UnmanagedCallersOnly]
    static void OnRow(int row)
    {
        firstLocksTaken.SignalAndWait();
        lock (entries)
            Console.WriteLine(row);
    }

    static void Main()
    {
        new Thread(() => db_query(&OnRow)) { Name = "checkout" }.Start();
        new Thread(Post) { Name = "audit" }.Start();
        Console.WriteLine("ready");
    }
}
