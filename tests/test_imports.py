"""No files import one another in a circle. `lint-imports` cannot tell, as it skips imports that are only for types."""

from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


def test_no_files_import_one_another_in_a_circle():
    graph = grimp.build_graph("hawkesdl", cache_dir=None)
    modules = graph.modules
    try:
        TopologicalSorter({module: graph.find_modules_directly_imported_by(module) for module in modules}).prepare()
    except CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))
