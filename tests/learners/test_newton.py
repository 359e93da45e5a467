import numpy as np

from hawkesdl.learners.training.newton import Box, Expansion, maximise, with_secants


def test_secants_reach_the_top_in_a_few_steps_where_the_information_is_far_too_large():
    curvature, top, points = np.array([[1.0, 0.98], [0.98, 1.0]]), np.array([1.0, -1.0]), []

    def objective(point):
        points.append(point)
        slopes = curvature @ (top - point)
        return Expansion(-slopes @ (top - point) / 2, slopes, curvature + np.eye(2))

    box, start = Box(np.full(2, -9.0), np.full(2, 9.0), 0), np.array([0.5, 0.0])
    np.testing.assert_allclose(maximise(with_secants(objective), start, box, 1e-10)[0], top, atol=1e-3)
    quick = len(points)
    maximise(objective, start, box, 1e-10)
    assert quick < 20 < 100 < len(points) - quick
