import gzip
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from credibly import InputError
from credibly.cli.tables import size_limit


@pytest.mark.parametrize("name", ["savetxt.txt", "comment_top.csv", "r_noquote.txt"])
def test_read_table_comment_or_row_names_preserves_columns(read_input, name):
    table = read_input(Path(name), "x", "y")
    assert_allclose(table.parse_numbers("x"), np.linspace(0, 10, 40), atol=1e-3)
    assert table.parse_numbers("y")[0] == pytest.approx(100.13, abs=0.01)


@pytest.mark.parametrize(
    "content",
    [
        "# x,y\n1,5.5\n2,6.5\n",
        "#x y\n1 5.5\n2 6.5\n",
        "# x y\n7 1 5.5\n8 2 6.5\n",
        "#,x,y\n7,1,5.5\n8,2,6.5\n",
        "# y against x\n# x y err\n# s m m\n1 5.5 0\n2 6.5 0\n",
        "x,y\n1,5.5\n# paused, 2 min\n#resumed\n2,6.5\n# end",
        "x,y\n1,5.5\n# 1.5,99\n2,6.5\n",
        "id,x,y\n#1,1,5.5\n#2,2,6.5\n",
        'id,x,y\n"# of a",1,5.5\nb,2,6.5\n',
        "x,y\na,1,5.5\nb,2,6.5\n",
        "x y\n9 1 5.5\n4 2 6.5\n",
        "  x \t  y \n  1   5.5  \n\t2\t6.5\n",
        "x\ty\n1\t5.5\t\n2\t6.5\t\n",
        "x,y,\n1,5.5\n2,6.5,\n",
        'id, x, y\n"a, b", 1, 5.5\nc, 2, 6.5\n',
        'x,"note\n(free text)",y\r1,"a, b\nc, d",5.5\r2,,6.5\r',
        'disk,x,y\n5" wide,1,5.5\n3" wide,2,6.5\n',
        '"x"\t"y"\n"1"\t1\t5.5\n"1.1"\t2\t6.5\n',
        'n,x,y\n"Acme\n12 Main St, 75001, 3\nParis",1,5.5\nb,2,6.5\n',
        "Plot of x and y\nx;y\n1;5,5\n2;6,5\n",
    ],
)
def test_read_table_irregular_but_unambiguous_text_gives_both_rows(read_input, content):
    table = read_input(content, "x", "y")
    assert_array_equal([table.parse_numbers(name) for name in "xy"], [[1, 2], [5.5, 6.5]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (Path("aligned_spaced_name.txt"), r"Row 2 has fewer cells \(4\)"),
        (Path("r_na_empty.txt"), r"Row 4 has fewer cells \(2\)"),
        (Path("ditto.csv"), "Row 3 has an unclosed quote"),
        ('x,y,note\n1,5,"a\n2,6,b\n3,7,c\n', "Row 2 has an unclosed quote"),
        ('note,x,y\n"a,1,5\n"b",2,6\nc,3,7\n', "Row 2 has an unclosed quote"),
        ('x,note,y\n0,,4\n1,"a,5\n2,b,6\n', "Row 3 has an unclosed quote"),
        ("x,y\n1,5,5\n2,6,5\n", "Row 2 has more cells"),
        ("x y date\n0.5 5 2024-01-01 07:30\n1.5 6 2024-01-01 08:30\n", "Row 2 has more cells"),
        ("id,x,y,\na,1,5.5,\nb,2,6.5,note\n", "Row 3 has more cells"),
        ("x,y\n2020-01-01 10:00,5.1,0\n2020-01-01 11:00,5.2,0\n", "Row 2 has more cells"),
        ("title\nx,y\n1,5\n\n2\n", "Row 5 has fewer cells"),
        ("id,x,y\n#1,1,5\n#2,2\n", "Row 3 has fewer cells"),
        ("id,x,y\na,1,5\n# b,2,99\n", "Row 3 starts with '# b'"),
        ("x,y\n1,5\n\nx,y,z\n1,5,0\n", "Row 4 has more cells"),
    ],
)
def test_read_table_ragged_row_or_stray_quote_raises_with_row_number(read_input, content, message):
    with pytest.raises(InputError, match=message):
        read_input(content, "x", "y")


def test_read_table_single_column_with_row_numbers_raises(read_input):
    with pytest.raises(InputError, match="starts with its row number"):
        read_input("y\n1 120\n2 340\n3 560\n", "y")


def test_read_table_backslash_quote_from_r_is_a_quote(read_input):
    table = read_input('"id" "y"\n"1" "5\\" disk" 1.5\n"2" "b" 2.5\n', "y")
    assert table.columns[1].text.to_pylist() == ['5" disk', "b"]


def test_read_table_commented_header_names_every_column(read_input):
    assert read_input("# x,y\n1,5.5\n", "y").names == ["x", "y"]


def test_read_table_long_quoted_cell_takes_memory_in_proportion(read_input):
    content = f'x,y,note\n0,0,"{"a," * 100_000}"\n\n' + "1,2,b\n" * 5000
    read_input("x,y\n1,2\n", "x")  # Imports allocate memory too.
    tracemalloc.start()
    table = read_input(content, "x", "y")
    _, peak_size = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (len(table), len(table.columns[2].text[0].as_py())) == (5001, 200_000)
    assert peak_size < 100 * len(content)


def test_read_table_gzip_past_size_limit_raises(read_input, monkeypatch):
    monkeypatch.setattr(size_limit, "MIN_SIZE_LIMIT", 10**6)
    assert len(read_input(gzip.compress(b"x\n" + b"1\n" * 400_000), "x")) == 400_000
    with pytest.raises(InputError, match=r"limit for a file of [\d,]+ bytes is 1 MB"):
        read_input(gzip.compress(b"x\n" + b"1\n" * 600_000), "x")
