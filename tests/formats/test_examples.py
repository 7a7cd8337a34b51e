"""Examples that bring their own data and weights, as people save them."""

import pytest

import xcd

SHOP = "data price: real  data tax[1..2]: real = 0  var buy: bool  factor buy * (price + tax[2])"


@pytest.mark.parametrize(
    "text",
    [
        "PRICE,Tax[2],Buy,Times\n1.125,0.25,true,1\n0.5,2.125,false,3\n",
        "price;tax[2];buy;times\n1,125;0,25;true;1\n0,5;2,125;false;3\n",
    ],
    ids=["capital headings", "a decimal mark that another row shows"],
)
def test_data_and_weights_are_read_as_variables_are(tmp_path, text):
    (tmp_path / "shop.csv").write_text(text)
    clean = [
        {"price": 1.125, "tax": [0, 0.25], "buy": True, "times": 1},
        {"price": 0.5, "tax": [0, 2.125], "buy": False, "times": 3},
    ]
    model = xcd.parse(SHOP)
    saved, expected = (model.score(examples, weight="times") for examples in (tmp_path / "shop.csv", clean))
    assert saved.mean_log_likelihood == expected.mean_log_likelihood
    assert [each.map().score for each in model.each(tmp_path / "shop.csv")] == [1.375, 0]
    assert [explanation.score for explanation in model.explain(tmp_path / "shop.csv")] == [1.375, 0]


def test_a_variable_is_not_taken_for_data_in_another_case():
    model = xcd.parse("data n: int = 2  var N: 1..3  factor n * N")
    assert model.explain({"N": 3}).score == 6


@pytest.mark.parametrize("text", ["   a  b\n1  1  2\n", "sample 1\n  g  1  2\n  1  1  2\n"], ids=["lines", "grids"])
def test_samples_laid_out_for_reading_are_refused_as_such(tmp_path, text):
    (tmp_path / "samples.txt").write_text(text)
    with pytest.raises(xcd.DataError, match="cannot be read back; write CSV or JSON Lines"):
        xcd.parse("var a: 1..2  var b: 1..2").score(tmp_path / "samples.txt")
