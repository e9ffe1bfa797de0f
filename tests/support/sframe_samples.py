"""Random SFrame tables, for tests and fuzzing."""

import struct

from mixbt.model.rules import CFA, Location, UnwindRule, stored_at


def random_table(generator, address):
    """The bytes of an AArch64 table, and the rule at each address."""
    version, order, is_sorted = generator.choice((1, 2, 3)), generator.choice("<>"), generator.random() < 0.5
    pc_relative = version == 3 or (version == 2 and generator.random() < 0.5)
    auxiliary = bytes(generator.choice((0, 4)))
    functions, start = [], generator.choice((0x1000, address + 0x9000))
    for _ in range(generator.randint(1, 6)):
        functions.append((start, generator.randint(1, 40)))
        start += functions[-1][1] + generator.choice((0, 0, 5))
    if not is_sorted:
        generator.shuffle(functions)
    index, body, rules, total = b"", b"", {}, 0
    for start, size in functions:
        offsets = sorted(generator.sample(range(size + 1), generator.randint(0, min(size, 5))))
        width, field = generator.randrange(3), 28 + len(auxiliary) + len(index)
        stored = start - address - (field if pc_relative or not is_sorted else 0)
        if version == 3:
            index += struct.pack(order + "qII", stored, size, len(body))
            body += struct.pack(order + "HBBB", len(offsets), width, 0, 0)
        else:
            index += struct.pack(order + "iIIIB", stored, size, len(body), len(offsets), width)
            index += bytes(3 * (version - 1))
        for offset in offsets:
            word_width, from_sp, signed = (
                generator.randrange(3),
                generator.randrange(2),
                generator.randrange(2),
            )
            limit = 1 << ((8 << word_width) - 1)
            words = [generator.randrange(-limit, limit) for _ in range(generator.randint(1, 3))]
            info = from_sp | len(words) << 1 | word_width << 5 | signed << 7
            body += struct.pack(
                f"{order}{'BHI'[width]}B{len(words)}{'bhi'[word_width]}", offset, info, *words
            )
            return_address = stored_at(CFA, words[1]) if words[1:] else Location(30)
            saved = tuple((29, stored_at(CFA, word)) for word in words[2:])
            rule = UnwindRule(Location(31 if from_sp else 29, words[0]), return_address, saved, ".sframe")
            rule = rule._replace(signed_return_address=bool(signed))
            rules |= dict.fromkeys(range(start + offset, start + size), rule)
        total += len(offsets)
    fields = (version, is_sorted | pc_relative << 2, 1 + (order == "<"), 0, 0, len(auxiliary))
    header = struct.pack(
        order + "HBBBbbBIIIII", 0xDEE2, *fields, len(functions), total, len(body), 0, len(index)
    )
    return header + auxiliary + index + body, rules, min(functions)[0]
