"""Writers of the small files through which a debugger learns of managed frames."""
