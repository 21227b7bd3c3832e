"""Labels such as NULL, which may be a class or an empty cell."""

import pytest

from fedta import InputError
from fedta.config.load import load_config
from fedta.stages.load import open_data

WAYS = {"column": {"label_column": "label"}, "intervals": {"intervals": "*.lab"}}


@pytest.fixture(params=WAYS)
def labels_of(request, tmp_path):
    """Write a second of each label, in a column or as intervals, and return the class of each second that is kept."""

    def read(labels, encoding="utf-8", **data):
        (tmp_path / "test").mkdir(exist_ok=True)
        rows = "".join(f"{n / 50},{n % 7},{labels[n // 50]}\n" for n in range(50 * len(labels)))
        (tmp_path / "test/a.csv").write_text("t_s,x,label\n" + rows, encoding)
        rows = "".join(f"{n},{n + 1},{label}\n" for n, label in enumerate(labels))
        (tmp_path / "test/a.lab").write_text("start,end,label\n" + rows, encoding)
        data |= {"source": "signals", "path": tmp_path, "dt": "20ms", "window": "1s", "columns": ["x"]}
        dataset = open_data(load_config({"data": data | WAYS[request.param]}))
        return [dataset.classes[label] for label in dataset.test.labels]

    return read


@pytest.mark.parametrize("word", ["Null", "None", "none"])
def test_a_word_that_programs_do_not_write_for_an_empty_cell_is_a_class(labels_of, word):
    assert labels_of(["sit", word, "walk"]) == ["sit", word, "walk"]


@pytest.mark.parametrize("word", ["", "NaN", "#N/A", "<NA>", "\\N"])
def test_an_empty_cell_is_unlabelled(labels_of, caplog, word):
    assert labels_of(["sit", word, "walk"]) == ["sit", "walk"] and "empty cells" not in caplog.text


@pytest.mark.parametrize("word", ["NULL", "null"])
def test_null_among_words_is_refused(labels_of, word):
    with pytest.raises(InputError, match=rf"the label {word} may be a class.*data\.classes"):
        labels_of(["sit", word, "walk"])


@pytest.mark.parametrize("labels", [["1", "NULL", "2"], ["sit", "NA", "walk"]])
def test_a_word_that_is_surely_an_empty_cell_is_named(labels_of, caplog, labels):
    assert labels_of(labels) == labels[::2] and f"taken for empty cells: {labels[1]}" in caplog.text


@pytest.mark.parametrize("word", ["NULL", "NA", "Null"])
def test_the_stated_classes_decide(labels_of, word):
    labels = ["sit", word, "walk"]
    assert labels_of(labels, classes=labels) == labels
    assert labels_of(labels, classes=labels[::2]) == labels[::2]


def test_labels_may_be_in_windows_1252_but_not_garbled(labels_of):
    assert labels_of(["Rückwärts", "gehen"], "cp1252") == ["Rückwärts", "gehen"]
    with pytest.raises(InputError, match=r"line 2: .* only partly UTF-8"):
        labels_of(["Rückwärts".encode().decode("cp1252"), "gehen\xff"], "cp1252")
