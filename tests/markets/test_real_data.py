import pytest


def test_amzn_matches_its_reference(real_data, ingest):
    events, _ = ingest((real_data / "lobster").iterdir())
    assert events.frame.groupby(["type", "mark"]).size().tolist() == [1478, 1798, 1111, 2204]
    assert events.frame["imbalance"].mean() == pytest.approx(0.105057, abs=1e-6)


@pytest.mark.parametrize(
    ("files", "orders", "tick"),
    [
        ("lobster/resaved/*", 6574, 0.01),
        ("lobster/50-levels/*", 35, 0.01),
        ("databento/es-*", 120, 0.25),
        ("databento/aapl*", 132, 0.01),
        ("databento/glbx*", 4, 0.25),
        ("tardis/*", 318 + 1, 0.01),  # one order comes before anything shows that the quotes have ended
        ("binance/BTC*", 3108 + 5374 - 1, 0.1),  # the first order comes before the first quote
        ("binance/ETH*", 2642 + 3506 - 2, 0.01),
        ("taq/*", 7256, 0.01),  # 6,765 by the quote rule alone
    ],
)
def test_each_sample_gives_its_count(real_data, ingest, files, orders, tick):
    events, report = ingest(real_data.glob(files))
    assert len(events) == report["orders"] == orders
    assert events.facts["tick_size"] == tick
