// Given a folder and a class library, builds Job.dll and a hot-reload edit of it there, as `dotnet watch` would.
using System;
using System.IO;
using System.Text;
using Microsoft.CodeAnalysis;
using Microsoft.CodeAnalysis.CSharp;
using Microsoft.CodeAnalysis.Emit;

static class Edit
{
    const string Before = """
        public class Job {
          public static void Run(System.Action stop) {
            string old = "old";
            stop();
          }
        }
        """;

    const string After = """
        public class Job {
          static void Added(System.Action stop) { stop(); }
          public static void Run(System.Action halt) {
            long added = 7;
            Added(halt);
          }
        }
        """;

    static SyntaxTree Parse(string text) => CSharpSyntaxTree.ParseText(text, path: "/src/Job.cs", encoding: Encoding.UTF8);

    static ISymbol Member(Compilation build, string name) => build.GetTypeByMetadataName("Job").GetMembers(name)[0];

    static void Main(string[] args)
    {
        Directory.SetCurrentDirectory(args[0]);
        var library = MetadataReference.CreateFromFile($"{args[1]}/System.Private.CoreLib.dll");
        var before = CSharpCompilation.Create("Job", [Parse(Before)], [library], new(OutputKind.DynamicallyLinkedLibrary));
        using (Stream image = File.Create("Job.dll"), symbols = File.Create("Job.pdb"))
            before.Emit(image, symbols, options: new(debugInformationFormat: DebugInformationFormat.PortablePdb, pdbFilePath: "Job.pdb"));
        var after = before.RemoveAllSyntaxTrees().AddSyntaxTrees(Parse(After));
        var baseline = EmitBaseline.CreateInitialBaseline(before, ModuleMetadata.CreateFromFile("Job.dll"), _ => default, _ => default, true);
        SemanticEdit[] edits = [
            new(SemanticEditKind.Update, Member(before, "Run"), Member(after, "Run")),
            new(SemanticEditKind.Insert, null, Member(after, "Added")),
        ];
        using Stream metadata = File.Create("edit.metadata"), il = File.Create("edit.il");
        if (!after.EmitDifference(baseline, edits, _ => false, metadata, il, new MemoryStream()).Success)
            throw new InvalidOperationException("the edit does not compile");
    }
}
