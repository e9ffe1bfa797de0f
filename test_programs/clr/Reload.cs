// Given the folder that Edit.cs has filled, and "edit" or "keep", runs the job with or without the edit. It crashes in C.
using System;
using System.IO;
using System.Reflection;

static class Reload
{
    static void Main(string[] args)
    {
        var job = Assembly.LoadFrom($"{args[0]}/Job.dll");
        if (args[1] == "edit")
            System.Reflection.Metadata.MetadataUpdater.ApplyUpdate(
                job, File.ReadAllBytes($"{args[0]}/edit.metadata"), File.ReadAllBytes($"{args[0]}/edit.il"), []);
        job.GetType("Job").GetMethod("Run").CreateDelegate<Action<Action>>()(() => Native.crash(Oracle.Trace("crash")));
    }
}
