from mixbt.commands.lines import LongLine, in_batches


def test_the_parts_of_a_long_line_make_one_line():
    lines = ["first", LongLine(["a", "b"]), LongLine(["c"]), "", "last"]

    assert [str(line) for line in lines] == ["first", "ab", "c", "", "last"]
    assert "".join(in_batches(lines)) == "first\nab\nc\n\nlast\n"
