// Threads and tasks that wait in every way. Each thread prints its ids, and what it is about to wait for.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Channels;
using System.Threading.Tasks;

namespace Waits;

class Account { }

/// <summary>A lock of any kind. System.Threading.Lock is reached by name, since .NET 8 lacks it.</summary>
record Guard(string Kind, Action Enter, Func<int, bool> TryEnter, Action Exit)
{
    static readonly Type lockType = Type.GetType("System.Threading.Lock");
    public static readonly string[] Kinds =
        ["monitor", "write", "read", "reader", "mutex", "handle", .. lockType == null ? Array.Empty<string>() : ["lock"]];

    [DllImport("libc")] static extern int pthread_mutex_lock(nint mutex);
    [DllImport("libc")] static extern int pthread_mutex_unlock(nint mutex);

    public static unsafe Guard Of(string kind)
    {
        switch (kind)
        {
            case "monitor":
                var account = new Account();
                return new(kind, () => Monitor.Enter(account), time => Monitor.TryEnter(account, time), () => Monitor.Exit(account));
            case "write" or "read":
                var shared = new ReaderWriterLockSlim();
                return new(kind, shared.EnterWriteLock, shared.TryEnterWriteLock, shared.ExitWriteLock)
                    { Want = kind == "read" ? shared.EnterReadLock : shared.EnterWriteLock };
            case "reader":
                var cache = new ReaderWriterLockSlim();
                return new(kind, cache.EnterReadLock, cache.TryEnterWriteLock, cache.ExitReadLock) { Want = cache.EnterWriteLock };
            case "mutex":
                var mutex = (nint)NativeMemory.AllocZeroed(64);
                return new(kind, () => pthread_mutex_lock(mutex), null, () => pthread_mutex_unlock(mutex));
            case "handle":
                var handle = new Mutex();
                return new(kind, () => handle.WaitOne(), handle.WaitOne, handle.ReleaseMutex);
            default:
                var gate = Activator.CreateInstance(lockType);
                T Method<T>(string name, params Type[] types) where T : Delegate => lockType.GetMethod(name, types).CreateDelegate<T>(gate);
                return new(kind, Method<Action>("Enter"), Method<Func<int, bool>>("TryEnter", typeof(int)), Method<Action>("Exit"));
        }
    }

    /// <summary>How a thread that does not hold the lock asks for it.</summary>
    public Action Want { get; init; } = Enter;
}

/// <summary>Awaits a task, but for no more than an hour.</summary>
readonly record struct Patience(Task Task) : INotifyCompletion
{
    public Patience GetAwaiter() => this;
    public bool IsCompleted => false;
    public void GetResult() { }
    public void OnCompleted(Action next) => Task.WhenAny(Task, Task.Delay(3_600_000)).ContinueWith(_ => next());
}

/// <summary>The context of a thread that is too busy to run what is posted to it.</summary>
class BusyContext : SynchronizationContext
{
    public readonly List<object> Posted = new();
    public override void Post(SendOrPostCallback next, object state) => Posted.Add(state);
}

static class Program
{
    const int Hour = 3_600_000;
    static readonly List<int> waiters = new();
    static readonly List<object> kept = new();
    static readonly SemaphoreSlim slots = new(0);

    [DllImport("libc")] static extern int gettid();

    /// <summary>Starts a thread, and returns once it has done `first`. It does `then` when `go` is set.</summary>
    static Thread Start(string name, Action first, Action then, ManualResetEventSlim go = null)
    {
        var started = new SemaphoreSlim(0);
        var thread = new Thread(() =>
        {
            first?.Invoke();
            Console.WriteLine($"thread\t{name}\t{gettid()}\t{Environment.CurrentManagedThreadId}");
            started.Release();
            go?.Wait();
            lock (waiters) waiters.Add(gettid());
            then();
        }) { Name = name, IsBackground = true };
        thread.Start();
        started.Wait();
        return thread;
    }

