/* Speed against size on log axes, with a legend that hides curves and a cursor that reads values.
 *
 * A curve has `name`, `detail`, `family` (its `title` and `tint`), `role` ("best", "usual", "baseline" or ""), `label`
 * and `points`. A point has `bytes`, `gbps` and `rows` for the tooltip. */
/* global el, svg, fill, clamp, figure, formatBytes, logScale, logTicks, swatch */
/* global showTooltip, hideTooltip */
/* exported CurveChart */

const LABEL_HEIGHT = 32;
const SIZE_LABEL_WIDTH = 44;
const REACH_PIXELS = 60; /* how far from a point the pointer still means it */

class CurveChart {
    constructor(curves) {
        this.curves = curves;
        this.hidden = new Set();
        this.toggles = new Map(); /* the curves of each button in the legend */
        this.cursor = null;
        this.plot = el("div.plot", {
            tabindex: 0,
            role: "application",
            "aria-label": "Speed against size. The arrow keys move from point to point.",
        });
        this.node = el("div.curves", this.plot, this.legend());

        this.plot.addEventListener("pointermove", event => this.point(this.nearest(event)));
        this.plot.addEventListener("pointerdown", event => this.point(this.nearest(event)));
        this.plot.addEventListener("pointerleave", event => event.pointerType !== "touch" && this.point(null));
        this.plot.addEventListener("blur", () => this.point(null));
        this.plot.addEventListener("keydown", event => this.step(event));
    }

    /* To be called once the node is in the document, and so has a size. */
    begin() {
        this.draw();
        new ResizeObserver(() => this.draw()).observe(this.plot);
    }

    shown() {
        return this.curves.filter(curve => !this.hidden.has(curve));
    }

    /* A button that is pressed while any of its curves shows. */
    toggle(curves, content) {
        const button = el("button.toggle", {"aria-pressed": true}, content);
        const isShown = members => members.some(curve => !this.hidden.has(curve));
        this.toggles.set(button, curves);
        button.addEventListener("click", () => {
            const hides = isShown(curves);
            curves.forEach(curve => hides ? this.hidden.add(curve) : this.hidden.delete(curve));
            this.toggles.forEach((members, each) => each.setAttribute("aria-pressed", isShown(members)));
            this.draw();
        });
        for (const type of ["pointerenter", "focus"])
            button.addEventListener(type, () => button.matches(":hover, :focus-visible") && this.stress(curves));
        for (const type of ["pointerleave", "blur"])
            button.addEventListener(type, () => this.stress([]));
        return button;
    }

    legend() {
        const families = [...new Set(this.curves.map(curve => curve.family))];
        const largest = Math.max(...this.curves.flatMap(curve => curve.points.map(point => point.bytes)));
        return el("div.legend", el("p.caption", `GB/s at ${formatBytes(largest)}`), families.map(family => {
            const members = this.curves.filter(curve => curve.family === family);
            return el("div.family", this.toggle(members, el("b", family.title)), members.map(curve =>
                this.toggle([curve], [
                    swatch(family.tint, {"data-role": curve.role}),
                    el(curve.role ? "span.stressed" : "span", curve.name),
                    curve.role && curve.role !== "baseline" && el("span.role", curve.role),
                    el("span.value", figure(curve.points[curve.points.length - 1].gbps)),
                ])));
        }));
    }

    draw() {
        const {clientWidth: width, clientHeight: height} = this.plot;
        const hasLabels = width > 520;
        const box = {left: 40, right: width - (hasLabels ? 132 : 24), top: 28, bottom: height - 28};
        /* The axes fit what is shown, so hiding curves spreads the rest. */
        const points = (this.shown().length ? this.shown() : this.curves).flatMap(curve => curve.points);
        const sizes = [...new Set(points.map(point => point.bytes))].sort((a, b) => a - b);
        const speeds = points.map(point => point.gbps);
        const ticks = logTicks(Math.min(...speeds), Math.max(...speeds));
        this.x = logScale(sizes[0], sizes[sizes.length - 1], box.left + 12, box.right);
        this.y = logScale(ticks[0].value, ticks[ticks.length - 1].value, box.bottom, box.top);

        /* Stressed curves come last, to lie on top. */
        const order = this.shown().sort((a, b) => Boolean(a.role) - Boolean(b.role));
        this.lines = new Map(order.map(curve => [curve, this.line(curve)]));
        this.ring = svg("circle", {class: "ring", r: 6, visibility: "hidden"});
        this.plot.replaceChildren(svg("svg", {width, height, "aria-hidden": true},
            this.axes(box, sizes, ticks), [...this.lines.values()], hasLabels && this.labels(box), this.ring));
        this.cursor = null;
        this.stress([]);
    }

