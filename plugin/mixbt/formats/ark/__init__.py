"""ArkCompiler's files: bytecode, source maps, compiled code and stack maps."""