    /// <summary>Returns when so many threads have got to their last wait, and then stay asleep in the kernel.</summary>
    static void Settle(int count)
    {
        string Switches(int tid) => string.Concat(
            System.IO.File.ReadLines($"/proc/self/task/{tid}/status").Where(line => line.StartsWith("State") || line.StartsWith("voluntary")));
        for (string before = null, now = ""; now != before || now.Contains("running") || waiters.Count < count; Thread.Sleep(100))
            lock (waiters) (before, now) = (now, string.Concat(waiters.Select(Switches)));
        Console.WriteLine("ready");
        Thread.Sleep(-1);
    }

    static async Task Patiently(Task task) => await new Patience(task);

    static void Kinds()
    {
        var guards = Guard.Kinds.Select(Guard.Of).ToList();
        var owner = Start("owner", () => guards.ForEach(guard => guard.Enter()), () => Thread.Sleep(-1));
        foreach (var guard in guards)
        {
            Start(guard.Kind, null, guard.Want);
            if (guard.TryEnter != null) Start($"timed {guard.Kind}", null, () => guard.TryEnter(Hour));
        }
        // The first gives its monitor up in Wait. The second takes it, and wants one that the first still holds.
        object inner = new Account(), outer = new Account();
        Start("waits", () => { Monitor.Enter(outer); Monitor.Enter(inner); }, () => Monitor.Wait(inner));
        Start("takes over", () => Monitor.Enter(inner), () => Monitor.Enter(outer));
        var abandoned = new Account();
        var ended = new Thread(() => Monitor.Enter(abandoned));
        ended.Start();
        ended.Join();
        Start("orphan", null, () => Monitor.Enter(abandoned));
        Start("semaphore", null, () => slots.Wait());
        Start("task", null, () => new TaskCompletionSource().Task.Wait());
        Start("timed task", null, () => new TaskCompletionSource().Task.Wait(Hour));
        Start("result", null, () => _ = new TaskCompletionSource<int>().Task.Result);
        CancellationToken timed = new CancellationTokenSource(Hour).Token, plain = new CancellationTokenSource().Token;
        var linked = CancellationTokenSource.CreateLinkedTokenSource(plain, timed).Token;
        Start("token", null, () => new TaskCompletionSource().Task.Wait(plain));
        Start("timed token", null, () => new TaskCompletionSource().Task.Wait(timed));
        Start("timed linked token", null, () => new TaskCompletionSource().Task.Wait(linked));
        Start("timed semaphore", null, () => slots.Wait(timed));
        Start("join", null, owner.Join);
        Start("event", null, () => new ManualResetEvent(false).WaitOne());
        var named = new Mutex(false, $"mixbt-test-{Environment.ProcessId}");
        Start("names", () => named.WaitOne(), () => Thread.Sleep(-1));
        Start("named", null, () => named.WaitOne());
        // The reader is kept out by the writer, which is kept out by the upgradeable reader.
        var shared = new ReaderWriterLockSlim();
        Start("upgradeable", shared.EnterUpgradeableReadLock, () => Thread.Sleep(-1));
        Start("writer", null, shared.EnterWriteLock);
        SpinWait.SpinUntil(() => shared.WaitingWriteCount == 1);
        Start("late reader", null, shared.EnterReadLock);
        // These two would be a cycle, if the await had no time limit.
        var gate = new Account();
        var running = new Task(() => Monitor.Enter(gate), TaskCreationOptions.LongRunning);
        Start("patient", () => { Monitor.Enter(gate); running.Start(); }, () => Patiently(running).Wait());
        Settle(2 * guards.Count + 19);
    }

    /// <summary>Each thread holds one lock, and wants that of a random other thread, perhaps with a timeout.</summary>
    static void Planted(int seed, int count)
    {
        var random = new Random(seed);
        var guards = Enumerable.Range(0, count).Select(_ => Guard.Of(Guard.Kinds[random.Next(Guard.Kinds.Length)])).ToList();
        var go = new ManualResetEventSlim();
        for (int index = 0; index < count; index++)
        {
            // Neighbours in groups of four, so that there are many cycles.
            int other = index / 4 * 4 + (index + 1 + random.Next(3)) % 4;
            var wanted = guards[other];
            int roll = random.Next(8);
            var how = roll == 0 ? "sleeps" : roll == 1 && wanted.TryEnter != null ? "tries" : "wants";
            Console.WriteLine($"plan\t{index}\t{how}\t{other}\t{wanted.Kind}");
            Action then = how == "sleeps" ? () => Thread.Sleep(-1) : how == "tries" ? () => wanted.TryEnter(Hour) : wanted.Want;
            Start($"{index}", guards[index].Enter, then, go);
        }
        go.Set();
        Settle(count);
    }

