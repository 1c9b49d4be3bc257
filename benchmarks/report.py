"""From pytest-benchmark's JSON, the table and the chart of docs/benchmarks.md.

python benchmarks/report.py results.json [more.json ...]; later files replace earlier rows, and
rows that no file has stay as they are.
"""

import json
import re
import sys
from pathlib import Path

from contenders import RACES
from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parents[1] / "docs"
VECTORS = {"avx512": "AVX-512", "avx2": "AVX2", "baseline": "SSE2"}


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def read(files):
    """For each workload, each contender's facts."""
    races = {name: {} for name in RACES}
    for file in files:
        report = json.loads(Path(file).read_text())
        for run in report["benchmarks"]:
            if run["group"] in races:
                facts = run["extra_info"] | {"seconds": run["stats"]["median"]}
                races[run["group"]][facts["label"]] = facts
    return {name: race for name, race in races.items() if len(race) > 1}, report["machine_info"]


def standings(race):
    ours = race["fastreg"]
    peers = sorted((f for f in race.values() if f is not ours), key=lambda f: f["seconds"])
    return ours, peers, peers[0]["seconds"] / ours["seconds"]


def table(races, machine, old):
    lines = [
        "| Workload | Vectors | fastreg | Floor | Fastest peer | Time | Error | Ratio | Target "
        "| Others |",
        "| --- " * 10 + "|",
    ]
    rows = {line.split()[1]: line for line in old.splitlines() if "×**" in line}
    known = re.search(r"Versions: (.*)\.", old)[1].split(", ")
    versions = dict(entry.rsplit(" ", 1) for entry in known)
    for name, race in races.items():
        ours, peers, ratio = standings(race)
        versions |= {facts["label"]: facts["version"] for facts in race.values()}
        short = "" if ratio >= ours["target"] else " (missed)"
        cells = [
            name, VECTORS[ours["vectors"]], duration(ours["seconds"]), duration(ours["floor"]),
            peers[0]["label"], duration(peers[0]["seconds"]), f"{max(peers[0]['error'], 0):.0e}",
            f"**{ratio:.3g}×**", f"{ours['target']:g}×{short}",
            ", ".join(f"{peer['label']} {duration(peer['seconds'])}" for peer in peers[1:]),
        ]  # fmt: skip
        rows[name] = "| " + " | ".join(cells) + " |"
    cpu, level = machine["cpu"], VECTORS[ours["vectors"]]
    hardware = dict(re.findall(r"^Hardware with (\S+): (.*)$", old, flags=re.M))
    hardware[level] = (
        f"{cpu['count']} shared cores of an {cpu['brand_raw']}, with {ours['flops'] / 1e9:.0f} "
        f"GFLOP/s from `dgemm` and {ours['bandwidth'] / 1e9:.0f} GB/s from memory."
    )
    return "\n".join([
        *lines,
        *(rows[name] for name in RACES if name in rows),
        "",
        *(f"Hardware with {level}: {text}" for level, text in hardware.items()),
        "Versions: " + ", ".join(f"{k} {v}" for k, v in sorted(versions.items())) + ".",
    ])  # fmt: skip


def chart(text):
    found = re.findall(r"^\| (\S+) \|.*\*\*([\d.]+)×\*\* \| ([\d.]+)×", text, flags=re.M)
    races, ratios, targets = zip(*((name, float(a), float(b)) for name, a, b in found), strict=True)
    figure = Figure(figsize=(7, 0.28 * len(races) + 1), layout="constrained")
    axes = figure.subplots()
    axes.barh(
        list(races), [ratio - 1 for ratio in ratios], left=1, color="#0072b2", label="measured"
    )
    axes.scatter(targets, list(races), marker="|", s=160, color="#e69f00", label="target", zorder=3)
    axes.set(xscale="log", xlabel="Times faster than the fastest peer", ylim=(len(races), -1))
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.legend(loc="upper right")
    figure.savefig(DOCS / "benchmarks.png", dpi=110)


if __name__ == "__main__":
    races, machine = read(sys.argv[1:])
    page = DOCS / "benchmarks.md"
    marked = f"<!-- table -->\n{table(races, machine, page.read_text())}\n<!-- end -->"
    text = re.sub("<!-- table -->.*<!-- end -->", lambda _: marked, page.read_text(), flags=re.S)
    page.write_text(text)
    chart(marked)
