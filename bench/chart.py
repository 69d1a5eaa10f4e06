"""A bar chart of request rates, as SVG."""

ROW, LEFT, WIDTH = 20, 130, 480


def rate_chart(rates):
    """`rates[workload][server]`. Each workload has its own scale."""
    parts, y = [], 4
    for title, by_server in rates.items():
        y += ROW + 6
        parts.append(f'<text x="10" y="{y}" font-weight="bold">{title}, requests a second</text>')
        for server, rate in by_server.items():
            y += ROW
            width = WIDTH * rate / max(by_server.values())
            colour = "#c2185b" if server == "shopql" else "#90a4ae"
            parts += [
                f'<text x="{LEFT - 8}" y="{y}" text-anchor="end">{server}</text>',
                f'<rect x="{LEFT}" y="{y - 12}" width="{width:.0f}" height="15" fill="{colour}"/>',
                f'<text x="{LEFT + width + 6:.0f}" y="{y}">{rate:,.0f}</text>',
            ]
    size = f'width="{LEFT + WIDTH + 70}" height="{y + 16}"'
    start = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([start, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
