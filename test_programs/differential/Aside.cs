using System.Runtime.InteropServices;
using System.Threading;

// A second thread calls work.c, while the main one spins in managed code with variables of the same names.
class Aside
{
    [DllImport("work")] static extern int inner(int round);

    static volatile bool spinning, done;

    static void Spin(int round, int counter)
    {
        while (!done) spinning = true;
    }

    static void Main()
    {
        new Thread(() => { while (!spinning) { } inner(4); done = true; }).Start();
        Spin(-1, -2);
    }
}
