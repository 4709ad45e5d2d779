/* The one tooltip of a page. Screen readers announce it, so charts can be read by keyboard. */
/* global el, fill, clamp, swatch */
/* exported showTooltip */

const tooltip = el("div.tooltip", {role: "status"});
document.body.append(tooltip);

function hideTooltip() {
    tooltip.replaceChildren();
}

/* Beside the point (x, y) of `chart`, and within the window. `rows` are pairs of a label and a value. */
function showTooltip(chart, x, y, {tint, title, detail, rows}) {
    hideTooltip();
    fill(tooltip, [
        el("b", swatch(tint), title),
        detail && el("p.quiet", detail),
        el("dl", rows.filter(Boolean).map(([label, value]) => [el("dt", label), el("dd", value)])),
    ]);
    const gap = 14;
    const box = chart.getBoundingClientRect();
    const place = (at, size, room) =>
        clamp(at + gap + size > room ? at - gap - size : at + gap, gap / 2, room - size - gap / 2);
    tooltip.style.left = `${place(box.left + x, tooltip.offsetWidth, document.documentElement.clientWidth)}px`;
    tooltip.style.top = `${place(box.top + y, tooltip.offsetHeight, innerHeight)}px`;
}

addEventListener("scroll", hideTooltip);
addEventListener("keydown", event => event.key === "Escape" && hideTooltip());
