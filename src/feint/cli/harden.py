"""`feint harden` and `feint defences`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import feint
from feint.cli.options import Device, GraphOptions, ThreatOptions, grouped, spare_inputs
from feint.core.errors import InputError
from feint.core.files import write_atomically


@grouped
def harden(
    graph: GraphOptions,
    adversary: ThreatOptions,
    model: Annotated[
        str | None, Option(help="Train this against injection: file.py:name, gcn, gat or sage.")
    ] = None,
    robustness: Annotated[
        float, Option(min=0, max=1, help="The weight of robust against clean accuracy.")
    ] = 0.35,
    device: Device = None,
    out: Annotated[Path, Option(dir_okay=False, help="The file to write.")] = Path(
        "hardened.safetensors"
    ),
) -> None:
    """Train a model that holds against fakes, and that an audit can prove robust."""
    adversary.threat()
    if out.suffix != ".safetensors":
        raise InputError(f"--out must end in .safetensors, and is {out}")
    spare_inputs(out, model)
    from feint.cli.models import named_model
    from feint.defences import BoundedVotes, save_model

    data = graph.load()
    own = named_model(model, None, data, graph.seed) if model else None
    hardened = feint.harden(
        data,
        threat=adversary.threat(data),
        model=own,
        robustness=robustness,
        seed=graph.seed,
        device=device,
    )
    save_model(hardened, out, data.get("feature_names"))
    if isinstance(hardened, BoundedVotes):
        print(f"Validation nodes chose trust {hardened.trust:.3g} and relay {hardened.relay:g}.")
    usage = f"{model} --weights {out}" if model and ":" in model else out
    print(*data.notes, f"Audit it with --model {usage} --access white-box", sep="\n")


@grouped
def defences(
    graph: GraphOptions,
    adversary: ThreatOptions,
    defence: Annotated[list[str] | None, Option(help="Only this defence. Repeatable.")] = None,
    out: Annotated[Path, Option(file_okay=False, help="Folder for the table and the plot.")] = Path(
        "defences"
    ),
) -> None:
    """Train every defence, give each a white-box audit, and plot the results."""
    adversary.threat()
    from feint.defences import compare_defences, plot_defences

    data = graph.load()
    table = compare_defences(
        data, threat=adversary.threat(data), defences=defence, seed=graph.seed, progress=True
    )
    print(table.to_string(index=False, float_format="{:.1%}".format, na_rep="not tried"))
    write_atomically(out / "defences.csv", table.to_csv(index=False))
    plot_defences(table, out / "defences.png")
    print(f"\nThe plot is in {out / 'defences.png'}")
