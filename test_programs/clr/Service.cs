// A Kestrel service on loopback, with three ways to hang.
using System;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;
using Microsoft.AspNetCore.Builder;
using Microsoft.Extensions.Logging;

namespace Shop;

static class Service
{
    static readonly object orders = new(), stock = new();
    static readonly Barrier both = new(2);
    static readonly TaskCompletionSource<string> reply = new();

    static string Buy()
    {
        lock (orders)
        {
            both.SignalAndWait();
            lock (stock) return "bought";
        }
    }

    static string Restock()
    {
        lock (stock)
        {
            both.SignalAndWait();
            lock (orders) return "restocked";
        }
    }

    static async Task<string> Ask()
    {
        return await reply.Task;
    }

    // .NET records no frame for a method that it has inlined.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static string Block() => Ask().Result;

    static void Main()
    {
        ThreadPool.SetMinThreads(4, 4);
        ThreadPool.SetMaxThreads(4, 4);
        var builder = WebApplication.CreateSlimBuilder();
        builder.Logging.ClearProviders();
        var app = builder.Build();
        app.Urls.Add("http://127.0.0.1:0");
        app.MapGet("/buy", Buy);
        app.MapGet("/restock", Restock);
        app.MapGet("/ask", Ask);
        app.MapGet("/block", Block);
        app.StartAsync().Wait();
        Console.WriteLine($"address\t{app.Urls.Single()}\nready");
        Thread.Sleep(-1);
    }
}
