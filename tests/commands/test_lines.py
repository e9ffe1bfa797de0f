from mixbt.commands.lines import LinePart, in_batches, whole_lines

OUTPUT = ["first", LinePart("a"), LinePart("b"), "c", "", "last"]


def test_parts_make_one_line():
    assert list(whole_lines(OUTPUT)) == ["first", "abc", "", "last"]
    assert "".join(in_batches(OUTPUT)) == "first\nabc\n\nlast\n"


def test_a_line_in_parts_is_written_before_the_command_goes_on():
    written = []

    def command():
        yield from (LinePart("a"), "b")
        written.append("a warning\n")

    for text in in_batches(command()):
        written.append(text)

    assert "".join(written) == "ab\na warning\n"
