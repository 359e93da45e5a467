"""The mirror image of orders is what an ingest gives of the same feed with its prices upside down."""

import numpy as np
import pandas as pd
import pytest

import hawkesdl
from hawkesdl.config.tree import load_config
from hawkesdl.events.between.features import measured
from hawkesdl.learners.mixture.learner import _with_mirror_image
from hawkesdl.models.rows import folds_at
from hawkesdl.workflows.specifying.default_learner import specify_by_default

TOP = 100_000  # cents


def upside_down(flow):
    prices = {"price": TOP - flow["price"], "bid": TOP - flow["ask"], "ask": TOP - flow["bid"]}
    return flow.assign(side=-flow["side"], bid_size=flow["ask_size"], ask_size=flow["bid_size"], **prices)


@pytest.fixture(scope="module")
def both(made_up, tmp_path_factory):
    def ingested(flow):
        messages, book = made_up.write_day(flow, tmp_path_factory.mktemp("day"), "2024-03-01", "lobster")
        rows = pd.read_csv(messages, header=None)
        rows.loc[(rows[1] == 4) & (rows.index % 7 == 0), 1] = 5  # hidden fills
        rows.to_csv(messages, header=False, index=False)
        return hawkesdl.ingest([messages, book])

    flow = made_up.day_of_flow(300, seed=0)
    return ingested(flow), ingested(upside_down(flow))


def test_every_column_has_its_image(both):
    orders, other = both
    names = ["time", "type", "mark", "outcome_size", *measured(orders.covariates, orders.history)]
    assert "hidden_signs_4" in names
    image = orders.domain.mirror_image(orders.frame, names)
    pd.testing.assert_frame_equal(image, other.frame[names], check_dtype=False, atol=1e-5)


def test_a_column_of_the_users_own_has_none(both):
    orders = both[0]
    assert orders.domain.mirror_image(orders.frame.assign(bid_pressure=1, ask_pressure=1), ["bid_pressure"]) is None


def test_an_order_and_its_image_are_held_out_together(both):
    problem = specify_by_default(both[0], load_config(), len(both[0]))
    doubled = _with_mirror_image(problem.source, problem.specification).whole()
    assert np.diff(doubled.window_edges()).tolist() == [len(both[0])] * 2
    first, second = folds_at((np.arange(len(doubled)) + 0.1) / len(doubled)).reshape(2, -1)
    assert (first == second).all()
