import re
from itertools import product

import numpy as np

from consistent_core.files.arrow import from_texts, text_buffers
from consistent_core.kernels.text import plain_integers, quotes_are_plain


def test_only_plain_digits_are_integers():
    numbers = ["0", *("987654321012345678"[:length] for length in range(1, 19))]
    out = np.empty(len(numbers) + 1, np.int64)
    assert plain_integers(*text_buffers(from_texts([*numbers, "7"])), out) == int(numbers[-1])
    assert out.tolist() == [*map(int, numbers), 7]
    strange = [c for c in map(chr, range(256)) if c not in "0123456789"]
    for text in ["", "07", *(form.format(c) for c in strange for form in ("{}1", "123456{}"))]:
        for cells in ([text, "123456789"], ["1", text]):
            assert plain_integers(*text_buffers(from_texts(cells)), out[:2]) == -1


def test_quotes_are_plain_as_rfc_4180_has_them():
    cell = r'(?:[^",]*|"(?:[^"]|"")*")'
    for letters in product('",a', repeat=7):
        text = "abcde," + "".join(letters)  # it crosses from one word into the next
        plain = quotes_are_plain(np.frombuffer(f"\n{text}\n".encode(), np.uint8), np.uint8(44))
        assert plain == bool(re.fullmatch(rf"{cell}(,{cell})*", text)), text
