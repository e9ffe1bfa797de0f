"""Python calls Java through JPype, which calls Python, and so again. Or else the two deadlock."""

import ctypes
import sys

import jpype

library = ctypes.CDLL(sys.argv[1])
jpype.startJVM(sys.argv[2], "-Xint", "-Xmx64m", "-XX:+UseSerialGC", classpath=[sys.argv[3]])
Shop = jpype.JClass("Shop")


def report():
    library.ready_and_park()


def price(count):
    Shop.audit(report)


def checkout(customer):
    return Shop.total(price)


def deadlock():
    lock = jpype.java.util.Vector()
    Shop.callBackLocked(lock, jpype.java.lang.Thread.currentThread(), report)
    # JPype keeps the GIL while it calls hashCode, which a Vector synchronizes.
    hash(lock)


if sys.argv[4:]:
    deadlock()
checkout("Ada")
