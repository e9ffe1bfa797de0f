"""What every JVM shares: class files and standard bytecode."""
