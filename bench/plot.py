"""Draws memory against time, a panel for each workload."""

from dataclasses import dataclass

Point = tuple[float, float]  # MiB, ms
COLUMNS, WIDTH, HEIGHT = 4, 240, 190
LEFT, RIGHT, TOP, BOTTOM = 46, 16, 28, 34
OURS, EAGER, COMPILED = "#0b6bcb", "#d9480f", "#7048e8"


@dataclass
class Panel:
    title: str
    budgets: list[Point]  # tc, from the smallest arena up
    peers: dict[str, Point]


def text(x: float, y: float, words: str, anchor: str = "middle", colour: str = "#333") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def draw(panel: Panel) -> list[str]:
    most = [1.1 * max(point[axis] for point in (*panel.budgets, *panel.peers.values())) for axis in (0, 1)]
    floor, end = HEIGHT - BOTTOM, WIDTH - RIGHT

    def place(point: Point) -> Point:
        return LEFT + (end - LEFT) * point[0] / most[0], floor - (floor - TOP) * point[1] / most[1]

    def dot(point: Point, colour: str) -> str:
        x, y = place(point)
        return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3.5" fill="{colour}"/>'

    line = " ".join("{:.1f},{:.1f}".format(*place(point)) for point in panel.budgets)
    return [
        text((LEFT + end) / 2, 16, f'<tspan font-weight="bold">{panel.title}</tspan>'),
        f'<path d="M{LEFT} {TOP}V{floor}H{end}" fill="none" stroke="#999"/>',
        text(LEFT - 5, floor + 12, "0", "end"), text(end, floor + 14, f"{most[0]:.0f} MiB", "end"),
        text(LEFT - 5, TOP + 8, f"{most[1]:.0f}", "end"), text(LEFT - 5, TOP + 21, "ms", "end"),
        f'<polyline points="{line}" fill="none" stroke="{OURS}" stroke-width="2"/>',
        *(dot(point, OURS) for point in panel.budgets),
        *(dot(point, EAGER if mode.startswith("eager") else COMPILED) for mode, point in panel.peers.items()),
    ]


def svg(panels: list[Panel]) -> str:
    keys = [
        ("tc, at several budgets", OURS),
        ("PyTorch eager", EAGER),
        ("torch.compile", COMPILED),
        ("Lower and further left is better.", "#333"),
    ]
    legend = [text(LEFT, 60 + 20 * i, words, "start", colour) for i, (words, colour) in enumerate(keys)]
    cells = [*map(draw, panels), legend]
    width, height = COLUMNS * WIDTH, -(-len(cells) // COLUMNS) * HEIGHT
    groups = (
        f'<g transform="translate({i % COLUMNS * WIDTH} {i // COLUMNS * HEIGHT})">{"".join(cell)}</g>\n'
        for i, cell in enumerate(cells)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        'font-family="sans-serif" font-size="12">\n'
        f'<rect width="{width}" height="{height}" fill="white"/>\n{"".join(groups)}</svg>\n'
    )
