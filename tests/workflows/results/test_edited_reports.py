"""`metrics.json` is a report: editing it changes nothing that a later command gives."""

import numpy as np
import pandas as pd

import hawkesdl


def test_later_commands_give_the_same_after_every_report_is_emptied(tmp_path):
    events = pd.DataFrame({"time": np.random.default_rng(0).exponential(size=300).cumsum()})
    fit, forecast = tmp_path / "fit", tmp_path / "forecast"
    saved_stream = hawkesdl.fit(events, learner="hawkes", out=fit).stream().save()
    hawkesdl.forecast(fit, horizon=5, paths=20, overrides={"forecast.figures": False}, out=forecast)

    def results():
        hawkesdl.load(fit).stream().restore(saved_stream)
        return (
            str(hawkesdl.evaluate(fit).metrics),
            hawkesdl.forecast(fit, horizon=5, every=10, paths=20).tables["backtest"].to_json(),
            hawkesdl.simulate(fit=fit).frame["time"].tolist(),
            hawkesdl.export(fit, tmp_path / "fit.onnx").read_bytes(),
            hawkesdl.report(forecast).page.headlines,
        )

    before = results()
    for run in (fit, forecast):
        (run / "metrics.json").write_text('{"duration": 40000}')
    assert results() == before
