"""ArkCompiler's JS and ArkTS virtual machine, releases 3.2 to 7.0."""