    axes(box, sizes, ticks) {
        /* From the largest size down, since that one is quoted elsewhere. */
        const labelled = [];
        for (const size of [...sizes].reverse())
            if (!labelled.length || this.x(labelled[0]) - this.x(size) > SIZE_LABEL_WIDTH)
                labelled.unshift(size);
        return svg("g", {class: "axes"},
            svg("text", {x: box.left - 8, y: 12, "text-anchor": "end"}, "GB/s"),
            ticks.map(({value, isMajor}) => [
                svg("line", {x1: box.left, x2: box.right, y1: this.y(value), y2: this.y(value)}),
                isMajor && svg("text", {x: box.left - 8, y: this.y(value) + 4, "text-anchor": "end"}, `${value}`),
            ]),
            sizes.map(size => svg("line", {x1: this.x(size), x2: this.x(size), y1: box.top, y2: box.bottom + 5})),
            labelled.map(size =>
                svg("text", {x: this.x(size), y: box.bottom + 20, "text-anchor": "middle"}, formatBytes(size))));
    }

    line(curve) {
        const places = curve.points.map(point => [this.x(point.bytes), this.y(point.gbps)]);
        return svg("g", {class: `curve ${curve.family.tint}`, "data-role": curve.role},
            svg("polyline", {points: places.join(" ")}), places.map(([cx, cy]) => svg("circle", {cx, cy, r: 3.5})));
    }

    /* Names the stressed curves at their ends, pushed apart where they would collide. */
    labels(box) {
        const ends = this.shown().filter(curve => curve.role)
            .map(curve => ({curve, last: curve.points[curve.points.length - 1]}))
            .sort((a, b) => b.last.gbps - a.last.gbps);
        let free = box.top;
        return ends.map(({curve, last}, index) => {
            const y = clamp(this.y(last.gbps), free, box.bottom - (ends.length - 1 - index) * LABEL_HEIGHT);
            const x = box.right + 12;
            free = y + LABEL_HEIGHT;
            return svg("g", {class: `label ${curve.family.tint}`},
                svg("text", {x, y}, `${curve.label}, ${figure(last.gbps)}`), svg("text", {x, y: y + 14}, curve.name));
        });
    }

    stress(curves) {
        this.plot.classList.toggle("picking", curves.some(curve => this.lines.has(curve)));
        this.lines.forEach((line, curve) => line.classList.toggle("picked", curves.includes(curve)));
    }

    places() {
        return this.shown().flatMap(curve =>
            curve.points.map(point => ({curve, point, x: this.x(point.bytes), y: this.y(point.gbps)})));
    }

    /* The size nearest to the pointer, and there the nearest curve. */
    nearest(event) {
        const box = this.plot.getBoundingClientRect();
        const across = place => Math.abs(place.x + box.left - event.clientX);
        const up = place => Math.abs(place.y + box.top - event.clientY);
        const [place] = this.places().sort((a, b) => across(a) - across(b) || up(a) - up(b));
        return place && up(place) < REACH_PIXELS ? place : null;
    }

    step(event) {
        const direction = {ArrowLeft: -1, ArrowRight: 1, ArrowUp: -1, ArrowDown: 1}[event.key];
        const places = this.places().sort((a, b) => a.x - b.x || a.y - b.y);
        if (!direction || event.altKey || !places.length)
            return;
        event.preventDefault();
        if (!this.cursor) {
            this.point(places.filter(place => place.curve.role === "best").pop() || places[0]);
            return;
        }
        const {curve, point, x} = this.cursor;
        const isAcross = event.key === "ArrowLeft" || event.key === "ArrowRight";
        const path = places.filter(place => isAcross ? place.curve === curve : place.x === x);
        this.point(path[clamp(path.findIndex(place => place.point === point) + direction, 0, path.length - 1)]);
    }

    point(place) {
        this.cursor = place;
        this.stress(place ? [place.curve] : []);
        if (!place) {
            this.ring.setAttribute("visibility", "hidden");
            hideTooltip();
            return;
        }
        const {curve: {name, detail, family: {tint}}, point, x, y} = place;
        fill(this.ring, {cx: x, cy: y, class: `ring ${tint}`, visibility: "visible"});
        showTooltip(this.plot, x, y, {tint, title: name, detail, rows: point.rows});
    }
}
