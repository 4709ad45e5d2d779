"""A run as Markdown."""

from results import MEMORIES, TITLES, Results, Row, best_ways, entrants, format_ratio, format_size, format_time, sizes

GOAL_BYTES, GOAL_RATIO = 256 << 20, 6


def grid(labels: list[str], results: Results, lines: list[list[str]]) -> str:
    head = labels + [format_size(size) for size in sizes(results)]
    first, *rest = (f"| {' | '.join(cells)} |" for cells in [head, *lines])
    return "\n".join([first, "|" + "---|" * len(labels) + "--:|" * len(sizes(results)), *rest])


def lead(best: dict[str, Row]) -> tuple[float, str] | None:
    """The fastest peer's time over clferry's, and that peer."""
    peers = [row for name, row in best.items() if name != "clferry"]
    if not peers or "clferry" not in best:
        return None
    fastest = min(peers, key=lambda row: row["median_us"])
    return fastest["median_us"] / best["clferry"]["median_us"], TITLES[fastest["contender"]]


def comparison(results: Results, memory: str) -> str:
    columns = [best_ways(results, memory, size) for size in sizes(results)]
    lines = [[TITLES[name]] + [f"{format_time(best[name]['median_us'])} {best[name]['way']}" if name in best
                               else "failed" for best in columns] for name in entrants(results, memory)]
    leads = [lead(best) for best in columns]
    lines.append(["Fastest peer"] + [each[1] if each else "none" for each in leads])
    lines.append(["Its time over clferry's"] + [f"**{format_ratio(each[0])}**" if each else "" for each in leads])
    return grid([f"From {MEMORIES[memory]}"], results, lines)


def every_way(results: Results) -> str:
    times: dict[tuple[str, str, str], dict[int, str]] = {}
    for row in sorted(results["rows"], key=lambda row: row["memory"]):
        labels = row["memory"], TITLES[row["contender"]], row["way"]
        times.setdefault(labels, {})[row["bytes"]] = format_time(row["median_us"])
    return grid(["Memory", "Contender", "Way"], results,
                [[*labels, *(found.get(size, "failed") for size in sizes(results))] for labels, found in times.items()])


def markdown(results: Results) -> str:
    versions = "; ".join(f"{TITLES[name]} {version}" for name, version in results["versions"].items())
    parts = [f"{results['device']}, {results['rounds']} rounds. {versions}.",
             "Medians in microseconds, each with the contender's fastest way. A ratio under 1 is a loss for clferry."]
    parts += [comparison(results, memory) for memory in MEMORIES]
    if reached := lead(best_ways(results, "malloc", GOAL_BYTES)):
        verdict = "not judged, since something failed" if results["failures"] else (
            "met" if reached[0] >= GOAL_RATIO else "missed")
        parts.append(f"The goal of {GOAL_RATIO}x from malloc memory at {format_size(GOAL_BYTES)} is {verdict}.")
    notes = [f"- Missing: {TITLES[name]}: {reason}" for name, reason in sorted(results["missing"].items())]
    notes += [f"- FAILED: {failure}" for failure in results["failures"]]
    parts += ["\n".join(notes), f"<details><summary>Every way</summary>\n\n{every_way(results)}\n\n</details>"]
    return "\n\n".join(filter(None, parts)) + "\n"
