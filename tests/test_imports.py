"""The shape of the package's imports."""

from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and under TYPE_CHECKING count. A CycleError names the modules of a circle."""
    graph = grimp.build_graph("tripchoice", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("tripchoice.choice.sets") < order.index("tripchoice.models.base")
