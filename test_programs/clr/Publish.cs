// Does the last step of `dotnet publish`, which needs NuGet, with the SDK's own library.
// Arguments: host template, folder of the app, its name, and for a single file: output folder, "compressed" or
// "plain", processor.
using System;
using System.IO;
using System.Linq;
using System.Runtime.InteropServices;
using Microsoft.NET.HostModel.AppHost;
using Microsoft.NET.HostModel.Bundle;

var (template, folder, name) = (args[0], args[1], args[2]);
HostWriter.CreateAppHost(template, Path.Combine(folder, name), name + ".dll");
if (args.Length > 3)
{
    var options = args[4] == "compressed" ? BundleOptions.EnableCompression : BundleOptions.None;
    var bundler = new Bundler(name, args[3], options, OSPlatform.Linux, Enum.Parse<Architecture>(args[5]), Environment.Version);
    bundler.GenerateBundle(Directory.GetFiles(folder).Select(file => new FileSpec(file, Path.GetFileName(file))).ToList());
}
