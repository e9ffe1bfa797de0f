; Stack map records of each kind. The pointer types suit LLVM 14, and later releases still parse them.
declare void @llvm.experimental.stackmap(i64, i32, ...)
declare token @llvm.experimental.gc.statepoint.p0f_isVoidf(i64, i32, void ()*, i32, i32, ...)
declare i32 addrspace(1)* @llvm.experimental.gc.relocate.p1i32(token, i32, i32)
declare void @collect()

define void @record_values(i64 %count) {
  %local = alloca i64
  call void (i64, i32, ...) @llvm.experimental.stackmap(i64 10, i32 0, i64 %count, i64* %local, i64 -5, i64 5000000000)
  ret void
}

define i32 @read_after_collecting(i32 addrspace(1)* %array) gc "statepoint-example" {
  %element = getelementptr i32, i32 addrspace(1)* %array, i64 100
  %point = call token (i64, i32, void ()*, i32, i32, ...) @llvm.experimental.gc.statepoint.p0f_isVoidf(i64 20, i32 0, void ()* elementtype(void ()) @collect, i32 0, i32 0, i32 0, i32 0) ["deopt"(i32 42), "gc-live"(i32 addrspace(1)* %array, i32 addrspace(1)* %element)]
  %moved = call i32 addrspace(1)* @llvm.experimental.gc.relocate.p1i32(token %point, i32 0, i32 1)
  %value = load i32, i32 addrspace(1)* %moved
  ret i32 %value
}
