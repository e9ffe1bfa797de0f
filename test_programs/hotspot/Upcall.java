import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;

/** Java calls C through the foreign-function API, and C calls back. */
public class Upcall {
    static void calledBack() {
        Natives.block(true);
    }

    static void callDown() throws Throwable {
        Linker linker = Linker.nativeLinker();
        MethodHandle target =
                MethodHandles.lookup().findStatic(Upcall.class, "calledBack", MethodType.methodType(void.class));
        MemorySegment pointer = linker.upcallStub(target, FunctionDescriptor.ofVoid(), Arena.global());
        MemorySegment function = SymbolLookup.loaderLookup().find("call_pointer").orElseThrow();
        linker.downcallHandle(function, FunctionDescriptor.ofVoid(ValueLayout.ADDRESS)).invokeExact(pointer);
    }

    public static void main(String[] arguments) throws InterruptedException {
        Stage stage = new Stage();
        stage.block("upcall", Upcall::callDown);
        stage.print();
        Natives.finish(arguments);
    }
}
