// Runs for ever through optimised code whose values and lines can be checked at any instant.
//
// A variable's name tells what it holds: Round * 1009 plus the number that ends the name, or "alice" and that sum.
// Mark() is a constant that holds its own line, so an instruction that has it belongs to that line.
using System;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Ledger;

class Account { public long id1; public string owner2; }

struct Pair { public int low3, high4; }

struct Named { public string owner5; public long id6; }

struct Wide { public long first7, second8, third9; public string owner10; }

static unsafe class Work
{
    public static int* Round = (int*)NativeMemory.AllocZeroed(4);
    static readonly object[] Others = new object[512];
    static readonly int* Cells = (int*)NativeMemory.AllocZeroed(256);
    static long sink;

    [MethodImpl(AggressiveInlining)] static int Mark([CallerLineNumber] int line = 0) => 0x5A7E0000 + line;

    [MethodImpl(NoInlining)] static int Number(int tag) => *Round * 1009 + tag;

    // Rubbish and survivors lie around each name, so that a collection moves it and puts another in its place.
    [MethodImpl(NoInlining)]
    static string Name(int tag)
    {
        Others[(*Round * 31 + tag) & 511] = "bobby" + Number(tag);
        return "alice" + Number(tag);
    }

    [MethodImpl(NoInlining)] static Account Open() => new() { id1 = Number(1), owner2 = Name(2) };

    [MethodImpl(NoInlining)]
    static int Pause(int turns)
    {
        var sum = 0;
        for (var turn = 0; turn < turns; turn++)
            sum += Cells[turn & 7] ^ turn;
        return sum & 1;
    }

    [MethodImpl(NoInlining)]
    static int Collect(int every)
    {
        if (*Round % every == 0)
        {
            GC.Collect(0, GCCollectionMode.Forced, true, true);
            for (var tag = 0; tag < 40; tag++)
                Name(100);
        }
        return Pause(300);
    }

    [MethodImpl(NoInlining)]
    static long Numbers(int a11, long b12, uint c13, double d14, int e15, long f16, int g17, long h18)
    {
        var sum19 = a11 + 8;
        sink += b12 * c13 + Pause(20);
        long next20 = f16 + 4;
        if ((e15 & 1) == 0)
            sink += Pause(20) + g17;
        else
            sink -= Pause(20) * next20;
        return sum19 + h18 + (long)d14 + next20 + a11;
    }

    [MethodImpl(NoInlining)]
    static int References(string kept21, string dropped22, Account account, ref long cell23)
    {
        var made24 = Name(24);
        var length = dropped22.Length + Collect(37);
        sink += cell23 + Collect(41) + account.id1;
        return kept21.Length + made24.Length + length;
    }

    [MethodImpl(NoInlining)]
    static long Unchanged(Pair pair, Named named, Wide wide)
    {
        sink += pair.low3 + named.owner5.Length + wide.owner10.Length + wide.first7;
        sink += Collect(43) + wide.first7 + wide.owner10.Length;
        return Collect(47) + pair.high4 + named.id6 + wide.third9 + wide.first7 + wide.owner10.Length;
    }

    [MethodImpl(NoInlining)]
    static long PassedOn(Pair pair, Named named, Wide wide) => Collect(53) + Unchanged(pair, named, wide) + 1;

    // From its first call on, the first field of a changed struct is negative.
    [MethodImpl(NoInlining)]
    static long Small(Pair changed)
    {
        changed.low3 = -changed.low3;
        sink += Pause(100) + changed.low3;
        return changed.low3 + changed.high4;
    }

    [MethodImpl(NoInlining)]
    static long Large(Wide changed)
    {
        changed.first7 = -changed.first7;
        sink += Pause(100) + changed.first7;
        return changed.first7 + changed.second8;
    }

    [MethodImpl(NoInlining)]
    static int Merged(int* cells, int a25)
    {
        var first = cells[0] ^ Mark();
        var second = first * cells[1] + Mark();
        var third = (second ^ cells[2]) * Mark();
        return third + a25;
    }

