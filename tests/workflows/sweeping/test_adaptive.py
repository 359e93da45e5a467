from distributed import LocalCluster

from hawkesdl.config.tree import load_config
from hawkesdl.workflows.pools.cluster import cluster_pool
from hawkesdl.workflows.sweeping.ledger import RESULTS, Ledger
from hawkesdl.workflows.sweeping.schedule import CellSchedule
from hawkesdl.workflows.sweeping.study import plan_study
from hawkesdl.workflows.sweeping.tasks import CellResult


def test_an_adaptive_cluster_grows_with_the_fits_left():
    class Crowd:
        """Its fits end only once a second worker has come."""

        def run(self, task):
            import time

            from distributed import get_client, get_worker

            deadline = time.monotonic() + 2
            while len(get_client().nthreads()) < 2 and time.monotonic() < deadline:
                time.sleep(0.05)
            return CellResult({"seconds": 1.0, "worker": float(get_worker().name)})

    grid = {"network.width": [4, 8]}
    study = plan_study(load_config("paper", replicates=20), grid, None, None, {})
    ledger = Ledger(grid)
    options = {
        "host": "127.0.0.1",
        "protocol": "tcp",
        "dashboard_address": "127.0.0.1:0",
        "processes": False,
        "threads_per_worker": 1,
    }
    with LocalCluster(n_workers=0, **options) as cluster:
        cluster.adapt(minimum=0, maximum=3, interval="50ms")
        with cluster_pool(Crowd(), cluster.scheduler_address, None) as pool:
            CellSchedule(study, ledger, pool).run(lambda: None)
    results = ledger.table(RESULTS)
    assert len(results) == 40
    assert results["worker"].nunique() > 1
