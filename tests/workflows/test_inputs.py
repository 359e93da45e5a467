import hawkesdl


def test_a_self_exciting_sample_is_fitted_on_its_history_unless_told_otherwise():
    events = hawkesdl.simulate("hawkes", horizon=200)
    fit = hawkesdl.fit(events, learner="linear")
    assert fit.model.type_covariates == fit.model.history.names
    assert hawkesdl.evaluate(fit).metrics["expected_risk"] > 0
    assert hawkesdl.fit(events, learner="linear", history=False).model.type_covariates == ()
