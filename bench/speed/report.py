"""The benchmark's table and chart."""

import statistics

_NAMES = ("nginx", "TensorZero", "LiteLLM", "wiremend")


def print_table(loads, medians):
    """A stream's paced row also carries its two bursts."""

    def figure(name, contender="wiremend"):
        value = medians.get((name, contender))
        if value is None:
            return ""
        return f"{value:,.0f}" if value >= 20 else f"{value:.1f}"

    print("| Load | Per | nginx | TensorZero | LiteLLM | wiremend | Ratio to TensorZero | In a burst | At 10x |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for load in loads:
        shape = load.name.partition(": ")[2] if load.unit == "token" else ""
        burst = figure(f"burst: {shape}")
        tenfold = figure(f"burst 10x: {shape}" if shape else f"{load.name} 10x")
        is_column = "10x" in load.name or (load.name.startswith("burst") and not load.peers)
        if not is_column and (figure(load.name) or burst):
            own, peer = (medians.get((load.name, name)) for name in ("wiremend", "TensorZero"))
            cells = [
                load.name,
                load.unit,
                *(figure(load.name, name) for name in _NAMES),
                f"{own / peer:.2f}" if peer else "",
            ]
            others = ["", ""] if load.name.startswith("burst") else [burst, tenfold]
            print(f"| {' | '.join(cells + others)} |")


def print_ratios_to_baseline(costs):
    """Each run has its own ratio, since the machine's speed drifts between runs."""
    print("| Load | Baseline | wiremend | Median ratio |\n|---|--:|--:|--:|")
    for (name, contender), theirs in costs.items():
        if contender == "baseline":
            ours = costs[name, "wiremend"]
            ratio = statistics.median(one / other for one, other in zip(ours, theirs, strict=True))
            print(f"| {name} | {statistics.median(theirs):,.1f} | {statistics.median(ours):,.1f} | {ratio:.2f} |")


def draw_chart(loads, medians, path):
    from matplotlib import pyplot, rcParams

    rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "wiremend"}
    names = [load.name for load in loads if (load.name, "TensorZero") in medians]
    figure, axes = pyplot.subplots(figsize=(8, 4.5), layout="constrained")
    for offset, contender, colour in ((-0.2, "wiremend", "#0b62d6"), (0.2, "nginx", "#9aa4af")):
        ratios = [medians[name, contender] / medians[name, "TensorZero"] for name in names]
        bars = axes.barh([row + offset for row in range(len(names))], ratios, 0.4, color=colour, label=contender)
        axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.axvline(1, color="#c4232f", linewidth=1, label="TensorZero")
    axes.set(
        yticks=range(len(names)), yticklabels=names, xlabel="CPU time as a ratio to TensorZero's (lower is better)"
    )
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