    /// <summary>Threads that take locks in one order for ever, so that they contend and never deadlock.</summary>
    static void Busy()
    {
        var guards = Guard.Kinds.Concat(Guard.Kinds).Select(Guard.Of).ToList();
        object bell = new();
        for (int index = 0; index < 6; index++)
        {
            var random = new Random(index);
            Start($"{index}", null, () =>
            {
                while (true)
                {
                    var taken = guards.Where(_ => random.Next(3) == 0).ToList();
                    taken.ForEach(guard => guard.Enter());
                    lock (bell)
                    {
                        Monitor.PulseAll(bell);
                        Monitor.Wait(bell, random.Next(2));
                    }
                    if (random.Next(4) == 0)
                        Task.WaitAll(Task.Run(async () => { await Task.Yield(); lock (bell) { } }), Task.WhenAll(Task.Run(() => { lock (bell) { } })));
                    if (random.Next(200) == 0) GC.Collect();
                    taken.ForEach(guard => guard.Exit());
                }
            });
        }
        Console.WriteLine("ready");
        Thread.Sleep(-1);
    }

    static async Task<int> Reserve(string item, int amount)
    {
        if (false) await Task.Delay(1);
        await Task.CompletedTask;
        int doubled = 2 * amount;
        await slots.WaitAsync(); // reserve
        return doubled + item.Length;
    }

    static async Task Order(int number)
    {
        await Reserve("tea", number); // order
    }

    static async ValueTask<T> Receive<T>(Channel<T> channel)
    {
        return await channel.Reader.ReadAsync(); // receive
    }

    static async Task Both()
    {
        var channel = Channel.CreateUnbounded<string>();
        kept.Add(channel);
        await Task.WhenAll(Receive(channel).AsTask(), Task.Delay(Hour)); // both
    }

    static async Task Lost(TaskCompletionSource never)
    {
        await never.Task.ConfigureAwait(false); // lost
    }

    static async Task Runs(Task start, object gate)
    {
        await start;
        lock (waiters) waiters.Add(gettid());
        lock (gate) { } // runs
    }

    static async Task CallsRunning(Task start, object gate)
    {
        await Runs(start, gate); // calls running
    }

    static void Tasks()
    {
        Order(-1);
        slots.Release();
        for (int number = 0; number < 30; number++) Order(number);
        Both();
        Start("blocked", null, () => Lost(new TaskCompletionSource()).Wait());
        // A thread holds a monitor and waits for a task, whose method needs that monitor.
        var start = new TaskCompletionSource(TaskCreationOptions.RunContinuationsAsynchronously);
        var gate = new Account();
        var running = CallsRunning(start.Task, gate);
        Start("holder", () => { Monitor.Enter(gate); start.SetResult(); }, running.Wait);
        Settle(3);
    }

    static async Task Resumed(Task finished)
    {
        await finished; // resumed
    }

    static async Task Awaits(Task task) => await task;

    /// <summary>Each thread holds a monitor, and waits in its own way for a task that wants it.</summary>
    static void Combined()
    {
        Task never = new TaskCompletionSource().Task;
        var ways = new Dictionary<string, Action<Task>>
        {
            ["wait all"] = task => Task.WaitAll(never, task),
            ["when all"] = task => Task.WhenAll(never, task).Wait(),
            ["when all results"] = task => _ = Task.WhenAll(new TaskCompletionSource<int>().Task, (Task<int>)task).Result,
            ["awaited when all"] = task => Awaits(Task.WhenAll(Awaits(task), never)).GetAwaiter().GetResult(),
            ["run"] = task => Task.Run(async () => await task).Wait(),
            ["free timed wait all"] = task => Task.WaitAll([never, task], Hour),
            ["free wait any"] = task => Task.WaitAny(never, task),
            ["free when any"] = task => Task.WhenAny(never, task).Wait(),
            ["free wait async"] = task => task.WaitAsync(TimeSpan.FromHours(1)).Wait(),
        };
        foreach (var (name, wait) in ways)
        {
            var gate = new Account();
            var task = new Task<int>(() =>
            {
                Console.WriteLine($"thread\t{name} task\t{gettid()}\t0");
                lock (waiters) waiters.Add(gettid());
                lock (gate) return 1;
            }, TaskCreationOptions.LongRunning);
            Start(name, () => { Monitor.Enter(gate); task.Start(); }, () => wait(task));
        }
        Start("free context", null, () =>
        {
            SynchronizationContext.SetSynchronizationContext(new BusyContext());
            var source = new TaskCompletionSource(TaskCreationOptions.RunContinuationsAsynchronously);
            var resumed = Resumed(source.Task);
            source.SetResult();
            resumed.Wait();
        });
        Settle(2 * ways.Count + 1);
    }

