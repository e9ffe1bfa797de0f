"""The `--html` page: its data, and the files that are put together around that."""
