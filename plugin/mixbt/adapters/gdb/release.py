"""Which GDB this is. Any Python can read this module."""

import re

import gdb

GDB_RELEASE = int(re.findall(r"(\d+)\.\d", gdb.VERSION)[0])
