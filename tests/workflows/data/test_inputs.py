import pandas as pd

import hawkesdl


def test_a_self_exciting_sample_is_fitted_on_its_history_unless_told_otherwise():
    events = hawkesdl.simulate("hawkes", horizon=200)
    fit = hawkesdl.fit(events, learner="linear")
    assert fit.model.type_covariates == fit.model.history.names
    assert hawkesdl.evaluate(fit).metrics["expected_risk"] > 0
    assert hawkesdl.fit(events, learner="linear", history=False).model.type_covariates == ()


def test_the_name_of_a_column_does_not_change_the_history():
    events = pd.DataFrame({"time": [0.0, 0.4, 0.5, 0.9], "type": [0, 1, 1, 0], "x": [1, -1, 1, 1]})
    plain, named = (
        hawkesdl.read_events(events.rename(columns={"x": name}), history=True).history for name in ("x", "last_sign")
    )
    assert plain.names == named.names