    [MethodImpl(NoInlining)]
    static int Apart(int* cells, int a26)
    {
        cells[8] = a26 ^ Mark();
        var twice = cells[1] * Mark();
        cells[9] = twice;
        var once = cells[2] ^ Mark();
        cells[10] = once * twice + once;
        if ((a26 & 1) == 0)
            cells[11] = cells[3] * Mark();
        else
            cells[12] = cells[4] ^ Mark();
        for (var turn = 0; turn < (a26 & 3) + 1; turn++)
        {
            cells[13] += turn ^ Mark();
            cells[14] += a26 * Mark();
        }
        return twice ^ Mark();
    }

    [MethodImpl(NoInlining)]
    static int Branches(int* cells, int a34)
    {
        var named = new Named { owner5 = Name(5), id6 = Number(6) };
        switch (a34 % 5)
        {
            case 0: cells[15] = a34 * Mark(); break;
            case 1: return a34 ^ Mark();
            case 2: cells[16] = a34; goto case 4;
            case 3: cells[17] ^= Mark(); break;
            case 4: cells[18] = cells[1] * Mark(); break;
        }
        var once = cells[2] * Mark();
        cells[19] = once;
        var turn = a34 & 3;
        while (turn-- > 0)
        {
            if (cells[turn] == 1)
                return cells[3] * Mark();
            cells[20] += a34 * Mark();
        }
        return Measure(named) ^ Mark();
    }

    [MethodImpl(NoInlining)] static int Measure(in Named named) => named.owner5.Length;

    [MethodImpl(NoInlining)]
    static int Throw(string kept27, Account account)
    {
        if (*Round % 61 == 0)
            throw new InvalidOperationException();
        return kept27.Length + account.owner2.Length;
    }

    [MethodImpl(NoInlining)]
    static int Between(string kept28, Named named) => Throw(Name(27), Open()) + kept28.Length + named.owner5.Length;

    [MethodImpl(NoInlining)]
    static int Cleaning(string kept29, string late30)
    {
        try
        {
            return Between(Name(28), new() { owner5 = Name(5), id6 = Number(6) }) + late30.Length;
        }
        finally
        {
            sink += Collect(61) + kept29.Length;
        }
    }

    [MethodImpl(NoInlining)]
    static int Wrapping(string kept33)
    {
        try
        {
            return Cleaning(Name(29), Name(30)) + kept33.Length;
        }
        catch (InvalidOperationException) when (*Round % 2 == 0)
        {
            throw new InvalidOperationException(Name(Collect(61)));
        }
    }

    [MethodImpl(NoInlining)]
    static int Catching(string kept31, string late32)
    {
        try
        {
            return Wrapping(Name(33)) + late32.Length;
        }
        catch (InvalidOperationException) when (Collect(61) >= 0)
        {
            return Collect(61) + Pause(20000) + kept31.Length;
        }
    }

    [MethodImpl(NoInlining)]
    public static void Turn()
    {
        Numbers(Number(11), Number(12), (uint)Number(13), Number(14), Number(15), Number(16), Number(17), Number(18));
        References(Name(21), Name(22), Open(), ref new long[] { Number(23) }[0]);
        var pair = new Pair { low3 = Number(3), high4 = Number(4) };
        var wide = new Wide { first7 = Number(7), second8 = Number(8), third9 = Number(9), owner10 = Name(10) };
        PassedOn(pair, new() { owner5 = Name(5), id6 = Number(6) }, wide);
        Small(pair);
        Large(wide);
        for (var turn = 0; turn < 10; turn++)
        {
            Merged(Cells, Number(25));
            Apart(Cells, Number(26));
        }
        Branches(Cells, Number(34));
        Catching(Name(31), Name(32));
    }
}

static unsafe class Program
{
    // With an argument, another thread keeps starting collections too.
    static void Main(string[] args)
    {
        if (args.Length > 0)
            new Thread(() => { for (; ; Thread.Sleep(2)) GC.Collect(2, GCCollectionMode.Forced, true, true); }) { IsBackground = true }.Start();
        Console.WriteLine($"round at {(long)Work.Round}\nready");
        for (; ; *Work.Round = *Work.Round % 1_000_000 + 1)
            Work.Turn();
    }
}
