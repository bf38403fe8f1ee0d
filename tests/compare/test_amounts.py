import pytest

from orchestrator.cli import amounts
from orchestrator.errors import UserError


@pytest.mark.parametrize(
    "text", ["1.20", "1,20", "$1.20", " $ 1.2 ", "1,20 €", "1,20\u00a0€/h", "USD 1.20 per hour", "1.200"]
)
def test_an_hourly_price_is_read_however_it_is_typed(text):
    assert amounts.price(text) == 1.2


@pytest.mark.parametrize(("text", "amount"), [("0,526", 0.526), ("0", 0), ("32.7726", 32.7726), ("3", 3)])
def test_an_hourly_price_keeps_all_its_decimals(text, amount):
    assert amounts.price(text) == amount


@pytest.mark.parametrize("text", ["2499", "2,499", "$2,499.00", "2.499,00 €", "2 499 EUR", "CHF 2'499"])
def test_a_purchase_price_may_have_its_thousands_grouped(text):
    assert amounts.purchase_price(text) == 2499


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (amounts.price, "1,212", "Write 1212 or 1.212"),
        (amounts.purchase_price, "1.500", "Write 1500 or"),
        (amounts.price, ".20", "the shell eats it"),
        (amounts.price, "bash.50", "the shell eats it"),
        (amounts.price, "300/month", "per hour"),
        (amounts.electricity_price, "120/MWh", "per kWh"),
        (amounts.purchase_price, "2/h", "paid once"),
        *[
            (amounts.price, text, "not an amount")
            for text in ("", "-1", "nan", "inf", "1e3", "1.2.3", "1,234,5", "1 20", "30c", "2k", "9" * 400)
        ],
    ],
)
def test_a_doubtful_amount_is_refused_with_the_cause(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


def test_amounts_must_share_one_currency():
    assert amounts.currency(["$1.20", "1500 USD", "0.30"]) == "$"
    assert amounts.currency(["1.20"]) == ""
    with pytest.raises(UserError, match="one currency"):
        amounts.currency(["$1.20", "1500 €"])
