"""Source maps, in the shapes that kotlinc and Tomcat's JSP compiler write."""

import pytest

from mixbt.formats.java.smap import Smap
from mixbt.model.frames import Site
from tests.support.smap_samples import JSP, KOTLIN


def place(text, line):
    site = Smap(text).translate(Site("jvm", "jit", "f", "Own.java", line, source_path="p/Own.java"))
    return site.file, site.line, site.source_path


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_an_inline_function_has_its_own_file_and_line(line_end):
    assert [place(KOTLIN.replace("\n", line_end), line) for line in (2, 5, 7, 8)] == [
        ("Main.kt", 2, "shop/Main.kt"),
        ("Util.kt", 2, "shop/util/Util.kt"),
        ("Util.kt", 4, "shop/util/Util.kt"),
        ("Own.java", None, "p/Own.java"),
    ]


def test_a_line_of_a_page_may_become_several_or_none():
    lines = [place(JSP, line)[1] for line in range(119, 133)]
    assert lines == [119, 1, 2, 122, 123, 124, 4, 4, 5, 5, 6, 6, 131, 132]
    assert place(JSP, 120) == ("cart.jsp", 1, "shop/cart.jsp")
    assert place(JSP, 143) == ("the header.jspf", 9, "the header.jspf")


@pytest.mark.parametrize(
    "text", ["", "not a map", JSP.replace("\nJSP\n", "\nJava\n"), JSP.replace("*S", "*O JSP\n*S")]
)
def test_other_text_maps_nothing(text):
    assert place(text, 120) == ("Own.java", 120, "p/Own.java")
