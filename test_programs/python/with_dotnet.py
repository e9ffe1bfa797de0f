"""Python calls C# through pythonnet, which calls Python, and so again. Or else the two deadlock."""

import ctypes
import importlib
import sys

import pythonnet

library = ctypes.CDLL(sys.argv[1])
pythonnet.load("coreclr")
sys.path.append(sys.argv[2])
importlib.import_module("clr").AddReference("Books")
System = importlib.import_module("System")
Shop = importlib.import_module("Store").Shop


def report():
    library.ready_and_park()


def price(count):
    Shop.Audit(System.Action(report))


def checkout(customer):
    return Shop.Total(System.Func[int, int](price))


def deadlock():
    Shop.CallBackLocked(System.Action(report))
    return Shop.Balance


if sys.argv[3:]:
    deadlock()
checkout("Ada")
