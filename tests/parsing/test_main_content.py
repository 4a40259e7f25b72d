import pytest

from tests.parsing.conftest import read
from tests.parsing.test_markdown import BOTH, markdown


def test_navigation_is_left_out_of_a_page_that_declares_no_main():
    document = read(
        "<header>Logo</header><ul class='wide navbar'><li>Home</ul><div id=sidebar>Tags</div>"
        "<section><header>Title</header><p id=menu>Soup</p><aside>Note</aside></section>"
        "<div role=contentinfo>Legal</div><footer>Contact</footer>",
        BOTH,
    ).document

    assert (document.main_text, document.markdown) == ("Title Soup Note", "Title\n\nSoup\n\nNote")
    assert document.text.startswith("Logo Home")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("<div class=nosearch><div>\nA *\n</div>Contents</div><h1>1. B", "# A \\*\n\n# 1. B"),
        ("<header>A *</header><main>On A * and more", "# A \\*\n\nOn A \\* and more"),
        ("<nav>A *</nav>Home<h2>1. A *</h2>", "Home\n\n## 1. A \\*"),
        ("<div>A *</div>B", "A \\*\n\nB"),
        ("<h1>B</h1>", "# B"),
    ],
)
def test_a_title_that_goes_with_the_navigation_is_put_back(body, expected):
    assert markdown(f"<title>A *</title>{body}") == expected


def test_a_misnamed_wrapper_keeps_its_content():
    assert markdown("<div class=menu>" + "word " * 500).count("word") == 500