    static async IAsyncEnumerable<int> Rows(Task next, object gate = null)
    {
        yield return 1;
        await next; // rows
        if (gate != null)
        {
            lock (waiters) waiters.Add(gettid());
            lock (gate) { }
        }
        yield return 2;
    }

    static async IAsyncEnumerable<T> Relay<T>(IAsyncEnumerable<T> items)
    {
        await foreach (var item in items.ConfigureAwait(false)) yield return item; // relay
    }

    static async IAsyncEnumerable<int> Closing(Task closed)
    {
        try { yield return 1; }
        finally { await closed; } // closing
    }

    static async Task Sum(IAsyncEnumerable<int> rows)
    {
        await foreach (int row in rows) { } // sum
    }

    static async Task First(IAsyncEnumerable<int> rows)
    {
        await foreach (int row in rows) break; // first
    }

    static async Task Dwell(IAsyncEnumerable<int> rows, Task pause)
    {
        await foreach (int row in rows)
            if (row == 2) await pause; // dwell
    }

    static void Iterators()
    {
        Task Never()
        {
            var source = new TaskCompletionSource();
            kept.Add(source);
            return source.Task;
        }
        for (int count = 0; count < 3; count++) Sum(Relay(Rows(Never())));
        var closing = First(Closing(Never()));
        Start("closes", null, closing.Wait);
        var byHand = Rows(Never()).GetAsyncEnumerator();
        byHand.MoveNextAsync();
        Start("by hand", null, byHand.MoveNextAsync().AsTask().Wait);
        // These two have been given an item. One awaits something else now, and one cannot resume.
        var given = new TaskCompletionSource();
        Dwell(Rows(given.Task), Never());
        given.SetResult();
        var context = new BusyContext();
        var late = new TaskCompletionSource();
        var rows = Relay(Rows(late.Task)).GetAsyncEnumerator();
        rows.MoveNextAsync();
        var step = rows.MoveNextAsync();
        SynchronizationContext.SetSynchronizationContext(context);
        kept.Add(Step(step));
        SynchronizationContext.SetSynchronizationContext(null);
        late.SetResult();
        SpinWait.SpinUntil(() => context.Posted.Count == 1);
        // A thread holds a monitor and waits for the consumer of an iterator that needs that monitor.
        var start = new TaskCompletionSource(TaskCreationOptions.RunContinuationsAsynchronously);
        var gate = new Account();
        var sum = Sum(Rows(start.Task, gate));
        Start("holder", () => { Monitor.Enter(gate); start.SetResult(); }, sum.Wait);
        Settle(4);
    }

    static async Task Step(ValueTask<bool> step) => await step; // step

    static void Starved()
    {
        ThreadPool.SetMinThreads(2, 2);
        ThreadPool.SetMaxThreads(2, 2);
        var never = new TaskCompletionSource();
        for (int number = 0; number < 7; number++)
            ThreadPool.QueueUserWorkItem(_ =>
            {
                lock (waiters) waiters.Add(gettid());
                Lost(never).Wait(); // starves
            });
        Settle(2);
    }

    static void Main(string[] arguments)
    {
        switch (arguments[0])
        {
            case "kinds": Kinds(); break;
            case "planted": Planted(int.Parse(arguments[1]), int.Parse(arguments[2])); break;
            case "busy": Busy(); break;
            case "tasks": Tasks(); break;
            case "combined": Combined(); break;
            case "iterators": Iterators(); break;
            case "starved": Starved(); break;
        }
    }
}
