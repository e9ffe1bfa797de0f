"""Makes and reads Ark's formats, for tests and fuzzing."""

from mixbt.formats.ark.abc import AbcFile
from mixbt.formats.ark.bytecode import argument_copies, environment_names
from tests.support.ark_files import FP, SP, CallSite


def open_abc(data):
    return AbcFile(lambda offset, size: data[offset : offset + size])


def random_sites(rng):
    def place():
        return rng.choice((FP, SP)), 8 * rng.randint(-300, 300)

    def pair():
        base = place()
        return base, rng.choice((base, place()))

    def value():
        return rng.choice((place(), rng.randint(-9, 99), rng.getrandbits(64) - (1 << 63)))

    return [
        CallSite(
            offset, tuple(pair() for _ in range(rng.randint(0, 5))), tuple((n, value()) for n in range(4))
        )
        for offset in sorted(rng.sample(range(1, 256), 20))
    ]


def read_abc(data):
    abc = open_abc(data)
    for method in {each for offset in range(0, len(data), 48) for each in abc.methods_containing(offset)}:
        info = abc.debug_info(method)
        _ = abc.name(method), abc.record(method), abc.source_file(method, info), info.line(9), info.column(9)
        if (index := environment_names(abc.bytecode(method))) is not None:
            abc.captured_names(method, index)
        argument_copies(abc.bytecode(method))
