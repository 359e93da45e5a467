"""`hawkesdl export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from hawkesdl.cli.options import FitRun, Json
from hawkesdl.cli.printing import print_facts


def export(
    out: Annotated[Path, Option(metavar="FILE", help="The .onnx file to write.")],
    fit: FitRun = None,
    float64: Annotated[bool, Option("--float64", help="Always take the covariates as float64.")] = False,
    as_json: Json = False,
) -> None:
    """Write a fit as one ONNX file, which scores without hawkesdl.

    See docs/export.md.
    """
    import onnx

    from hawkesdl.workflows.export import export

    path = export(fit, out, float64=float64)
    model = onnx.load(path, "protobuf")
    names = {"inputs": [port.name for port in model.graph.input], "outputs": [port.name for port in model.graph.output]}
    print_facts(names | {"bytes": path.stat().st_size, "out": str(path)}, as_json)
